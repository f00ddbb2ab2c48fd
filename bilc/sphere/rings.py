"""Grids with no more pixels than high-resolution work needs, and smooth maps put onto them."""

from functools import lru_cache

import ducc0
import numpy as np

from bilc.sphere.grid import Grid, healpix_grid, nside_of
from bilc.support.types import Array, Reals

# Y_lm dies away within about this many orders beyond m = l sin(theta).
_ORDER_MARGIN = 48


@lru_cache(maxsize=8)
def thinned_grid(degree: int) -> Grid:
    """A Gauss-Legendre grid for band limit `degree`, with shorter rings towards the poles."""
    theta = ducc0.misc.GL_thetas(degree // 2 + 1)
    needed = np.minimum(degree * np.sin(theta) + _ORDER_MARGIN, degree + 1)
    nphi = np.array([16 * ducc0.fft.good_size(int(n) // 16 + 1, True) for n in needed], np.uint64)
    area = ducc0.misc.GL_weights(theta.size, 1) / nphi
    starts = np.cumsum(nphi) - nphi
    return Grid(theta, nphi, np.zeros(theta.size), starts, area, int(nphi.sum()), degree // 2)


def observed_band(grid: Grid, observed: Array) -> tuple[Grid, slice]:
    """The rings of `grid` that span a HEALPix map's non-zero pixels, and their place in a map."""
    source = healpix_grid(nside_of(observed))
    used = source.restricted(observed).theta
    margin = 1 / nside_of(observed)  # `interpolate` reaches to the next ring
    rings = slice(*np.searchsorted(grid.theta, [used[0] - margin, used[-1] + margin]))
    nphi, first = grid.nphi[rings], grid.ringstart[rings][0]
    size, starts, area = int(nphi.sum()), grid.ringstart[rings] - first, grid.pixel_area[rings]
    band = Grid(grid.theta[rings], nphi, grid.phi0[rings], starts, area, size, grid.lmax)
    return band, slice(int(first), int(first) + size)


def interpolate(values: Array, grid: Grid) -> Array:
    """A scalar HEALPix map at the pixels of `grid`, bilinearly."""
    if grid.is_healpix and grid.n_pixel == values.size:
        return values
    source = healpix_grid(nside_of(values))
    place = np.interp(grid.theta, source.theta, np.arange(source.theta.size))

    @lru_cache(maxsize=4)
    def along(ring: int, nphi: int, phi0: float) -> Reals:
        start, count = int(source.ringstart[ring]), int(source.nphi[ring])
        turns = (phi0 - source.phi0[ring]) / (2 * np.pi) + np.arange(nphi) / nphi
        closed = values[start + np.arange(count + 1) % count]
        return np.interp(turns % 1 * count, np.arange(count + 1), closed).astype(np.float32)

    result = np.empty(grid.n_pixel, np.float32)
    for row, start, nphi, phi0 in zip(place, grid.ringstart, grid.nphi.tolist(), grid.phi0):
        north, south = (along(int(ring), nphi, phi0) for ring in (np.floor(row), np.ceil(row)))
        result[int(start) : int(start) + nphi] = north + float(row % 1) * (south - north)
    return result
