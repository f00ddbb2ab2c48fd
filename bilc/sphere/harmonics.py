"""Spherical harmonic coefficients, in healpy's order along the last axis."""

from functools import lru_cache
from math import isqrt

import ducc0
import numpy as np

from bilc.support.types import Array, Bools, Complexes, Ints, Reals


def alm_size(lmax: int) -> int:
    return (lmax + 1) * (lmax + 2) // 2


def lmax_of(alm: Complexes) -> int:
    return (isqrt(8 * alm.shape[-1] + 1) - 3) // 2


@lru_cache(maxsize=8)
def multipoles(lmax: int) -> Ints:
    """The l of every coefficient."""
    return np.concatenate([np.arange(m, lmax + 1, dtype=np.int32) for m in range(lmax + 1)])


def _row(lmax: int, m: int, last: int) -> slice:
    start = m * (2 * lmax + 1 - m) // 2
    return slice(start + m, start + last + 1)


def scale(alm: Complexes, factor: Reals | Bools) -> Complexes:
    """Multiply by a function of l, of shape (..., at least lmax + 1). Keeps the precision."""
    return alm * factor.astype(alm.real.dtype)[..., multipoles(lmax_of(alm))]


def resize(alm: Complexes, lmax: int) -> Complexes:
    """Cut the coefficients at `lmax`, or pad them with zeros."""
    old = lmax_of(alm)
    shared = min(old, lmax)
    resized = np.zeros((*alm.shape[:-1], alm_size(lmax)), alm.dtype)
    for m in range(shared + 1):
        resized[..., _row(lmax, m, shared)] = alm[..., _row(old, m, shared)]
    return resized


@lru_cache(maxsize=8)
def _real_layout(lmax: int) -> tuple[Array, Array]:
    """For each real mode, its place in a float view of the coefficients, and its norm."""
    ell = mode_multipoles(lmax)
    within = np.arange(ell.size) - ell**2
    m = (within + 1) // 2
    imaginary = (within > 0) & (within % 2 == 0)
    place = 2 * (m * (2 * lmax + 1 - m) // 2 + ell) + imaginary
    return place.astype(np.int32), np.where(m > 0, np.sqrt(2), 1.0)


def mode_multipoles(lmax: int) -> Ints:
    """The l of every real mode."""
    ell = np.arange(lmax + 1)
    return np.repeat(ell, 2 * ell + 1)


def to_modes(alm: Complexes) -> Reals:
    """The (lmax + 1)^2 real, orthonormal modes, ordered by l. Each has variance C_l."""
    place, norm = _real_layout(lmax_of(alm))
    return np.ascontiguousarray(alm).view(alm.real.dtype)[..., place] * norm.astype(alm.real.dtype)


def from_modes(modes: Reals) -> Complexes:
    """The inverse of `to_modes`."""
    lmax = isqrt(modes.shape[-1]) - 1
    place, norm = _real_layout(lmax)
    floats = np.zeros((*modes.shape[:-1], 2 * alm_size(lmax)), modes.dtype)
    floats[..., place] = modes / norm
    return floats.view(np.result_type(modes.dtype, np.complex64))


def cross_spectra(alm: Complexes, other: Complexes | None = None) -> Reals:
    """C_l of all pairs of (n, n_alm) and (k, n_alm) coefficients, as (n, k, lmax + 1)."""
    first = to_modes(alm)
    second = first if other is None else to_modes(other)
    blocks = [slice(ell**2, (ell + 1) ** 2) for ell in range(lmax_of(alm) + 1)]
    spectra = np.stack([first[:, block] @ second[:, block].T for block in blocks], axis=-1)
    return spectra / (2 * np.arange(len(blocks)) + 1)


def rotate(alm: Complexes, source: str, target: str) -> Complexes:
    """Rotate scalar, E or B coefficients between frames "G", "C" and "E"."""
    if source == target:
        return alm
    import healpy

    angles = healpy.rotator.coordsys2euler_zyz([source, target])
    flat = alm.reshape(-1, alm.shape[-1])
    return ducc0.sht.rotate_alm(flat, lmax_of(alm), *angles, nthreads=0).reshape(alm.shape)


def span(first: int, last: int) -> slice:
    """The real modes of the multipoles from `first` to `last`."""
    return slice(first**2, (last + 1) ** 2)


def ell_of(first: int, last: int) -> Ints:
    """The multipole of each mode in `span(first, last)`."""
    return mode_multipoles(last)[first**2 :]


def mode_power(modes: Reals, first: int = 0) -> Reals:
    """The mean square in each multipole, for modes along the last axis that start at `first`."""
    ell = np.arange(first, int(np.sqrt(modes.shape[-1] + first**2)))
    return np.add.reduceat(modes**2, ell**2 - first**2, axis=-1) / (2 * ell + 1)


def spin_norm(lmax: int, spin: int) -> Reals:
    """sqrt((l + s)! / (l - s)!), by which s spin derivatives multiply a harmonic."""
    ell = np.arange(lmax + 1.0)
    return np.sqrt(
        np.prod([ell + k for k in range(1 - spin, spin + 1)] or [ell**0], axis=0).clip(0)
    )


def ladder(lmax: int, spin: int, step: int) -> Reals:
    """What the derivative that changes `spin` by `step` (1 or -1) multiplies coefficients by."""
    ell = np.arange(lmax + 1.0)
    return step * np.sqrt(np.maximum((ell - step * spin) * (ell + step * spin + 1), 0))


def deflection_per_kappa(lmax: int) -> Reals:
    """2 / sqrt(L (L + 1)), and 0 for the monopole."""
    return np.append(0, 2 / ladder(lmax, 0, 1)[1:])
