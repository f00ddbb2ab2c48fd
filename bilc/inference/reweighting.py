"""Samples of a posterior that holds more than the cross-spectra, such as another likelihood."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from bilc.inference.fit import Problem
from bilc.inference.importance import sample_posterior
from bilc.support.errors import UntrustworthyError
from bilc.support.progress import progress
from bilc.support.types import Reals

_ROUND, _LEAST_EFFICIENCY = 1000, 0.03


Result = TypeVar("Result")


def reweighted_samples(
    problem: Problem,
    evaluate: Callable[[Reals], tuple[float, Result]],
    effective_size: int,
    *,
    rng: np.random.Generator,
) -> tuple[Reals, Reals, list[Result]]:
    """Points, their weights with a mean of 1, and what `evaluate` gave for each beside ln P."""
    rounds = []
    results: list[tuple[float, Result]] = []
    while True:
        drawn = sample_posterior(problem, rng=rng, effective_size=_ROUND)
        # Systematic resampling spares `evaluate` the many points of little weight.
        counts = np.diff(np.floor(2 * _ROUND * np.cumsum(drawn.weights) + rng.random()), prepend=0)
        points, chi2 = drawn.points[counts > 0], drawn.chi2[counts > 0]
        results += map(evaluate, progress(points, "weighting"))
        rounds.append((points, np.log(counts[counts > 0]) - problem.log_prior(points) + chi2 / 2))
        points, log_weights = (np.concatenate(part) for part in zip(*rounds))
        log_weights += [log_posterior for log_posterior, _ in results]
        kept = np.flatnonzero(log_weights > log_weights.max() - 50)
        weights = np.exp(log_weights[kept] - log_weights.max())
        worth = weights.sum() ** 2 / (weights @ weights) if kept.size else 0
        if worth < _LEAST_EFFICIENCY * len(points):
            raise UntrustworthyError(
                "the rest of the run moves the posterior too far from that of the cross-spectra "
                "for importance sampling; use mcmc"
            )
        if worth >= effective_size:
            return points[kept], weights / weights.mean(), [results[place][1] for place in kept]
