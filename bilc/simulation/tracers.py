"""Gaussian mass tracers correlated with kappa: the CIB at 353 GHz and six bins of galaxies."""

from itertools import pairwise

import numpy as np
from scipy import constants, special

from bilc.core.cmb import FIDUCIAL_COSMOLOGY, fiducial_spectra
from bilc.core.tracers import TracerSpectra
from bilc.io.cache import cached
from bilc.sphere.beams import ARCMIN
from bilc.sphere.draws import white_alm
from bilc.sphere.mixing import cholesky, mix
from bilc.support.limits import MAX_LMAX
from bilc.support.types import Array, Complexes, Reals

_GALAXY_EDGES = (0, 0.5, 1, 2, 3, 4, 7)
_GALAXY_Z0 = 0.311
_GALAXIES_PER_SR = 40 / ARCMIN**2
_CIB_LMIN = 100  # Galactic dust hides larger scales
TRACER_NAMES = ("cib", *(f"galaxies_{n}" for n in range(1, len(_GALAXY_EDGES))))


def tracer_spectra(lmax: int) -> TracerSpectra:
    """`limber_spectra` for the shipped C_l^kappa, cached."""

    def compute() -> dict[str, Array]:
        spectra = limber_spectra(fiducial_spectra().kappa[: MAX_LMAX + 1])
        return {"total": spectra.total, "with_kappa": spectra.with_kappa}

    return TracerSpectra(TRACER_NAMES, **cached("tracer-spectra", (), compute)).up_to(lmax)


def limber_spectra(kappa: Reals) -> TracerSpectra:
    """Spectra of the CIB in MJy/sr and of the galaxy overdensities, for the fiducial cosmology.

    The cross-spectra are scaled to keep Limber's correlation coefficients with the given C_l^kappa.
    """
    ell = np.arange(kappa.size, dtype=float)
    clustering = _clustering(np.maximum(ell, 2))
    fractions = np.diff(special.gammainc(3, np.array(_GALAXY_EDGES) / _GALAXY_Z0))
    total = clustering[1:, 1:]
    total[0, 0] += 2.256e-10 + 2.9989e-4 * np.maximum(ell, 2) ** -2.17
    total[1:, 1:] += np.diag(1 / (_GALAXIES_PER_SR * fractions))[..., None]
    usable = ell >= np.array([_CIB_LMIN] + [2] * fractions.size)[:, None]
    with_kappa = clustering[0, 1:] * np.sqrt(kappa / clustering[0, 0])
    return TracerSpectra(TRACER_NAMES, total * usable * usable[:, None], with_kappa * usable)


def simulate_tracers(
    kappa_alm: Complexes, kappa: Reals, spectra: TracerSpectra, *, rng: np.random.Generator
) -> Complexes:
    """Tracers drawn given the convergence and its spectrum `kappa`, as (n, n_alm)."""
    factor = cholesky(spectra.joint(kappa))
    whitening = np.divide(1, factor[:1, :1], out=factor[:1, :1] * 0, where=factor[:1, :1] > 0)
    white = white_alm(len(factor), factor.shape[-1] - 1, rng=rng)
    white[:1] = mix(whitening, kappa_alm[None])
    return mix(factor[1:], white)


def _clustering(ell: Reals) -> Reals:
    """Limber's integral for all pairs of kappa, the CIB and the galaxy bins."""
    import camb
    from scipy.interpolate import CubicSpline

    parameters = camb.set_params(**FIDUCIAL_COSMOLOGY)
    background = camb.get_background(parameters)
    z_star = background.get_derived_params()["zstar"]
    matter = camb.get_matter_power_interpolator(
        parameters,
        zmax=z_star,
        nz_step=40,
        kmax=10,
        extrap_kmax=1e4,
        hubble_units=False,
        k_hunit=False,
    )
    # Quadrature within each galaxy bin keeps the bins' edges sharp.
    nodes, weights = np.polynomial.legendre.leggauss(24)
    edges = np.log1p([*_GALAXY_EDGES, 30, z_star])
    half_widths = np.diff(edges)[:, None] / 2
    z = np.expm1(edges[:-1, None] + half_widths * (1 + nodes)).ravel()
    chi = background.comoving_radial_distance(z)
    dz_dchi = background.h_of_z(z)
    dchi = (half_widths * weights).ravel() * (1 + z) / dz_dchi
    lensing = 1.5 * parameters.omegam * background.h_of_z(0) ** 2 * (1 + z) * chi
    lensing *= 1 - chi / background.comoving_radial_distance(z_star)
    kernels = np.array([lensing, _cib_kernel(z, chi), *(_galaxy_kernels(z) * dz_dchi)])
    knots = np.geomspace(ell[0], ell[-1], 200)
    power = matter.P(z[:, None], (knots + 0.5) / chi[:, None], grid=False)
    spectra = np.einsum("iz,jz,zl->ijl", kernels, kernels * dchi / chi**2, power)
    return CubicSpline(np.log(knots), spectra, axis=-1)(np.log(ell))


def _cib_kernel(z: Reals, chi: Reals) -> Reals:
    """The single-SED model of Hall et al. 2010, in MJy/sr per Mpc."""
    emitted = 353e9 * (1 + z)
    thermal = np.minimum(emitted, 4955e9)
    sed = (
        thermal**5 / np.expm1(constants.h * thermal / (34 * constants.k)) * (thermal / emitted) ** 2
    )
    return 5.28654e-71 * (chi / (1 + z)) ** 2 * np.exp(-((z - 2) ** 2) / 8) * sed


def _galaxy_kernels(z: Reals) -> Reals:
    """Bias times the normalised dN/dz of each bin."""
    counts = (z / _GALAXY_Z0) ** 2 * np.exp(-z / _GALAXY_Z0) / (2 * _GALAXY_Z0)
    fractions = np.diff(special.gammainc(3, np.array(_GALAXY_EDGES) / _GALAXY_Z0))
    inside = np.array([(z > low) & (z < high) for low, high in pairwise(_GALAXY_EDGES)])
    return inside * (1 + 0.84 * z) * counts / fractions[:, None]
