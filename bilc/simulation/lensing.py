"""A CMB sky that is really lensed: Gaussian T, E and kappa, remapped on the sphere."""

from dataclasses import dataclass
from functools import cached_property, partial

import ducc0
import numpy as np

from bilc.core.cmb import CMBSpectra, fiducial_spectra
from bilc.core.lensing_cuts import TEMPLATE_LMAX
from bilc.io.cache import cached
from bilc.sphere.draws import white_alm
from bilc.sphere.grid import Grid
from bilc.sphere.harmonics import deflection_per_kappa, lmax_of, resize
from bilc.sphere.mixing import cholesky, mix, without_curl
from bilc.sphere.rings import thinned_grid
from bilc.support.memory import keep_freed_memory
from bilc.support.random import Streams
from bilc.support.types import Complexes, Reals

# Of the interpolation, relative to the maps' rms. The error is white, and far below any noise.
_ACCURACY = {0: 1e-4, 2: 1e-3}
_SKY_MARGIN = 256  # multipoles above lmax that lensing moves below it
_LENSED_MARGIN = 750  # multipoles above lmax in which the lensed sky could alias


@dataclass(frozen=True, eq=False)
class LensedSky:
    """One realisation, accurate to `lmax`. Each part is made when it is first asked for."""

    streams: Streams
    lmax: int

    @property
    def _grid(self) -> Grid:
        return thinned_grid(2 * self.lmax + _LENSED_MARGIN)

    @cached_property
    def unlensed(self) -> Complexes:
        """T, E and kappa."""
        keep_freed_memory()
        cmb = fiducial_spectra().up_to(self.lmax + _SKY_MARGIN)
        return unlensed_sky(cmb, rng=self.streams("lensed cmb"))

    @cached_property
    def _deflected(self) -> Reals:
        return deflected_pixels(self.unlensed[2], self._grid)

    @cached_property
    def _qu(self) -> Reals:
        return lensed_polarisation(self.unlensed[1], self._deflected)

    def temperature(self) -> Complexes:
        """Lensed T, as (1, n_alm)."""
        return self._grid.quadrature(remap(self.unlensed[:1], self._deflected, 0), 0, self.lmax)

    def polarisation(self, lmax: int) -> Complexes:
        """Lensed E and B, as (2, n_alm). The large scales, which all cases share, are cached."""

        def compute(last: int) -> dict[str, Complexes]:
            return {"eb": self._grid.quadrature(self._qu, 2, min(last, self.lmax))}

        if min(lmax, self.lmax) > TEMPLATE_LMAX:
            return resize(compute(lmax)["eb"], lmax)
        key = (self.streams, self.lmax)
        return resize(cached("lensed-cmb", key, partial(compute, TEMPLATE_LMAX))["eb"], lmax)


def unlensed_sky(cmb: CMBSpectra, *, rng: np.random.Generator) -> Complexes:
    """Coefficients of T, E and kappa, as (3, n_alm)."""
    spectra = np.zeros((3, 3, cmb.kappa.size))
    spectra[:2, :2] = [[cmb.unlensed_tt, cmb.unlensed_te], [cmb.unlensed_te, cmb.unlensed_ee]]
    spectra[2, 2] = cmb.kappa
    return mix(cholesky(spectra), white_alm(3, cmb.kappa.size - 1, rng=rng))


def deflected_pixels(kappa: Complexes, grid: Grid) -> Reals:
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


def lensed_polarisation(e_modes: Complexes, deflected: Reals) -> Reals:
    """The maps of Q and U, as (2, n_pixel)."""
    polarisation = np.empty(len(deflected), np.complex64)
    qu = polarisation.view(np.float32).reshape(-1, 2).T
    remap(without_curl(e_modes[None]), deflected, 2, qu)
    ducc0.misc.lensing_rotate(polarisation, deflected[:, 2].astype(np.float32), 2, nthreads=0)
    return qu


def remap(alm: Complexes, deflected: Reals, spin: int, out: Reals | None = None) -> Reals:
    return ducc0.sht.synthesis_general(
        alm=alm,
        spin=spin,
        lmax=lmax_of(alm),
        loc=deflected[:, :2],
        epsilon=_ACCURACY[spin],
        map=out,
        nthreads=0,
    )
