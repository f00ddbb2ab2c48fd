"""How pixel weights mix multipoles."""

from itertools import combinations_with_replacement

import numpy as np

from bilc.sphere.correlation import Separations, scalar_kernel
from bilc.sphere.grid import healpix_grid, nside_of
from bilc.sphere.harmonics import cross_spectra, spin_norm
from bilc.sphere.purification import term_factors, weight_derivatives
from bilc.support.types import Complexes, Reals


def pure_coupling(weight_alm: Complexes, lmax: int) -> Reals:
    """The matrix from the sky's C_l^BB to the mean spectrum of the pure B modes.

    The curl is a scalar field, so this is the scalar matrix between rescaled spectra.
    """
    curl = spin_norm(lmax, 2) ** 2
    kernel = scalar_kernel(cross_spectra(weight_alm)[0, 0], lmax)
    inverse = np.divide(1, curl, out=np.zeros(lmax + 1), where=curl > 0)
    return inverse[:, None] * kernel * curl * (2 * np.arange(lmax + 1) + 1)


def pure_noise_spectra(weight_alm: Complexes, amplitude: Reals, noise_cl: Reals) -> Reals:
    """The mean pure B spectra of isotropic noise times the HEALPix map `amplitude`.

    `noise_cl` is (n, lmax + 1), equal in E and B, and is taken to stay flat beyond lmax.
    """
    grid, lmax = healpix_grid(nside_of(amplitude)), noise_cl.shape[-1] - 1
    reach = 2 * nside_of(amplitude)
    windows = [
        grid.quadrature(values * amplitude, spin, reach)
        for spin, values in enumerate(weight_derivatives(weight_alm, grid))
    ]
    windows[0] = -windows[0]  # the gradient part of a spin-0 field, in HEALPix's sign
    angles = Separations.exact_to(2 * (lmax + reach))
    extended = np.pad(noise_cl, ((0, 0), (0, reach)), "edge")
    noise = np.array([angles.correlation(cl, 2, 2) for cl in extended])
    factors = term_factors(lmax) * np.array([[1], [1], [-1]])
    spectra = np.zeros(noise_cl.shape)
    for s, t in combinations_with_replacement(range(3), 2):
        window_cl = np.trace(cross_spectra(windows[s], windows[t]))
        window = angles.correlation(window_cl, s, t)
        term = np.array([angles.spectrum(row, 2 - s, 2 - t, lmax) for row in noise * window])
        spectra += (1 if s == t else 2) * factors[s] * factors[t] * term
    return spectra
