"""Whether any sky of the model fits the spectra. If none does, its r means nothing."""

import numpy as np

from bilc.core.components import FIDUCIAL
from bilc.inference.fit import Problem
from bilc.parametric.fiducial import gentle_problem
from bilc.parametric.likelihood import GaussianLikelihood
from bilc.support.errors import UntrustworthyError
from bilc.support.types import Reals

# Non-Gaussian foregrounds raise chi-square by a tenth or so, and do r no harm.
_TOLERANCE, _SIGMAS = 0.3, 6


def _least_chi2(problem: Problem, start: dict[str, float]) -> tuple[float, Reals]:
    point = problem.best_fit(start)
    return float(np.sum(problem.residuals(point[None]) ** 2)), point


def require_good_fit(likelihood: GaussianLikelihood) -> None:
    """Raise `UntrustworthyError` if even the best fit, whatever the run's priors, is far off."""
    count, model = likelihood.data.values.size, likelihood.model
    largest = count * (1 + _TOLERANCE) + _SIGMAS * np.sqrt(2 * count)
    problem = gentle_problem(likelihood)
    chi2, point = _least_chi2(problem, FIDUCIAL)
    if chi2 > largest:
        start = FIDUCIAL | dict(zip(problem.names, point))
        chi2, _ = _least_chi2(gentle_problem(likelihood, everything=True), start)
    if chi2 > largest:
        raise UntrustworthyError(
            f"{likelihood.data.source}: no sky of the model fits: the best chi-square is "
            f"{chi2:.0f} for {count} bandpowers. Check each band's units, beam, bandpass and "
            f"noise; or mask more of the Galaxy, {'' if model.moments else 'turn on moments, '}"
            "or leave out the outermost bands. `check_fit: false` goes on regardless"
        )
