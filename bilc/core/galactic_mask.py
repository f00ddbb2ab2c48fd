"""A mask of the brightest Galactic polarisation, made from the maps themselves."""

from dataclasses import replace

import numpy as np

from bilc.core.maps import Maps
from bilc.sphere.beams import gaussian_beam
from bilc.sphere.grid import healpix_grid, nside_of
from bilc.sphere.harmonics import scale
from bilc.sphere.masks import combine_masks, connected_groups, unmasked_on
from bilc.sphere.resolution import regrade
from bilc.support.errors import InputError
from bilc.support.types import Bools, Reals

_NSIDE = 64
_BEAM_ARCMIN, _SMOOTHING_ARCMIN = 120, 480  # of Q and U, and then of their amplitude
_SMALLEST_ISLAND = 0.01  # of the sky. The edges of a smaller one would cost more than it hides.
_CLEANEST_GHZ = 80


def galactic_brightness(maps: Maps) -> Reals:
    """A smooth HEALPix map of the polarised foregrounds over their median, infinite where masked.

    It is the mean for the lowest and the highest band, each less a middle one for the CMB.
    """
    bands = sorted(
        ((item.channel.band.centre_ghz, item) for item in maps.channel_maps if item.channel.band),
        key=lambda pair: pair[0],
    )
    if len(bands) < 3:
        raise InputError("a Galactic mask needs at least three bands")
    middle = min(bands[1:-1], key=lambda pair: abs(np.log(pair[0] / _CLEANEST_GHZ)))
    items = [item for _, item in (bands[0], bands[-1], middle)]
    grid = healpix_grid(min(_NSIDE, *(item.grid.nside for item in items)))
    lmax, mask = grid.lmax, np.ones(12) if maps.mask is None else maps.mask
    beams = np.array([item.padded_transfer(lmax) for item in items])
    common = np.minimum(beams.min(axis=0), gaussian_beam(_BEAM_ARCMIN, lmax))
    qu = []
    for item, beam in zip(items, beams):
        values = np.where(unmasked_on(mask, item.grid), item.load().mean(axis=0), 0)
        alm = item.grid.quadrature(values, 2, lmax)
        qu.append(grid.synthesis(scale(alm, common / np.maximum(beam, 1e-30)), 2))
    seen = regrade(1.0 * (mask > 0), grid.nside)
    fields = np.array([*(np.hypot(*one - qu[2]) for one in qu[:2]), seen])[:, None]
    alm = scale(grid.quadrature(fields, 0, lmax), gaussian_beam(_SMOOTHING_ARCMIN, lmax, 0))
    smooth = np.abs(grid.synthesis(alm, 0)[:, 0])
    amplitudes = smooth[:2] / np.maximum(smooth[2], 0.02) + 1e-100
    amplitudes /= np.median(amplitudes[:, seen > 0], axis=1, keepdims=True)
    return np.where(smooth[2] > 0.3, amplitudes.mean(axis=0), np.inf)


def faintest_sky(
    brightness: Reals, fsky: float, seen: Reals | None, brightest: float = np.inf
) -> Bools:
    """The mask that keeps the share `fsky` of the whole sky within the mask `seen`, if it can.

    It also hides what is above `brightest`.
    """
    areas = regrade(np.ones(12) if seen is None else 1.0 * (seen > 0), nside_of(brightness))

    def without_islands(level: float) -> Bools:
        pixels, labels = connected_groups(brightness > level)
        kept = np.ones(brightness.size, bool)
        kept[pixels[np.bincount(labels)[labels] > _SMALLEST_ISLAND * kept.size]] = False
        return kept

    levels = np.sort(np.minimum(brightness, brightest))
    low, high = 0, levels.size - 1
    while high - low > 2e-3 * levels.size:
        middle = (low + high) // 2
        too_much = np.mean(without_islands(levels[middle]) * areas) > fsky
        low, high = (low, middle) if too_much else (middle, high)
    return without_islands(levels[high])


def galactic_mask(maps: Maps, fsky: float) -> Reals:
    """A mask that keeps the sky with the least polarised dust and synchrotron.

    Parameters
    ----------
    maps
        With three bands or more. What their own mask hides stays hidden.
    fsky
        The share of the whole sky to keep, above 0 and up to 1.

    Returns
    -------
    A HEALPix map in RING order and in the frame of the maps, which is 0 where masked.
    """
    if not 0 < fsky <= 1:
        raise InputError(f"a Galactic mask keeps a share of the sky from 0 to 1, not {fsky}")
    kept = faintest_sky(galactic_brightness(maps), fsky, maps.mask)
    mask = combine_masks(maps.mask, kept)
    return 1.0 * kept if mask is None else mask


def with_galactic_mask(maps: Maps, fsky: float | None) -> Maps:
    return maps if fsky is None else replace(maps, mask=combine_masks(galactic_mask(maps, fsky)))
