"""Wigner d functions, which turn products of correlation functions into sums over l."""

from math import comb

import numpy as np

from bilc.core.types import Array


def wigner_d(lmax: int, m: int, n: int, cosine: Array) -> Array:
    """d^l_mn at the given cosines, as (lmax + 1, n_angle). m = n = 0 gives Legendre's P_l."""
    first = max(abs(m), abs(n))
    d = np.zeros((lmax + 1, cosine.size))
    if first > lmax:
        return d
    below, above = abs(m - n), abs(m + n)
    sign = (-1) ** (m - n) if m > n else 1
    d[first] = sign * np.sqrt(
        comb(2 * first, below) * ((1 - cosine) / 2) ** below * ((1 + cosine) / 2) ** above
    )
    ell = np.arange(first, lmax + 1.0)
    step = np.sqrt((ell**2 - m**2) * (ell**2 - n**2)) / np.maximum(ell, 1)
    for i, degree in enumerate(range(first, lmax)):
        shifted = cosine - m * n / max(degree * (degree + 1), 1)
        d[degree + 1] = ((2 * degree + 1) * shifted * d[degree] - step[i] * d[degree - 1]) / step[
            i + 1
        ]
    return d
