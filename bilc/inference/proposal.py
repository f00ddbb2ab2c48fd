"""A distribution close to the posterior, from which to draw.

Given the slopes gamma of the moments, the model is nearly linear and the posterior nearly a
truncated Gaussian. The slopes' priors are therefore cut into cells about quadrature nodes, and the
rest is drawn from a heavy-tailed version of each node's Gaussian.
"""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from bilc.inference.fit import Problem
from bilc.support.types import Ints, Reals

_NODES = 10
_TAIL = 20  # degrees of freedom of the Student proposal
_DRAWS = 20_000


@dataclass(frozen=True, eq=False)
class _Slope:
    """A slope's place in a point, and for each node its cell of the prior's quantiles.

    Attributes
    ----------
    growth
        For each node, d ln(error of the amplitude) / d slope. Steeper slopes allow far smaller
        amplitudes, so the amplitude is rescaled as the slope moves off the node.
    """

    place: int
    amplitude_place: int
    prior: Any
    cells: Reals
    growth: Reals

    def spread(self, points: Reals, nodes: Ints, rng: np.random.Generator) -> Reals:
        """Move the points about their cells, in place, and return the change of ln(1 / density)."""
        values = self.prior.ppf(rng.uniform(*self.cells[:, nodes]))
        stretch = self.growth[nodes] * (values - points[:, self.place])
        points[:, self.amplitude_place] *= np.exp(stretch)
        points[:, self.place] = values
        return stretch - self.prior.logpdf(values)


@dataclass(frozen=True, eq=False)
class Proposal:
    """A mixture with one component a node. `roots` are zero for the parameters of the nodes."""

    means: Reals
    roots: Reals
    log_evidence: Reals
    log_volume: Reals  # the node's quadrature weight times the determinant of its root
    n_drawn: int
    slopes: tuple[_Slope, ...] = ()

    def draw(self, bounds: Reals, rng: np.random.Generator) -> tuple[Reals, Reals]:
        """The draws that lie within `bounds`, and ln(1 / density) of each."""
        chance = np.exp(self.log_evidence - self.log_evidence.max())
        chance = 0.9 * chance / chance.sum() + 0.1 / chance.size
        nodes = rng.choice(chance.size, _DRAWS, p=chance)
        unit = rng.standard_normal((_DRAWS, self.n_drawn))
        unit *= np.sqrt(_TAIL / rng.chisquare(_TAIL, (_DRAWS, 1)))
        points = self.means[nodes] + np.einsum("nij,nj->ni", self.roots[nodes], unit)
        log_density = -(_TAIL + self.n_drawn) / 2 * np.log1p((unit**2).sum(axis=1) / _TAIL)
        log_ratios = (self.log_volume - np.log(chance))[nodes] - log_density
        for slope in self.slopes:
            log_ratios += slope.spread(points, nodes, rng)
        inside = ((points > bounds[0]) & (points < bounds[1])).all(axis=1)
        return points[inside], log_ratios[inside]


def build_proposal(problem: Problem) -> tuple[Proposal, Reals]:
    """The proposal, and the residuals' derivative with respect to r."""
    names, funnels = problem.names, problem.likelihood.funnels
    slopes = [name for name in funnels if name in names]
    amplitudes = [funnels[name] for name in slopes if funnels[name] in names]
    if amplitudes:
        # Steep moments can make the model's spectra impossible, which only this form tolerates.
        problem = replace(problem, likelihood=problem.likelihood.quadratic())
    # Where the amplitudes are zero, the slopes change no other derivative.
    held = dict(zip(names, problem.centres)) | dict.fromkeys(amplitudes, 0.0)
    reduced = problem.with_fixed({name: held[name] for name in slopes + amplitudes})
    point = np.array([*(held | dict(zip(reduced.names, reduced.best_fit()))).values()])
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
    spread = tuple(_slope(problem, proposal, slopes, axis) for axis in range(len(slopes)))
    return replace(proposal, slopes=spread), derivatives[names.index("r")]


def _mixture(
    problem: Problem,
    nodes: Reals,
    log_node_weights: Reals,
    drawn: list[int],
    residuals: Reals,
    jacobians: Reals,
) -> Proposal:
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
    return Proposal(means, full_roots, log_evidence, log_volume, len(drawn))


def _pulled_inside(proposal: Proposal, problem: Problem) -> Reals:
    """Each node's mean, moved along its degeneracies to lie within the bounds."""
    points, covariances = proposal.means.copy(), proposal.roots @ proposal.roots.mT
    margin = np.sqrt(np.diagonal(covariances, axis1=1, axis2=2))
    margin = np.minimum(margin, problem.widths) / 4
    lowest, highest = problem.bounds[0] + margin, problem.bounds[1] - margin
    for place in np.flatnonzero(margin.all(axis=0)):
        shift = np.clip(points, lowest, highest)[:, place] - points[:, place]
        points += covariances[:, place] * (shift / covariances[:, place, place])[:, None]
    return np.clip(points, lowest, highest)


def _nodes(problem: Problem, slopes: list[str], point: Reals) -> tuple[Reals, Reals]:
    """`point` at every Gauss-Legendre node of the slopes' priors, and the ln of its weight."""
    abscissae, weights = np.polynomial.legendre.leggauss(_NODES)
    choices = np.array(list(product(range(_NODES), repeat=len(slopes))), int)
    nodes = np.tile(point, (len(choices), 1))
    for name, choice in zip(slopes, choices.T):
        nodes[:, problem.names.index(name)] = problem.priors[name].ppf((abscissae[choice] + 1) / 2)
    return nodes, np.log(weights[choices]).sum(axis=1)


def _slope(problem: Problem, proposal: Proposal, slopes: list[str], axis: int) -> _Slope:
    name, shape = slopes[axis], (_NODES,) * len(slopes)
    place, index = problem.names.index(name), np.indices(shape)[axis].ravel()
    edges = np.append(0, np.cumsum(np.polynomial.legendre.leggauss(_NODES)[1]) / 2).clip(0, 1)
    cells, prior = np.array([edges[index], edges[index + 1]]), problem.priors[name]
    if problem.likelihood.funnels[name] not in problem.names:
        return _Slope(place, place, prior, cells, np.zeros(index.size))
    amplitude = problem.names.index(problem.likelihood.funnels[name])
    errors = np.linalg.norm(proposal.roots[:, amplitude], axis=1).reshape(shape)
    growth = np.gradient(np.log(errors), np.unique(proposal.means[:, place]), axis=axis)
    return _Slope(place, amplitude, prior, cells, growth.ravel())
