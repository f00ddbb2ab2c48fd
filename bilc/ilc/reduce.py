"""Maps reduced to what the blind route reads: large-scale E and B modes, and their noise."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import nnls

from bilc.core.cmb import fiducial_spectra
from bilc.core.hits import HITS_NSIDE, inverse_hits
from bilc.core.maps import ChannelMap, Maps, distinct_hits
from bilc.holes.fill import Filler
from bilc.ilc.fill_holes import filling_ratios, small_holes
from bilc.ilc.tuning import TUNING
from bilc.sphere.grid import Grid, nside_of
from bilc.sphere.harmonics import cross_spectra, mode_multipoles, scale, to_modes
from bilc.sphere.masks import combine_masks, unmasked, unmasked_on
from bilc.sphere.resolution import analyse, regrade
from bilc.support.errors import InputError
from bilc.support.progress import progress
from bilc.support.types import Bools, Complexes, Reals

_PATTERN_NSIDE = 128
_FAINTEST_FILTER = 3e-3
_VAST_NOISE = 10.0  # uK^2, far above any CMB


@dataclass(frozen=True, eq=False)
class HarmonicData:
    """Real modes of every channel, with the beams divided out.

    Attributes
    ----------
    modes
        (n_channel, 2, (reach + 1)^2): E and B of the masked maps. Those past `lmax` serve only
        to model and test the foregrounds.
    noise
        (n_channel, reach + 1): N_l, averaged over the unmasked sky.
    mask
        The pixels that were used, or None for all.
    noise_pattern
        Relative noise variance over the sky, with a mean of 1 where unmasked, or None if even.
    transfer
        The channels' typical beam and pixel window, as far as the pixels resolve it.
    measured
        (reach + 1,): False where a filter has left too little. Those modes are 0, with vast noise.
    faint_modes
        What `modes` had there, if the filter left enough to show the Galaxy, and otherwise 0.
    filtered
        (reach + 1,): the filter's amplitude that has not been divided out, which is 1 elsewhere.
    stray
        (reach + 1,): the C_l^BB that filters and filled holes add to the CMB's.
    split_modes
        For each channel, (n_split, 2, n_mode).
    angle_errors
        (n_channel,): what is left of them after calibration, in radians.
    """

    names: tuple[str, ...]
    lmax: int
    modes: Reals
    noise: Reals
    mask: Bools | None
    noise_pattern: Reals | None
    transfer: Reals
    measured: Bools
    faint_modes: Reals
    filtered: Reals
    stray: Reals
    split_modes: list[Reals]
    notes: tuple[str, ...] = ()
    angle_errors: Reals | None = None

    @property
    def reach(self) -> int:
        return self.noise.shape[1] - 1

    @property
    def fsky(self) -> float:
        return 1.0 if self.mask is None else float(self.mask.mean())

    @property
    def independent_fraction(self) -> float:
        """The share of the noise modes that count as independent."""
        if self.noise_pattern is None:
            return self.fsky
        return self.fsky**2 / float(np.mean(self.noise_pattern**2))


def reduce_maps(
    maps: Maps, lmax: int, wanted_reach: int, load: Callable[[ChannelMap], Reals] | None = None
) -> HarmonicData:
    """Read each channel once, through `load` if that is given."""
    for item in maps.channel_maps:
        item.require_lmax(lmax)
    maps, filler = small_holes(maps, lmax)
    items = maps.channel_maps
    reach = max(lmax, min(_reach(item, wanted_reach) for item in items))
    nside = min(item.grid.nside for item in items)
    mask = used_pixels(maps, nside)
    fsky = 1.0 if mask is None else mask.mean()
    kept = regrade(np.ones(12) if mask is None else mask, min(nside, HITS_NSIDE))
    filters = np.array([item.channel.filtering(reach) for item in items])
    weakest = TUNING.weakest_filter[mask is not None]
    divided = np.maximum(filters, weakest)
    splits, noise, patterns = [], [], []
    for item, own in zip(progress(items, "harmonic transforms"), divided):
        values = load(item) if load else item.load()
        parts = filler(values, item.grid) if filler else [(values, item.grid)]
        alm = np.sum([_transform(*part, mask, reach) for part in parts], axis=0)
        alm = scale(alm, 1 / (own * item.smoothing(reach)))
        pattern = _noise_pattern(item, kept)
        level = 1.0 if pattern is None else pattern.mean() / fsky
        splits.append(to_modes(alm))
        has_model = item.channel.has_noise_model
        noise.append(level * item.sky_noise(reach) if has_model else split_noise(item, alm) / fsky)
        patterns.append(None if pattern is None else pattern / level)
    shares = 1 / np.array(noise)[:, lmax]
    shares /= shares.sum()
    transfer = _typical_transfer(maps, shares, lmax, nside, mask is not None)
    transfer[: reach + 1] *= (shares @ divided)[: transfer.size]
    ell = np.arange(reach + 1.0)
    leaks = [one.filter.mixing(ell)[:, 3, 0] if one.filter else 0 * ell for one in maps.channels]
    modes = np.array([one.mean(axis=0) for one in splits])
    shown = (
        (filters.min(axis=0) < weakest) & (filters.min(axis=0) > _FAINTEST_FILTER) & (mask is None)
    )
    data = HarmonicData(
        tuple(channel.name for channel in maps.channels),
        lmax,
        modes,
        np.array(noise),
        mask,
        _mean_pattern(patterns, shares, kept),
        transfer,
        filters.min(axis=0) >= weakest,
        modes * np.where(shown, divided / filters, 0)[:, None, mode_multipoles(reach)],
        shares @ (filters / divided),
        np.maximum(shares @ leaks, 0) * fiducial_spectra().lensed_ee[: reach + 1],
        splits,
    )
    if filler:
        data = _allow_for_filling(data, filler, items[shares.argmax()])
    return _erased(data)


def _allow_for_filling(data: HarmonicData, filler: Filler, typical: ChannelMap) -> HarmonicData:
    """Power that the filling takes from a multipole is put back, and any that it adds is stray."""
    sky, noise = (ratio[: data.reach + 1] for ratio in filling_ratios(filler, typical))
    taken = np.minimum(sky, 1)
    return replace(
        data,
        modes=data.modes / np.sqrt(taken)[mode_multipoles(data.reach)],
        noise=data.noise * noise / taken,
        stray=data.stray + (sky - taken) * fiducial_spectra().lensing_bb[: sky.size],
        notes=(filler.note,),
    )


def _erased(data: HarmonicData) -> HarmonicData:
    if data.measured[2:].all():
        return data
    if data.measured[2 : data.lmax + 1].sum() < 4:
        raise InputError(f"the filter leaves too little of the multipoles up to l = {data.lmax}")
    vast = data.noise * _VAST_NOISE / data.noise.min(axis=0)
    modes = data.modes * data.measured[mode_multipoles(data.reach)]
    return replace(data, modes=modes, noise=np.where(data.measured, data.noise, vast))


def _reach(item: ChannelMap, wanted: int) -> int:
    tables = (item.channel.beam_table, item.channel.noise_table)
    last = min(wanted, item.grid.lmax, *(table.size - 1 for table in tables if table is not None))
    return int(np.sum(np.minimum.accumulate(item.smoothing(last)[2:]) >= TUNING.faintest_beam)) + 1


def used_pixels(maps: Maps, nside: int) -> Bools | None:
    distinct = distinct_hits(maps.channel_maps)[0]
    deep = [hits > TUNING.fewest_hits * hits[hits > 0].mean() for hits in distinct]
    mask = combine_masks(maps.mask, combine_masks(*deep))
    used = None if mask is None else unmasked(mask, nside)
    return None if used is None or used.all() else used


def _transform(values: Reals, grid: Grid, mask: Bools | None, lmax: int) -> Complexes:
    if mask is None:
        return analyse(np.asarray(values, float), 2, lmax, grid)
    return grid.quadrature(np.where(unmasked_on(mask, grid), values, 0), 2, lmax)


def _noise_pattern(item: ChannelMap, kept: Reals) -> Reals | None:
    if item.hits is None:
        return None
    inverse = inverse_hits(regrade(item.hits, min(item.grid.nside, HITS_NSIDE)))
    return regrade(regrade(inverse, nside_of(kept)) * kept, min(nside_of(kept), _PATTERN_NSIDE))


def _mean_pattern(patterns: list[Reals | None], shares: Reals, kept: Reals) -> Reals | None:
    if all(pattern is None for pattern in patterns):
        return None
    even = regrade(kept, min(nside_of(kept), _PATTERN_NSIDE))
    return shares @ np.array([even if pattern is None else pattern for pattern in patterns])


def _typical_transfer(maps: Maps, shares: Reals, lmax: int, nside: int, masked: bool) -> Reals:
    tables = [c.beam_table.size - 1 for c in maps.channels if c.beam_table is not None]
    transfers = np.array(
        [item.smoothing(min([3 * nside - 1, *tables])) for item in maps.channel_maps]
    )
    typical = shares @ transfers
    for item, ratio in zip(maps.channel_maps, transfers[:, lmax] / typical[lmax]):
        if masked and not 0.8 < ratio < 1.25:  # a mask and a beam do not commute
            raise InputError(
                f"{item.source}: its beam at l = {lmax} is {ratio:.2f} times the others'. With a "
                "mask they must agree to 20%: lower lmax, or smooth the maps to one beam"
            )
    return typical


def split_noise(item: ChannelMap, alm: Complexes) -> Reals:
    """A smooth N_l, white plus falling powers of l, fitted to the differences between splits."""
    count = len(alm)
    if count < 2:
        raise InputError(f"{item.source}: give a depth, a noise spectrum or splits")
    differences = (alm - alm.mean(axis=0)).reshape(2 * count, -1)
    measured = np.trace(cross_spectra(differences))[2:] / (2 * count * (count - 1))
    if not np.all(measured > 0):
        raise InputError(f"{item.source}: the splits are identical, so they show no noise")
    ell = np.maximum(np.arange(measured.size + 2.0), 2)
    white = replace(item, channel=replace(item.channel, depth_uk_arcmin=1.0, knee=0.0))
    shapes = white.sky_noise(ell.size - 1)[:, None] * ell[:, None] ** -np.arange(4.0)
    shapes *= measured[-1] / shapes[-1, 0]
    fitted = shapes[:, 0] * np.mean(measured / shapes[2:, 0])
    errors = np.sqrt(1 / ((2 * ell[2:] + 1) * (count - 1)))
    level = np.average(measured / fitted[2:], weights=errors**-2)
    flat = level * fitted
    for _ in range(4):
        weights = 1 / (errors * fitted[2:])
        fitted = shapes @ nnls(shapes[2:] * weights[:, None], measured * weights)[0]
    # White noise is the simpler account, unless 1/f noise lowers chi-square by more than 9.
    deviance = [2 * (measured / n[2:] + np.log(n[2:])) @ errors**-2 for n in (flat, fitted)]
    return fitted if deviance[0] - deviance[1] > 9 else flat
