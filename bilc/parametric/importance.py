"""The posterior on r by importance sampling: a chain's answer in a fraction of a second.

Given the slopes gamma of the moments, the model is nearly linear and the posterior nearly a
truncated Gaussian. The slopes are therefore summed over quadrature nodes, and the rest is drawn
from a heavy-tailed version of each node's Gaussian and weighted by the exact posterior.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np

from bilc.core.errors import InputError, UntrustworthyError
from bilc.core.posterior import Summary, summarise
from bilc.core.types import Array
from bilc.parametric.fit import Problem
from bilc.parametric.foregrounds import FIDUCIAL

_AMPLITUDE_OF_SLOPE = {"gamma_dust": "B_dust", "gamma_sync": "B_sync"}
_NODES = 10
_TAIL = 20  # degrees of freedom of the Student proposal
_DRAWS = 20_000
_BATCH = 500
_KERNEL = 0.5  # of the posterior's width


@dataclass(frozen=True, eq=False)
class WeightedSamples:
    """`points` has a column for each of `names`, and `weights` sum to 1."""

    names: list[str]
    points: Array
    weights: Array
    chi2: Array
    r: Array
    r_density: Array

    @property
    def effective_size(self) -> float:
        return float(1 / (self.weights @ self.weights))

    def summary(self) -> Summary:
        return summarise(self.r, self.r_density)


@dataclass(frozen=True, eq=False)
class _Proposal:
    """A mixture with one component a node. `roots` are zero for the parameters of the nodes."""

    means: Array
    roots: Array
    log_evidence: Array
    log_volume: Array  # the node's quadrature weight times the determinant of its root
    n_drawn: int

    def draw(self, bounds: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """The draws that lie within `bounds`, and ln(node weight / density) of each."""
        chance = np.exp(self.log_evidence - self.log_evidence.max())
        chance = 0.9 * chance / chance.sum() + 0.1 / chance.size
        nodes = rng.choice(chance.size, _DRAWS, p=chance)
        unit = rng.standard_normal((_DRAWS, self.n_drawn))
        unit *= np.sqrt(_TAIL / rng.chisquare(_TAIL, (_DRAWS, 1)))
        points = self.means[nodes] + np.einsum("nij,nj->ni", self.roots[nodes], unit)
        log_density = -(_TAIL + self.n_drawn) / 2 * np.log1p((unit**2).sum(axis=1) / _TAIL)
        inside = ((points > bounds[0]) & (points < bounds[1])).all(axis=1)
        return points[inside], ((self.log_volume - np.log(chance))[nodes] - log_density)[inside]


def sample_posterior(
    problem: Problem, *, rng: np.random.Generator, effective_size: int = 600
) -> WeightedSamples:
    """Sample until the weights are worth `effective_size` independent points."""
    if "r" not in problem.priors:
        raise InputError("params: r needs a prior")
    place = problem.names.index("r")
    proposal, r_slope = _proposal(problem)
    chunks: list[tuple[Array, ...]] = []
    waiting, log_ratios = np.empty((0, len(problem.names))), np.empty(0)
    for _ in range(max(effective_size // 2, 100)):
        if len(waiting) < _BATCH:
            waiting, log_ratios = proposal.draw(problem.bounds, rng)
        if not len(waiting):
            continue
        points, residuals = waiting[:_BATCH], problem.residuals(waiting[:_BATCH])
        chi2 = np.nan_to_num(np.einsum("nd,nd->n", residuals, residuals), nan=np.inf)
        log_weights = log_ratios[:_BATCH] + problem.log_prior(points) - chi2 / 2
        chunks.append((points, log_weights, chi2, np.nan_to_num(residuals @ r_slope)))
        waiting, log_ratios = waiting[_BATCH:], log_ratios[_BATCH:]
        points, log_weights, chi2, pulls = (np.concatenate(part) for part in zip(*chunks))
        weights = np.exp(log_weights - log_weights.max())
        weights /= weights.sum()
        if weights @ weights < 1 / effective_size:
            kernels = _kernels(problem, points[:, place], weights, pulls, float(r_slope @ r_slope))
            density = _r_density(problem, *kernels, weights)
            return WeightedSamples(problem.names, points, weights, chi2, *density)
    raise UntrustworthyError(
        "the posterior is too far from Gaussian for importance sampling, as when the best fit "
        "lies well outside a prior; sample it with cobaya-run"
    )


def _proposal(problem: Problem) -> tuple[_Proposal, Array]:
    """The proposal, and the residuals' derivative with respect to r."""
    names = problem.names
    slopes = [name for name in _AMPLITUDE_OF_SLOPE if name in names]
    amplitudes = [
        _AMPLITUDE_OF_SLOPE[name] for name in slopes if _AMPLITUDE_OF_SLOPE[name] in names
    ]
    # Where the amplitudes are zero, the slopes change no other derivative.
    held = dict(zip(names, problem.centres)) | dict.fromkeys(amplitudes, 0.0)
    reduced = problem.with_fixed({name: held[name] for name in slopes + amplitudes})
    point = np.array([*(held | dict(zip(reduced.names, reduced.best_fit(FIDUCIAL)))).values()])
    residual, derivatives = problem.linearised(point)

    nodes, log_node_weights = _nodes(problem, slopes, point)
    jacobians = np.repeat(derivatives[None], len(nodes), axis=0)
    for place in map(names.index, amplitudes):
        moved, step = nodes.copy(), 1e-3 * problem.widths[place]
        moved[:, place] += step
        jacobians[:, place] = (problem.residuals(moved) - residual) / step

    drawn = [place for place, name in enumerate(names) if name not in slopes]
    residuals = np.broadcast_to(residual, (len(nodes), residual.size))
    proposal = _mixture(problem, nodes, log_node_weights, drawn, residuals, jacobians[:, drawn])
    if amplitudes:
        # Detected moments move the fit, so linearise again where each node's posterior lies.
        nodes = _pulled_inside(proposal, problem)
        steps = np.eye(len(names))[drawn] * problem.steps(nodes)[:, None]
        residuals = problem.residuals(nodes)
        moved = problem.residuals((nodes[:, None] + steps).reshape(-1, len(names)))
        jacobians = moved.reshape(len(nodes), len(drawn), -1) - residuals[:, None]
        jacobians /= steps.sum(axis=2, keepdims=True)
        proposal = _mixture(problem, nodes, log_node_weights, drawn, residuals, jacobians)
    return proposal, derivatives[names.index("r")]


