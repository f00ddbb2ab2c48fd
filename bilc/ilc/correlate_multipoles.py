"""The correlation between multipoles, which a product of Blackwell-Rao marginals leaves out.

A mask or a residual couples the multipoles, and so does the residual's unknown power. No affordable
number of samples resolves that in 31 dimensions. But its effect is smooth, and in the plane of
tensors and lensing it can be computed outright at a few points.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import BarycentricInterpolator, RectBivariateSpline
from scipy.linalg import blas, cholesky, lapack, solve_triangular
from scipy.special import logsumexp, softmax

from bilc.core.cmb import CMBSpectra
from bilc.ilc.blackwell_rao import Coupling, Marginals
from bilc.ilc.fit import LENSING, TENSOR, Model
from bilc.ilc.marginalise import IndependentModes
from bilc.ilc.tuning import TUNING
from bilc.support.types import Reals

# A mask makes the marginals a rougher guide, but also makes each point several times cheaper.
_NODES, _MASKED_NODES = (7, 5), (10, 6)
_RESIDUAL_NODES, _MASKED_RESIDUAL_NODES = (-0.6, 0, 0.6), (-0.95, -0.6, 0, 0.6, 0.95)
_TABLE = (97, 65)
_HALF_RANGE = np.array([6.0, 5.0, 4.0])  # in standard deviations
_LARGEST_LOG_ERROR = np.array([0.5, 0.35, 0.6])  # the offsets keep the coordinates' errors below
_LEAST_OFFSET = np.array([0.3, 0.1, 0.5])  # in standard deviations
_SOFTENING = 10.0  # in ln L
_HARMLESS_CORRELATION = 0.15  # with r and A_lens; below it, the residual's mean power will do


@dataclass(frozen=True, eq=False)
class _Box:
    """Three amplitudes: tensors without their flat part, the flat power, and the residual.

    Coordinates are ln(amplitude + offset), in which ln L is nearly a parabola.

    Attributes
    ----------
    directions
        (3, n_term): what one unit of each amplitude adds to the model's.
    shapes
        (2, n_l): what the first two add to C_l, from l = 2.
    """

    directions: Reals
    shapes: Reals
    projection: Reals
    centre: Reals
    offset: Reals
    first: Reals
    last: Reals
    residual_matters: bool

    def axes(self, counts: tuple[int, int]) -> list[Reals]:
        return [np.linspace(*ends) for ends in zip(self.first, self.last, counts)]

    def amplitudes(self, axes: list[Reals]) -> Reals:
        coordinates = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
        return np.maximum(np.exp(coordinates) - self.offset[: len(axes)], 0)


def measure_coupling(
    model: Model, independent: IndependentModes, marginals: Marginals, spectra: CMBSpectra
) -> Coupling:
    box = _box(model, marginals, spectra)
    low = slice(0, model.geometry.lmax - 1)
    low_marginals = Marginals(*(values[low] for values in vars(marginals).values()))
    nodes = box.axes(_NODES if model.geometry.basis is None else _MASKED_NODES)
    rough = low_marginals(box.amplitudes(nodes) @ box.shapes[:, low])
    missing = _softened(_residual_marginal(model, box, nodes)) - _softened(rough)
    axes = box.axes(_TABLE)
    cl = np.maximum(box.amplitudes(axes) @ box.shapes, 0)
    soft = RectBivariateSpline(*nodes, missing, kx=5)(*axes)
    soft += _softened(low_marginals(cl[..., low]), rough.max())
    values = _SOFTENING * np.sinh(soft / _SOFTENING)
    values += independent.log_likelihood(np.pad(cl, ((0, 0), (0, 0), (2, 0))))
    step = (box.last - box.first)[:2] / (np.array(_TABLE) - 1)
    table = values - values.max() - marginals(cl)
    return Coupling(box.projection, box.offset[:2], box.first[:2], step, table)


def _softened(log_likelihood: Reals, peak: float | None = None) -> Reals:
    """ln L can plunge by thousands where C_l nears zero, which would make a spline ring."""
    peak = log_likelihood.max() if peak is None else peak
    return _SOFTENING * np.arcsinh((log_likelihood - peak) / _SOFTENING)


def _box(model: Model, marginals: Marginals, spectra: CMBSpectra) -> _Box:
    used = slice(2, marginals.count.size + 2)
    templates = np.array([spectra.tensor_bb[used], spectra.lensing_bb[used]])
    # Counting the flat part of the tensors as lensing leaves the two nearly independent.
    flat = 0.95 * np.min((templates[0] / templates[1])[: model.geometry.lmax - 1])
    tensor, lensing, mixture = model.among(TENSOR), model.among(LENSING), model.residual_mixture()
    directions = np.array([tensor - flat * lensing, lensing, mixture])
    shapes = np.array([[1, -flat], [0, 1]]) @ templates
    r, a_lens = model.amplitude(TENSOR), model.amplitude(LENSING)
    count = 3 if model.residual_rows else 2
    residual = model.fit.amplitudes[mixture > 0].sum() / (mixture.sum() or 1)
    centre = np.array([r, a_lens + flat * r, residual])[:count]
    weighted = shapes * marginals.count / (2 * (centre[:2] @ shapes + marginals.noise) ** 2)
    expected = np.linalg.inv(weighted @ shapes.T)
    fitted = model.fit.covariance(directions[:count])
    sigma = np.sqrt(fitted.diagonal())
    correlation = np.abs(fitted[:2, 2:] / np.outer(sigma[:2], sigma[2:]))
    sigma[:2] = np.maximum(sigma[:2], np.sqrt(expected.diagonal()))
    offset = np.maximum(sigma / _LARGEST_LOG_ERROR[:count] - centre, sigma * _LEAST_OFFSET[:count])
    middle, reach = np.log(centre + offset), _HALF_RANGE[:count] * sigma / (centre + offset)
    first = np.maximum(middle - reach, np.log(offset))
    matters = bool(np.any(correlation > _HARMLESS_CORRELATION))
    return _Box(
        directions, shapes, weighted.T @ expected, centre, offset, first, middle + reach, matters
    )


def _residual_marginal(model: Model, box: _Box, nodes: list[Reals]) -> Reals:
    """ln L at the nodes, summed over the residual's power."""
    fixed = model.fit.amplitudes * ~box.directions.any(axis=0)
    log_likelihood = _exact(model, fixed, box.directions[: box.centre.size])
    if not model.residual_rows:
        return log_likelihood(box.amplitudes(nodes))
    ends = np.array([box.first[2], box.last[2]])
    places = _RESIDUAL_NODES if model.geometry.basis is None else _MASKED_RESIDUAL_NODES
    coordinates = ends.mean() + np.ptp(ends) / 2 * np.array(places)
    least, most = np.maximum(np.exp(ends) - box.offset[2], 0) ** TUNING.prior_power
    edges = np.linspace(least, most, 129)
    powers = ((edges[1:] + edges[:-1]) / 2) ** (1 / TUNING.prior_power)

    weights = BarycentricInterpolator(coordinates, np.eye(len(places)), rng=0)(
        np.log(powers + box.offset[2])
    )

    def over_powers(axes: list[Reals]) -> Reals:
        return log_likelihood(box.amplitudes([*axes, coordinates])) @ weights.T

    if box.residual_matters:
        return logsumexp(over_powers(nodes), axis=-1)
    at_best_fit = over_powers(list(np.log(box.centre + box.offset)[:2, None]))[0, 0]
    mean_power = np.log([softmax(at_best_fit) @ powers + box.offset[2]])
    return log_likelihood(box.amplitudes([*nodes, mean_power]))[..., 0]


