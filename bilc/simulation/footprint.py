"""Analytic hit maps and masks. Those like the Simons Observatory's are equatorial."""

import ducc0
import numpy as np

from bilc.sphere.grid import healpix_grid
from bilc.sphere.resolution import rotate_pixels
from bilc.support.types import Reals

_GALACTIC_POLE_DEG = (192.859, 27.128)


def sat_hits(nside: int) -> Reals:
    """Two deep fields away from the Galaxy, with a peak of 1 and a mean near 0.1."""
    ra, dec = _coordinates(nside)
    south = _plateau(_wrapped(ra - 8), 50, 100) * _plateau(dec + 47, 0, 35)
    equator = _plateau(_wrapped(ra - 183), 10, 62) * _plateau(dec, 0, 28)
    return south + 0.62 * equator


def lat_hits(nside: int) -> Reals:
    """A wide band of declination, deeper along its southern edge, without the Galactic plane."""
    ra, dec = _coordinates(nside)
    pole_ra, pole_dec = np.radians(_GALACTIC_POLE_DEG)
    sine = np.sin(np.radians(dec)) * np.sin(pole_dec)
    sine += np.cos(np.radians(dec)) * np.cos(pole_dec) * np.cos(np.radians(ra) - pole_ra)
    away_from_plane = 1 - _plateau(np.degrees(np.arcsin(sine)), 8, 20)
    depth = 0.5 + 0.5 * _plateau(dec + 55, 3, 25)
    return _plateau(dec + 21.5, 38, 44) * away_from_plane * depth


def _coordinates(nside: int) -> tuple[Reals, Reals]:
    pixels = ducc0.healpix.Healpix_Base(nside, "RING")
    theta, phi = np.degrees(pixels.pix2ang(np.arange(pixels.npix()))).T
    return phi, 90 - theta


def _wrapped(degrees: Reals) -> Reals:
    return (degrees + 180) % 360 - 180


def _plateau(offset: Reals, flat: float, edge: float) -> Reals:
    """1 within `flat` of the centre, falling as a cosine to exactly 0 at `edge`."""
    return (1 + np.cos(np.pi * np.clip((np.abs(offset) - flat) / (edge - flat), 0, 1))) / 2


def _sine_of_latitude(nside: int, pole: str, frame: str) -> Reals:
    grid = healpix_grid(nside)
    return rotate_pixels(np.repeat(np.cos(grid.theta), grid.nphi.astype(int)), pole, frame)


def satellite_hits(nside: int, frame: str) -> Reals:
    """Great-circle scans through the ecliptic poles, which are five times deeper than the plane."""
    return 1 / np.sqrt(1.04 - _sine_of_latitude(nside, "E", frame) ** 2)


def galactic_cut(fsky: float, nside: int, frame: str) -> Reals:
    """Keep the fraction `fsky` of the sky that is furthest from the Galactic plane."""
    return (np.abs(_sine_of_latitude(nside, "G", frame)) > 1 - fsky).astype(float)
