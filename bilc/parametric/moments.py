"""The power that a spectral index adds by varying over the sky (Azzoni et al. 2021)."""

from functools import lru_cache
from typing import Any

import numpy as np

from bilc.core.components import PIVOT_ELL
from bilc.sphere.correlation import Separations
from bilc.support.types import Reals

INDEX_LMAX = 383
_AMPLITUDE_UNIT = 1e-6
_ELL = np.arange(INDEX_LMAX + 1)
_LOG_ELL = np.log(np.maximum(_ELL, 1) / PIVOT_ELL)
_UNIT_CL = np.where(_ELL > 1, _AMPLITUDE_UNIT, 0)
VARIANCE_PER_CL = (2 * _ELL + 1) / (4 * np.pi)


def index_spectrum(amplitude: Any, slope: Any) -> Reals:
    """C_l of the index's fluctuations."""
    return amplitude * _UNIT_CL * np.exp(slope * _LOG_ELL)


def product_spectrum(first: Reals, second: Reals, lmax: int) -> Reals:
    """C_l to `lmax` of the product of independent fields with spectra (..., n_ell) each.

    Correlation functions multiply. Their even and odd parts are kept apart, so that only half
    of the Gauss-Legendre nodes are needed, and half of the multipoles at each.
    """
    (even, odd), weights = _legendre(first.shape[-1] - 1, lmax)
    both = np.stack([first, second]).reshape(-1, first.shape[-1])
    both = both * (2 * np.arange(both.shape[-1]) + 1)
    plus, minus = (
        (np.ascontiguousarray(both[:, parity::2]) @ table[: (both.shape[-1] + 1 - parity) // 2])
        for parity, table in enumerate((even, odd))
    )
    n = len(both) // 2
    product = np.empty((n, lmax + 1))
    product[:, ::2] = (
        (plus[:n] * plus[n:] + minus[:n] * minus[n:]) * weights @ even[: lmax // 2 + 1].T
    )
    product[:, 1::2] = (
        (plus[:n] * minus[n:] + minus[:n] * plus[n:]) * weights @ odd[: (lmax + 1) // 2].T
    )
    return product.reshape(*first.shape[:-1], lmax + 1)


@lru_cache(maxsize=4)
def _legendre(lmax_in: int, lmax_out: int) -> tuple[tuple[Reals, Reals], Reals]:
    """P_l of even and of odd l at the northern nodes of an exact quadrature, and its weights."""
    half = (2 * lmax_in + lmax_out) // 4 + 1
    angles = Separations.exact_to(4 * half - 1)
    table = angles.legendre(lmax_in)[:, :half]
    return (table[::2].copy(), table[1::2].copy()), angles.weights[:half] / (8 * np.pi**2)
