"""Summing the likelihood over the instrument's errors, with no new parameter to sample.

About the best fit the bandpowers are linear in those errors, so the sum only loosens the residuals
along a few directions. A band's centre can undo a change of an SED, and too far for a straight
line, so the point of that expansion follows the SEDs' parameters.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

import numpy as np

from bilc.calibration.report import Report
from bilc.core.components import Values
from bilc.inference.fit import Residuals
from bilc.parametric.instrument import InstrumentModel
from bilc.parametric.priors import gentle_problem
from bilc.support.types import Reals


@dataclass(frozen=True, eq=False)
class Loosened:
    """Unit residuals to which a Gaussian with the covariance `slopes.T @ slopes` has been added."""

    directions: Reals
    shrinking: Reals

    @classmethod
    def along(cls, slopes: Reals) -> "Loosened":
        _, sizes, directions = np.linalg.svd(slopes, full_matrices=False)
        return cls(directions, 1 - 1 / np.sqrt(1 + sizes**2))

    def __call__(self, residuals: Reals) -> Reals:
        """Make (n, n_data) residuals uncorrelated again."""
        return residuals - (residuals @ self.directions.T * self.shrinking) @ self.directions


@dataclass(frozen=True, eq=False)
class Marginal:
    """The instrument's errors about their best fit `z`, at the parameters `sky`.

    Attributes
    ----------
    following
        For each parameter of an SED, how the best z changes with it.
    slopes
        (size, n_data): of the whitened residuals, in z.
    """

    instrument: InstrumentModel
    sky: dict[str, float]
    z: Reals
    following: dict[str, Reals]
    slopes: Reals
    loosened: Loosened
    report: Report

    def residuals(self, values: Values, cmb_bb: Reals, misfit: Callable[[Reals], Reals]) -> Reals:
        """`misfit` turns bandpowers into whitened residuals for an exact instrument."""
        z = self.z_at(values, len(cmb_bb))
        return self.loosened(misfit(self.instrument(values, cmb_bb, z)) - z @ self.slopes)

    def z_at(self, values: Values, count: int = 1) -> Reals:
        z = self.z + np.zeros((count, 1))
        for name, change in self.following.items():
            z += (values[name] - self.sky[name]) * change
        return z


class _Joint:
    """A likelihood whose parameters include the instrument's."""

    is_quadratic = False

    def __init__(
        self, exact: Residuals, instrument: InstrumentModel, misfit: Callable[[Reals], Reals]
    ) -> None:
        self.source, self.lmax, self.funnels = exact.source, exact.lmax, exact.funnels
        self.parameters, self.cmb = exact.parameters, exact.cmb
        self.names = [f"instrument {place}" for place in range(instrument.size)]
        self.defaults = exact.defaults | dict.fromkeys(self.names, 0.0)
        self._exact, self._instrument, self._misfit = exact, instrument, misfit

    def residuals(self, values: Values, cmb_bb: Reals) -> Reals:
        z = np.hstack([values[name] for name in self.names])
        return self._misfit(self._instrument(values, cmb_bb, z))

    def quadratic(self) -> Residuals:
        return self

    def threads(self) -> AbstractContextManager[object]:
        return self._exact.threads()


def marginalise(
    exact: Residuals,
    instrument: InstrumentModel,
    misfit: Callable[[Reals], Reals],
    start: Values,
    z: Reals | None = None,
) -> Marginal:
    """Fit the sky and the instrument together, from `start` and `z`, and expand about that fit."""
    joint = _Joint(exact, instrument, misfit)
    problem = gentle_problem(joint)
    begun = {} if z is None else dict(zip(joint.names, z))
    best, size = problem.best_fit({**joint.defaults, **start, **begun}), instrument.size
    slopes = problem.linearised(best)[1]
    own, names = slopes[-size:], problem.names[:-size]
    changes = -np.linalg.solve(own @ own.T + np.eye(size), own @ slopes[:-size].T).T
    of_seds = [name for one in instrument.components for name in one.sed_parameters]
    following = {name: change for name, change in zip(names, changes) if name in of_seds}
    report = instrument.report(best[-size:], problem.covariance(best)[-size:, -size:])
    sky = exact.defaults | dict(zip(names, best.tolist()))
    return Marginal(instrument, sky, best[-size:], following, own, Loosened.along(own), report)
