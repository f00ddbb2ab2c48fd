"""Where a chain should start, and how far it should first step."""

from collections.abc import Mapping
from typing import Any

from bilc.core.cmb import fiducial_spectra
from bilc.parametric.fit import Problem
from bilc.parametric.foregrounds import FIDUCIAL
from bilc.parametric.likelihood import GaussianLikelihood

_SLOPES = ("gamma_dust", "gamma_sync")
_SLOPE_QUANTILE = 0.85  # steep slopes allow only tiny amplitudes, so they hold little posterior


def starting_ranges(
    likelihood: GaussianLikelihood, priors: Mapping[str, Any], fixed: Mapping[str, float]
) -> dict[str, tuple[float, float]]:
    """The best fit of each sampled parameter of the model, and its error with the others held.

    `priors` are frozen scipy distributions. Parameters in neither mapping take fiducial values.
    """
    used = {name: priors[name] for name in ("r", *likelihood.model.parameters) if name in priors}
    slopes = {name: used[name].ppf(_SLOPE_QUANTILE) for name in _SLOPES if name in used}
    # The amplitudes' errors hold only near these slopes, so the slopes start close to them.
    ranges = {name: (float(slope), used[name].std() / 20) for name, slope in slopes.items()}
    if len(used) == len(slopes):
        return ranges
    cmb = fiducial_spectra()
    problem = Problem(likelihood, cmb.tensor_bb, cmb.lensing_bb, used, {**FIDUCIAL, **fixed})
    problem = problem.with_fixed(slopes)
    best = problem.best_fit(FIDUCIAL)
    errors = ((problem.linearised(best)[1] ** 2).sum(axis=1) + (4 / problem.widths) ** 2) ** -0.5
    return ranges | dict(zip(problem.names, zip(best.tolist(), errors.tolist())))
