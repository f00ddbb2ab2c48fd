"""Maps reduced to what the blind route reads: large-scale E and B modes, and their noise."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import nnls

from bilc.core.errors import InputError
from bilc.core.grid import healpix_grid
from bilc.core.harmonics import cross_spectra, mode_multipoles, scale, to_modes
from bilc.core.limits import MAX_MASKED_LMAX
from bilc.core.maps import ChannelMap, Maps, unmasked
from bilc.core.progress import progress
from bilc.core.resolution import analyse, regrade
from bilc.core.types import Array

_FEWEST_HITS = 0.02  # of the mean; the noise of such pixels would swamp their neighbours
_FAINTEST_BEAM = 0.1  # past lmax, modes are read only while the beams stay above this
_NOISE_PATTERN_NSIDE = 128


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
    """

    names: tuple[str, ...]
    lmax: int
    modes: Array
    noise: Array
    mask: Array | None
    noise_pattern: Array | None
    transfer: Array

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


def reduce_maps(maps: Maps, lmax: int, wanted_reach: int) -> HarmonicData:
    """Read each channel once."""
    for item in maps.channel_maps:
        item.require_lmax(lmax)
    reach = max(lmax, min(_reach(item, wanted_reach) for item in maps.channel_maps))
    nside = min(item.nside for item in maps.channel_maps)
    mask = _used_pixels(maps, nside)
    if mask is not None and lmax > MAX_MASKED_LMAX:
        raise InputError(f"lmax {lmax} is above the limit of {MAX_MASKED_LMAX} for a masked sky")
    fsky = 1.0 if mask is None else mask.mean()
    modes, noise, patterns = [], [], []
    for item in progress(maps.channel_maps, "harmonic transforms"):
        alm = scale(_transform(item, mask, reach), 1 / item.transfer(reach))
        pattern = _inverse_hits(item, mask, nside)
        level = 1.0 if pattern is None else pattern.mean() / fsky
        modes.append(to_modes(alm.mean(axis=0)))
        has_model = item.channel.has_noise_model
        noise.append(level * item.sky_noise(reach) if has_model else _split_noise(item, alm) / fsky)
        patterns.append(None if pattern is None else pattern / level)
    shares = 1 / np.array(noise)[:, lmax]
    shares /= shares.sum()
    return HarmonicData(
        tuple(channel.name for channel in maps.channels),
        lmax,
        np.array(modes),
        np.array(noise),
        mask,
        _mean_pattern(patterns, shares, mask, nside),
        _typical_transfer(maps, shares, lmax, nside, mask is not None),
    )


def _reach(item: ChannelMap, wanted: int) -> int:
    tables = (item.channel.beam_table, item.channel.noise_table)
    last = min(wanted, 2 * item.nside, *(table.size - 1 for table in tables if table is not None))
    return int(np.sum(np.minimum.accumulate(item.transfer(last)[2:]) >= _FAINTEST_BEAM)) + 1


def _used_pixels(maps: Maps, nside: int) -> Array | None:
    used = np.ones(12 * nside**2, bool) if maps.mask is None else unmasked(maps.mask, nside)
    for hits in {id(item.hits): item.hits for item in maps.channel_maps}.values():
        if hits is not None:
            used &= unmasked(hits > _FEWEST_HITS * hits[hits > 0].mean(), nside)
    return None if used.all() else used


def _transform(item: ChannelMap, mask: Array | None, lmax: int) -> Array:
    if mask is None:
        return analyse(np.asarray(item.load(), float), 2, lmax)
    kept = np.where(unmasked(mask, item.nside), item.load(), 0)
    return healpix_grid(item.nside).quadrature(kept, 2, lmax)


def _inverse_hits(item: ChannelMap, mask: Array | None, nside: int) -> Array | None:
    if item.hits is None:
        return None
    hits = regrade(item.hits, item.nside)
    inverse = regrade(np.divide(1, hits, out=np.zeros(hits.size), where=hits > 0), nside)
    return regrade(inverse if mask is None else inverse * mask, min(nside, _NOISE_PATTERN_NSIDE))


def _mean_pattern(
    patterns: list[Array | None], shares: Array, mask: Array | None, nside: int
) -> Array | None:
    if all(pattern is None for pattern in patterns):
        return None
    even = 1.0 if mask is None else regrade(mask, min(nside, _NOISE_PATTERN_NSIDE))
    return np.sum(
        np.broadcast_arrays(*(w * (even if p is None else p) for w, p in zip(shares, patterns))), 0
    )


def _typical_transfer(maps: Maps, shares: Array, lmax: int, nside: int, masked: bool) -> Array:
    tables = [c.beam_table.size - 1 for c in maps.channels if c.beam_table is not None]
    transfers = np.array(
        [item.transfer(min([3 * nside - 1, *tables])) for item in maps.channel_maps]
    )
    typical = shares @ transfers
    for item, ratio in zip(maps.channel_maps, transfers[:, lmax] / typical[lmax]):
        if masked and not 0.8 < ratio < 1.25:  # a mask and a beam do not commute
            raise InputError(
                f"{item.source}: its beam at l = {lmax} is {ratio:.2f} times the others'. With a "
                "mask they must agree to 20%: lower lmax, or smooth the maps to one beam"
            )
    return typical


def _split_noise(item: ChannelMap, alm: Array) -> Array:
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


def span(first: int, last: int) -> slice:
    """The real modes of the multipoles from `first` to `last`."""
    return slice(first**2, (last + 1) ** 2)


def ell_of(first: int, last: int) -> Array:
    """The multipole of each mode in `span(first, last)`."""
    return mode_multipoles(last)[first**2 :]


def mode_power(modes: Array, first: int = 0) -> Array:
    """The mean square in each multipole, for modes along the last axis that start at `first`."""
    ell = np.arange(first, int(np.sqrt(modes.shape[-1] + first**2)))
    return np.add.reduceat(modes**2, ell**2 - first**2, axis=-1) / (2 * ell + 1)
