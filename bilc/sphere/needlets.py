"""Needlets: fields filtered to a band of multipoles, so that both scale and position are known."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from bilc.sphere.correlation import Separations
from bilc.sphere.grid import Grid, healpix_grid, nside_of
from bilc.sphere.harmonics import cross_spectra, resize, scale
from bilc.sphere.purification import term_factors, weight_derivatives
from bilc.sphere.rings import thinned_grid
from bilc.support.types import Complexes, Reals

_COARSEST_GRID = 64  # in multipoles, so that even the lowest band follows a mask
_PATTERN_LMAX = 160  # up to which maps of the variance are followed
_TERMS = list(combinations_with_replacement(range(3), 2))


def cosine_filters(peaks: list[int], lmax: int) -> Reals:
    """(n_peak, lmax + 1). Their squares sum to 1, so the first and the last have flat ends."""
    shares = np.array([np.interp(np.arange(lmax + 1), peaks, one) for one in np.eye(len(peaks))])
    return np.sin(np.pi / 2 * shares) * (np.arange(lmax + 1) >= 2)


@dataclass(frozen=True, eq=False)
class Band:
    """`filter` multiplies the coefficients, from l = 0."""

    filter: Reals

    @property
    def first(self) -> int:
        return int(np.flatnonzero(self.filter)[0])

    @property
    def last(self) -> int:
        return int(np.flatnonzero(self.filter)[-1])

    @cached_property
    def modes(self) -> Reals:
        """How many of each multipole's modes it holds, on the full sky."""
        return self.filter**2 * (2 * np.arange(self.filter.size) + 1)

    @cached_property
    def grid(self) -> Grid:
        return thinned_grid(2 * max(self.last, _COARSEST_GRID))

    @cached_property
    def shares(self) -> Reals:
        """Each pixel's share of the sphere."""
        return np.repeat(self.grid.pixel_area, self.grid.nphi.astype(int)) / (4 * np.pi)

    def mean(self, spectra: Reals) -> Reals:
        """Over the band's modes, of functions of l along the last axis."""
        return spectra @ self.modes / self.modes.sum()

    def fields(self, alm: Complexes) -> Reals:
        """(n, n_pixel) from (n, n_alm) scalars. Their variance is the band's mean C_l."""
        norm = np.sqrt(4 * np.pi / self.modes.sum())
        return self.grid.synthesis(scale(resize(alm, self.last), norm * self.filter)[:, None], 0)[
            :, 0
        ]

    def coefficients(self, fields: Reals) -> Complexes:
        """From (n, n_pixel) `fields` back to this band's part of the coefficients."""
        alm = self.grid.quadrature(fields[:, None], 0, self.last)[:, 0]
        norm = np.sqrt(self.modes.sum() / (4 * np.pi))
        return resize(scale(alm, norm * self.filter), self.filter.size - 1)

    def mode_count(self, weight: Reals) -> float:
        """The power under a map of weights scatters as that of this many independent modes."""
        alm = self.grid.quadrature(weight[None], 0, min(self.last, _COARSEST_GRID + 32))
        power = cross_spectra(alm)[0, 0]
        total = power * (2 * np.arange(power.size) + 1)
        rest = 4 * np.pi * self.shares @ weight**2 - total.sum()
        overlap = self._squared_correlation[: power.size + 1]
        return float(4 * np.pi * power[0] / (total @ overlap[:-1] + rest * overlap[-1] / 2))

    @cached_property
    def _squared_correlation(self) -> Reals:
        angles = Separations.exact_to(4 * self.last + _PATTERN_LMAX)
        correlation = angles.correlation(self.filter**2, 0, 0) * 4 * np.pi / self.modes.sum()
        return angles.spectrum(correlation**2, 0, 0, _PATTERN_LMAX)

    def variance(self, pattern: Complexes) -> Reals:
        """The map of the variance of `fields`, for white noise with this `variance_pattern`."""
        alm = scale(pattern, self._kernels).sum(axis=0)
        return self.grid.synthesis(alm[None], 0)[0]

    @cached_property
    def _kernels(self) -> Reals:
        """Of the six terms. The signs are those of HEALPix's gradients."""
        angles = Separations.exact_to(2 * self.filter.size + _PATTERN_LMAX)
        factors = term_factors(self.filter.size - 1) * self.filter * np.array([[1], [1], [-1]])
        kernels = [angles.correlation(one, 0, 2 - s) for s, one in enumerate(factors)]
        found = [
            (1 if s == t else -2)
            * angles.spectrum(kernels[s] * kernels[t], 0, t - s, _PATTERN_LMAX)
            for s, t in _TERMS
        ]
        return np.array(found) * 4 * np.pi / self.modes.sum()


def variance_patterns(weight_alm: Complexes, variances: Reals) -> Complexes:
    """What `Band.variance` needs of white noise whose pure modes are taken under this weight.

    `variances` are (n, n_pixel) HEALPix maps of its relative power. Pure modes are a sum of three
    terms, so their variance has six.
    """
    grid = healpix_grid(nside_of(variances))
    weight, *others = weight_derivatives(weight_alm, grid)
    derivatives = [weight[0] + 0j, *(real + 1j * imaginary for real, imaginary in others)]
    found = []
    for s, t in _TERMS:
        product = derivatives[s].conj() * derivatives[t]
        rows = np.array([product.real, product.imag] if t > s else [product.real])
        found.append(grid.quadrature(variances[:, None] * rows, t - s, _PATTERN_LMAX)[:, 0])
    return np.stack(found, axis=1)
