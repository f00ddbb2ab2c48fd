"""HEALPix maps to harmonics, and scalar maps from one resolution or frame to another."""

import ducc0
import numpy as np

from bilc.core.grid import healpix_grid, nside_of
from bilc.core.harmonics import resize
from bilc.core.types import Array


def analyse(maps: Array, spin: int, lmax: int) -> Array:
    """Coefficients of full-sky HEALPix maps, for lmax <= 2 Nside.

    HEALPix has no exact quadrature, and E modes that alias into B would outshine them. Coarse
    maps are therefore fitted with every multipole that they can hold.
    """
    nside = nside_of(maps)
    grid = healpix_grid(nside)
    if nside > 128:
        fitted, iterations = lmax, int(8 * lmax > nside)
    else:
        fitted, iterations = max(lmax, min(3 * nside - 1, 6 * lmax)), 3 if nside <= 32 else 1
    alm = grid.quadrature(maps, spin, fitted)
    for _ in range(iterations):
        alm += grid.quadrature(maps - grid.synthesis(alm, spin), spin, fitted)
    return resize(alm, lmax)


def regrade(values: Array, nside: int) -> Array:
    """Average or repeat the pixels of a scalar map, such as a mask or hits. Not for Q and U."""
    old = nside_of(values)
    if old == nside:
        return values
    coarse, fine = sorted((old, nside))
    parent = _pixels(coarse).ang2pix(_pixels(fine).pix2ang(np.arange(12 * fine**2)))
    if nside > old:
        return values[parent]
    return np.bincount(parent, values) / np.bincount(parent)


def rotate_pixels(values: Array, source: str, target: str) -> Array:
    """A scalar map in another frame, from the nearest pixel, so that zeros stay exact."""
    if source == target:
        return values
    import healpy

    pixels = _pixels(nside_of(values))
    backwards = healpy.Rotator(coord=[target, source]).mat
    return values[pixels.vec2pix(pixels.pix2vec(np.arange(values.size)) @ backwards.T)]


def _pixels(nside: int) -> ducc0.healpix.Healpix_Base:
    return ducc0.healpix.Healpix_Base(nside, "RING")
