"""Two facts about maps that the data settle better than their description does."""

from dataclasses import replace

import numpy as np
import scipy.linalg

from bilc.calibration.measure import calibrate
from bilc.core.channel_spectra import ChannelSpectra
from bilc.core.maps import ChannelMap, Maps
from bilc.support.types import Reals

_EVIDENCE = 6  # in chi-square


def redescribed(
    maps: Maps, spectra: ChannelSpectra, stated_noise: Reals, check: bool
) -> tuple[Maps, tuple[str, ...]]:
    """The maps with the pixel window and the filtered noise that they show, and notes of changes.

    `stated_noise` is (n_bin, n_channel). With `check`, maps that no such change can explain raise
    `UntrustworthyError`.
    """
    notes = []
    window_change = np.transpose([item.window_change(spectra.ell) for item in maps.channel_maps])
    if calibrate(spectra, maps.channels, window_change, check).other_window:
        maps = maps.each(_with_other_window)
        notes.append("The E modes contradict `pixel_window`, so the opposite has been used.")
    if _filter_spared_noise(maps, spectra, stated_noise):
        maps = maps.each(_with_spared_noise)
        notes.append("The filter has acted on the sky, but not on the noise.")
    return maps, tuple(notes)


def _with_other_window(item: ChannelMap) -> ChannelMap:
    return item if item.spectrum else replace(item, pixel_window=not item.pixel_window)


def _with_spared_noise(item: ChannelMap) -> ChannelMap:
    changed = item.channel.filter and replace(item.channel.filter, spares_noise=True)
    return replace(item, channel=replace(item.channel, filter=changed))


def _filter_spared_noise(maps: Maps, spectra: ChannelSpectra, stated_noise: Reals) -> bool:
    """Judged on the combinations of channels that hold the least of the sky."""
    rows = np.flatnonzero([one.has_noise_model and bool(one.band) for one in maps.channels])
    channels = [maps.channels[row] for row in rows]
    if rows.size < 4 or not any(one.filter for one in channels):
        return False
    ell, noise = spectra.ell.astype(int), stated_noise[:, rows]
    kept = np.transpose([one.filtering(ell[-1])[ell] ** 2 for one in channels])
    bb = spectra.select(rows).total[:, 1, :, 1]
    weights = spectra.count * kept.min(axis=1) / noise.sum(axis=1)
    faintest = scipy.linalg.eigh(np.tensordot(weights, bb, 1), np.diag(weights @ noise))[1]
    faintest = faintest[:, : max(rows.size - 4, 1) if rows.size < 8 else rows.size // 2]
    found = np.einsum("ik,bij,jk->bk", faintest, bb, faintest)
    misfits = []
    for hypothesis in (noise, noise / kept):
        ratio = found / (hypothesis @ faintest**2)
        counts = np.broadcast_to(spectra.count[:, None], ratio.shape)
        ratio = np.maximum(ratio / np.average(ratio, 0, counts), 1e-30)  # the level may be off
        misfits.append(np.sum(counts * (ratio - np.log(ratio))))
    return bool(misfits[0] > misfits[1] + _EVIDENCE)
