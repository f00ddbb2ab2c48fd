"""A satellite's hit map, and Galactic cuts."""

import numpy as np

from bilc.sphere.grid import healpix_grid
from bilc.sphere.resolution import rotate_pixels
from bilc.support.types import Array


def _sine_of_latitude(nside: int, pole: str, frame: str) -> Array:
    grid = healpix_grid(nside)
    return rotate_pixels(np.repeat(np.cos(grid.theta), grid.nphi.astype(int)), pole, frame)


def satellite_hits(nside: int, frame: str) -> Array:
    """Great-circle scans through the ecliptic poles, which are five times deeper than the plane."""
    return 1 / np.sqrt(1.04 - _sine_of_latitude(nside, "E", frame) ** 2)


def galactic_cut(fsky: float, nside: int, frame: str) -> Array:
    """Keep the fraction `fsky` of the sky that is furthest from the Galactic plane."""
    return (np.abs(_sine_of_latitude(nside, "G", frame)) > 1 - fsky).astype(float)
