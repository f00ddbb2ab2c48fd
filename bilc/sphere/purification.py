"""Pure E and B modes of a weighted polarisation map (Smith & Zaldarriaga 2007).

Pure B modes are the harmonics of the weight times the local curl of the polarisation. Integrating
by parts moves the two derivatives onto the weight, so that no E mode contributes. Pure E modes are
the same for the divergence, so all spectra share their windows, and a rotation mixes them exactly.
"""

import numpy as np

from bilc.sphere.grid import Grid
from bilc.sphere.harmonics import alm_size, lmax_of, scale, spin_norm
from bilc.support.types import Bools, Complexes, Reals


def term_factors(lmax: int) -> Reals:
    """What multiplies the term with 0, 1 and 2 derivatives of the weight, as (3, lmax + 1)."""
    factors = np.array([spin_norm(lmax, 2), 2 * spin_norm(lmax, 1), spin_norm(lmax, 0)])
    return np.divide(factors, factors[0], out=np.zeros_like(factors), where=factors[0] > 0)


def weight_derivatives(weight_alm: Complexes, grid: Grid) -> list[Reals]:
    """Maps of the weight and of its first and second spin derivatives, with 1, 2 and 2 rows."""
    lmax = lmax_of(weight_alm)
    return [
        grid.synthesis(weight_alm, 0),
        grid.synthesis(scale(weight_alm, -spin_norm(lmax, 1)), 1, "GRAD_ONLY"),
        grid.synthesis(scale(weight_alm, spin_norm(lmax, 2)), 2, "GRAD_ONLY"),
    ]


class Purifier:
    """Purifies maps on `grid`, in single precision. Pixels outside `support` are never read."""

    def __init__(self, weight_alm: Complexes, grid: Grid, support: Bools, lmax: int) -> None:
        self._grid, self._lmax = grid.restricted(support), lmax
        self._pixels = np.flatnonzero(support)
        derivatives = weight_derivatives(weight_alm.astype(np.complex64), self._grid)
        self._weight, self._first, self._second = (
            values.take(self._pixels, axis=1) for values in derivatives
        )

    def __call__(self, maps: Reals) -> Complexes:
        """Pure E and B coefficients (..., 2, n_alm) of Q and U maps (..., 2, n_pixel)."""
        return self.terms(maps).sum(axis=0)

    def terms(self, maps: Reals) -> Complexes:
        """The three terms of that sum. The first is the plain E and B of the weighted maps."""
        found = np.zeros((3, *maps.shape[:-1], alm_size(self._lmax)), np.complex64)
        product = np.zeros((2, self._grid.n_pixel), np.float32)
        factors = term_factors(self._lmax)
        for place in np.ndindex(maps.shape[:-2]):
            q, u = maps[place].take(self._pixels, axis=1).astype(np.float32, copy=False)
            (w,), (a, b), (c, d) = self._weight, self._first, self._second
            terms = [(w * q, w * u), (a * q + b * u, a * u - b * q), (c * q + d * u, c * u - d * q)]
            for spin, rows, factor, term in zip((2, 1, 0), terms, factors, found):
                for target, row in zip(product, rows):
                    target[self._pixels] = row
                alm = self._grid.quadrature(product if spin else product[:, None], spin, self._lmax)
                term[place] = scale(alm.reshape(2, -1), factor)
        return found
