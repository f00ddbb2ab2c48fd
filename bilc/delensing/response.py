"""Analytic normalisation, N0 and mean field of quadratic estimators.

All three are the Gaussian covariance of two products of legs. A response is the covariance with
the estimator that would be optimal for the effect, whose inverse filters cancel the maps' spectra.
"""

import itertools

import numpy as np

from bilc.delensing.estimators import QuadraticEstimator
from bilc.sphere.correlation import Separations
from bilc.sphere.harmonics import deflection_per_kappa, ladder
from bilc.sphere.mixing import product
from bilc.support.types import Reals

# T, Q + iU and Q - iU in terms of T, E and B.
_SPIN_FIELDS = {0: np.array([1, 0, 0]), 2: np.array([0, 1, 1j]), -2: np.array([0, 1, -1j])}


def response(estimator: QuadraticEstimator, signal: Reals, lmax: int) -> Reals:
    """The mean unnormalised estimate per unit kappa. `signal` is the CMB that lensing moves."""
    return _lensing_covariance(_with_effect(estimator, signal), lmax)


def variance(estimator: QuadraticEstimator, total: Reals, lmax: int) -> Reals:
    """The unnormalised estimate's spectrum on Gaussian maps; over the squared response it is N0."""
    legs = (estimator.plain_leg, estimator.gradient_leg)
    spectra = [[product(a, total, b.swapaxes(0, 1)) for b in legs] for a in legs]
    return _lensing_covariance(np.array(spectra), lmax)


def modulation_response(estimator: QuadraticEstimator, spectra: Reals, lmax: int) -> Reals:
    """The mean unnormalised estimate when a smooth map multiplies the power `spectra`.

    Times the harmonics of that map, this is the mean field of a mask or of uneven noise.
    """
    covariance = _covariance(_with_effect(estimator, spectra), 0, lmax)
    return deflection_per_kappa(lmax) * covariance / 2


def _with_effect(estimator: QuadraticEstimator, spectra: Reals) -> Reals:
    legs = (estimator.plain_leg, estimator.gradient_leg)
    return np.array([[leg, product(leg, spectra)] for leg in legs])


def _lensing_covariance(legs: Reals, lmax: int) -> Reals:
    gradient_part = (_covariance(legs, 1, lmax) - _covariance(legs, -1, lmax)) / 2
    return deflection_per_kappa(lmax) ** 2 * gradient_part


def _covariance(legs: Reals, step: int, lmax: int) -> Reals:
    """Cross-spectrum of a product of spin 1 with one of spin `step`.

    `legs[i, j]` holds the spectra between leg i of the first and leg j of the second, where leg 0
    is the plain one. The second product has no derivative if `step` is 0.
    """
    leg_lmax = legs.shape[-1] - 1
    angles = Separations.exact_to(2 * leg_lmax + lmax)

    def correlation(i: int, j: int, s: int, t: int) -> Reals:
        first, second = (s if i else -s), (t if j else -t)
        cl = np.einsum("a,abl,b->l", _SPIN_FIELDS[first], legs[i, j], _SPIN_FIELDS[-second]).real
        if i:
            cl = cl * ladder(leg_lmax, s, 1)
        if j and step:
            cl = cl * ladder(leg_lmax, t, step)
        return angles.correlation(cl, first + i, second + j * step)

    total = np.zeros(angles.theta.size)
    for s, t in itertools.product(_SPIN_FIELDS, repeat=2):
        direct = correlation(0, 0, s, t) * correlation(1, 1, s, t)
        crossed = correlation(0, 1, s, t) * correlation(1, 0, s, t)
        total += (direct + crossed) / ((2 if s else 1) * (2 if t else 1))
    return angles.spectrum(total, 1, step, lmax)
