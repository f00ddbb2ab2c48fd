"""Where a chain should start, and how far it should first step."""

from bilc.inference.fit import Problem
from bilc.parametric.foregrounds import FIDUCIAL

_SLOPES = ("gamma_dust", "gamma_sync")
_SLOPE_QUANTILE = 0.85  # steep slopes allow only tiny amplitudes, so they hold little posterior


def starting_ranges(problem: Problem) -> dict[str, tuple[float, float]]:
    """The best fit of each free parameter, and its error with the others held."""
    used = problem.priors
    slopes = {name: used[name].ppf(_SLOPE_QUANTILE) for name in _SLOPES if name in used}
    # The amplitudes' errors hold only near these slopes, so the slopes start close to them.
    ranges = {name: (float(slope), used[name].std() / 20) for name, slope in slopes.items()}
    if len(used) == len(slopes):
        return ranges
    problem = problem.with_fixed(slopes)
    best = problem.best_fit(FIDUCIAL)
    errors = ((problem.linearised(best)[1] ** 2).sum(axis=1) + (4 / problem.widths) ** 2) ** -0.5
    return ranges | dict(zip(problem.names, zip(best.tolist(), errors.tolist())))