def _mixture(
    problem: Problem,
    nodes: Array,
    log_node_weights: Array,
    drawn: list[int],
    residuals: Array,
    jacobians: Array,
) -> _Proposal:
    """Each node's Gaussian, from its residuals and their (n_node, n_drawn, n_data) derivatives."""
    widths = problem.widths[drawn]
    scaled, pulls = jacobians * widths[:, None], (nodes - problem.centres)[:, drawn] / widths
    gradient = np.einsum("nid,nd->ni", scaled, residuals) + pulls
    roots = np.linalg.inv(np.linalg.cholesky(scaled @ scaled.mT + np.eye(len(drawn)))).mT
    whitened = np.einsum("nij,ni->nj", roots, gradient)
    log_volume = log_node_weights + np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(axis=1)
    full_roots = np.zeros((*nodes.shape, len(drawn)))
    full_roots[:, drawn] = widths[:, None] * roots
    means = nodes - np.einsum("nij,nj->ni", full_roots, whitened)
    least = (residuals**2).sum(axis=1) + (pulls**2).sum(axis=1) - (whitened**2).sum(axis=1)
    log_evidence = log_volume - least / 2
    # The weights hold the slopes' priors, which the nodes' weights already stand for.
    for place, prior in enumerate(problem.priors.values()):
        if place not in drawn:
            log_volume -= prior.logpdf(nodes[:, place])
    return _Proposal(means, full_roots, log_evidence, log_volume, len(drawn))


def _pulled_inside(proposal: _Proposal, problem: Problem) -> Array:
    """Each node's mean, moved along its degeneracies to lie within the bounds."""
    points, covariances = proposal.means.copy(), proposal.roots @ proposal.roots.mT
    margin = np.sqrt(np.diagonal(covariances, axis1=1, axis2=2))
    margin = np.minimum(margin, problem.widths) / 4
    lowest, highest = problem.bounds[0] + margin, problem.bounds[1] - margin
    for place in np.flatnonzero(margin.all(axis=0)):
        shift = np.clip(points, lowest, highest)[:, place] - points[:, place]
        points += covariances[:, place] * (shift / covariances[:, place, place])[:, None]
    return np.clip(points, lowest, highest)


def _nodes(problem: Problem, slopes: list[str], point: Array) -> tuple[Array, Array]:
    """`point` at every Gauss-Legendre node of the slopes' priors, and the ln of its weight."""
    abscissae, weights = np.polynomial.legendre.leggauss(_NODES)
    choices = np.array(list(product(range(_NODES), repeat=len(slopes))), int)
    nodes = np.tile(point, (len(choices), 1))
    for name, choice in zip(slopes, choices.T):
        nodes[:, problem.names.index(name)] = problem.priors[name].ppf((abscissae[choice] + 1) / 2)
    return nodes, np.log(weights[choices]).sum(axis=1)


def _kernels(
    problem: Problem, r: Array, weights: Array, pulls: Array, curvature: float
) -> tuple[Array, float]:
    """The centres and the width of Gaussians, one a sample, whose mean is the density of r."""
    # For a quadratic likelihood these are the exact conditional densities.
    quadratic = problem.likelihood.is_quadratic
    centres, width = (r - pulls / curvature, curvature**-0.5) if quadratic else (r, 0.0)
    mean = weights @ centres
    spread = weights @ (centres - mean) ** 2
    sigma = np.sqrt(spread + width**2)
    lowest, highest = problem.priors["r"].support()
    clear = lowest < mean - 4 * sigma and mean + 4 * sigma < highest
    # Narrow kernels leave the peak noisy. Widen them, keeping the mean and the variance.
    share = _KERNEL if clear else 0 if quadratic else _KERNEL / 2
    wider = float(max(width, share * sigma))
    return mean + (centres - mean) * np.sqrt(1 - (wider**2 - width**2) / (spread or 1)), wider


def _r_density(problem: Problem, peaks: Array, width: float, weights: Array) -> tuple[Array, Array]:
    prior, mean = problem.priors["r"], weights @ peaks
    reach = 6 * np.sqrt(weights @ (peaks - mean) ** 2 + width**2)
    centre = np.clip(mean, *prior.support())
    lowest, highest = np.clip([centre - reach, centre + reach], *prior.support())
    r = np.linspace(lowest, highest, 161)
    log_density = prior.logpdf(r) - ((r - peaks[:, None]) / width) ** 2 / 2
    conditional = np.exp(log_density - log_density.max(axis=1, keepdims=True))
    return r, weights / np.trapezoid(conditional, r) @ conditional
