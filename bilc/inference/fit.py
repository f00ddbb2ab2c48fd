"""A likelihood with its priors and CMB templates: best fits and Fisher matrices."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Protocol

import numpy as np

from bilc.core.cmb import BModeSpectra, require_reach
from bilc.core.components import Parameter
from bilc.support.errors import InputError, naming
from bilc.support.types import Reals

_SLOPE_QUANTILE = 0.85  # steep slopes allow only tiny amplitudes, so they hold little posterior
_BATCH = 64  # points a call: more would leave the processor's cache
_STEP = 1e-7  # of a prior's width


class Residuals(Protocol):
    """A likelihood that is a sum of squares, of the CMB's C_l^BB and of its own parameters.

    Attributes
    ----------
    defaults
        Its parameters, r and A_lens among them, and where their fits start.
    parameters
        The foregrounds' among them, with the priors that a run has by default.
    cmb
        What r and A_lens multiply in the fits that bilc makes on its own account.
    funnels
        Slopes, each with the amplitude whose error changes by decades over the slope's prior.
    is_quadratic
        Whether the residuals are linear in the spectra.
    """

    source: str
    lmax: int
    defaults: dict[str, float]
    parameters: dict[str, Parameter]
    cmb: BModeSpectra
    funnels: dict[str, str]
    is_quadratic: bool

    def residuals(self, values: Mapping[str, Any], cmb_bb: Reals) -> Reals: ...
    def quadratic(self) -> "Residuals": ...
    def threads(self) -> AbstractContextManager[object]: ...


@lru_cache(maxsize=256)
def _shape(prior: Any) -> tuple[float, ...]:
    """A prior's ends, its median and its width. scipy is slow to give them."""
    sigma = prior.std()
    if not np.isfinite(sigma):  # tails too heavy to have a variance
        sigma = (prior.ppf(0.84) - prior.ppf(0.16)) / 2
    is_gaussian = prior.dist.name in ("norm", "truncnorm")
    return (*prior.support(), prior.median(), sigma if is_gaussian else 2 * sigma)


@dataclass(frozen=True, eq=False)
class Problem:
    """What is needed to evaluate the posterior without a sampler.

    `priors` holds a frozen scipy distribution for each free parameter. Points list those in order.
    """

    likelihood: Residuals
    cmb: BModeSpectra
    priors: Mapping[str, Any]
    fixed: Mapping[str, float]

    def __post_init__(self) -> None:
        wanted = self.likelihood.defaults
        if missing := [name for name in wanted if name not in {**self.priors, **self.fixed}]:
            raise InputError(f"params: {', '.join(missing)} must be given a prior or a value")
        if unused := [name for name in self.priors if name not in wanted]:
            raise InputError(f"params: the model does not use {', '.join(unused)}")
        with naming(self.likelihood.source):
            require_reach(self.cmb.tensor_bb, self.likelihood.lmax)

    @property
    def names(self) -> list[str]:
        return list(self.priors)

    @cached_property
    def bounds(self) -> Reals:
        """The priors' lower and upper ends, as (2, n_free)."""
        return np.transpose([_shape(prior)[:2] for prior in self.priors.values()])

    @cached_property
    def centres(self) -> Reals:
        return np.array([_shape(prior)[2] for prior in self.priors.values()])

    @cached_property
    def widths(self) -> Reals:
        """Gaussian priors' widths. Bounded priors get twice theirs, which barely pulls a fit."""
        return np.array([_shape(prior)[3] for prior in self.priors.values()])

    def residuals(self, points: Reals) -> Reals:
        """Whitened residuals (n, n_data) of (n, n_free) points."""
        end, parts = self.likelihood.lmax + 1, []
        for start in range(0, len(points), _BATCH):
            batch = points[start : start + _BATCH]
            p: dict[str, Any] = {**self.fixed, **dict(zip(self.priors, batch.T[..., None]))}
            cmb_bb = self.cmb.bb(p["r"], p["A_lens"], end - 1)
            parts.append(self.likelihood.residuals(p, np.broadcast_to(cmb_bb, (len(batch), end))))
        return np.concatenate(parts)

    def log_prior(self, points: Reals) -> Reals:
        return np.sum([prior.logpdf(x) for prior, x in zip(self.priors.values(), points.T)], axis=0)

    def log_posterior(self, points: Reals) -> Reals:
        values = self.log_prior(points)
        if (inside := np.isfinite(values)).any():
            values[inside] -= np.sum(self.residuals(points[inside]) ** 2, axis=1) / 2
        return np.nan_to_num(values, nan=-np.inf, neginf=-np.inf)

    def steps(self, point: Reals) -> Reals:
        """Small steps for derivatives, towards the middle of each prior."""
        return _STEP * self.widths * np.where(point > self.centres, -1, 1)

    def linearised(self, point: Reals) -> tuple[Reals, Reals]:
        """The residuals at `point`, and their (n_free, n_data) derivatives."""
        steps = self.steps(point)
        residuals = self.residuals(np.vstack([point, point + np.diag(steps)]))
        return residuals[0], (residuals[1:] - residuals[0]) / steps[:, None]

    def covariance(self, point: Reals) -> Reals:
        """The inverse of the Fisher matrix at `point`, with the priors' widths included."""
        slopes = self.linearised(point)[1] * self.widths[:, None]
        scaled = np.linalg.inv(slopes @ slopes.T + np.eye(point.size))
        return scaled * np.outer(self.widths, self.widths)

    def best_fit(self, start: Mapping[str, float] | None = None) -> Reals:
        """The point within the bounds that minimises chi-square plus the pull of `widths`."""
        from scipy.optimize import least_squares

        def misfit(point: Reals) -> Reals:
            return np.append(self.residuals(point[None]), (point - self.centres) / self.widths)

        def slopes(point: Reals) -> Reals:
            return np.vstack([self.linearised(point)[1].T, np.diag(1 / self.widths)])

        guess = [(start or self.likelihood.defaults)[name] for name in self.priors]
        margin = 1e-4 * self.widths
        inside = np.clip(guess, self.bounds[0] + margin, self.bounds[1] - margin)
        with self.likelihood.threads():
            return least_squares(misfit, inside, slopes, self.bounds, x_scale="jac", ftol=1e-6).x

    def with_fixed(self, values: Mapping[str, float]) -> "Problem":
        priors = {name: prior for name, prior in self.priors.items() if name not in values}
        return replace(self, priors=priors, fixed={**self.fixed, **values})


def starting_ranges(problem: Problem) -> dict[str, tuple[float, float]]:
    """Where a chain should start: each parameter's best fit, and its error with the others held."""
    used, funnels = problem.priors, problem.likelihood.funnels
    slopes = {name: used[name].ppf(_SLOPE_QUANTILE) for name in funnels if name in used}
    # The amplitudes' errors hold only near these slopes, so the slopes start close to them.
    ranges = {name: (float(slope), used[name].std() / 20) for name, slope in slopes.items()}
    if len(used) == len(slopes):
        return ranges
    problem = problem.with_fixed(slopes)
    best = problem.best_fit()
    errors = ((problem.linearised(best)[1] ** 2).sum(axis=1) + (4 / problem.widths) ** 2) ** -0.5
    margin = np.minimum(2 * errors, problem.widths / 2)  # or many starts would lie outside a prior
    best = np.clip(best, problem.bounds[0] + margin, problem.bounds[1] - margin)
    return ranges | dict(zip(problem.names, zip(best.tolist(), errors.tolist())))
