"""Every channel's pure E and B modes, and what is expected of the CMB and the noise in them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bilc.calibration.measure import Calibration
from bilc.core.channel_spectra import rotation
from bilc.core.cmb import fiducial_spectra
from bilc.core.maps import ChannelMap, Maps, distinct_hits
from bilc.ilc.local.footprint import Footprint
from bilc.ilc.tuning import TUNING
from bilc.sphere.harmonics import scale
from bilc.support.errors import InputError
from bilc.support.progress import progress
from bilc.support.types import Bools, Complexes, Ints, Reals

_FAINTEST_BEAM = 1e-6


@dataclass(frozen=True, eq=False)
class PureModes:
    """With the beams and the filters divided out.

    Attributes
    ----------
    pure, plain
        (n_channel, 2, n_alm): E and B of the tapered maps, with and without purification.
    splits
        For each channel, (n_split, 2, n_alm): its splits' pure modes, which stay uncorrected.
    noise
        (n_band, n_channel): the mean N_l where the relative noise power is 1.
    split_error
        (n_band, n_channel): its fractional error where splits measure it, and otherwise 0.
    noise_map
        (n_channel,): the row of the footprint's `variances` that each channel has.
    windows
        (n_band, lmax + 1): from the sky's C_l^BB to each band's power.
    ee, stray
        (n_band,): what the CMB's E modes add to the pure E and to the pure B modes.
    is_measured
        (n_band,): False where a filter has left too little.
    """

    footprint: Footprint
    pure: Complexes
    plain: Complexes
    splits: list[Complexes]
    noise: Reals
    split_error: Reals
    noise_map: Ints
    windows: Reals
    ee: Reals
    stray: Reals
    is_measured: Bools

    def corrected(self, found: Calibration) -> "PureModes":
        responses = found.responses(self.footprint.lmax)
        pure, plain = (correct(one, found.angles[0], responses) for one in (self.pure, self.plain))
        change = np.array([band.mean(responses**-2) for band in self.footprint.bands])
        return replace(self, pure=pure, plain=plain, noise=self.noise * change)


def require_reach(maps: Maps, lmax: int) -> None:
    """The broader half of the beams may erase the sky at `lmax`. Those channels then drop out."""
    items = sorted(
        maps.channel_maps, key=lambda item: item.padded_transfer(min(lmax, item.grid.lmax))[-1]
    )
    for rank, item in enumerate(items):
        if rank < len(items) // 2 and not item.channel.smoothed_to_arcmin:
            item.require_lmax(lmax, _FAINTEST_BEAM)
        else:
            item.require_lmax(lmax)


def correct(alm: Complexes, angles: Reals, responses: Reals) -> Complexes:
    """(n_channel, 2, n_alm) without the errors of the channels' angles and responses."""
    turned = rotation(-angles).astype(np.float32) @ alm
    return np.array([scale(one, 1 / response) for one, response in zip(turned, responses)])


def purify(
    maps: Maps, footprint: Footprint, load: Callable[[ChannelMap], Reals] | None = None
) -> list[Complexes]:
    """For each channel, (2, n_split, 2, n_alm): its pure and its plain modes, as in the maps."""
    return [
        footprint.modes(load(item) if load else item.load(), item.grid)
        for item in progress(maps.channel_maps, "purification")
    ]


def divisor(item: ChannelMap, lmax: int) -> Reals:
    """The channel's transfer function, as far as it can be divided out."""
    filtering = np.maximum(item.channel.filtering(lmax), TUNING.weakest_filter[0])
    return np.where(np.arange(lmax + 1) < 2, 1, item.smoothing(lmax) * filtering)


