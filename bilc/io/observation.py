"""Observation files: a YAML list of a user's maps."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Self

import numpy as np
from pydantic import AfterValidator, Field, model_validator

from bilc.core.hits import relative_hits
from bilc.core.instrument import Channel
from bilc.core.maps import ChannelMap, Maps, clear_missing, is_missing
from bilc.io.channels import ChannelEntry, to_channels
from bilc.io.fits import (
    FitsMap,
    common_frame,
    convention_code,
    frame_code,
    read_polarisation,
    read_scalar,
    read_weights,
)
from bilc.io.store import FORMAT_VERSION
from bilc.io.yaml_file import read_settings
from bilc.sphere.grid import nside_of
from bilc.sphere.masks import combine_masks
from bilc.support.errors import InputError
from bilc.support.fingerprint import fingerprint
from bilc.support.limits import MAX_CHANNELS
from bilc.support.memory import keep_freed_memory
from bilc.support.paths import InputFile
from bilc.support.progress import progress
from bilc.support.settings import Settings
from bilc.support.types import Reals

_LARGEST_KEPT_BYTES = 2**30  # larger observations are read again, one channel at a time


class _MapEntry(ChannelEntry):
    map: InputFile | None = None
    splits: Annotated[list[InputFile], Field(min_length=2)] | None = None
    hits: InputFile | None = None
    units: str | None = None

    @model_validator(mode="after")
    def _has_maps_and_noise(self) -> Self:
        if not (self.map or self.splits):
            raise ValueError("give map or splits")
        if not (self.depth_uk_arcmin or self.noise or self.splits):
            raise ValueError("give the noise as depth_uk_arcmin, noise or splits")
        return self

    @property
    def files(self) -> list[InputFile]:
        return self.splits or [path for path in [self.map] if path]


class _Observation(Settings):
    format_version: Annotated[int, Field(le=FORMAT_VERSION)] = FORMAT_VERSION
    channels: Annotated[list[_MapEntry], Field(min_length=1, max_length=MAX_CHANNELS)]
    mask: InputFile | None = None
    hits: InputFile | None = None
    units: str | None = None
    frame: Annotated[str, AfterValidator(frame_code)] | None = None
    polarisation_convention: Annotated[str, AfterValidator(convention_code)] | None = None
    pixel_window: bool = True

    @model_validator(mode="after")
    def _maps_differ(self) -> Self:
        listed = [file for entry in self.channels for file in entry.files]
        files = [file.model_copy(update={"file": file.file.resolve()}) for file in listed]
        for path in files:
            if files.count(path) > 1:
                raise ValueError(f"{path} is listed twice")
        return self


def channel_count(path: Path) -> int:
    return len(read_settings(_Observation, path).channels)


def observation_fingerprint(path: Path) -> str:
    """A hash of the settings and of the content of every file that they name."""
    return fingerprint(read_settings(_Observation, path))


def read_observation(path: str | Path, require: Callable[[Maps], None] | None = None) -> Maps:
    """Check every file of an observation, and return its maps in bilc's conventions.

    `require` is given each channel as soon as it is read, so that it can refuse it early.
    """
    observation = read_settings(_Observation, Path(path))
    entries = observation.channels
    frame = named = observation.frame  # `named` leaves out what only a mask or hits declare
    mask = None
    channel_maps: list[ChannelMap] = []
    hit_maps: dict[str, Reals | None] = {repr(None): None}
    conventions = set()

    def weights(file: InputFile, counts: bool = False) -> Reals:
        nonlocal frame
        found = read_scalar(file)
        frame = common_frame(frame, named or found.frame, file)
        return read_weights(file, named, found, counts)

    for entry, channel in progress(zip(entries, to_channels(entries)), "maps", len(entries)):
        read = partial(_read_splits, observation, entry, channel)
        found = read()
        frame, named = common_frame(frame, found.frame, entry.files[0]), named or found.frame
        splits, grid = found.values, found.grid
        conventions.add(found.convention)
        if observation.mask and not channel_maps:
            mask = combine_masks(weights(observation.mask))
            if mask is not None and mask.max() > 1 + 1e-6:
                raise InputError(f"{observation.mask}: a mask must lie between 0 and 1")
        if (hits_file := entry.hits or observation.hits) and repr(hits_file) not in hit_maps:
            counts = weights(hits_file, counts=True)
            mask, hit_maps[repr(hits_file)] = combine_masks(mask, counts > 0), relative_hits(counts)
        source = str(entry.files[0])
        mask = combine_masks(mask, clear_missing(splits, mask, source, grid))
        kept = splits.nbytes * len(entries) <= _LARGEST_KEPT_BYTES
        if not kept:
            keep_freed_memory()
        load = partial(np.asarray, splits) if kept else partial(read_again, read)
        hits = hit_maps[repr(hits_file)]
        channel_maps.append(
            ChannelMap(channel, load, grid, len(splits), observation.pixel_window, hits, source)
        )
        del splits, found
        if require:
            require(Maps((channel_maps[-1],), mask))
    stated = observation.polarisation_convention
    if stated and not conventions & {stated, None}:
        raise InputError(
            f"{path}: polarisation_convention is {stated}, but every map's header says "
            f"{conventions.pop()}; correct one or the other"
        )
    return Maps(tuple(channel_maps), mask, frame)


def _read_splits(observation: _Observation, entry: _MapEntry, channel: Channel) -> FitsMap:
    units, convention = entry.units or observation.units, observation.polarisation_convention
    own = bool(entry.units)
    found = [read_polarisation(file, channel.band, units, convention, own) for file in entry.files]
    frame = None
    for file, split in zip(entry.files, found):
        frame = common_frame(frame, split.frame, file)
        if split.grid is not found[0].grid and not (
            split.grid.is_healpix and found[0].grid.is_healpix
        ):
            raise InputError(f"{file}: its pixels are not those of {entry.files[0]}")
        if split.values.shape != found[0].values.shape:
            raise InputError(
                f"{file}: its Nside is {nside_of(split.values)}, "
                f"but {entry.files[0]} has {nside_of(found[0].values)}"
            )
    values = [split.values for split in found]
    return replace(
        found[0], values=np.stack(values) if entry.splits else values[0][None], frame=frame
    )


def read_again(read: Callable[[], FitsMap]) -> Reals:
    """Maps that were checked when they were first read, as (n_split, 1 or 2, n_pixel)."""
    values = read().values
    values[is_missing(values)] = 0
    return np.array(values, copy=False, ndmin=3)
