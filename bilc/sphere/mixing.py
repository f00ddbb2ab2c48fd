"""Matrices in l, which act on several fields at once in single precision."""

import numpy as np

from bilc.sphere.harmonics import alm_size, lmax_of
from bilc.support.types import Complexes, Reals


def mix(matrix: Reals, alm: Complexes) -> Complexes:
    """Apply an (n, k, lmax + 1) matrix to (k, n_alm) coefficients, cutting them at that lmax."""
    lmax, given = matrix.shape[-1] - 1, lmax_of(alm)
    pairs = np.repeat(matrix.astype(np.float32), 2, axis=-1)  # real and imaginary parts
    source = np.ascontiguousarray(alm, np.complex64).view(np.float32)
    mixed = np.empty((len(matrix), 2 * alm_size(lmax)), np.float32)
    read = written = 0
    for m in range(lmax + 1):
        count = 2 * (lmax + 1 - m)
        row = mixed[:, written : written + count]
        np.einsum("ikl,kl->il", pairs[..., 2 * m :], source[:, read : read + count], out=row)
        read, written = read + 2 * (given + 1 - m), written + count
    return mixed.view(np.complex64)


def without_curl(alm: Complexes) -> Complexes:
    """Add zero curl modes to (1, n_alm) gradient modes.

    With AVX-512, ducc0's gradient-only transforms take nearly twice as long as its full ones.
    """
    return np.concatenate([alm, np.zeros_like(alm)])


def cholesky(spectra: Reals) -> Reals:
    """The lower factor of (n, n, lmax + 1) spectra. A field may have no power at some l."""
    absent = np.einsum("iil->li", spectra)[..., None] == 0
    padding = absent * np.eye(len(spectra))
    return np.moveaxis(np.linalg.cholesky(np.moveaxis(spectra, -1, 0) + padding) - padding, 0, -1)


def inverse(spectra: Reals) -> Reals:
    """The inverse of (n, n, lmax + 1) spectra, in any units. Fields with no power get no weight."""
    auto = np.einsum("iil->li", spectra)
    unit = np.divide(1, np.sqrt(auto), out=np.zeros(auto.shape), where=auto > 0)
    units = unit[:, :, None] * unit[:, None]
    correlation = np.moveaxis(spectra, -1, 0) * units
    return np.moveaxis(np.linalg.pinv(correlation, 1e-10, hermitian=True) * units, 0, -1)


def product(*matrices: Reals) -> Reals:
    """The matrix product at each l."""
    result = matrices[0]
    for matrix in matrices[1:]:
        result = np.einsum("ijl,jkl->ikl", result, matrix)
    return result


def diagonal(*spectra: Reals) -> Reals:
    return np.eye(len(spectra))[..., None] * np.array(spectra)
