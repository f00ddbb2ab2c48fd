"""A smooth density of r from weighted samples."""

import numpy as np

from bilc.inference.fit import Problem
from bilc.support.types import Reals

_KERNEL = 0.5  # of the posterior's width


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
