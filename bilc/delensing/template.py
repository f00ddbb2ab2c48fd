"""Lensing B modes to first order in kappa: the map, and its spectrum (Hertig et al., eqs. 1, 3)."""

import numpy as np

from bilc.delensing.estimators import as_pair, derivative, e_mode_derivatives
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
