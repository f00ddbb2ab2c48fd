"""The likelihood of the lowest multipoles: their samples', summed over the residual's power.

The chains hold that power at its best value. At a few others, ln L and its slopes are computed
outright for the reference spectrum. The samples say how it goes on from there. The other fitted
amplitudes are summed over to second order.
"""

import numpy as np
from scipy.interpolate import BarycentricInterpolator

from bilc.ilc.blackwell_rao import BlackwellRao, fit_likelihood
from bilc.ilc.fit import LENSING, TENSOR, Model
from bilc.ilc.gibbs import Sampler
from bilc.ilc.marginalise import CoupledModes
from bilc.ilc.other_terms import other_terms
from bilc.ilc.samples import Estimates
from bilc.ilc.tuning import TUNING
from bilc.ilc.variance import Precision
from bilc.support.types import Bools, Reals

_PLACES = np.array([-0.95, -0.6, 0, 0.6, 0.95])  # within the range of the residual's power
_HALF_RANGE = 5  # in standard deviations
_LARGEST_LOG_ERROR, _LEAST_OFFSET = 0.6, 0.5
_VALUES = 16
_NUDGE = 0.1


def coupled_likelihood(
    model: Model, sampler: Sampler, measured: Bools, power_error: float
) -> tuple[BlackwellRao, Estimates]:
    """The likelihood of bandpowers in units of the reference, and their estimates.

    The sampler's bands are single multipoles, and those that are not `measured` are left out.
    `power_error` is the fractional error of the cleaned map's power.
    """
    sky = sampler.sky
    counts, ones = np.diff(sky.edges**2), np.ones(measured.sum())
    # Other values of the residual's power shift the bandpowers, so the trials then reach farther.
    pooled = [one[:, measured] for one in sampler.trials(1 if model.residual_rows else 0.6)]
    windows = np.diag(1 / sky.reference[2:])
    # A mask makes the data measure blends of neighbouring bands, and those are nearly independent.
    fisher = sampler.fisher[np.ix_(measured, measured)].astype(float)
    blend = _blends(fisher)
    unblend = np.linalg.inv(blend)
    fitted = fit_likelihood(
        blend @ windows[measured],
        pooled[0] @ blend.T,
        pooled[1] @ unblend,
        sampler.noise[measured],
        counts[measured],
    )

    gain = np.linalg.solve(fisher, blend.T).T
    mixture = model.residual_mixture()
    couplings, pulls = other_terms(model, sky)
    fitted = fitted.flattened(ones, couplings[:, measured] @ unblend)
    drag = pulls @ couplings[:, measured]

    def estimates(slopes: Reals, residual: Reals, residual_error: Reals) -> Estimates:
        covariance = gain @ blend.T + np.outer(residual_error, residual_error) + power_error**2
        return Estimates(fitted.windows, 1 + gain @ slopes, covariance, residual)

    fixed = model.fit.amplitudes * (mixture == 0) * ~model.among(TENSOR, LENSING)
    rest = model.covariance(fixed, model.geometry.sky_covariance(sky.reference))
    if not model.residual_rows:
        value, slopes, *_ = _exact(model, sky, measured, rest)
        found = fitted.anchored(ones, fitted.shift, 0 * value, (slopes - drag)[None] @ unblend)
        return found.loosened(ones, power_error * ones), estimates(slopes, 0 * ones, 0 * ones)

    best, sigma, offset, ends = _residual_range(model, mixture)
    nodes, residual = ends.mean() + np.ptp(ends) / 2 * _PLACES, model.covariance(mixture)
    exact = [
        _exact(model, sky, measured, rest + (np.exp(node) - offset) * residual) for node in nodes
    ]
    edges = np.maximum(np.exp(np.linspace(ends[0], ends[1], _VALUES + 1)) - offset, 0)
    masses = np.diff(edges**TUNING.prior_power)
    powers = np.diff(edges ** (1 + TUNING.prior_power)) / masses / (1 + 1 / TUNING.prior_power)
    weights = BarycentricInterpolator(nodes, np.eye(nodes.size), rng=0)(
        np.log(np.append(powers, best) + offset)
    )
    values, slopes, traces, information = (weights @ np.array(part) for part in zip(*exact))
    # A change of the residual hides as much of each band as this much more noise would.
    shift = (1 + fitted.marginals.noise) * (np.sqrt(information[-1] / np.abs(information[:-1])) - 1)
    values = values[:-1] - values[:-1].max() + np.log(masses / masses.sum())
    found = fitted.anchored(ones, shift, values, (slopes[:-1] - drag) @ unblend)
    # A little more of a term lowers the traces as its share of each bandpower would.
    per_power = -gain @ np.polyfit(powers, traces[:-1], 1)[0]
    more = model.covariance(
        _NUDGE * model.fit.amplitudes * model.is_residual, rest + best * residual
    )
    whole = (
        gain
        @ (
            _exact(model, sky, measured, rest + best * residual)[2]
            - _exact(model, sky, measured, more)[2]
        )
        / _NUDGE
    )
    return found.loosened(ones, power_error * ones), estimates(slopes[-1], whole, sigma * per_power)


def _blends(fisher: Reals) -> Reals:
    """Rows that sum to 1, and whose errors are uncorrelated (Hamilton & Tegmark 2000)."""
    units = np.sqrt(fisher.diagonal())
    values, vectors = np.linalg.eigh(fisher / np.outer(units, units))
    root = np.maximum(vectors * np.sqrt(np.maximum(values, 0.05)) @ vectors.T, 0) * units
    return root / root.sum(axis=1, keepdims=True)


def _residual_range(model: Model, mixture: Reals) -> tuple[float, float, Reals, Reals]:
    """Its best power and error, and a range of ln(power + offset), in which ln L is smooth."""
    best = model.fit.amplitudes[mixture > 0].sum() / mixture.sum()
    directions = np.array([mixture, model.among(TENSOR), model.among(LENSING)])
    sigma = np.sqrt(model.fit.covariance(directions)[0, 0])
    offset = np.maximum(sigma / _LARGEST_LOG_ERROR - best, sigma * _LEAST_OFFSET)
    middle, reach = np.log(best + offset), _HALF_RANGE * sigma / (best + offset)
    return best, sigma, offset, np.array([max(middle - reach, np.log(offset)), middle + reach])


def _exact(
    model: Model, sky: CoupledModes, measured: Bools, covariance: Reals
) -> tuple[Reals, Reals, Reals, Reals]:
    """ln L, its slopes in the bandpowers, their part without the data, and their information."""
    precision, response = Precision.of(covariance, model.regressors), model.geometry.response
    weighted = precision.times(model.data)
    value = (
        -precision.log_volume
        - weighted @ (model.data - precision.amounts(model.data) @ model.regressors) / 2
    )
    shown, unit = precision.matrix().astype(np.float32), np.sqrt(sky.reference[sky.ell])
    if response is not None:
        weighted, single = weighted @ response, response.astype(np.float32)
        shown = single.T @ shown @ single
    shown = shown * unit.astype(np.float32)
    found, expected, information = sky.sums(
        np.array([weighted**2, shown.diagonal() / unit, np.sum(shown**2, axis=1) / 2]) * unit**2
    )[:, measured]
    return np.array(value), (found - expected) / 2, expected / 2, information
