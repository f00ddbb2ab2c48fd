"""Likelihoods of C_l^BB from Gibbs samples."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.ndimage import map_coordinates
from scipy.special import logsumexp

from bilc.core.cmb import require_reach
from bilc.support.types import Reals

_QUANTILES = np.linspace(0.01, 0.99, 21)
_MOST_SAMPLES = 20_000
_HERMITE_NODES, _HERMITE_WEIGHTS = np.polynomial.hermite_e.hermegauss(5)
_HERMITE_WEIGHTS /= _HERMITE_WEIGHTS.sum()


def _multipoles(cl: Reals, lmax: int) -> Reals:
    cl = np.asarray(cl)
    require_reach(cl, lmax)
    return cl[..., 2 : lmax + 1]


@dataclass(frozen=True, eq=False)
class Marginals:
    """Each multipole's Blackwell-Rao density, for l >= 2, in the form of a noisy sky's:

    ln p = -count / 2 [ln(C_l + noise) + power / (C_l + noise)]

    A sum over samples falls off far too fast outside them. This form has the right tails.
    """

    count: Reals
    power: Reals
    noise: Reals

    def __call__(self, cl: Reals) -> Reals:
        """For spectra that start at l = 2. It is 0 at the peak."""
        ratio = self.power / (cl + self.noise)
        return (np.log(ratio) - ratio + 1) @ self.count / 2


def fit_marginals(cl: Reals, sky_cl: Reals, noise: Reals) -> Marginals:
    """From (..., n_l) samples that start at l = 2."""
    cl, sky_cl = cl.reshape(-1, noise.size), sky_cl.reshape(-1, noise.size)
    sky_cl = sky_cl[:: 1 + len(sky_cl) // _MOST_SAMPLES]
    weights = (_QUANTILES * (1 - _QUANTILES)) ** 0.25
    counts, powers = [], []
    for i, points in enumerate(np.quantile(cl, _QUANTILES, axis=0).T):
        middle = np.median(points) + noise[i]
        variance = (points + noise[i]) / middle
        design = np.array([np.ones(points.size), -np.log(variance) / 2, -0.5 / variance])
        half = i + 2.5  # l + 1/2, in the Blackwell-Rao sum over the sky's samples
        kernels = (half - 1) * np.log(sky_cl[:, i]) - half * sky_cl[:, i] / points[:, None]
        density = logsumexp(kernels, axis=1) - half * np.log(points)
        _, count, total = np.linalg.lstsq((design * weights).T, density * weights)[0]
        # Where noise dominates, the samples fix only the slope; the count then cannot pass 2l + 1.
        allowed = np.clip(count, 1, 1.2 * (2 * i + 5))
        counts.append(allowed)
        powers.append(middle * max(1 + (total - count) / allowed, 0.01))
    return Marginals(np.array(counts), np.array(powers), noise)


@dataclass(frozen=True, eq=False)
class Coupling:
    """What the product of the marginals lacks, tabulated over two amplitudes of the spectrum.

    Attributes
    ----------
    projection
        (n_l, 2): from C_l to those amplitudes, roughly r and the power at high l.
    offset, first, step
        Table entry i lies where ln(amplitude + offset) = first + i step.
    """

    projection: Reals
    offset: Reals
    first: Reals
    step: Reals
    table: Reals

    def __call__(self, cl: Reals) -> Reals:
        shifted = np.maximum(cl @ self.projection, 0) + self.offset
        index = (np.log(shifted) - self.first) / self.step
        values = map_coordinates(self.table, index.reshape(-1, 2).T, order=1, mode="nearest")
        return values.reshape(cl.shape[:-1])


@dataclass(frozen=True, eq=False)
class BlackwellRao:
    """ln L of C_l^BB in uK^2, indexed from l = 0 along the last axis, up to a constant.

    `power_error` is the fractional error of the cleaned map's power, which is marginalised.
    """

    marginals: Marginals
    coupling: Coupling
    power_error: float = 0.0

    @property
    def lmax(self) -> int:
        return self.marginals.count.size + 1

    @cached_property
    def _scales(self) -> Reals:
        return np.exp(self.power_error * _HERMITE_NODES)

    def __call__(self, cl: Reals) -> Reals:
        cl = _multipoles(cl, self.lmax)
        scaled = np.multiply.outer(self._scales, np.abs(cl))
        values = self.marginals(scaled) + self.coupling(scaled)
        highest = values.max(axis=0)
        value = highest + np.log(np.exp(values - highest).T @ _HERMITE_WEIGHTS).T
        return np.where(cl.min(axis=-1) < 0, -np.inf, value)[()]


@dataclass(frozen=True, eq=False)
class TheorySampleAverage:
    """Eqs. 26 and 28 of Yadav & Saha 2020, which average over sampled theory spectra.

    Blackwell-Rao needs the sky's spectra, so this counts cosmic variance twice and is biased.
    """

    cl: Reals  # (n_sample, n_l), from l = 2

    @property
    def lmax(self) -> int:
        return self.cl.shape[1] + 1

    @cached_property
    def _scaled(self) -> tuple[Reals, Reals, Reals]:
        """A typical spectrum, the samples over it, and their sums of logarithms."""
        typical = np.median(self.cl[:1000], axis=0).astype(float)
        ratio = (self.cl / typical).T.astype(np.float32, order="C")
        return typical, ratio - 1, self._half_counts.astype(np.float32) @ np.log(ratio)

    @property
    def _half_counts(self) -> Reals:
        return np.arange(2, self.lmax + 1) + 0.5

    def __call__(self, cl: Reals) -> Reals:
        typical, excess, log_sum = self._scaled
        ratio = _multipoles(cl, self.lmax) / typical
        flat = ratio.reshape(-1, typical.size)
        allowed = flat.min(axis=1) > 0
        flat = np.where(allowed[:, None], flat, 1)
        values = -(np.log(flat) + 1 / flat - 1) @ self._half_counts
        for start in range(0, len(flat), 16):
            kernels = (-self._half_counts / flat[start : start + 16]).astype(np.float32) @ excess
            kernels += log_sum
            highest = kernels.max(axis=1, keepdims=True)
            kernels -= highest
            np.maximum(kernels, -80, out=kernels)  # exp is slow where it underflows
            values[start : start + 16] += highest[:, 0] + np.log(
                np.exp(kernels, out=kernels).mean(1)
            )
        return np.where(allowed, values, -np.inf).reshape(ratio.shape[:-1])[()]
