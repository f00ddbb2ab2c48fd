"""Lensing B modes to first order in kappa: the map, and its spectrum (Hertig et al., eqs. 1, 3)."""

import numpy as np

from bilc.delensing.estimators import as_pair, derivative, e_mode_derivatives
from bilc.delensing.filters import TemplateFilters
from bilc.sphere.correlation import Separations
from bilc.sphere.grid import Grid
from bilc.sphere.harmonics import deflection_per_kappa, ladder, lmax_of
from bilc.support.types import Complexes, Reals


def lensing_b_modes(e_modes: Complexes, kappa: Complexes, grid: Grid, lmax: int) -> Complexes:
    """The B coefficients that deflecting `e_modes` by `kappa` makes on the rings of `grid`."""
    half = deflection_per_kappa(lmax_of(kappa)) / 2
    deflection = derivative(half[None, None], kappa[None], 1, grid)
    lowered, raised = e_mode_derivatives(np.ones((1, 1, lmax_of(e_modes) + 1)), e_modes[None], grid)
    lowered *= deflection
    raised *= np.conj(deflection, out=deflection)
    lowered += raised
    return -grid.quadrature(as_pair(lowered), 2, lmax)[1]


def lensing_bb(ee: Reals, kappa: Reals, lmax: int) -> Reals:
    """The spectrum of `lensing_b_modes` for independent fields with spectra `ee` and `kappa`."""
    angles = Separations.exact_to(ee.size + kappa.size + lmax)
    deflection = kappa * deflection_per_kappa(kappa.size - 1) ** 2
    spectra = []
    for spin in (2, -2):
        total = np.zeros(angles.theta.size)
        for a, b in ((1, 1), (1, -1), (-1, 1), (-1, -1)):
            derivatives = ee * ladder(ee.size - 1, 2, -a) * ladder(ee.size - 1, spin, -b)
            gradient = angles.correlation(derivatives, 2 - a, spin - b)
            total += gradient * angles.correlation(a * b * deflection, a, b) / 4
        spectra.append(angles.spectrum(total, 2, spin, lmax))
    return (spectra[0] - spectra[1]) / 2


def predict_spectra(filters: TemplateFilters, lmax: int) -> Reals:
    """Eq. 3 for the template with itself and with the lensing B modes, as (2, 7, 4, lmax + 1).

    The middle axes are powers of the local mask and noise level, as in `LocalSpectrum`. The E
    modes carry one factor of the mask, and the reconstruction two. Auto and cross are equal
    where the mask is 1 and the noise is that for which the filters were made.
    """
    internal, external = filters.tracer_weights[0], filters.tracer_weights[1:]
    external_cross = np.einsum("il,il->l", external, filters.tracers.with_kappa)
    n0 = internal**2 * filters.reconstruction.noise_terms
    kappa_auto = {
        (2, 0): np.einsum("il,ijl,jl->l", external, filters.tracers.total, external),
        (4, 0): 2 * internal * external_cross,
        (6, 0): internal**2 * filters.kappa + n0[0],
        (6, 1): n0[1],
        (6, 2): n0[2],
    }
    auto, cross = terms = np.zeros((2, 7, 4, lmax + 1))
    for extra, e_spectrum in enumerate((filters.ee, filters.e_noise)):
        for (mask, noise), kappa in kappa_auto.items():
            auto[mask, noise + extra] += lensing_bb(filters.e_filter**2 * e_spectrum, kappa, lmax)
    for mask, kappa in ((1, external_cross), (3, internal * filters.kappa)):
        cross[mask, 0] = lensing_bb(filters.e_filter * filters.ee, kappa, lmax)
    return terms


def removed_power(auto: Reals, cross: Reals) -> Reals:
    """What subtracting the template removes.

    This is the spectrum for a likelihood that takes auto and cross to be equal: r depends on the
    two only through this combination.
    """
    return 2 * cross - auto


def band_ratio(cl: Reals, reference: Reals, lmin: int = 30, lmax: int = 300) -> float:
    """The mean ratio of two spectra over the multipoles that matter for r."""
    return float(cl[lmin : lmax + 1].sum() / reference[lmin : lmax + 1].sum())
