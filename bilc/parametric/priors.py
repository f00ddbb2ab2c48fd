"""Priors for the fits that bilc makes on its own account."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bilc.core.components import Component, Parameter, foreground_parameters
from bilc.inference.fit import Problem, Residuals


def gentle_problem(likelihood: Residuals) -> Problem:
    """Priors that only matter where the data say nothing, and the usual ones on the indices.

    The moments' slopes and the parameters without a prior are fixed. Any parameter of the
    likelihood that is not the sky's has a unit Gaussian prior.
    """
    from scipy.stats import norm, uniform

    priors: dict[str, Any] = {"r": norm(0, 1), "A_lens": uniform(0, 3)}
    for name, one in likelihood.parameters.items():
        if one.prior is None or name in likelihood.funnels:
            continue
        if one.limits:
            priors[name] = uniform(one.limits[0], np.ptp(one.limits))
        else:
            width = one.prior.get("scale") or (one.prior["max"] - one.prior["min"]) / 12**0.5
            priors[name] = norm(one.default, width)
    others = [
        name for name in likelihood.defaults if name not in {**priors, **likelihood.parameters}
    ]
    return Problem(
        likelihood, likelihood.cmb, priors | dict.fromkeys(others, norm()), likelihood.defaults
    )


def model_parameters(
    components: Sequence[Component], moments: bool, departures: bool
) -> dict[str, Parameter]:
    """The departures hold all that the moments would, which then stay at zero by default."""
    found = foreground_parameters(moments, components)
    held = [name for one in components for name in one.moments if moments and departures]
    return {name: replace(one, prior=None) if name in held else one for name, one in found.items()}
