"""Pure B modes of a weighted polarisation map (Smith & Zaldarriaga 2007).

They are the harmonics of the weight times the local curl of the polarisation. Integrating by parts
moves the two derivatives onto the weight, so that no E mode contributes.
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
        """Pure B coefficients (..., n_alm) of Q and U maps (..., 2, n_pixel)."""
        pure = np.zeros((*maps.shape[:-2], alm_size(self._lmax)), np.complex64)
        product = np.zeros((2, self._grid.n_pixel), np.float32)
        factors = term_factors(self._lmax)
        for place in np.ndindex(maps.shape[:-2]):
            q, u = maps[place].take(self._pixels, axis=1).astype(np.float32, copy=False)
            (w,), (a, b), (c, d) = self._weight, self._first, self._second
            # Turning the field by 45 degrees makes B its gradient part, which alone is computed.
            terms = [(w * u, -w * q), (a * u - b * q, -a * q - b * u), (c * u - d * q,)]
            for spin, rows, factor in zip((2, 1, 0), terms, factors):
                for target, row in zip(product, rows):
                    target[self._pixels] = row
                mode = "GRAD_ONLY" if spin else "STANDARD"
                alm = self._grid.quadrature(product[: len(rows)], spin, self._lmax, mode)
                pure[place] += scale(alm[0], factor)
        return pure
