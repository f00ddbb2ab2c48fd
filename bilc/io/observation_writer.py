"""Maps in memory to FITS files and their observation file."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from bilc.core.instrument import Channel, Kind
from bilc.core.maps import ChannelMap, Maps
from bilc.core.tracers import TracerSpectra
from bilc.io.filter_file import write_filter
from bilc.io.fits_writer import write_map
from bilc.io.outputs import Files, write_files
from bilc.io.store import FORMAT_VERSION
from bilc.io.table_writer import write_columns
from bilc.io.yaml_file import write_yaml
from bilc.support.errors import InputError
from bilc.support.types import Array, Reals


def write_observation(
    path: str | Path, maps: Maps, keywords: dict[str, Any] | None = None, *, force: bool = False
) -> None:
    """Write the observation file `path` and, beside it, all that it names.

    Files that bilc did not write are replaced only with `force`.
    """
    write_files(Path(path).parent, observation_files(Path(path).name, maps, keywords), force=force)


def observation_files(name: str, maps: Maps, keywords: dict[str, Any] | None = None) -> Files:
    """The observation file `name` and all that it names. No map is loaded yet."""
    files: Files = {}
    content: dict[str, Any] = {"format_version": FORMAT_VERSION, "channels": []}
    write = partial(write_map, frame=maps.frame, keywords=keywords)
    load = lru_cache(maxsize=1)(lambda item: item.load())

    def split(item: ChannelMap, place: int, path: Path) -> None:
        write(path, dict(zip("QU", load(item)[place])))

    def scalar(name: str, column: str, values: Reals) -> str:
        files[name] = partial(write, columns={column: values}, unit=None)
        return name

    shared_hits = all(item.hits is maps.channel_maps[0].hits for item in maps.channel_maps)
    for number, item in enumerate(maps.channel_maps):
        if not (item.grid.is_healpix and item.channel.kind.spin):
            raise InputError(f"{item.source}: an observation file holds Q and U on HEALPix pixels")
        stem = f"{number:02d}_{item.channel.band.centre_ghz if item.channel.band else 0:03.0f}GHz"
        names = [f"{stem}{f'_split{i}' * (item.n_splits > 1)}.fits" for i in range(item.n_splits)]
        files |= {one: partial(split, item, place) for place, one in enumerate(names)}
        entry: dict[str, Any] = {"splits": names} if len(names) > 1 else {"map": names[0]}
        if item.hits is not None:
            if not shared_hits:
                entry["hits"] = scalar(f"{stem}_hits.fits", "HITS", item.hits)
            elif number == 0:
                content["hits"] = scalar("hits.fits", "HITS", item.hits)
        content["channels"].append(entry | _described(item, files, stem))
    if maps.mask is not None:
        content["mask"] = scalar("mask.fits", "MASK", maps.mask)
    content["pixel_window"] = maps.channel_maps[0].pixel_window
    return files | {name: partial(write_yaml, content=content)}


def _described(item: ChannelMap, files: Files, stem: str) -> dict[str, Any]:
    """A channel's entry, whose tables join `files`. Files quote the noise at the mean hit count."""
    channel = item.channel
    mean_hits = 1.0 if item.hits is None else float(item.hits[item.hits > 0].mean())
    entry: dict[str, Any] = {"name": channel.name}

    def table(key: str, columns: dict[str, Array]) -> None:
        entry[key] = f"{stem}_{key}.txt"
        files[entry[key]] = partial(write_columns, columns=columns)

    if channel.band is not None:
        entry["frequency_ghz"] = channel.band.centre_ghz
        if channel.band.ghz.size > 1:
            table("bandpass", {"GHz": channel.band.ghz, "transmission": channel.band.transmission})
    if channel.beam_table is None:
        entry["fwhm_arcmin"] = channel.fwhm_arcmin
    else:
        table("beam", {"l": np.arange(channel.beam_table.size), "b_l": channel.beam_table})
    entry |= {key: value for key, value in channel.errors.items() if value != getattr(Channel, key)}
    if channel.filter:
        entry["transfer"] = f"{stem}_transfer.npz"
        files[entry["transfer"]] = partial(write_filter, found=channel.filter)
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


def template_input_files(name: str, maps: Maps, spectra: TracerSpectra, **settings: Any) -> Files:
    """The settings file `name` of `bilc template`, and all that it names."""
    field = settings.pop("field_hits")
    bands = replace(maps, channel_maps=tuple(maps.of_kind(Kind.BAND)))
    files = observation_files("observation.yaml", bands)
    content = {"observation": "observation.yaml", "temperature": [], "tracers": {}, **settings}

    def scalar(stem: str, load: Callable[[], Reals], unit: str | None = None) -> str:
        files[f"{stem}.fits"] = lambda path: write_map(
            path, {"VALUE": load().ravel()}, frame=maps.frame, unit=unit
        )
        return f"{stem}.fits"

    for number, item in enumerate(maps.of_kind(Kind.TEMPERATURE)):
        stem = f"temperature_{number}"
        entry = {"map": scalar(stem, item.load, "uK_CMB")}
        content["temperature"].append(entry | _described(item, files, stem))
    for row, item in enumerate(maps.of_kind(Kind.TRACER)):
        tracer, ell = item.channel.name, np.flatnonzero(spectra.total[row, row])
        tables = {"kappa": spectra.with_kappa[row]}
        tables |= dict(zip(spectra.names[row:], spectra.total[row, row:]))
        names = {other: f"{tracer}_x_{other}.txt" for other in tables}
        for other, cl in tables.items():
            files[names[other]] = partial(write_columns, columns={"l": ell, "C_l": cl[ell]})
        content["tracers"][tracer] = {"map": scalar(tracer, item.load), "spectra": names}
    content["field_hits"] = scalar("field_hits", lambda: field)
    return files | {name: partial(write_yaml, content=content)}
