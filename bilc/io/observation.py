"""Observation files: a YAML list of a user's maps."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Self

import numpy as np
from pydantic import AfterValidator, Field, model_validator

from bilc.core.hits import relative_hits
from bilc.core.instrument import Channel
from bilc.core.maps import ChannelMap, Maps, clear_missing, is_missing
from bilc.io.channels import ChannelEntry, to_channels
from bilc.io.fits import common_frame, frame_code, read_polarisation, read_weights_and_frame
from bilc.io.store import FORMAT_VERSION
from bilc.io.yaml_file import read_yaml
from bilc.sphere.grid import healpix_grid, nside_of
from bilc.sphere.masks import combine_masks
from bilc.support.errors import InputError
from bilc.support.fingerprint import fingerprint
from bilc.support.limits import MAX_CHANNELS
from bilc.support.memory import keep_freed_memory
from bilc.support.progress import progress
from bilc.support.settings import InputPath, Settings, parse, paths_relative_to
from bilc.support.types import Reals

_LARGEST_KEPT_BYTES = 2**30  # larger observations are read again, one channel at a time


class _MapEntry(ChannelEntry):
    map: InputPath | None = None
    splits: Annotated[list[InputPath], Field(min_length=2)] | None = None
    hits: InputPath | None = None
    units: str | None = None

    @model_validator(mode="after")
    def _has_maps_and_noise(self) -> Self:
        if not (self.map or self.splits):
            raise ValueError("give map or splits")
        if not (self.depth_uk_arcmin or self.noise or self.splits):
            raise ValueError("give the noise as depth_uk_arcmin, noise or splits")
        return self

    @property
    def files(self) -> list[Path]:
        return self.splits or [path for path in [self.map] if path]


class _Observation(Settings):
    format_version: Annotated[int, Field(le=FORMAT_VERSION)] = FORMAT_VERSION
    channels: Annotated[list[_MapEntry], Field(min_length=1, max_length=MAX_CHANNELS)]
    mask: InputPath | None = None
    hits: InputPath | None = None
    units: str | None = None
    frame: Annotated[str, AfterValidator(frame_code)] | None = None
    polarisation_convention: str | None = None
    pixel_window: bool = True

    @model_validator(mode="after")
    def _maps_differ(self) -> Self:
        files = [path.resolve() for entry in self.channels for path in entry.files]
        for path in files:
            if files.count(path) > 1:
                raise ValueError(f"{path} is listed twice")
        return self


def _parse(path: Path) -> _Observation:
    with paths_relative_to(path.parent):
        return parse(_Observation, read_yaml(path), path)


def channel_count(path: Path) -> int:
    return len(_parse(path).channels)


def observation_fingerprint(path: Path) -> str:
    """A hash of the settings and of the content of every file that they name."""
    return fingerprint(_parse(path))


def read_observation(path: str | Path, require: Callable[[Maps], None] | None = None) -> Maps:
    """Check every file of an observation, and return its maps in bilc's conventions.

    `require` is given each channel as soon as it is read, so that it can refuse it early.
    """
    observation = _parse(Path(path))
    entries = observation.channels
    frame = named = observation.frame  # `named` leaves out what only a mask or hits declare
    mask = None
    channel_maps: list[ChannelMap] = []
    hit_maps: dict[Path | None, Reals | None] = {None: None}

    def weights(file: Path) -> Reals:
        nonlocal frame
        values, found = read_weights_and_frame(file, named)
        frame = common_frame(frame, found, file)
        return values

    for entry, channel in progress(zip(entries, to_channels(entries)), "maps", len(entries)):
        splits, frames = _read_splits(observation, entry, channel)
        for file, found in zip(entry.files, frames):
            frame, named = common_frame(frame, found, file), named or found
        if observation.mask and not channel_maps:
            mask = combine_masks(weights(observation.mask))
            if mask is not None and mask.max() > 1 + 1e-6:
                raise InputError(f"{observation.mask}: a mask must lie between 0 and 1")
        if (hits_file := entry.hits or observation.hits) and hits_file not in hit_maps:
            counts = weights(hits_file)
            mask, hit_maps[hits_file] = combine_masks(mask, counts > 0), relative_hits(counts)
        source = str(entry.files[0])
        mask = combine_masks(mask, clear_missing(splits, mask, source))
        kept = splits.nbytes * len(entries) <= _LARGEST_KEPT_BYTES
        if not kept:
            keep_freed_memory()
        load = (
            partial(np.asarray, splits) if kept else partial(_reload, observation, entry, channel)
        )
        hits, grid = hit_maps[hits_file], healpix_grid(nside_of(splits))
        channel_maps.append(
            ChannelMap(channel, load, grid, len(splits), observation.pixel_window, hits, source)
        )
        del splits
        if require:
            require(Maps((channel_maps[-1],), mask))
    return Maps(tuple(channel_maps), mask, frame)


def _read_splits(
    observation: _Observation, entry: _MapEntry, channel: Channel
) -> tuple[Reals, list[str | None]]:
    units, convention = entry.units or observation.units, observation.polarisation_convention
    found = [read_polarisation(file, channel.band, units, convention) for file in entry.files]
    for file, split in zip(entry.files, found):
        if split.values.shape != found[0].values.shape:
            raise InputError(
                f"{file}: its Nside is {nside_of(split.values)}, "
                f"but {entry.files[0]} has {nside_of(found[0].values)}"
            )
    values = [split.values for split in found]
    return np.stack(values) if entry.splits else values[0][None], [split.frame for split in found]


def _reload(observation: _Observation, entry: _MapEntry, channel: Channel) -> Reals:
    splits = _read_splits(observation, entry, channel)[0]
    splits[is_missing(splits)] = 0
    return splits
