"""The posterior of r and A_lens on a grid, which needs no sampler."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from bilc.core.cmb import BModeSpectra
from bilc.inference.posterior import Posterior
from bilc.inference.priors import Priors
from bilc.support.errors import InputError
from bilc.support.types import Reals

_NEGLIGIBLE = 14.0  # in ln P
_COARSE, _FINE = (17, 9), (49, 25)


class Likelihood(Protocol):
    """ln L of C_l^BB in uK^2, indexed from l = 0 along the last axis."""

    @property
    def lmax(self) -> int: ...

    def __call__(self, cl: Reals) -> Reals: ...


@dataclass(frozen=True, eq=False)
class GridPosterior(Posterior):
    """`density` is (n_r, n_a_lens), with a peak of 1."""

    a_lens: Reals
    density: Reals

    def sliced_r(self) -> Reals:
        """The density at the best A_lens, which is narrower than the posterior of r."""
        return self.density[:, self.density.max(axis=0).argmax()]


def grid_posterior(likelihood: Likelihood, cmb: BModeSpectra, priors: Priors) -> GridPosterior:
    """Close in on the peak within the priors. A_lens is 1 unless they hold it."""
    if not {"r"} <= set(priors.sampled) <= {"r", "A_lens"}:
        raise InputError("a posterior on a grid samples r, and at most A_lens besides")

    def log_posterior(r: Reals, a_lens: Reals) -> Reals:
        point = {"r": r, "A_lens": a_lens}
        log_prior = sum(prior.logpdf(point[name]) for name, prior in priors.sampled.items())
        return likelihood(cmb.bb(r[..., None], a_lens[..., None], likelihood.lmax)) + log_prior

    ranges = [priors.extent(name) for name in ("r", "A_lens")]
    for _ in range(12):
        axes, values = _evaluate(log_posterior, ranges, _COARSE)
        occupied = np.nonzero(values > values.max() - _NEGLIGIBLE)
        ends = [
            (max(index.min() - 1, 0), min(index.max() + 1, axis.size - 1))
            for index, axis in zip(occupied, axes)
        ]
        ranges = [(axis[first], axis[last]) for axis, (first, last) in zip(axes, ends)]
        if all(2 * (last - first) >= axis.size - 1 for axis, (first, last) in zip(axes, ends)):
            break
    (r, a_lens), values = _evaluate(log_posterior, ranges, _FINE)
    density = np.exp(values - values.max())
    r_steps, a_steps = (
        np.trapezoid(np.eye(axis.size), axis) if axis.size > 1 else np.ones(1)
        for axis in (r, a_lens)
    )
    mass = (density * np.outer(r_steps, a_steps)).ravel()
    points = np.reshape(np.meshgrid(r, a_lens, indexing="ij"), (2, -1)).T
    marginal = density @ a_steps
    return GridPosterior(["r", "A_lens"], points, mass / mass.sum(), r, marginal, a_lens, density)


def _evaluate(
    log_posterior: Callable[[Reals, Reals], Reals], ranges: list, counts: tuple[int, int]
) -> tuple[list[Reals], Reals]:
    (r_low, r_high), (a_low, a_high) = ranges
    # Posteriors of r rise steeply and fall slowly, so the points crowd at the low end.
    r = r_low + (r_high - r_low) * np.linspace(0, 1, counts[0]) ** 2
    a_lens = np.linspace(a_low, a_high, counts[1] if a_high > a_low else 1)
    return [r, a_lens], log_posterior(*np.meshgrid(r, a_lens, indexing="ij"))
