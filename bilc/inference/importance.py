"""The posterior on r by importance sampling: a chain's answer in a fraction of a second."""

from dataclasses import dataclass

import numpy as np

from bilc.inference.fit import Problem
from bilc.inference.posterior import Posterior
from bilc.inference.proposal import build_proposal
from bilc.inference.r_density import r_density
from bilc.support.errors import InputError, UntrustworthyError
from bilc.support.types import Reals

_BATCH = 500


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
    place = problem.names.index("r")
    proposal, r_slope = build_proposal(problem)
    chunks: list[tuple[Reals, ...]] = []
    waiting: Reals = np.empty((0, len(problem.names)))
    log_ratios: Reals = np.empty(0)
    for _ in range(max(effective_size // 2, 100)):
        if len(waiting) < _BATCH:
            waiting, log_ratios = proposal.draw(problem.bounds, rng)
        if not len(waiting):
            continue
        points, residuals = waiting[:_BATCH], problem.residuals(waiting[:_BATCH])
        chi2 = np.nan_to_num(np.einsum("nd,nd->n", residuals, residuals), nan=np.inf)
        log_weights = log_ratios[:_BATCH] + problem.log_prior(points) - chi2 / 2
        chunks.append((points, log_weights, chi2, np.nan_to_num(residuals @ r_slope)))
        waiting, log_ratios = waiting[_BATCH:], log_ratios[_BATCH:]
        points, log_weights, chi2, pulls = (np.concatenate(part) for part in zip(*chunks))
        weights = np.exp(log_weights - log_weights.max())
        weights /= weights.sum()
        if weights @ weights < 1 / effective_size:
            density = r_density(problem, points[:, place], weights, pulls, float(r_slope @ r_slope))
            return WeightedSamples(problem.names, points, weights, *density, chi2)
    raise UntrustworthyError(
        "the posterior is too far from Gaussian for importance sampling, as when the best fit "
        "lies well outside a prior; sample it with cobaya's mcmc"
    )
