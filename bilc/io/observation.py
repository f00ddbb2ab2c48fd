"""Observation files: a YAML list of a user's maps."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Self

import numpy as np
from pydantic import AfterValidator, Field, model_validator

from bilc.core.hits import relative_hits
from bilc.core.instrument import CalibrationErrors, Channel
from bilc.core.maps import ChannelMap, Maps, clear_missing, is_missing
from bilc.io.channels import ChannelEntry, to_channels
from bilc.io.filter_file import TransferFile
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
from bilc.sphere.grid import Grid, healpix_grid, nside_of
from bilc.sphere.masks import combine_masks, eroded
from bilc.sphere.resolution import rotate_pixels, rotate_polarisation
from bilc.support.errors import InputError
from bilc.support.fingerprint import fingerprint
from bilc.support.limits import MAX_CHANNELS
from bilc.support.memory import keep_freed_memory
from bilc.support.paths import InputFile
from bilc.support.progress import progress
from bilc.support.types import Reals

_LARGEST_KEPT_BYTES = 2**30  # larger observations are read again, one channel at a time
_ROTATION_MARGIN = 2  # pixels at a map's edge that resampling spoils
_Frame = Annotated[str, AfterValidator(frame_code)]


class _MapEntry(ChannelEntry):
    map: InputFile | None = None
    splits: Annotated[list[InputFile], Field(min_length=2)] | None = None
    hits: InputFile | None = None
    mask: InputFile | None = None
    units: str | None = None
    frame: _Frame | None = None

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


class _Observation(CalibrationErrors):
    format_version: Annotated[int, Field(le=FORMAT_VERSION)] = FORMAT_VERSION
    channels: Annotated[list[_MapEntry], Field(min_length=1, max_length=MAX_CHANNELS)]
    mask: InputFile | None = None
    hits: InputFile | None = None
    units: str | None = None
    frame: _Frame | None = None
    transfer: TransferFile | None = None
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
    entries = [
        one.model_copy(update={"transfer": one.transfer or observation.transfer})
        for one in observation.channels
    ]
    channels = to_channels(entries, **observation.stated_errors())
    frame = named = observation.frame  # `named` leaves out what only a mask or hits declare
    mask = None
    channel_maps: list[ChannelMap] = []
    hit_maps: dict[str, Reals | None] = {repr(None): None}
    conventions, frames, masks_read = set(), set(), {repr(None)}

    def weights(file: InputFile, own_frame: str | None, counts: bool = False) -> Reals:
        """A file that names no frame is in that of its maps."""
        nonlocal frame
        found = read_scalar(file)
        frame = common_frame(frame, named or found.frame, file)
        return read_weights(file, named, replace(found, frame=found.frame or own_frame), counts)

    for entry, channel in progress(zip(entries, channels), "maps", len(entries)):
        read = partial(_read_splits, observation, entry, channel)
        found, source = read(), str(entry.files[0])
        frames.add(own := found.frame or observation.frame)
        if not named:
            frame, named = common_frame(frame, own, source), own
        if None in frames and len(frames) > 2:
            raise InputError(
                f"{source}: its frame is {own}, and others differ, so give each channel's `frame`"
            )
        conventions.add(found.convention)
        for file, file_frame in ((observation.mask, None), (entry.mask, own)):
            if file and repr(file) not in masks_read:
                masks_read.add(repr(file))
                mask = combine_masks(
                    mask, _as_mask(weights(file, file_frame), file, file is entry.mask)
                )
        if (hits_file := entry.hits or observation.hits) and repr(hits_file) not in hit_maps:
            counts = weights(hits_file, own if entry.hits else None, counts=True)
            mask, hit_maps[repr(hits_file)] = combine_masks(mask, counts > 0), relative_hits(counts)
        load, splits, grid = partial(read_again, read), found.values, found.grid
        if own and named and own != named:
            turned = None if mask is None else rotate_pixels(mask, named, own)
            seen = clear_missing(splits, turned, source, grid)
            load = partial(_rotated, load, grid, own, named)
            splits, grid = rotate_polarisation(splits, grid, own, named), healpix_grid(grid.nside)
            mask = combine_masks(mask, eroded(rotate_pixels(seen, own, named), _ROTATION_MARGIN))
        else:
            mask = combine_masks(mask, clear_missing(splits, mask, source, grid))
        if splits.nbytes * len(entries) <= _LARGEST_KEPT_BYTES:
            load = partial(np.asarray, splits)
        else:
            keep_freed_memory()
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


def _as_mask(values: Reals, file: InputFile, is_own: bool) -> Reals:
    """Channels' tapers would multiply up, so only the file's own mask keeps its taper."""
    if values.max() > 1 + 1e-6:
        raise InputError(f"{file}: a mask must lie between 0 and 1")
    return np.asarray(values > 0, np.float32) if is_own else values


def _rotated(load: Callable[[], Reals], grid: Grid, source: str, target: str) -> Reals:
    return rotate_polarisation(load(), grid, source, target)


def _read_splits(observation: _Observation, entry: _MapEntry, channel: Channel) -> FitsMap:
    units, convention = entry.units or observation.units, observation.polarisation_convention
    own = bool(entry.units)
    found = [read_polarisation(file, channel.band, units, convention, own) for file in entry.files]
    frame = entry.frame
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
