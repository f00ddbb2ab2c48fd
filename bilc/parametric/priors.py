"""Priors for the fits that bilc makes on its own account."""

from typing import Any

import numpy as np

from bilc.core.cmb import fiducial_spectra
from bilc.core.components import FIDUCIAL, foreground_parameters
from bilc.inference.fit import Problem, Residuals


def gentle_problem(likelihood: Residuals) -> Problem:
    """Priors that only matter where the data say nothing, and the usual ones on the indices.

    The moments' slopes and the parameters without a prior are fixed. Any parameter of the
    likelihood that is not the sky's has a unit Gaussian prior.
    """
    from scipy.stats import norm, uniform

    priors: dict[str, Any] = {"r": norm(0, 1), "A_lens": uniform(0, 3)}
    for name, one in foreground_parameters().items():
        if name not in likelihood.defaults or one.prior is None or name in likelihood.funnels:
            continue
        if one.limits:
            priors[name] = uniform(one.limits[0], np.ptp(one.limits))
        else:
            width = one.prior.get("scale") or (one.prior["max"] - one.prior["min"]) / 12**0.5
            priors[name] = norm(one.default, width)
    priors |= dict.fromkeys([name for name in likelihood.defaults if name not in FIDUCIAL], norm())
    return Problem(likelihood, fiducial_spectra(), priors, FIDUCIAL)
