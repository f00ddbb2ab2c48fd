"""Polarisation angles, from the EB that a rotation makes out of EE - BB."""

from dataclasses import replace

import numpy as np

from bilc.calibration.groups import Groups, inverse
from bilc.support.types import Reals

_MOST_STEPS = 200
_CONVERGED = 1e-4  # in chi-square


def fit_angles(groups: Groups, errors: Reals) -> tuple[Reals, Reals]:
    """Each channel's angle and its error, for priors of width `errors`. All are in radians.

    The angles are those for which E and B are independent, whatever each one's covariance between
    the channels is. The CMB decides a common angle, since its EE is fifty times its BB or more.
    """
    eye, scaled = np.eye(errors.size), np.zeros(errors.size)
    for _ in range(_MOST_STEPS):
        turned = replace(groups, spectra=groups.spectra.turned_back(errors * scaled))
        per_e, per_b = inverse(turned.ee), inverse(turned.bb)
        slope = np.einsum("g,gii->i", 2 * groups.count, turned.eb @ per_b - per_e @ turned.eb)
        contrast = turned.ee * per_b + turned.bb * per_e - 2 * eye
        information = np.tensordot(4 * groups.count, contrast, 1) * np.outer(errors, errors) + eye
        pull = errors * slope - scaled
        step = np.linalg.solve(information, pull)
        scaled += step
        if step @ pull < _CONVERGED:
            break
    return errors * scaled, errors * np.sqrt(np.abs(np.diag(inverse(information))))