def _exact(model: Model, fixed: Reals, directions: Reals) -> Callable[[Reals], Reals]:
    """ln L of `amplitudes`, for which the model's own are `fixed + amplitudes @ directions`.

    Whitened by the best fit, the covariances are safe to factorise in single precision.
    """
    root = cholesky(model.covariance(model.fit.amplitudes).T, lower=True, check_finite=False)
    terms = []
    for direction in (fixed, *directions):
        whitened = lapack.dsygst(model.covariance(direction).T, root, lower=True, overwrite_a=True)[
            0
        ]
        terms.append(whitened.astype(np.float32).ravel("F"))
    data = model.data - model.amounts @ model.regressors
    columns = solve_triangular(root, np.vstack([model.regressors, data]).T, lower=True)
    columns[:, :-1] = np.linalg.qr(columns[:, :-1])[0]
    columns = np.asfortranarray(columns, np.float32)

    def at(amplitudes: Reals) -> float:
        covariance = terms[0].copy()
        for term, amplitude in zip(terms[1:], amplitudes):
            blas.saxpy(term, covariance, a=amplitude)
        factor = cholesky(
            covariance.reshape(root.shape).T, True, overwrite_a=True, check_finite=False
        )
        solved = solve_triangular(factor, columns, lower=True, check_finite=False).astype(float)
        small = np.linalg.cholesky(solved.T @ solved).diagonal()
        volume = np.log(factor.diagonal().astype(float)).sum() + np.log(small[:-1]).sum()
        return -volume - small[-1] ** 2 / 2

    return lambda amplitudes: np.apply_along_axis(at, -1, amplitudes)
