"""The correlation between multipoles, which a product of Blackwell-Rao marginals leaves out.

A mask or a residual couples the multipoles, and so do the nuisance amplitudes. No affordable
number of samples resolves that in 31 dimensions. But its effect is smooth, and in the plane of
tensors and lensing it can be computed outright at a few points.
"""

from dataclasses import dataclass

import numpy as np
import scipy.linalg
from scipy.interpolate import RectBivariateSpline
from scipy.special import logsumexp

from bilc.core.cmb import CMBSpectra
from bilc.core.types import Array
from bilc.ilc.blackwell_rao import Coupling, Marginals
from bilc.ilc.model import NUISANCE, Model
from bilc.ilc.sky import CoupledModes, IndependentModes
from bilc.ilc.variance import times, total

_NODES = (7, 4)
_TABLE = (97, 65)
_HALF_RANGE = (6.0, 5.0)  # in standard deviations
_SIMULATIONS = 8
_NUISANCE_DRAWS = 2000


def measure_coupling(
    model: Model,
    coupled: CoupledModes,
    independent: IndependentModes,
    marginals: Marginals,
    spectra: CMBSpectra,
    *,
    rng: np.random.Generator,
) -> Coupling:
    plane = _plane(model, marginals, spectra)
    low = slice(0, coupled.lmax - 1)
    low_marginals = Marginals(*(values[low] for values in vars(marginals).values()))
    nodes = plane.axes(_NODES)
    cl = plane.spectra(nodes)[..., low]
    exact = _log_likelihood(model, coupled, cl.reshape(-1, cl.shape[-1]), rng).reshape(_NODES)
    spline = RectBivariateSpline(*nodes, exact - low_marginals(cl), kx=5)
    axes = plane.axes(_TABLE)
    cl = np.maximum(plane.spectra(axes), 0)
    values = spline(*axes) + low_marginals(cl[..., low])
    values += independent.log_likelihood(np.pad(cl, ((0, 0), (0, 0), (2, 0))))
    step = (plane.last - plane.first) / (np.array(_TABLE) - 1)
    table = values - values.max() - marginals(cl)
    return Coupling(plane.projection, plane.offset, plane.first, step, table)


@dataclass(frozen=True, eq=False)
class _Plane:
    """Spectra that are sums of two `shapes`, with ln(amplitude + offset) as coordinates."""

    shapes: Array
    projection: Array
    offset: Array
    first: Array
    last: Array

    def axes(self, counts: tuple[int, int]) -> list[Array]:
        return [np.linspace(*ends) for ends in zip(self.first, self.last, counts)]

    def spectra(self, axes: list[Array]) -> Array:
        coordinates = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
        return np.maximum(np.exp(coordinates) - self.offset, 0) @ self.shapes


def _plane(model: Model, marginals: Marginals, spectra: CMBSpectra) -> _Plane:
    used = slice(2, marginals.count.size + 2)
    tensor, lensing = spectra.tensor_bb[used], spectra.lensing_bb[used]
    # Moving the flat part of the tensors to the second shape leaves the two nearly independent.
    flat = 0.95 * np.min((tensor / lensing)[: model.geometry.lmax - 1])
    shapes = np.array([tensor - flat * lensing, lensing])
    change = np.array([[1, 0], [flat, 1]])
    centre = change @ model.fit.amplitudes[:2]
    weighted = shapes * marginals.count / (2 * (centre @ shapes + marginals.noise) ** 2)
    covariance = np.linalg.inv(weighted @ shapes.T)
    norm = np.sqrt(np.outer(*[model.fit.information.diagonal()] * 2))
    fitted = (np.linalg.inv(model.fit.information / norm + 1e-6 * np.eye(len(norm))) / norm)[:2, :2]
    sigma = np.sqrt(np.maximum(covariance.diagonal(), (change @ fitted @ change.T).diagonal()))
    offset = np.array([1.5, 3]) * sigma
    reach = _HALF_RANGE * sigma / (centre + offset)
    middle = np.log(centre + offset)
    first = np.maximum(middle - reach, np.log(offset))
    return _Plane(shapes, weighted.T @ covariance, offset, first, middle + reach)


def _log_likelihood(model: Model, sky: CoupledModes, cl: Array, rng: np.random.Generator) -> Array:
    """ln L of each spectrum, which starts at l = 2, summed over the nuisance amplitudes.

    At their best fit it is exact. Moving the spectrum also tilts their posterior, by the change
    in their gradient; the traces in that gradient are measured on a few simulated data sets.
    """
    unit = np.sqrt(sky.reference[sky.ell])
    response = model.geometry.response

    def observed(modes: Array) -> Array:
        return modes * unit if response is None else (modes * unit) @ response.T

    def projected(data: Array) -> Array:
        weighted = sky.nuisance.times(data)
        return (weighted if response is None else weighted @ response) * unit

    nuisance = total(model.terms[NUISANCE], model.fit.amplitudes[NUISANCE])
    root = scipy.linalg.cholesky(nuisance, overwrite_a=True, check_finite=False)
    simulated_rest = rng.standard_normal((_SIMULATIONS, model.data.size)) @ root
    simulated_sky = rng.standard_normal((_SIMULATIONS, unit.size))
    precision = sky.precision.astype(np.float32)
    powers = np.vstack([np.ones(cl.shape[1]), np.maximum(cl / sky.reference[2:], 1e-4)])
    # Everything is solved relative to the mean sky at the reference, to keep single precision safe.
    mean = scipy.linalg.solve(sky.precision + np.eye(unit.size), sky.linear, assume_a="pos")
    rest = np.vstack([model.data - observed(mean), simulated_rest])
    pull = projected(rest)
    values, leftovers = [], []
    for power in powers[:, sky.ell - 2]:
        sources = pull - np.vstack([mean, simulated_sky * np.sqrt(power)]) / power
        posterior = precision.copy()
        posterior[np.diag_indices_from(posterior)] += 1 / power
        factor = scipy.linalg.cho_factor(posterior.T, True, overwrite_a=True, check_finite=False)
        shifts = scipy.linalg.cho_solve(factor, sources.T.astype(np.float32), check_finite=False).T
        log_volume = np.log(power).sum() + 2 * np.log(factor[0].diagonal().astype(float)).sum()
        values.append((sources[0] @ shifts[0] - mean**2 @ (1 / power) - log_volume) / 2)
        leftovers.append(rest - observed(shifts))
    weighted = sky.nuisance.times(np.vstack(leftovers)).astype(np.float32)
    found = np.array(
        [
            np.sum(times(term.astype(np.float32), weighted) * weighted, 1)
            for term in model.terms[NUISANCE]
        ]
    ).reshape(-1, len(powers), 1 + _SIMULATIONS)
    gradient = (found[..., 0] - found[..., 1:].mean(axis=-1)) / 2
    offsets = model.fit.of_terms(NUISANCE).draw_offsets(_NUISANCE_DRAWS, rng=rng)
    tilt = logsumexp(offsets @ (gradient[:, 1:] - gradient[:, :1]), axis=0)
    return np.array(values[1:]) + tilt
