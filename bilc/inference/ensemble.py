"""An ensemble of Markov chains, for posteriors that no simple proposal follows."""

from collections.abc import Callable

import numpy as np
from scipy.cluster.vq import kmeans, vq

from bilc.support.errors import UntrustworthyError
from bilc.support.progress import progress
from bilc.support.types import Reals

WALKERS = 256
_THINNING, _MOST_STEPS = 5, 20_000
_FIRST_CHECK = 12  # samples of each walker
_MOST_FITTED, _PER_PARAMETER, _MOST_CLUSTERS = 5000, 50, 12
_TAIL = 8  # degrees of freedom of the Student proposal
_DRIFT = 0.15  # in sigma, between the earlier and the later of the kept samples
_EXCESS = 3  # samples that are returned for one independent one


def walk(
    log_posterior: Callable[[Reals], Reals], start: Reals, size: int, rng: np.random.Generator
) -> Reals:
    """Samples that are worth `size` independent ones, from (`WALKERS`, n) distinct possible points.

    Each half of the walkers steps along differences within the other half (ter Braak 2006). In
    between, draws from a mixture that is fitted to the samples cross the whole posterior.
    """
    halves = start.reshape(2, WALKERS // 2, -1).copy()
    heights, history = np.array([log_posterior(points) for points in halves]), []
    patience, mixture = _FIRST_CHECK, None
    for step in progress(range(1, _MOST_STEPS), "sampling"):
        for points, others, height in zip(halves, halves[::-1], heights):
            trial, log_odds = (
                mixture(points, rng) if mixture and step % 3 else _stepped(points, others, rng)
            )
            found = log_posterior(trial)
            accepted = found + log_odds > height - rng.exponential(size=height.size)
            points[accepted], height[accepted] = trial[accepted], found[accepted]
        if step % _THINNING:
            continue
        history.append(np.column_stack([np.concatenate(halves), heights.ravel()]))
        if len(history) % 4:
            continue
        kept = np.array(history[len(history) // 3 :])
        samples = kept[..., :-1].reshape(-1, start.shape[1])
        if len(history).bit_count() <= 2:  # ever more rarely, so that the chains become Markov's
            mixture = _Mixture(samples, rng)
        if len(history) == patience and _rescued(halves, heights, kept[..., -1].mean(axis=0), rng):
            history, patience = [], 2 * patience
            continue
        if len(history) >= _FIRST_CHECK and _has_settled(kept, size):
            return samples[rng.permutation(len(samples))[: _EXCESS * size]]
    raise UntrustworthyError("the chains do not settle; the posterior may have several peaks")


def _stepped(points: Reals, others: Reals, rng: np.random.Generator) -> tuple[Reals, float]:
    count, size = points.shape
    apart = others[rng.integers(count, size=count)] - others[rng.integers(count, size=count)]
    return points + 2.38 / np.sqrt(2 * size) * 10 ** rng.uniform(-1.5, 0.1, (count, 1)) * apart, 0.0


class _Mixture:
    """Student distributions, one for each cluster of the samples so far."""

    def __init__(self, samples: Reals, rng: np.random.Generator) -> None:
        samples = samples[rng.permutation(len(samples))[:_MOST_FITTED]]
        size, covariance = samples.shape[1], np.atleast_2d(np.cov(samples.T))
        covariance[np.diag_indices(size)] *= 1 + 1e-9
        white = samples @ np.linalg.inv(np.linalg.cholesky(covariance)).T
        count = int(np.clip(len(samples) / (_PER_PARAMETER * size), 1, _MOST_CLUSTERS))
        labels = vq(white, kmeans(white, count, iter=1, thresh=1e-3, rng=rng)[0])[0]
        parts = [samples, *(samples[labels == one] for one in range(count))]
        parts = [part for part in parts if len(part) > 2 * size]
        self._centres = np.array([part.mean(axis=0) for part in parts])
        self._roots = np.linalg.cholesky([np.cov(part.T) + 1e-4 * covariance for part in parts])
        # Rare clusters get more than their share, so that walkers come and go there often.
        self._shares = np.sqrt([len(part) for part in parts])
        self._shares /= self._shares.sum()

    def __call__(self, points: Reals, rng: np.random.Generator) -> tuple[Reals, Reals]:
        """New points, and ln of the odds of proposing the old ones over the new."""
        chosen = rng.choice(self._shares.size, len(points), p=self._shares)
        unit = rng.standard_normal(points.shape) * np.sqrt(
            _TAIL / rng.chisquare(_TAIL, (len(points), 1))
        )
        new = self._centres[chosen] + np.einsum("nij,nj->ni", self._roots[chosen], unit)
        return new, self._log_density(points) - self._log_density(new)

    def _log_density(self, points: Reals) -> Reals:
        unit = np.linalg.solve(self._roots, (points - self._centres[:, None]).mT)
        heights = np.log(self._shares) - np.log(np.einsum("kii->ki", self._roots)).sum(axis=1)
        falls = (_TAIL + points.shape[1]) / 2 * np.log1p(np.sum(unit**2, axis=1) / _TAIL)
        return np.logaddexp.reduce(heights[:, None] - falls)


def _rescued(halves: Reals, heights: Reals, means: Reals, rng: np.random.Generator) -> bool:
    """Move the walkers that stay far below the rest onto others (Vrugt et al. 2009), if any do."""
    low, high = np.quantile(means, [0.25, 0.75])
    stuck = means < low - 3 * (high - low) - 1
    others = rng.choice(np.flatnonzero(~stuck), stuck.sum())
    for values in (halves.reshape(WALKERS, -1), heights.reshape(WALKERS)):
        values[stuck] = values[others]
    return bool(stuck.any())


def _has_settled(kept: Reals, size: int) -> bool:
    """`kept` is (n_step, n_walker, n). The scatter of the walkers' means tells their worth."""
    variance = kept.var(axis=(0, 1)) + 1e-300
    worth = WALKERS * variance / (kept.mean(axis=0).var(axis=0) + 1e-300)
    earlier, later = (part.mean(axis=(0, 1)) for part in np.array_split(kept, 2))
    drift = np.abs(later - earlier) / np.sqrt(variance)
    return bool(worth.min() > max(size, 3 * WALKERS) and drift.max() < _DRIFT)
