"""The temperature and tracer maps of a template, checked now and read again when needed."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from bilc.core.instrument import Channel
from bilc.core.maps import ChannelMap, Maps, clear_missing, combine_masks, is_missing, unmasked
from bilc.delensing.coverage import COVERAGE_NSIDE
from bilc.io.channels import to_channels
from bilc.io.fits import FitsMap, common_frame, read_scalar, read_temperature, read_weights
from bilc.io.template_file import TemplateSettings
from bilc.sphere.grid import nside_of
from bilc.support.errors import InputError
from bilc.support.progress import progress
from bilc.support.types import Array


def check_scalar_maps(
    settings: TemplateSettings, maps: Maps
) -> tuple[str | None, list[ChannelMap], list[ChannelMap], Array]:
    """The common frame, the temperature channels, the tracers, and the sky that all cover."""
    frame, window = maps.frame, maps.channel_maps[0].pixel_window
    observed = unmasked(np.ones(12) if maps.mask is None else maps.mask, COVERAGE_NSIDE)

    def admit(
        channel: Channel, read: Callable[[], FitsMap], path: Path, mask_file: Path | None = None
    ) -> ChannelMap:
        nonlocal frame, observed
        found = read()
        frame = common_frame(frame, found.frame, path)
        own_mask = read_weights(mask_file, frame) > 0 if mask_file else None
        present = clear_missing(found.values, combine_masks(maps.mask, own_mask), path)
        for seen in (present, own_mask):
            observed = observed if seen is None else observed & unmasked(seen, COVERAGE_NSIDE)
        if not observed.any():
            raise InputError(f"{path}: shares no sky with the other maps")
        nside = nside_of(found.values)
        return ChannelMap(channel, partial(_load, read), nside, 1, window, source=str(path))

    temperature = [
        admit(channel, partial(read_temperature, entry.map, channel.band, entry.units), entry.map)
        for entry, channel in zip(settings.temperature, to_channels(settings.temperature))
    ]
    tracers = [
        admit(Channel(name, None), partial(read_scalar, entry.map), entry.map, entry.mask)
        for name, entry in progress(settings.tracers.items(), "tracers")
    ]
    return frame, temperature, tracers, observed


def _load(read: Callable[[], FitsMap]) -> Array:
    values = read().values
    values[is_missing(values)] = 0
    return values[None]
