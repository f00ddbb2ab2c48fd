"""Cells: each band of multipoles, cut into classes of sky by the foregrounds' brightness."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from bilc.core.cmb import fiducial_spectra
from bilc.ilc.local.pure_modes import PureModes
from bilc.ilc.tuning import TUNING
from bilc.sphere.beams import gaussian_beam
from bilc.sphere.grid import healpix_grid
from bilc.sphere.harmonics import resize, scale, to_modes
from bilc.sphere.needlets import Band, cosine_filters
from bilc.sphere.rings import interpolate, thinned_grid
from bilc.support.errors import InputError
from bilc.support.types import Array, Bools, Ints, Reals

_BRIGHTNESS_NSIDE, _BRIGHTNESS_LMAX, _BRIGHTNESS_ARCMIN = 64, 128, 300


@dataclass(frozen=True, eq=False)
class Cells:
    """Second moments, in units in which the CMB adds the mean C_l of the cell's band.

    Attributes
    ----------
    band
        (n_cell,): the place of each cell's band in the footprint's.
    dimmest
        (n_cell,): the brightness at which its class of sky starts.
    power
        (n_cell, n_channel, n_channel), of the B modes.
    noise
        (n_cell, n_channel).
    count
        (n_cell,): its share of the sky's independent modes.
    own_count
        (n_cell,): the modes that decide its own scatter. Cells overlap, so these are more.
    """

    band: Ints
    dimmest: Reals
    power: Reals
    noise: Reals
    count: Reals
    own_count: Reals

    def where(self, kept: Array) -> "Cells":
        return Cells(*(values[kept] for values in vars(self).values()))

    @property
    def is_faint(self) -> Bools:
        return self.dimmest < TUNING.brightest_used


def foreground_brightness(modes: PureModes) -> Reals:
    """A smooth HEALPix map of the brightest foreground's polarisation, over its median."""
    footprint, coarse = modes.footprint, healpix_grid(_BRIGHTNESS_NSIDE)
    lmax, count = min(footprint.lmax, _BRIGHTNESS_LMAX), len(modes.pure)
    if count == 1:
        return np.ones(coarse.n_pixel)
    response = modes.noise[len(modes.noise) // 3] ** -0.5
    free = scipy.linalg.null_space(response[None]).T * response
    passed = cosine_filters([lmax // 16, lmax // 5, lmax // 2, lmax], lmax)[1:3]
    alm = scale(resize(modes.pure, lmax), np.hypot(*passed) * np.sqrt(np.arange(lmax + 1)))
    rows = free @ to_modes(alm).reshape(count, -1)
    brightest = np.linalg.eigh(rows @ rows.T)[1][:, -1] @ free
    grid = thinned_grid(2 * lmax + _BRIGHTNESS_LMAX)
    amplitude = np.hypot(*grid.synthesis(np.tensordot(brightest, alm, 1), 2))
    fields = np.array([amplitude, interpolate(footprint.weight, grid)])[:, None]
    beam = gaussian_beam(_BRIGHTNESS_ARCMIN * _BRIGHTNESS_LMAX / lmax, _BRIGHTNESS_LMAX, 0)
    smooth, area = coarse.synthesis(scale(grid.quadrature(fields, 0, _BRIGHTNESS_LMAX), beam), 0)[
        :, 0
    ]
    brightness = np.abs(smooth) / np.maximum(area, 0.02)
    return brightness / (np.median(brightness[area > 0.5 * area.max()]) + 1e-100)


def pixel_weights(modes: PureModes, place: int) -> tuple[Reals, Reals]:
    """How much each pixel of a band counts, and that times the variance of the cleaned field."""
    footprint = modes.footprint
    band, gains, trust = footprint.bands[place], footprint.gains[place], footprint.trust[place]
    sky, depths = np.maximum(gains[0], 1e-6), 1 / modes.noise[place]
    shares = np.bincount(modes.noise_map, depths, len(gains)) / depths.sum() ** 2
    variance = sky * band.mean(fiducial_spectra().lensing_bb[: footprint.lmax + 1])
    variance += TUNING.cleaned_noise * np.abs(shares @ gains)
    return trust * sky / variance**2, trust * sky / variance


def measure_cells(modes: PureModes, brightness: Reals, fewest: int) -> Cells:
    """A band is cut into classes only as far as each keeps the `fewest` modes."""
    footprint, found = modes.footprint, []
    for place, (band, gains) in enumerate(zip(footprint.bands, footprint.gains)):
        fields, local = band.fields(modes.pure[:, 1]), interpolate(brightness, band.grid)
        weight, influence = pixel_weights(modes, place)
        edges = _class_edges(band, local, influence, fewest)
        labels = np.searchsorted(edges, local, "right") - 1
        for label, dimmest in enumerate(edges):
            inside = (labels == label) & (weight > 0)
            if not inside.any():
                continue
            share, own = (weight * band.shares)[inside], fields[:, inside].astype(float)
            levels = gains[:, inside] @ share
            noise = modes.noise[place] * levels[modes.noise_map] / levels[0]
            counts = effective_modes(band, influence * inside), band.mode_count(influence * inside)
            found.append((place, dimmest, own * share @ own.T / levels[0], noise, *counts))
    cells = Cells(*map(np.array, zip(*found)))
    enough = cells.own_count > 2 * len(modes.pure)
    if not enough.any():
        raise InputError(f"the mask leaves too few modes up to l = {footprint.lmax}")
    return cells.where(enough)


def effective_modes(band: Band, influence: Reals) -> float:
    mean, mean_square = np.array([influence, influence**2]) @ band.shares
    return float(band.modes.sum() * mean**2 / (mean_square + 1e-300))


def _class_edges(band: Band, brightness: Reals, influence: Reals, fewest: int) -> Reals:
    """Classes of equal weight, with the sky that is too bright for r in classes of its own."""
    edges = []
    faint = brightness < TUNING.brightest_used
    for start, part in ((0.0, faint), (TUNING.brightest_used, ~faint)):
        count = min(int(effective_modes(band, influence * part) / fewest), TUNING.most_classes)
        if count or not start:
            weights = (influence * band.shares)[part]
            middle = np.arange(1, count) / max(count, 1)
            edges += [
                start,
                *np.quantile(brightness[part], middle, weights=weights, method="inverted_cdf"),
            ]
    return np.array(edges)
