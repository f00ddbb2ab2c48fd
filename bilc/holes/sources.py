"""Bright, compact, polarised sources, found by a filter matched to their B modes in all bands."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import ducc0
import numpy as np

from bilc.core.maps import ChannelMap, Maps
from bilc.holes.find import WIDEST_HOLE_DEG
from bilc.sphere.beams import gaussian_beam
from bilc.sphere.grid import healpix_grid, nside_for, nside_of
from bilc.sphere.harmonics import from_modes, mode_multipoles, scale, span
from bilc.sphere.masks import combine_masks, without_discs
from bilc.sphere.resolution import regrade
from bilc.support.types import Array, Reals

MOST_SEARCHES = 3  # a bright source can hide its neighbours from the first
_THRESHOLD = 24  # the squared polarised flux, over its mean in the surroundings
_LMIN = 16
_LEAST_WEIGHT = 0.1
_KNOT = 6  # in an outermost band, over both its usual power and that of the source


@dataclass(frozen=True)
class Source:
    """Colatitude, longitude and the radius of its hole in radians, and its polarised flux."""

    theta: float
    phi: float
    radius: float
    flux_jy: float

    def __str__(self) -> str:
        place = f"{np.degrees(self.phi):.1f}, latitude {90 - np.degrees(self.theta):+.1f}"
        return (
            f"A source of {self.flux_jy:.2g} Jy at longitude {place} has been cut out, "
            f"to a radius of {np.degrees(self.radius):.1f} degrees."
        )


def without_sources(maps: Maps, sources: Sequence[Source], nside: int) -> Maps:
    discs = without_discs(nside, [(one.theta, one.phi, one.radius) for one in sources])
    return replace(maps, mask=combine_masks(maps.mask, discs))


def find_sources(
    items: Sequence[ChannelMap], b_modes: Reals, transfers: Reals, weights: Reals
) -> list[Source]:
    """Sources of flat spectrum that stand out from their surroundings.

    Parameters
    ----------
    b_modes
        (n_channel, (lmax + 1)^2): the real B modes of the maps times the HEALPix map `weights`.
    transfers
        (n_channel, lmax + 1): what multiplies the sky in those modes.
    """
    lmax = transfers.shape[1] - 1
    rows = [row for row, item in enumerate(items) if item.channel.band]
    if not rows or lmax < 2 * _LMIN:
        return []
    bands = [band for item in items if (band := item.channel.band)]
    signal = 1e-6 * np.array([[band.uk_cmb_per_mjy_sr] for band in bands]) * transfers[rows]
    filtered, per_jy, each_band = _matched(np.asarray(b_modes[rows], float), signal)
    grid = healpix_grid(2 * nside_for(lmax) if lmax < 256 else nside_for(lmax))

    def power_of(modes: Reals) -> Reals:
        alm = from_modes(modes.astype(np.float32))
        return np.sum(grid.synthesis(np.array([0 * alm, alm]), 2) ** 2, axis=0)

    def peak_of(row: int) -> float:
        return float(signal[row] @ (2 * np.arange(lmax + 1) + 1)) / (8 * np.pi)

    local = regrade(weights, grid.nside)
    usable = local > _LEAST_WEIGHT * local.max()
    # Where the weights fall steeply, their derivatives add noise.
    level = np.maximum(local**2, _surroundings(local**2, np.ones(local.size), lmax))
    power = np.where(usable, power_of(filtered) / per_jy**2 / level, 0)
    usual = _surroundings(power, usable, lmax)
    candidates = np.flatnonzero(usable & (power > _THRESHOLD * usual))
    order, is_knot = np.argsort([band.centre_ghz for band in bands]), np.zeros(power.size, bool)
    for row in order[[0, -1]] if candidates.size else []:  # the Galaxy's knots are not sources
        own = power_of(b_modes[rows[row]]) / np.maximum(level, 1e-30)
        around = regrade(regrade(own, max(nside_for(lmax) // 4, 1)), grid.nside)
        is_knot |= around > _KNOT * np.maximum(np.median(own[usable]), power * peak_of(row) ** 2)
    base, found = ducc0.healpix.Healpix_Base(grid.nside, "RING"), []
    widths = [np.sqrt(-item.channel.beam_slope(np.array([20.0]))[0] / 416) for item in items]
    while candidates.size:
        peak = candidates[power[candidates].argmax()]
        flux = np.sqrt(power[peak] * level[peak]) / local[peak]
        significance = np.sqrt(2 * power[peak] / usual[peak])
        # Out to where each band's beam leaves less flux than the noise, and the position's error.
        wings = np.take(widths, rows) * np.sqrt(2 * np.log(np.maximum(significance * each_band, 1)))
        pixel = 1 / min(items[rows[0]].grid.nside, 2 * grid.nside)
        radius = max(wings.max(), 1.2 * pixel) + 6 / (lmax * significance)
        theta, phi = base.pix2ang(np.array([peak]))[0]
        if not is_knot[peak]:
            found.append(
                Source(theta, phi, min(radius, np.radians(0.4 * WIDEST_HOLE_DEG)), float(flux))
            )
        # The B modes of a source spread far around it.
        apart = np.linalg.norm(base.pix2vec(candidates) - base.pix2vec(np.array([peak])), axis=1)
        candidates = candidates[power[candidates] * (apart * lmax / 20) ** 4 > power[peak]]
    return found


def _matched(modes: Reals, signal: Reals) -> tuple[Reals, float, Reals]:
    """The filtered modes, their peak for 1 Jy, and each band's significance over that of all."""
    lmax = signal.shape[1] - 1
    ell, filtered = mode_multipoles(lmax), np.zeros(modes.shape[1])
    edges = np.unique(
        np.geomspace(_LMIN, lmax + 1, int(4 * np.log(lmax / _LMIN))).round().astype(int)
    )
    together, alone = 0.0, np.zeros(len(modes))
    for first, end in pairwise(edges):
        part = span(first, end - 1)
        shape = signal[:, ell[part]]
        sigma = modes[:, part].std(axis=1, keepdims=True) + 1e-100
        scaled = modes[:, part] / sigma
        precision = np.linalg.pinv(scaled @ scaled.T / scaled.shape[1], 1e-13, hermitian=True)
        weights = precision @ (shape / sigma)
        filtered[part] = np.sum(weights * scaled, axis=0)
        together += float(np.sum(weights * shape / sigma))
        alone += np.diag(precision) * np.sum((shape / sigma) ** 2, axis=1)
    return filtered, together / (8 * np.pi), np.sqrt(np.minimum(alone / together, 1))


def _surroundings(power: Reals, usable: Array, lmax: int) -> Reals:
    """The mean of a HEALPix map over some hundred independent spots, with peaks cut off."""
    coarse = healpix_grid(max(nside_for(lmax) // 8, 8))
    beam = gaussian_beam(60 * np.degrees(40 / lmax), coarse.lmax, 0)

    def smoothed(values: Reals) -> Reals:
        alm = coarse.quadrature(regrade(values, coarse.nside)[None].astype(float), 0, coarse.lmax)
        return np.abs(coarse.synthesis(scale(alm, beam), 0)[0])

    area = np.maximum(smoothed(usable), 1e-3)
    mean = regrade(smoothed(power) / area, nside_of(power))
    for _ in range(2):
        mean = regrade(smoothed(np.minimum(power, 4 * mean)) / area, nside_of(power))
    return mean
