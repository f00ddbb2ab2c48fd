"""Whether the run's own model fits the spectra. If it does not, its r means nothing."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg
from scipy.special import chdtrc

from bilc.calibration.nulls import RESIDUAL, NullTest
from bilc.inference.fit import Problem
from bilc.parametric.likelihood import GaussianLikelihood
from bilc.parametric.marginal import Loosened
from bilc.support.errors import UntrustworthyError
from bilc.support.types import Reals

SMALLEST_P_VALUE = 1e-6
# Foregrounds are neither Gaussian nor power laws. Their power in a bin may stray by this share
# without harm to r, and their patchiness raises the rest of chi-square by up to this factor.
_STRAY_POWER, _PATCHINESS = 0.3, 1.05


@dataclass(frozen=True, eq=False)
class Goodness:
    """The best fit, and its chi-square with the foregrounds' allowance."""

    point: dict[str, float]
    chi2: float
    freedom: int

    @property
    def p_value(self) -> float:
        return float(chdtrc(self.freedom, self.chi2 / _PATCHINESS)) if self.chi2 < np.inf else 0.0


def goodness_of_fit(likelihood: GaussianLikelihood, problem: Problem) -> Goodness:
    """For the priors and the fixed values of `problem`, whose likelihood is `likelihood`."""
    gaussian = likelihood.quadratic()
    start = {**likelihood.defaults, **likelihood.fiducial.sky}
    best = replace(problem, likelihood=gaussian).best_fit(start) if problem.priors else np.zeros(0)
    point = {**likelihood.defaults, **problem.fixed, **dict(zip(problem.names, best.tolist()))}
    cmb_bb = problem.cmb.bb(point["r"], point["A_lens"], likelihood.lmax)[None]
    with likelihood.threads():
        forms = [one.residuals(point, cmb_bb) for one in {gaussian, likelihood}]
        stray = _stray_directions(gaussian, point, cmb_bb)
        loosened = Loosened.along(np.pad(stray, ((0, 0), (0, forms[0].size - stray.shape[1]))))
    # Hamimeche and Lewis's form is the better one, wherever the model's spectra are possible.
    chi2 = np.nanmin([np.sum(loosened(one) ** 2) for one in forms])
    return Goodness(point, float(chi2), forms[0].size)


def _stray_directions(
    likelihood: GaussianLikelihood, point: dict[str, float], cmb_bb: Reals
) -> Reals:
    """What a change of one component's power in one bin does to the whitened residuals."""
    data, whole = likelihood.data, likelihood.bandpowers(point, cmb_bb)
    changes = []
    for one in likelihood.model.components:
        own = whole - likelihood.bandpowers(point | {one.amplitude: 0.0}, cmb_bb)
        changes += list(_STRAY_POWER * own * np.eye(data.ell.size)[:, None])
    slopes = likelihood.misfit(data.values - np.array(changes))
    return likelihood.marginal.loosened(slopes) if likelihood.marginal else slopes


def require_good_fit(likelihood: GaussianLikelihood, problem: Problem) -> None:
    """Raise `UntrustworthyError` if the best fit that the run's priors allow is far off."""
    found = goodness_of_fit(likelihood, problem)
    if not found.p_value >= SMALLEST_P_VALUE:
        raise UntrustworthyError(
            f"{likelihood.data.source}: no sky of the model fits: the best chi-square is "
            f"{found.chi2:.0f} for {found.freedom} bandpowers (p = {found.p_value:.1g}). Check the "
            "priors, and each band's beam, bandpass and noise, which `bilc nulls` tests; or mask "
            f"more of the Galaxy, {'' if likelihood.model.moments else 'turn on moments, '}"
            "or leave out the outermost bands. `check_fit: false` goes on regardless"
        )


def band_residuals(
    likelihood: GaussianLikelihood, point: dict[str, float], cmb_bb: Reals
) -> list[NullTest]:
    """For each channel, the chi-square of its spectra at `point`, given those of the others."""
    data = likelihood.data
    assert data.covariance is not None
    offsets = (data.values - likelihood.bandpowers(point, cmb_bb[None])[0]).ravel()
    sigma = np.sqrt(data.covariance.diagonal())
    factor = scipy.linalg.cho_factor(data.covariance / np.outer(sigma, sigma))
    pulled, found = scipy.linalg.cho_solve(factor, offsets / sigma), []
    for place, name in enumerate(data.names):
        own = np.flatnonzero(np.repeat((data.sides == place).any(axis=0), data.ell.size))
        precision = scipy.linalg.cho_solve(factor, 1.0 * (np.arange(sigma.size)[:, None] == own))[
            own
        ]
        chi2 = pulled[own] @ np.linalg.solve(precision, pulled[own])
        found.append(NullTest(RESIDUAL, name, float(chi2) / _PATCHINESS, own.size))
    return found
