"""The likelihood of `method: paper`."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bilc.ilc.blackwell_rao import multipoles_up_to
from bilc.support.types import Reals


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
        ratio = multipoles_up_to(cl, self.lmax) / typical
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