def pure_modes(maps: Maps, footprint: Footprint, purified: list[Complexes]) -> PureModes:
    """What `purify` gave, as `maps` describe it."""
    items, lmax, bands = maps.channel_maps, footprint.lmax, footprint.bands
    divided = np.array([divisor(item, lmax) for item in items])
    modes = [scale(alm, 1 / own) for alm, own in zip(purified, divided)]
    noise_map = 1 + distinct_hits(items)[1]
    noise, split_error = np.transpose(
        [
            _measured_noise(item, footprint, alm[0, :, 1], row)
            if item.n_splits > 1
            else _stated_noise(item, footprint)
            for item, alm, row in zip(items, modes, noise_map)
        ],
        (1, 2, 0),
    )
    shares = 1 / noise[len(bands) // 2]
    shares /= shares.sum()
    means = np.array([band.modes / band.modes.sum() for band in bands])
    reach = footprint.filler.lmax if footprint.filler else lmax
    seen = shares @ [item.padded_transfer(reach) for item in items]
    coupling = _coupling(footprint, means / (shares @ divided) ** 2) * seen**2
    cmb, ell = fiducial_spectra().up_to(reach), np.arange(lmax + 1.0)
    ee = np.tensordot(coupling[0], [cmb.lensed_ee, cmb.lensing_bb])
    # Multipoles past lmax count as the last one, as if all were lensing.
    windows = coupling[1, :, 1, : lmax + 1].copy()
    windows[:, -1] = coupling[1, :, 1, lmax:] @ cmb.lensing_bb[lmax:] / cmb.lensing_bb[lmax]
    leaks = [one.filter.mixing(ell)[:, 3, 0] if one.filter else 0 * ell for one in maps.channels]
    leaked = np.maximum(shares @ leaks, 0) * cmb.lensed_ee[: lmax + 1]
    stray = coupling[1, :, 0] @ cmb.lensed_ee + means @ leaked
    filters = np.min([one.filtering(lmax) for one in maps.channels], axis=0)
    is_measured = means @ (filters < TUNING.weakest_filter[0]) < 0.02
    pure, plain = np.stack([alm.mean(axis=1) for alm in modes], axis=1)
    splits = [alm[0] for alm in modes]
    return PureModes(
        footprint,
        pure,
        plain,
        splits,
        noise,
        split_error,
        noise_map,
        windows,
        ee,
        stray,
        is_measured,
    )


def _coupling(footprint: Footprint, means: Reals) -> Reals:
    """(2, n_band, 2, n_l): from C_l of E and B to these `means` of the filled maps' spectra."""
    if footprint.filler:
        filling = footprint.filler.coupling[:, : footprint.lmax + 1]
        return np.einsum("bl,xlyk->xbyk", means, filling, optimize=True)
    return np.einsum("xy,bl->xbyl", np.eye(2), means)


def _stated_noise(item: ChannelMap, footprint: Footprint) -> Reals:
    """(2, n_band): the noise, and no error."""
    if not item.channel.has_noise_model:
        raise InputError(f"{item.source}: give a depth, a noise spectrum or splits")
    lmax = footprint.lmax
    means = np.array([band.modes / band.modes.sum() for band in footprint.bands])
    coupling = _coupling(footprint, means / divisor(item, lmax) ** 2)[1].sum(axis=1)
    in_maps = np.where(np.arange(lmax + 1) < 2, 0, item.sky_noise(lmax) * item.transfer(lmax) ** 2)
    noise = coupling @ np.pad(in_maps, (0, coupling.shape[1] - lmax - 1), "edge")
    return np.array([np.maximum(noise, 1e-6 * noise.max()), 0 * noise])


def _measured_noise(item: ChannelMap, footprint: Footprint, splits: Complexes, row: int) -> Reals:
    """(2, n_band): the noise in the differences of the splits' B modes, and its relative error."""
    count, found = len(splits), []
    differences = splits - splits.mean(axis=0)
    if not differences.any():
        raise InputError(f"{item.source}: the splits are identical, so they show no noise")
    for band, gains, trust in zip(footprint.bands, footprint.gains, footprint.trust):
        power = np.sum(band.fields(differences) ** 2, axis=0) / (count * (count - 1))
        level = np.average(power / np.maximum(gains[row], 1e-6), weights=trust * band.shares)
        found.append((level, np.sqrt(2 / (band.mode_count(trust) * (count - 1)))))
    return np.transpose(found)
