"""An ensemble of Markov chains, for posteriors that no simple proposal follows."""

from collections.abc import Callable

import numpy as np

from bilc.support.errors import UntrustworthyError
from bilc.support.progress import progress
from bilc.support.types import Reals

WALKERS = 256
_THINNING, _MOST_STEPS = 5, 20_000
_FIRST_CHECK = 12  # samples of each walker
_TAIL = 8  # degrees of freedom of the Student proposal
_DRIFT = 0.15  # in sigma, between the earlier and the later of the kept samples
_EXCESS = 3  # samples that are returned for one independent one


def walk(
    log_posterior: Callable[[Reals], Reals], start: Reals, size: int, rng: np.random.Generator
) -> Reals:
    """Samples that are worth `size` independent ones, from (`WALKERS`, n) distinct possible points.

    Each half of the walkers moves by what the other half shows. Steps along its differences (ter
    Braak 2006) follow curves and edges. Draws from a Student fit to it cross the whole posterior.
    """
    halves = start.reshape(2, WALKERS // 2, -1).copy()
    heights, history = np.array([log_posterior(points) for points in halves]), []
    patience = _FIRST_CHECK
    for step in progress(range(1, _MOST_STEPS), "sampling"):
        for points, others, height in zip(halves, halves[::-1], heights):
            trial, log_odds = (_stepped if step % 2 else _drawn)(points, others, rng)
            found = log_posterior(trial)
            accepted = found + log_odds > height - rng.exponential(size=height.size)
            points[accepted], height[accepted] = trial[accepted], found[accepted]
        if step % _THINNING:
            continue
        history.append(np.column_stack([np.concatenate(halves), heights.ravel()]))
        if len(history) < _FIRST_CHECK or len(history) % 4:
            continue
        kept = np.array(history[len(history) // 3 :])
        if len(history) == patience and _rescued(halves, heights, kept[..., -1].mean(axis=0), rng):
            history, patience = [], 2 * patience
            continue
        if _has_settled(kept, size):
            points = kept[..., :-1].reshape(-1, start.shape[1])
            return points[rng.permutation(len(points))[: _EXCESS * size]]
    raise UntrustworthyError("the chains do not settle; the posterior may have several peaks")


def _stepped(points: Reals, others: Reals, rng: np.random.Generator) -> tuple[Reals, float]:
    count, size = points.shape
    apart = others[rng.integers(count, size=count)] - others[rng.integers(count, size=count)]
    return points + 2.38 / np.sqrt(2 * size) * 10 ** rng.uniform(-1.5, 0.1, (count, 1)) * apart, 0.0


def _drawn(points: Reals, others: Reals, rng: np.random.Generator) -> tuple[Reals, Reals]:
    centre, (count, size) = others.mean(axis=0), points.shape
    _, lengths, axes = np.linalg.svd(
        (others - centre) / (scale := others.std(axis=0) + 1e-300), False
    )
    lengths = np.maximum(lengths / np.sqrt(count), 1e-9)
    new = rng.standard_normal(points.shape) * np.sqrt(_TAIL / rng.chisquare(_TAIL, (count, 1)))
    old = (points - centre) / scale @ axes.T / lengths
    to, back = (np.log1p(np.sum(one**2, axis=1) / _TAIL) for one in (new, old))
    return centre + new * lengths @ axes * scale, (_TAIL + size) / 2 * (to - back)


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
