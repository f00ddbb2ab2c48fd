"""A likelihood with its priors and CMB templates: best fits and Fisher matrices."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bilc.parametric.likelihood import GaussianLikelihood
from bilc.support.errors import InputError
from bilc.support.types import Array

_BATCH = 64  # points a call: more would leave the processor's cache
_STEP = 1e-7  # of a prior's width


@dataclass(frozen=True, eq=False)
class Problem:
    """What is needed to evaluate the posterior without a sampler.

    `priors` holds a frozen scipy distribution for each free parameter. Points list those in order.
    """

    likelihood: GaussianLikelihood
    tensor_bb: Array
    lensing_bb: Array
    priors: Mapping[str, Any]
    fixed: Mapping[str, float]

    def __post_init__(self) -> None:
        wanted = ("r", *self.likelihood.model.parameters)
        if missing := [name for name in wanted if name not in {**self.priors, **self.fixed}]:
            raise InputError(f"params: {', '.join(missing)} must be given a prior or a value")
        if unused := [name for name in self.priors if name not in wanted]:
            raise InputError(f"params: the model does not use {', '.join(unused)}")
        if self.likelihood.model.lmax >= self.tensor_bb.size:
            raise InputError(
                f"{self.likelihood.data.source}: the windows reach l = "
                f"{self.likelihood.model.lmax}, beyond the end of the CMB templates"
            )

    @property
    def names(self) -> list[str]:
        return list(self.priors)

    @cached_property
    def bounds(self) -> Array:
        """The priors' lower and upper ends, as (2, n_free)."""
        return np.transpose([prior.support() for prior in self.priors.values()])

    @cached_property
    def centres(self) -> Array:
        return np.array([prior.median() for prior in self.priors.values()])

    @cached_property
    def widths(self) -> Array:
        """Gaussian priors' widths. Bounded priors get twice theirs, which barely pulls a fit."""
        sigma = np.array([_sigma(prior) for prior in self.priors.values()])
        flat = [
            prior.dist.name != "norm" and prior.dist.name != "truncnorm"
            for prior in self.priors.values()
        ]
        return sigma * np.where(flat, 2, 1)

    def residuals(self, points: Array) -> Array:
        """Whitened residuals (n, n_data) of (n, n_free) points."""
        end, parts = self.likelihood.model.lmax + 1, []
        for start in range(0, len(points), _BATCH):
            batch = points[start : start + _BATCH]
            p: dict[str, Any] = {**self.fixed, **dict(zip(self.priors, batch.T[..., None]))}
            cmb_bb = p["r"] * self.tensor_bb[:end] + p["A_lens"] * self.lensing_bb[:end]
            parts.append(self.likelihood.residuals(p, np.broadcast_to(cmb_bb, (len(batch), end))))
        return np.concatenate(parts)

    def log_prior(self, points: Array) -> Array:
        return np.sum([prior.logpdf(x) for prior, x in zip(self.priors.values(), points.T)], axis=0)

    def steps(self, point: Array) -> Array:
        """Small steps for derivatives, towards the middle of each prior."""
        return _STEP * self.widths * np.where(point > self.centres, -1, 1)

    def linearised(self, point: Array) -> tuple[Array, Array]:
        """The residuals at `point`, and their (n_free, n_data) derivatives."""
        steps = self.steps(point)
        residuals = self.residuals(np.vstack([point, point + np.diag(steps)]))
        return residuals[0], (residuals[1:] - residuals[0]) / steps[:, None]

    def covariance(self, point: Array) -> Array:
        """The inverse of the Fisher matrix at `point`, with the priors' widths included."""
        slopes = self.linearised(point)[1] * self.widths[:, None]
        scaled = np.linalg.inv(slopes @ slopes.T + np.eye(point.size))
        return scaled * np.outer(self.widths, self.widths)

    def best_fit(self, start: Mapping[str, float]) -> Array:
        """The point within the bounds that minimises chi-square plus the pull of `widths`."""
        from scipy.optimize import least_squares

        def misfit(point: Array) -> Array:
            return np.append(self.residuals(point[None]), (point - self.centres) / self.widths)

        def slopes(point: Array) -> Array:
            return np.vstack([self.linearised(point)[1].T, np.diag(1 / self.widths)])

        guess = [start.get(name, centre) for name, centre in zip(self.priors, self.centres)]
        margin = 1e-4 * self.widths
        inside = np.clip(guess, self.bounds[0] + margin, self.bounds[1] - margin)
        with self.likelihood.threads():
            return least_squares(misfit, inside, slopes, self.bounds, x_scale="jac", ftol=1e-6).x

    def with_fixed(self, values: Mapping[str, float]) -> "Problem":
        priors = {name: prior for name, prior in self.priors.items() if name not in values}
        fixed = {**self.fixed, **values}
        return Problem(self.likelihood, self.tensor_bb, self.lensing_bb, priors, fixed)


def _sigma(prior: Any) -> float:
    """The standard deviation, or its like for a prior with tails too heavy to have one."""
    sigma = prior.std()
    return float(sigma if np.isfinite(sigma) else (prior.ppf(0.84) - prior.ppf(0.16)) / 2)
