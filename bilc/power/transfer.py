"""Measuring a filter's transfer function, from simulations before and after it."""

from collections.abc import Iterable

import numpy as np

from bilc.core.filtering import Filter
from bilc.core.maps import Maps
from bilc.holes.fill import hole_filler
from bilc.holes.find import find_holes, without_holes
from bilc.power.estimator import BandpowerEstimator
from bilc.power.settings import Bins, SpectraSettings
from bilc.power.weights import choose_weights
from bilc.sphere.draws import gaussian_alm
from bilc.sphere.grid import Grid, healpix_grid, nside_for
from bilc.support.errors import InputError
from bilc.support.types import Reals

_GUARD = 30  # multipoles that the bins keep clear of the maps' band limit
_LMAX = 512


def input_maps(nside: int, *, rng: np.random.Generator) -> Reals:
    """(2, 2, n_pixel): one field with a flat D_l, as pure E modes and as pure B modes."""
    ell = np.arange(2 * nside + 1.0)
    alm = gaussian_alm((ell >= 2) / np.maximum(ell * (ell + 1), 1), rng=rng).astype(np.complex64)
    return healpix_grid(nside).synthesis(np.eye(2, dtype=np.float32)[..., None] * alm, 2)


def transfer_estimator(
    maps: Maps, settings: SpectraSettings, own: Reals | None
) -> BandpowerEstimator:
    """With the weights of a run on `maps`, and the narrowest bins that those can tell apart."""
    nside = min(item.grid.nside for item in maps.channel_maps)
    lmax = min(2 * nside, max(_LMAX, settings.bins.lmax + 2 * _GUARD))
    holes = find_holes(maps.mask, min(nside_for(lmax), nside))
    weights = choose_weights(without_holes(maps, holes), settings, own)
    profile = weights.at(weights.nside) ** 2
    width = min(round(np.mean(profile**2) / profile.mean() ** 2) ** 2, settings.bins.widths[0])
    count = (lmax - 1) // width - -(-_GUARD // width)
    if count < 2:
        raise InputError(f"maps at Nside {nside} are too coarse to measure a transfer function")
    bins = Bins.even(2, width, count)
    return BandpowerEstimator(
        weights, bins, np.ones((2, bins.lmax + 1)), hole_filler(holes, weights)
    )


def measure_transfer(
    estimator: BandpowerEstimator, pairs: Iterable[list[tuple[Reals, Grid]]]
) -> Filter:
    """Each pair is a set of `input_maps` and the same once filtered, both with their grids."""
    sums = np.zeros((2, estimator.bins.count, 2, 2, 2, 2))
    for pair in pairs:
        sums += [estimator.spectra(list(estimator.pure(*one)[:, None]))[0] for one in pair]
    before, after = sums
    level = (before[:, 0, 0, 0, 0] + before[:, 1, 1, 1, 1]) / 2
    matrix = after.transpose(0, 1, 3, 2, 4).reshape(-1, 4, 4) / level[:, None, None]
    return Filter(estimator.bins.centres[level > 0], matrix[level > 0])
