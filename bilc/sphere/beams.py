"""Beam and pixel window functions."""

from functools import lru_cache

import numpy as np

from bilc.sphere.correlation import Separations
from bilc.sphere.grid import Grid
from bilc.support.types import Reals

ARCMIN = np.pi / 10800


def gaussian_beam(fwhm_arcmin: float, lmax: int, spin: int = 2) -> Reals:
    ell = np.arange(lmax + 1)
    variance = (fwhm_arcmin * ARCMIN) ** 2 / (8 * np.log(2))
    return np.exp(-np.maximum(ell * (ell + 1) - spin**2, 0) * variance / 2)


def grid_window(grid: Grid, lmax: int) -> Reals:
    """The window of any grid's pixels. That of rectangles is averaged over directions and rows."""
    if grid.is_healpix:
        return pixel_window(grid.nside, lmax)
    return gaussian_beam(np.sqrt(8 * np.log(2) * grid.pixel_variance) / ARCMIN, lmax)


@lru_cache(maxsize=32)
def pixel_window(nside: int, lmax: int, spin: int = 2) -> Reals:
    """The HEALPix pixel window, computed because healpy would download it.

    Its square is the mean of d^l_ss over all pairs of points that share a pixel. That is smooth
    in the squared chord, so a short Chebyshev series in it carries all the pairs.
    """
    chords, weights = _squared_chords(nside)
    order, longest = 24, chords.max()
    nodes = np.polynomial.chebyshev.chebpts1(order)
    moments = weights @ np.polynomial.chebyshev.chebvander(2 * chords / longest - 1, order - 1)
    node_weights = np.linalg.solve(np.polynomial.chebyshev.chebvander(nodes, order - 1).T, moments)
    angles = Separations(2 * np.arcsin(np.sqrt((nodes + 1) * longest / 8)), node_weights)
    power = angles.spectrum(np.ones(order), spin, spin, max(lmax, spin))[: lmax + 1]
    power[:spin] = 1
    return np.sqrt(np.maximum(power, 0))


def _squared_chords(nside: int) -> tuple[Reals, Reals]:
    """Squared chords between quadrature points in sample pixels, and weights that sum to 1."""
    nodes, node_weights = np.polynomial.legendre.leggauss(4)
    dx, dy = (axis.ravel() / (2 * nside) for axis in np.meshgrid(nodes, nodes))
    point_weights = np.outer(node_weights, node_weights).ravel() / 4
    side = min(nside, 16)
    centres = (np.floor((np.arange(side) + 0.5) * nside / side) + 0.5) / nside
    x, y = (axis.reshape(-1, 1) for axis in np.meshgrid(centres, centres))
    chords, weights = [], []
    for polar, share in ((True, 2 / 3), (False, 1 / 3)):
        points = _face_points(x + dx, y + dy, polar)
        chords.append(((points[..., None] - points[..., None, :]) ** 2).sum(axis=0).ravel())
        weights.append(np.tile(np.outer(point_weights, point_weights).ravel(), x.size) * share)
    return np.concatenate(chords), np.concatenate(weights) / x.size


def _face_points(x: Reals, y: Reals, polar: bool) -> Reals:
    """Unit vectors of the points (x, y) of a polar or an equatorial HEALPix base pixel."""
    from_pole = (2 if polar else 3) - x - y
    z = np.where(from_pole < 1, 1 - from_pole**2 / 3, (2 - from_pole) * 2 / 3)
    phi = np.pi / 4 * (x - y) / np.minimum(from_pole, 1)
    radius = np.sqrt(1 - z**2)
    return np.array([radius * np.cos(phi), radius * np.sin(phi), z])
