"""A CMB sky that is really lensed: Gaussian T, E and kappa, remapped on the sphere."""

import ducc0
import numpy as np

from bilc.core.cmb import CMBSpectra
from bilc.sphere.draws import white_alm
from bilc.sphere.grid import Grid
from bilc.sphere.harmonics import deflection_per_kappa, lmax_of
from bilc.sphere.mixing import cholesky, mix, without_curl
from bilc.support.types import Array

# Of the interpolation, relative to the maps' rms. The error is white, and far below any noise.
_ACCURACY = {0: 1e-4, 2: 1e-3}


def unlensed_sky(cmb: CMBSpectra, *, rng: np.random.Generator) -> Array:
    """Coefficients of T, E and kappa, as (3, n_alm)."""
    spectra = np.zeros((3, 3, cmb.kappa.size))
    spectra[:2, :2] = [[cmb.unlensed_tt, cmb.unlensed_te], [cmb.unlensed_te, cmb.unlensed_ee]]
    spectra[2, 2] = cmb.kappa
    return mix(cholesky(spectra), white_alm(3, cmb.kappa.size - 1, rng=rng))


def deflected_pixels(kappa: Array, grid: Grid) -> Array:
    """For each pixel, the colatitude and longitude that it sees, and the rotation of its basis."""
    to_deflection = deflection_per_kappa(lmax_of(kappa))
    deflection = grid.synthesis(without_curl(mix(to_deflection[None, None], kappa[None])), 1)
    return ducc0.misc.get_deflected_angles(
        grid.theta,
        grid.phi0,
        grid.nphi,
        grid.ringstart,
        deflection.T.astype(float),
        calc_rotation=True,
        nthreads=0,
    )


def lensed_temperature(temperature: Array, deflected: Array) -> Array:
    """The map of T, as (1, n_pixel)."""
    return _remap(temperature[None], deflected, 0)


def lensed_polarisation(e_modes: Array, deflected: Array) -> Array:
    """The maps of Q and U, as (2, n_pixel)."""
    polarisation = np.empty(len(deflected), np.complex64)
    qu = polarisation.view(np.float32).reshape(-1, 2).T
    _remap(without_curl(e_modes[None]), deflected, 2, qu)
    ducc0.misc.lensing_rotate(polarisation, deflected[:, 2].astype(np.float32), 2, nthreads=0)
    return qu


def _remap(alm: Array, deflected: Array, spin: int, out: Array | None = None) -> Array:
    return ducc0.sht.synthesis_general(
        alm=alm,
        spin=spin,
        lmax=lmax_of(alm),
        loc=deflected[:, :2],
        epsilon=_ACCURACY[spin],
        map=out,
        nthreads=0,
    )
