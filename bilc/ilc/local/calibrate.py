"""The pure modes, corrected for what they show of the instrument and of the maps."""

from dataclasses import dataclass

import numpy as np

from bilc.calibration.description import redescribed
from bilc.calibration.measure import Calibration, calibrate, exact, from_priors
from bilc.calibration.weighting import EdgeWatch
from bilc.core.channel_spectra import ChannelSpectra
from bilc.core.cmb import fiducial_spectra
from bilc.core.maps import Maps
from bilc.holes.sources import MOST_SEARCHES, Source, find_sources, without_sources
from bilc.ilc.local.cells import effective_modes, foreground_brightness, pixel_weights
from bilc.ilc.local.footprint import footprint_of
from bilc.ilc.local.pure_modes import PureModes, pure_modes, purify
from bilc.sphere.grid import nside_for
from bilc.sphere.harmonics import to_modes
from bilc.sphere.masks import combine_masks
from bilc.sphere.rings import interpolate
from bilc.support.types import Reals

_BRIGHT = 3  # times the median foreground amplitude, where a pixel's weight is a half
# Lower bands are shaped by tau and by the taper. Those past l = 300 would add little but time.
_FIRST_CALIBRATOR, _LAST_CALIBRATOR = 2, 9


@dataclass(frozen=True, eq=False)
class LocalData:
    """`modes` are corrected by `found`. `maps` are not, but their mask has any sources cut out."""

    maps: Maps
    modes: PureModes
    brightness: Reals
    found: Calibration
    is_calibrated: bool
    notes: tuple[str, ...]


def local_data(
    maps: Maps,
    lmax: int,
    calibration: bool,
    *,
    check: bool = True,
    fading: int = 0,
    galaxy: Reals | None = None,
) -> LocalData:
    """With `check`, maps that are not as described are refused. `galaxy` is a further mask."""
    edges = EdgeWatch(maps.mask)
    sources: list[Source] = []
    for searches_left in range(MOST_SEARCHES, -1, -1):
        masked = Maps(maps.channel_maps, combine_masks(maps.mask, galaxy))
        footprint = footprint_of(masked, lmax, fading)
        purified = purify(maps, footprint, edges.load)
        modes = pure_modes(maps, footprint, purified)
        unit = np.ones((len(purified), lmax + 1))
        more = find_sources(maps.channel_maps, to_modes(modes.pure[:, 1]), unit, footprint.weight)
        if not (more and searches_left):
            break
        sources += more
        nside = min(maps.channel_maps[0].grid.nside, 4 * nside_for(lmax))
        maps = without_sources(maps, more, nside)
    if check:
        edges.require_unweighted()
    notes = (*map(str, sources), *([footprint.filler.note] if footprint.filler else []))
    brightness = foreground_brightness(modes)
    found = from_priors(list(map(exact, maps.channels)))
    spectra = channel_spectra(modes, brightness)
    described, changes = redescribed(maps, spectra, spectra.noise, check)
    if calibration:
        if changes:
            maps, notes = described, (*notes, *changes)
            modes = pure_modes(maps, footprint, purified)
            spectra = channel_spectra(modes, brightness)
        found = calibrate(spectra, maps.channels, check=False)
    return LocalData(maps, modes.corrected(found), brightness, found, calibration, notes)


def channel_spectra(modes: PureModes, brightness: Reals) -> ChannelSpectra:
    """With a bin for each band, and little weight on the bright Galaxy."""
    footprint, count, found = modes.footprint, len(modes.pure), []
    ell, last = np.arange(footprint.lmax + 1.0), len(footprint.bands) - 1
    lensing = modes.windows @ fiducial_spectra().lensing_bb[: ell.size]
    places = np.flatnonzero(modes.is_measured[: _LAST_CALIBRATOR + 1])
    for place in places[places >= min(_FIRST_CALIBRATOR, last)]:
        band, gains = footprint.bands[place], footprint.gains[place]
        faint = 1 / (1 + (interpolate(brightness, band.grid) / _BRIGHT) ** 4)
        weight, influence = (faint * one for one in pixel_weights(modes, place))
        share, inside = weight * band.shares, weight > 0
        fields = band.fields(modes.pure.swapaxes(0, 1).reshape(2 * count, -1))[:, inside]
        fields = fields * np.sqrt(share[inside])
        levels = gains @ share
        noise = modes.noise[place] * levels[modes.noise_map] / levels[0]
        signal = (fields @ fields.T / levels[0] - np.diag(np.tile(noise, 2))).reshape(
            2, count, 2, -1
        )
        found.append((band.mean(ell), effective_modes(band, influence), signal, noise, place))
    centres, counts, signal, noise, used = map(np.array, zip(*found))
    return ChannelSpectra(centres, counts, signal, noise, np.array([modes.ee, lensing])[:, used])
