"""Maps in the plate carree (CAR) projection, whose pixels are even steps in both angles."""

from functools import lru_cache

import ducc0
import numpy as np

from bilc.sphere.grid import Grid, healpix_grid
from bilc.support.limits import MAX_NSIDE
from bilc.support.types import Array

_FINEST_NSIDE = 2048
_MULTIPOLES_PER_ROW = 0.72  # as many as HEALPix pixels of that size measure


@lru_cache(maxsize=8)
def car_grid(theta0: float, step: float, n_row: int, phi0: float, n_phi: int) -> Grid:
    """Whole rings of `n_phi` pixels, southwards from colatitude `theta0`. Angles are in radians."""
    theta = np.clip(theta0 + step * np.arange(n_row), 0, np.pi)
    edges = np.clip([theta - step / 2, theta + step / 2], 0, np.pi)
    area = 2 * np.pi * (np.cos(edges[0]) - np.cos(edges[1]))
    rows, first = np.pi / step, 2 * theta0 / step
    if abs(rows - round(rows)) < 1e-3 and abs(first - round(first)) < 1e-3:
        # Rows that fit between the poles have exact weights, with or without a row on each pole.
        name, count = ("F1", round(rows)) if round(first) % 2 else ("CC", round(rows) + 1)
        area = ducc0.sht.get_gridweights(name, count)[round(first) // 2 :][:n_row]
    width = 2 * np.pi / n_phi
    return Grid(
        theta,
        np.full(n_row, n_phi, np.uint64),
        np.full(n_row, phi0, float),
        np.arange(n_row, dtype=np.uint64) * np.uint64(n_phi),
        area / n_phi,
        n_row * n_phi,
        lmax=min(int(_MULTIPOLES_PER_ROW * np.pi / max(step, width)), 2 * MAX_NSIDE),
        pixel_variance=(step**2 + width**2 * np.average(np.sin(theta) ** 2, weights=area)) / 24,
    )


def to_healpix(values: Array, grid: Grid, cautious: bool = False) -> Array:
    """A scalar map on a `car_grid` at HEALPix's pixels, and 0 beyond its rows.

    Each takes the pixel in which it lies or, if `cautious`, the least of the four around it.
    """
    if grid.is_healpix:
        return values
    image, target = (
        values.reshape(grid.theta.size, -1),
        healpix_grid(min(2 * grid.nside, _FINEST_NSIDE)),
    )
    (n_row, n_phi), step = image.shape, grid.theta[1] - grid.theta[0]
    result = np.zeros(target.n_pixel, values.dtype)
    roundings = (np.floor, np.ceil) if cautious else (np.rint,)
    rings = zip(target.theta, target.ringstart.tolist(), target.nphi.tolist(), target.phi0)
    for theta, start, count, phi0 in rings:
        row = (theta - grid.theta[0]) / step
        if -0.5 <= row <= n_row - 0.5:
            column = ((phi0 - grid.phi0[0]) / (2 * np.pi) + np.arange(count) / count) * n_phi
            rows = [image[int(np.clip(rounded(row), 0, n_row - 1))] for rounded in roundings]
            near = [
                one[rounded(column).astype(int) % n_phi] for one in rows for rounded in roundings
            ]
            result[start : start + count] = np.min(near, axis=0)
    return result
