"""Analytic hit maps, in equatorial coordinates, that resemble the Simons Observatory's."""

import ducc0
import numpy as np

from bilc.support.types import Array

_GALACTIC_POLE_DEG = (192.859, 27.128)


def sat_hits(nside: int) -> Array:
    """Two deep fields away from the Galaxy, with a peak of 1 and a mean near 0.1."""
    ra, dec = _coordinates(nside)
    south = _plateau(_wrapped(ra - 8), 50, 100) * _plateau(dec + 47, 0, 35)
    equator = _plateau(_wrapped(ra - 183), 10, 62) * _plateau(dec, 0, 28)
    return south + 0.62 * equator


def lat_hits(nside: int) -> Array:
    """A wide band of declination, deeper along its southern edge, without the Galactic plane."""
    ra, dec = _coordinates(nside)
    pole_ra, pole_dec = np.radians(_GALACTIC_POLE_DEG)
    sine = np.sin(np.radians(dec)) * np.sin(pole_dec)
    sine += np.cos(np.radians(dec)) * np.cos(pole_dec) * np.cos(np.radians(ra) - pole_ra)
    away_from_plane = 1 - _plateau(np.degrees(np.arcsin(sine)), 8, 20)
    depth = 0.5 + 0.5 * _plateau(dec + 55, 3, 25)
    return _plateau(dec + 21.5, 38, 44) * away_from_plane * depth


def _coordinates(nside: int) -> tuple[Array, Array]:
    pixels = ducc0.healpix.Healpix_Base(nside, "RING")
    theta, phi = np.degrees(pixels.pix2ang(np.arange(pixels.npix()))).T
    return phi, 90 - theta


def _wrapped(degrees: Array) -> Array:
    return (degrees + 180) % 360 - 180


def _plateau(offset: Array, flat: float, edge: float) -> Array:
    """1 within `flat` of the centre, falling as a cosine to exactly 0 at `edge`."""
    return (1 + np.cos(np.pi * np.clip((np.abs(offset) - flat) / (edge - flat), 0, 1))) / 2
