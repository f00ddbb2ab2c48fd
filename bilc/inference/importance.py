"""The posterior on r by importance sampling: a chain's answer in a fraction of a second."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from bilc.inference.ensemble import WALKERS, walk
from bilc.inference.fit import Problem
from bilc.inference.posterior import Posterior
from bilc.inference.proposal import build_proposal
from bilc.support.errors import InputError
from bilc.support.types import Reals

_KERNEL = 0.5  # of the posterior's width
_BATCH = 500
_LEAST_EFFICIENCY = 0.05


@dataclass(frozen=True, eq=False)
class WeightedSamples(Posterior):
    """Independent points, with the chi-square of each."""

    chi2: Reals


def sample_posterior(
    problem: Problem, *, rng: np.random.Generator, effective_size: int = 600
) -> WeightedSamples:
    """Sample until the weights are worth `effective_size` independent points."""
    if "r" not in problem.priors:
        raise InputError("params: r needs a prior")
    with problem.likelihood.threads():
        return _sample(problem, rng, effective_size)


def _sample(problem: Problem, rng: np.random.Generator, effective_size: int) -> WeightedSamples:
    proposal, r_slope = build_proposal(problem)

    def evaluated(points: Reals) -> tuple[Reals, Reals]:
        residuals = problem.residuals(points)
        chi2 = np.nan_to_num(np.einsum("nd,nd->n", residuals, residuals), nan=np.inf)
        return chi2, np.nan_to_num(residuals @ r_slope)

    def result(points: Reals, weights: Reals, chi2: Reals, pulls: Reals) -> WeightedSamples:
        r = points[:, problem.names.index("r")]
        density = r_density(problem, r, weights, pulls, float(r_slope @ r_slope))
        return WeightedSamples(problem.names, points, weights, *density, chi2)

    chunks: list[tuple[Reals, ...]] = []
    waiting: Reals = np.empty((0, len(problem.names)))
    log_ratios: Reals = np.empty(0)
    for _ in range(max(int(effective_size / _LEAST_EFFICIENCY / _BATCH), 20)):
        if len(waiting) < _BATCH:
            waiting, log_ratios = proposal.draw(problem.bounds, rng)
        if not len(waiting):
            continue
        points = waiting[:_BATCH]
        chi2, pulls = evaluated(points)
        chunks.append(
            (points, log_ratios[:_BATCH] + problem.log_prior(points) - chi2 / 2, chi2, pulls)
        )
        waiting, log_ratios = waiting[_BATCH:], log_ratios[_BATCH:]
        points, log_weights, chi2, pulls = (np.concatenate(part) for part in zip(*chunks))
        weights = softmax(log_weights)
        if weights @ weights < 1 / effective_size:
            return result(points, weights, chi2, pulls)
    # A few draws hold all the weight. Chains that start from the best ones find what they missed.
    if chunks and np.isfinite(log_weights).sum() > WALKERS:
        start = best_draws(points, log_weights, rng)
    else:
        best = problem.best_fit()
        start = best + 1e3 * problem.steps(best) * rng.random((WALKERS, best.size))
    points = walk(problem.log_posterior, start, effective_size, rng)
    return result(points, np.full(len(points), 1 / len(points)), *evaluated(points))


def best_draws(points: Reals, log_weights: Reals, rng: np.random.Generator) -> Reals:
    """`WALKERS` of the points, each at most once, chosen by their weights."""
    chosen = np.argsort(log_weights + rng.gumbel(size=log_weights.size))[-WALKERS:]
    return points[rng.permutation(chosen)]


def _kernels(
    problem: Problem, r: Reals, weights: Reals, pulls: Reals, curvature: float
) -> tuple[Reals, float]:
    """The centres and the width of Gaussians, one a sample, whose mean is the density of r."""
    # For a quadratic likelihood these are the exact conditional densities.
    quadratic = problem.likelihood.is_quadratic
    centres, width = (r - pulls / curvature, curvature**-0.5) if quadratic else (r, 0.0)
    mean = weights @ centres
    spread = weights @ (centres - mean) ** 2
    sigma = np.sqrt(spread + width**2)
    lowest, highest = problem.priors["r"].support()
    clear = lowest < mean - 4 * sigma and mean + 4 * sigma < highest
    # Narrow kernels leave the peak noisy. Widen them, keeping the mean and the variance.
    share = _KERNEL if clear else 0 if quadratic else _KERNEL / 2
    wider = float(max(width, share * sigma))
    return mean + (centres - mean) * np.sqrt(1 - (wider**2 - width**2) / (spread or 1)), wider


def r_density(
    problem: Problem, r: Reals, weights: Reals, pulls: Reals, curvature: float
) -> tuple[Reals, Reals]:
    """Values of r and the density there. `pulls` is each sample's slope of chi-square / 2 in r."""
    peaks, width = _kernels(problem, r, weights, pulls, curvature)
    prior, mean = problem.priors["r"], weights @ peaks
    reach = 6 * np.sqrt(weights @ (peaks - mean) ** 2 + width**2)
    centre = np.clip(mean, *prior.support())
    lowest, highest = np.clip([centre - reach, centre + reach], *prior.support())
    r = np.linspace(lowest, highest, 161)
    log_density = prior.logpdf(r) - ((r - peaks[:, None]) / width) ** 2 / 2
    conditional = np.exp(log_density - log_density.max(axis=1, keepdims=True))
    return r, weights / np.trapezoid(conditional, r) @ conditional
