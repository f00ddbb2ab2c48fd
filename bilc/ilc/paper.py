"""The sampler of Yadav & Saha 2020 as printed, eqs. 4-15: `method: paper`.

A step needs only the channels' cross-spectra, so the loop holds no transform.
"""

import numba
import numpy as np

from bilc.core.cmb import fiducial_spectra
from bilc.core.maps import Maps
from bilc.ilc.reduce import reduce_maps
from bilc.ilc.samples import GibbsSamples
from bilc.ilc.theory_average import TheorySampleAverage
from bilc.sphere.harmonics import cross_spectra, from_modes
from bilc.support.errors import InputError
from bilc.support.progress import progress
from bilc.support.types import Reals

CHAINS, STEPS, BURN_IN = 10, 10_000, 50
_LOWEST_POWER = 1e-3  # of the noise; eq. 14 can go negative


def noise_subtracted_ilc(
    maps: Maps, lmax: int, *, rng: np.random.Generator, chains: int = CHAINS, steps: int = STEPS
) -> GibbsSamples:
    data = reduce_maps(maps, lmax, lmax)
    if data.mask is not None:
        raise InputError("`method: paper` needs the full sky; the default method handles masks")
    if steps <= BURN_IN + 1:
        raise InputError(f"`method: paper` discards {BURN_IN} steps, so it needs more than that")
    b_modes, noise = data.modes[:, 1], np.ascontiguousarray(data.noise[:, 2:])
    spectra = cross_spectra(from_modes(b_modes))[..., 2:] - np.eye(len(noise))[..., None] * noise
    count = 2.0 * np.arange(2, lmax + 1) + 1
    cl, sky_cl = np.zeros((2, chains, steps, lmax + 1), np.float32)
    weights = np.empty((chains, steps, len(noise)))
    for chain in progress(range(chains), "Gibbs sampling"):
        start = fiducial_spectra().bb(0.03)[2 : lmax + 1] * rng.lognormal(size=count.size)
        ratios = count / rng.chisquare(count - 2, (steps, count.size))
        _run_chain(spectra, noise, count, start, ratios, cl[chain], sky_cl[chain], weights[chain])
    drawn = weights[:, BURN_IN:].reshape(-1, len(noise))
    mean = drawn.mean(axis=0)
    variances, directions = np.linalg.eigh(np.atleast_2d(np.cov(drawn.T)))
    deviations = (directions * np.sqrt(np.maximum(variances, 0))).T @ b_modes
    cl, sky_cl = cl[:, BURN_IN:], sky_cl[:, BURN_IN:]
    likelihood = TheorySampleAverage(cl[..., 2:].reshape(-1, count.size))
    return GibbsSamples(likelihood, cl, sky_cl, mean @ b_modes, deviations, mean)


@numba.njit(cache=True, fastmath=True)
def _run_chain(
    spectra: Reals,
    noise: Reals,
    count: Reals,
    start: Reals,
    ratios: Reals,
    cl: Reals,
    sky_cl: Reals,
    weights: Reals,
) -> None:
    """Fill the last three arrays. `spectra` have the noise subtracted."""
    n, n_ell = noise.shape
    matrix, turned, vectors = np.empty((n, n)), np.empty((n, n)), np.eye(n)
    whitening, power, floor = np.empty(n), np.empty(n_ell), np.empty(n_ell)
    inverse = count / start
    for step in range(len(ratios)):
        # Eq. 11, whitened by the noise so that eigenvalues below 1 can be dropped in eq. 8.
        for i in range(n):
            whitening[i] = 1 / np.sqrt(_dot(noise[i], inverse))
            for j in range(i + 1):
                matrix[i, j] = _dot(spectra[i, j], inverse) * whitening[i] * whitening[j]
                matrix[j, i] = matrix[i, j]
        _diagonalise(matrix, vectors, turned)
        w, smallest = weights[step], min(1.0, np.diag(matrix).max())
        w[:] = 0
        for k in range(n):
            if matrix[k, k] >= smallest:
                amount = _dot(vectors[k], whitening) / matrix[k, k]
                for i in range(n):
                    w[i] += amount * vectors[k, i] * whitening[i]
        w /= w.sum()
        power[:], floor[:] = 0, 0
        for i in range(n):  # eqs. 13 and 14
            for ell in range(n_ell):
                floor[ell] += _LOWEST_POWER * w[i] ** 2 * noise[i, ell]
            for j in range(i + 1):
                product = w[i] * w[j] * (1 if i == j else 2)
                for ell in range(n_ell):
                    power[ell] += product * spectra[i, j, ell]
        for ell in range(n_ell):  # eq. 15
            sky_cl[step, ell + 2] = sky_power = max(power[ell], floor[ell])
            cl[step, ell + 2] = sky_power * ratios[step, ell]
            inverse[ell] = count[ell] / (sky_power * ratios[step, ell])


@numba.njit(cache=True, fastmath=True, inline="always")
def _dot(first: Reals, second: Reals) -> float:
    result = 0.0
    for i in range(first.size):
        result += first[i] * second[i]
    return result


@numba.njit(cache=True, fastmath=True)
def _diagonalise(matrix: Reals, vectors: Reals, scratch: Reals) -> None:
    """Jacobi rotations from the last step's eigenvectors, the rows of `vectors`; in place.

    Those are nearly right, which makes this several times quicker than LAPACK.
    """
    n = len(matrix)
    for i in range(n):
        for j in range(n):
            scratch[i, j] = _dot(vectors[i], matrix[j])
    for i in range(n):
        for j in range(i + 1):
            matrix[i, j] = matrix[j, i] = _dot(scratch[i], vectors[j])
    rotated = True
    while rotated:
        rotated = False
        for p in range(n):
            for q in range(p):
                off, first, second = matrix[p, q], matrix[p, p], matrix[q, q]
                both_dropped = max(first, second) + n * abs(off) < 1
                if both_dropped or off**2 <= 1e-13 * (abs(first) + 1) * (abs(second) + 1):
                    continue
                rotated = True
                gap = (second - first) / 2
                tangent = off / (gap + np.copysign(np.sqrt(gap**2 + off**2), gap))
                cosine = 1 / np.sqrt(1 + tangent**2)
                sine = tangent * cosine
                for k in range(n):
                    a, b = matrix[p, k], matrix[q, k]
                    matrix[p, k], matrix[q, k] = cosine * a - sine * b, sine * a + cosine * b
                    a, b = vectors[p, k], vectors[q, k]
                    vectors[p, k], vectors[q, k] = cosine * a - sine * b, sine * a + cosine * b
                for k in range(n):
                    matrix[k, p], matrix[k, q] = matrix[p, k], matrix[q, k]
                matrix[p, p], matrix[q, q] = first - tangent * off, second + tangent * off
                matrix[p, q] = matrix[q, p] = 0
