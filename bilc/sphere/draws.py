"""Gaussian fields.

`gaussian_alm` draws in order of l, so a sky keeps its large scales at any resolution. `white_alm`
gives that up for speed, which the tens of millions of modes of a lensed sky need.
"""

import numpy as np

from bilc.sphere.harmonics import alm_size, from_modes, scale
from bilc.support.types import Complexes, Reals


def gaussian_alm(cl: Reals, *, rng: np.random.Generator) -> Complexes:
    """One Gaussian field with spectrum `cl`. A longer spectrum keeps the same large scales."""
    return scale(from_modes(rng.standard_normal(cl.size**2)), np.sqrt(cl))


def white_alm(n_field: int, lmax: int, *, rng: np.random.Generator) -> Complexes:
    """Independent Gaussian fields with C_l = 1, as (n_field, n_alm). Box and Muller's method."""
    alm = np.empty((n_field, alm_size(lmax)), np.complex64)
    for block in np.array_split(alm.reshape(-1), alm.size // 32768 + 1):
        uniform, turns = rng.random((2, block.size), np.float32)
        radius, angle = np.sqrt(-np.log(1 - uniform)), np.float32(2 * np.pi) * turns
        np.multiply(radius, np.cos(angle), out=block.real)
        np.multiply(radius, np.sin(angle), out=block.imag)
    alm[:, : lmax + 1] = np.sqrt(2) * alm[:, : lmax + 1].real
    return alm
