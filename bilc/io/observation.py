"""Observation files: a YAML list of a user's maps."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import AfterValidator, Field, model_validator

from bilc.core.errors import InputError
from bilc.core.grid import nside_of
from bilc.core.instrument import Channel
from bilc.core.limits import MAX_CHANNELS
from bilc.core.maps import ChannelMap, Maps, clear_missing, combine_masks, is_missing, relative_hits
from bilc.core.progress import progress
from bilc.core.settings import InputPath, Settings, parse, paths_relative_to
from bilc.core.types import Array
from bilc.io.channels import ChannelEntry, to_channels
from bilc.io.fits import frame_code, read_polarisation, read_weights, write_map
from bilc.io.store import FORMAT_VERSION, fingerprint
from bilc.io.tables import write_columns
from bilc.io.yaml_file import read_yaml, write_yaml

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


def observation_fingerprint(path: Path) -> str:
    """A hash of the settings and of the content of every file that they name."""
    return fingerprint(_parse(path))


def read_observation(path: str | Path) -> Maps:
    """Check every file of an observation, and return its maps in bilc's conventions."""
    observation = _parse(Path(path))
    entries = observation.channels
    frame, frame_source = observation.frame, Path(path)
    weights: dict[Path, Array] = {}
    mask, channel_maps = None, []
    for entry, channel in progress(zip(entries, to_channels(entries)), "maps", len(entries)):
        splits, frames = _read_splits(observation, entry, channel)
        for file, found in zip(entry.files, frames):
            if found and frame and found != frame:
                raise InputError(f"{file}: its frame is {found}, but {frame_source} has {frame}")
            if found and not frame:
                frame, frame_source = found, file
        hits_file = entry.hits or observation.hits
        for weights_file in (observation.mask, hits_file):
            if weights_file and weights_file not in weights:
                weights[weights_file] = values = read_weights(weights_file, frame)
                is_mask = weights_file == observation.mask
                if is_mask and values.max() > 1 + 1e-6:
                    raise InputError(f"{weights_file}: a mask must lie between 0 and 1")
                mask = combine_masks(mask, values if is_mask else values > 0)
                if weights_file == hits_file:
                    weights[weights_file] = relative_hits(values)
        source = str(entry.files[0])
        mask = combine_masks(mask, clear_missing(splits, mask, source))
        kept = splits.nbytes * len(entries) <= _LARGEST_KEPT_BYTES
        load = (
            partial(np.asarray, splits) if kept else partial(_reload, observation, entry, channel)
        )
        hits = weights[hits_file] if hits_file else None
        channel_maps.append(
            ChannelMap(
                channel, load, nside_of(splits), len(splits), observation.pixel_window, hits, source
            )
        )
        del splits
    return Maps(tuple(channel_maps), mask, frame)


def _read_splits(
    observation: _Observation, entry: _MapEntry, channel: Channel
) -> tuple[Array, list[str | None]]:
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


def _reload(observation: _Observation, entry: _MapEntry, channel: Channel) -> Array:
    splits = _read_splits(observation, entry, channel)[0]
    splits[is_missing(splits)] = 0
    return splits


def write_observation(path: Path, maps: Maps, keywords: dict[str, Any] | None = None) -> None:
    """Write the observation file `path` and, beside it, all that it names.

    The file goes last, after any older one is removed, so it never lists a mixture of old and
    new maps.
    """
    path.unlink(missing_ok=True)
    content: dict[str, Any] = {"format_version": FORMAT_VERSION, "channels": []}

    def save(name: str, columns: dict[str, Array], unit: str | None) -> str:
        write_map(path.parent / name, columns, frame=maps.frame, unit=unit, keywords=keywords)
        return name

    shared_hits = all(item.hits is maps.channel_maps[0].hits for item in maps.channel_maps)
    for number, item in enumerate(progress(maps.channel_maps, "writing maps")):
        stem = f"{number:02d}_{item.channel.band.centre_ghz if item.channel.band else 0:03.0f}GHz"
        files = [
            save(f"{stem}{f'_split{i}' * (item.n_splits > 1)}.fits", {"Q": q, "U": u}, "uK_CMB")
            for i, (q, u) in enumerate(item.load())
        ]
        entry: dict[str, Any] = {"splits": files} if len(files) > 1 else {"map": files[0]}
        mean_hits = 1.0
        if item.hits is not None:
            mean_hits = float(item.hits[item.hits > 0].mean())
            if not shared_hits:
                entry["hits"] = save(f"{stem}_hits.fits", {"HITS": item.hits}, None)
            elif number == 0:
                content["hits"] = save("hits.fits", {"HITS": item.hits}, None)
        content["channels"].append(entry | _describe(item.channel, mean_hits, path.parent, stem))
    if maps.mask is not None:
        content["mask"] = save("mask.fits", {"MASK": maps.mask}, None)
    write_yaml(path, content | {"pixel_window": maps.channel_maps[0].pixel_window})


def _describe(channel: Channel, mean_hits: float, folder: Path, stem: str) -> dict[str, Any]:
    """A channel's entry. Files quote the noise at the mean hit count."""
    entry: dict[str, Any] = {"name": channel.name}

    def table(key: str, columns: dict[str, Array]) -> None:
        entry[key] = f"{stem}_{key}.txt"
        write_columns(folder / entry[key], columns)

    if channel.band is not None:
        entry["frequency_ghz"] = channel.band.centre_ghz
        if channel.band.ghz.size > 1:
            table("bandpass", {"GHz": channel.band.ghz, "transmission": channel.band.transmission})
    if channel.beam_table is None:
        entry["fwhm_arcmin"] = channel.fwhm_arcmin
    else:
        table("beam", {"l": np.arange(channel.beam_table.size), "b_l": channel.beam_table})
    if channel.smoothed_to_arcmin:
        entry["smoothed_to_arcmin"] = channel.smoothed_to_arcmin
    if channel.noise_table is not None:
        noise = channel.noise_table / mean_hits
        table("noise", {"l": np.arange(noise.size), "N_l": noise})
    elif channel.depth_uk_arcmin:
        entry["depth_uk_arcmin"] = channel.depth_uk_arcmin / mean_hits**0.5
        if channel.knee:
            entry |= {"knee": channel.knee, "knee_slope": channel.knee_slope}
    return entry
