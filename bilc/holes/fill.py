"""Filling holes so that the E modes which they hide do not turn into B.

The pixels of a hole get the values that leave the least B power around it, with E counting far
less. That is one linear operation for all channels, so foregrounds still cancel between them, and
its small effect on the spectra can be computed.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import ducc0
import numpy as np

from bilc.holes.find import Holes
from bilc.sphere.correlation import Separations
from bilc.sphere.grid import Grid, healpix_grid
from bilc.sphere.harmonics import scale
from bilc.sphere.masks import unmasked_on
from bilc.sphere.resolution import regrade
from bilc.sphere.rings import interpolate
from bilc.sphere.taper import PixelWeights
from bilc.support.types import Ints, Reals

_E_SHARE = 0.02  # the weight of E modes over that of B modes
_KNEE = 0.5  # times Nside. Lower multipoles hardly count, so only a hole's surroundings do.
_REACH = 14  # of those surroundings, over the knee, in radians
_RIDGE = 1e-4
_LEAST_WEIGHT = 1e-3  # of a hole that is worth filling
_NODES = 48  # multipoles at which the effect on the spectra is computed


@dataclass(frozen=True, eq=False)
class Filler:
    """`weights` is a map at the holes' Nside that falls smoothly to 0 at the field's edges."""

    holes: Holes
    weights: Reals

    @property
    def lmax(self) -> int:
        return 3 * self.holes.nside - 1

    @property
    def note(self) -> str:
        return f"Holes filled: {len(self.holes)}."

    @property
    def grid(self) -> Grid:
        return healpix_grid(self.holes.nside)

    @cached_property
    def _metric(self) -> Reals:
        """(2, lmax + 1): how much each multipole of E and of B counts."""
        ell, knee = np.arange(self.lmax + 1.0), _KNEE * self.holes.nside
        curl = (ell - 1) * ell * (ell + 1) * (ell + 2) / (ell * (ell + 1) + knee**2) ** 2
        return np.outer([_E_SHARE, 1], curl * np.exp(-((ell / (0.7 * self.lmax)) ** 6)))

    def __call__(self, maps: Reals, grid: Grid) -> list[tuple[Reals, Grid]]:
        """Maps, each with its grid, whose sum is the (n, 2, n_pixel) `maps` with filled holes."""
        outside = unmasked_on(~self.holes.as_map(), grid)
        emptied = np.where(outside, maps, 0).astype(np.float32)
        if not grid.is_healpix or grid.nside % self.holes.nside:
            return [(emptied, grid), (self._filling(emptied, grid), self.grid)]
        # The filling cannot follow finer pixels, and would overreact to what it lacks of them.
        coarse = [[regrade(stokes, self.holes.nside) for stokes in split] for split in emptied]
        filling = self._filling(np.array(coarse, np.float32), self.grid)
        parents = regrade(np.arange(self.grid.n_pixel), grid.nside)[~outside]
        emptied[..., ~outside] = filling[..., parents]
        return [(emptied, grid)]

    def _filling(self, emptied: Reals, grid: Grid) -> Reals:
        weights = np.asarray(interpolate(self.weights, grid), np.float32)
        alm = grid.restricted(weights).quadrature(emptied * weights, 2, self.lmax)
        rings = self.grid.restricted(self.holes.as_map())
        pull = rings.synthesis(scale(alm, self._metric), 2)[..., self.holes.pixels]
        flux = self._solver.solve(pull.reshape(len(pull), -1).T.astype(float))
        filling = np.zeros((len(emptied), 2, self.grid.n_pixel), np.float32)
        per_pixel = self.grid.pixel_area[0] * self.weights[self.holes.pixels]
        filling[..., self.holes.pixels] = -flux.T.reshape(pull.shape) / per_pixel
        return filling

    @cached_property
    def _angles(self) -> Reals:
        return ducc0.healpix.Healpix_Base(self.holes.nside, "RING").pix2ang(self.holes.pixels)

    @cached_property
    def _solver(self) -> Any:
        from scipy.sparse import block_array, coo_array, identity
        from scipy.sparse.linalg import splu
        from scipy.spatial import KDTree

        tree = KDTree(ducc0.healpix.ang2vec(self._angles))
        near = tree.sparse_distance_matrix(
            tree, _REACH / (_KNEE * self.holes.nside), output_type="ndarray"
        )
        first, second = near["i"], near["j"]
        (blocks,) = _correlations(self._angles[first], self._angles[second], self._metric[None])
        gram = block_array([[coo_array((one, (first, second))) for one in row] for row in blocks])
        gram += _RIDGE * gram.diagonal().mean() * identity(gram.shape[0])
        return splu(gram.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0)

    @cached_property
    def coupling(self) -> Reals:
        """(2, lmax + 1, 2, lmax + 1): from C_l of E and B to the mean C_l of the filled maps."""
        from scipy.interpolate import CubicSpline

        nodes = np.unique(np.linspace(2, self.lmax, _NODES).astype(int))
        labels, first, sizes = np.unique(self.holes.labels, return_index=True, return_counts=True)
        shares = self.weights[self.holes.pixels[first]] ** 2 / np.mean(self.weights**2)
        kinds = np.rint(np.log(sizes) / 0.15)  # holes of about one size act alike
        lost, scattered = np.zeros((2, nodes.size)), np.zeros((2, nodes.size, 2, nodes.size))
        for kind in np.unique(kinds):
            angles = self._angles[self.holes.labels == labels[kinds == kind][0]]
            one, other = self._traces(angles, nodes)
            lost += shares[kinds == kind].sum() * one
            scattered += shares[kinds == kind].sum() * other
        ell = np.arange(self.lmax + 1)
        spread = CubicSpline(nodes, np.eye(nodes.size))(np.maximum(ell, 2))
        matrix = np.einsum("la,xayb,kb->xlyk", spread, scattered, spread, optimize=True)
        matrix *= (2 * ell + 1) * self._metric**2
        direct = 1 - 2 * self._metric * (lost @ spread.T)
        return matrix + np.diag(direct.ravel()).reshape(matrix.shape)

    def _traces(self, angles: Reals, nodes: Ints) -> tuple[Reals, Reals]:
        """For one hole: how far it sees each kind of mode, and how far it links two kinds."""
        count, size = len(angles), self.lmax + 1
        single = np.eye(size)[nodes] / (2 * nodes[:, None] + 1)
        spectra = np.einsum("xy,nl->xnyl", np.eye(2), single).reshape(-1, 2, size)
        pairs = np.repeat(angles, count, axis=0), np.tile(angles, (count, 1))
        found = _correlations(*pairs, np.concatenate([self._metric[None], spectra]))
        found = (
            found.reshape(-1, 2, 2, count, count).swapaxes(2, 3).reshape(-1, 2 * count, 2 * count)
        )
        gram = found[0] + _RIDGE * found[0, 0, 0] * np.eye(2 * count)
        seen = np.linalg.inv(gram).astype(np.float32) @ found[1:]
        linked = seen.reshape(len(seen), -1) @ seen.mT.reshape(len(seen), -1).T
        return np.einsum("nii->n", seen).reshape(2, -1), linked.reshape(2, nodes.size, 2, -1)


def hole_filler(holes: Holes, weights: PixelWeights) -> Filler | None:
    if not len(holes):
        return None
    local = weights.at(holes.nside).clip(0)
    weighted = holes.where(local[holes.pixels] > _LEAST_WEIGHT * local.max())
    return Filler(weighted, local) if len(weighted) else None


def _correlations(first: Reals, second: Reals, spectra: Reals) -> Reals:
    """Of Q and U between pairs of (colatitude, longitude), as (n, 2, 2, n_pair).

    `spectra` are (n, 2, lmax + 1): C_l of E and B.
    """
    (a, phi_a), (b, phi_b) = first.T, second.T
    east, along = np.sin(phi_b - phi_a), np.cos(phi_b - phi_a)
    # The direction of the line between the two, at each end, from south towards east.
    at_first = np.cos(a) * np.sin(b) * along - np.sin(a) * np.cos(b) + 1j * np.sin(b) * east
    at_second = np.cos(b) * np.sin(a) * along - np.sin(b) * np.cos(a) - 1j * np.sin(a) * east
    theta = np.arctan2(np.abs(at_first), np.cos(a) * np.cos(b) + np.sin(a) * np.sin(b) * along)
    one, other = (np.angle(end) * (theta > 1e-9) for end in (at_first, at_second))
    step = 0.02 / spectra.shape[-1]
    table = Separations(step * np.arange(int(theta.max() / step) + 2) + 1e-10, np.zeros(0))
    turn, twist = np.exp(2j * (one - other)), np.exp(2j * (one + other))
    result = np.empty((len(spectra), 2, 2, theta.size), np.float32)
    for row, (ee, bb) in zip(result, spectra):
        plus, minus = (
            np.interp(theta, table.theta, table.correlation(cl, 2, spin)) * phase / 2
            for cl, spin, phase in ((ee + bb, 2, turn), (ee - bb, -2, twist))
        )
        row[:] = [
            [(plus + minus).real, (minus - plus).imag],
            [(plus + minus).imag, (plus - minus).real],
        ]
    return result
