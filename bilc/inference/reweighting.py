"""Samples of a posterior that holds more than the cross-spectra, such as another likelihood."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from bilc.inference.ensemble import WALKERS, walk
from bilc.inference.fit import Problem
from bilc.inference.importance import best_draws, sample_posterior
from bilc.support.progress import progress
from bilc.support.types import Reals

_ROUND, _LEAST_EFFICIENCY = 1000, 0.05

Result = TypeVar("Result")


def reweighted_samples(
    problem: Problem,
    other_priors: Sequence[Any],
    evaluate: Callable[[Reals], tuple[float, Result]],
    possible_point: Callable[[], Reals],
    effective_size: int,
    *,
    rng: np.random.Generator,
) -> tuple[Reals, Reals, list[Result]]:
    """Points, their weights with a mean of 1, and what `evaluate` gave for each beside ln P.

    A point holds the parameters of `problem`, and then those with the scipy `other_priors`. They
    are drawn from that posterior and those priors. If the weights fail, chains take over.
    """
    rounds = []
    results: list[tuple[float, Result]] = []
    while True:
        drawn = sample_posterior(problem, rng=rng, effective_size=_ROUND)
        # Systematic resampling spares `evaluate` the many points of little weight.
        counts = np.diff(np.floor(2 * _ROUND * np.cumsum(drawn.weights) + rng.random()), prepend=0)
        points, chi2 = drawn.points[counts > 0], drawn.chi2[counts > 0]
        log_weights = np.log(counts[counts > 0]) - problem.log_prior(points) + chi2 / 2
        for prior in other_priors:
            points = np.column_stack([points, prior.rvs(len(points), random_state=rng)])
            log_weights -= prior.logpdf(points[:, -1])
        results += map(evaluate, progress(points, "weighting"))
        rounds.append((points, log_weights))
        points, log_weights = (np.concatenate(part) for part in zip(*rounds))
        log_weights += [log_posterior for log_posterior, _ in results]
        kept = np.flatnonzero(log_weights > log_weights.max() - 50)
        weights = np.exp(log_weights[kept] - log_weights.max())
        worth = weights.sum() ** 2 / (weights @ weights) if kept.size else 0
        if worth >= effective_size:
            return points[kept], weights / weights.mean(), [results[place][1] for place in kept]
        if worth < _LEAST_EFFICIENCY * len(points):
            break
    if np.isfinite(log_weights).sum() > WALKERS:
        start = best_draws(points, log_weights, rng)
    else:
        start = np.array([possible_point() for _ in range(WALKERS)])
    points = walk(
        lambda many: np.array([evaluate(one)[0] for one in many]), start, effective_size, rng
    )
    return points, np.ones(len(points)), [evaluate(point)[1] for point in points]
