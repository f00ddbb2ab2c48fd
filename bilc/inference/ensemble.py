"""An ensemble of Markov chains, for posteriors that no simple proposal follows."""

import numpy as np

from bilc.inference.fit import Problem
from bilc.support.progress import progress
from bilc.support.types import Reals

WALKERS = 512
_BURN_IN, _THINNING = 100, 20


def walk(problem: Problem, start: Reals, count: int, rng: np.random.Generator) -> Reals:
    """`count` or more samples, from `WALKERS` points that are spread roughly as the posterior is.

    Each half of the walkers steps along differences within the other half (ter Braak 2006).
    """

    def log_posterior(points: Reals) -> Reals:
        values = problem.log_prior(points)
        if (inside := np.isfinite(values)).any():
            values[inside] -= np.sum(problem.residuals(points[inside]) ** 2, axis=1) / 2
        return np.nan_to_num(values, nan=-np.inf, neginf=-np.inf)

    halves, half = start.reshape(2, WALKERS // 2, -1).copy(), WALKERS // 2
    heights, kept = np.array([log_posterior(points) for points in halves]), []
    usual = 2.38 / np.sqrt(2 * start.shape[1])
    for step in progress(range(-_BURN_IN, _THINNING * -(-count // WALKERS)), "sampling"):
        for points, others, height in zip(halves, halves[::-1], heights):
            apart = others[rng.integers(half, size=half)] - others[rng.integers(half, size=half)]
            trial = points + usual * 4 ** rng.uniform(-1, 0.2, (half, 1)) * apart
            found = log_posterior(trial)
            accepted = found > height - rng.exponential(size=half)
            points[accepted], height[accepted] = trial[accepted], found[accepted]
        if step >= 0 and (step + 1) % _THINNING == 0:
            kept.append(np.concatenate(halves))
    return np.concatenate(kept)
