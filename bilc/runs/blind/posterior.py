"""The posterior on r from the blind route, by quadrature."""

from typing import Any

import numpy as np

from bilc.ilc.samples import Likelihood
from bilc.inference.priors import Priors
from bilc.inference.quadrature import GridPosterior, grid_posterior
from bilc.runs.theory import Templates, TheorySettings, load_templates
from bilc.support.errors import InputError
from bilc.support.types import Array


def r_posterior(
    likelihood: Likelihood,
    *,
    r: tuple[float, float] = (0.0, 1.0),
    a_lens: tuple[float, float] = (0.0, 2.0),
) -> GridPosterior:
    """The posterior for flat priors over the given ranges. Equal ends fix A_lens."""
    templates = load_templates(TheorySettings())
    return grid_posterior(
        lambda *point: likelihood(_bb(templates, likelihood.lmax, *point)), r, a_lens
    )


def _bb(templates: Templates, lmax: int, r: Array, a_lens: Array) -> Array:
    return (
        r[..., None] * templates.tensor[: lmax + 1]
        + a_lens[..., None] * templates.lensing[: lmax + 1]
    )


def run_posterior(likelihood: Likelihood, templates: Templates, priors: Priors) -> GridPosterior:
    if not {"r"} <= set(priors.sampled) <= {"r", "A_lens"}:
        raise InputError("a campaign of the blind route samples r, and at most A_lens besides")

    def log_posterior(r: Array, a_lens: Array) -> Array:
        point = {"r": r, "A_lens": a_lens}
        log_prior = sum(prior.logpdf(point[name]) for name, prior in priors.sampled.items())
        return likelihood(_bb(templates, likelihood.lmax, r, a_lens)) + log_prior

    ranges = {"A_lens": (priors.fixed.get("A_lens", 1.0),) * 2}
    ranges |= {name: _range(prior) for name, prior in priors.sampled.items()}
    return grid_posterior(log_posterior, ranges["r"], ranges["A_lens"])


def _range(prior: Any) -> tuple[float, float]:
    low, high = np.where(np.isfinite(prior.support()), prior.support(), prior.ppf([1e-9, 1 - 1e-9]))
    return low, high
