"""Maps in memory to FITS files and their observation file."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bilc.core.instrument import Kind
from bilc.core.maps import ChannelMap, Maps
from bilc.core.tracers import TracerSpectra
from bilc.io.fits_writer import write_map
from bilc.io.store import FORMAT_VERSION
from bilc.io.table_writer import write_columns
from bilc.io.yaml_file import write_yaml
from bilc.support.errors import InputError
from bilc.support.progress import progress
from bilc.support.types import Array, Reals


def write_observation(path: str | Path, maps: Maps, keywords: dict[str, Any] | None = None) -> None:
    """Write the observation file `path` and, beside it, all that it names.

    The file goes last, after any older one is removed, so it never lists a mixture of old and
    new maps.
    """
    path = Path(path)
    path.unlink(missing_ok=True)
    content: dict[str, Any] = {"format_version": FORMAT_VERSION, "channels": []}

    def save(name: str, columns: dict[str, Reals], unit: str | None) -> str:
        write_map(path.parent / name, columns, frame=maps.frame, unit=unit, keywords=keywords)
        return name

    shared_hits = all(item.hits is maps.channel_maps[0].hits for item in maps.channel_maps)
    for number, item in enumerate(progress(maps.channel_maps, "writing maps")):
        if not (item.grid.is_healpix and item.channel.kind.spin):
            raise InputError(f"{item.source}: an observation file holds Q and U on HEALPix pixels")
        stem = f"{number:02d}_{item.channel.band.centre_ghz if item.channel.band else 0:03.0f}GHz"
        files = [
            save(f"{stem}{f'_split{i}' * (item.n_splits > 1)}.fits", {"Q": q, "U": u}, "uK_CMB")
            for i, (q, u) in enumerate(item.load())
        ]
        entry: dict[str, Any] = {"splits": files} if len(files) > 1 else {"map": files[0]}
        if item.hits is not None:
            if not shared_hits:
                entry["hits"] = save(f"{stem}_hits.fits", {"HITS": item.hits}, None)
            elif number == 0:
                content["hits"] = save("hits.fits", {"HITS": item.hits}, None)
        content["channels"].append(entry | describe_channel(item, path.parent, stem))
    if maps.mask is not None:
        content["mask"] = save("mask.fits", {"MASK": maps.mask}, None)
    write_yaml(path, content | {"pixel_window": maps.channel_maps[0].pixel_window})


def describe_channel(item: ChannelMap, folder: Path, stem: str) -> dict[str, Any]:
    """A channel's entry. Files quote the noise at the mean hit count."""
    channel = item.channel
    mean_hits = 1.0 if item.hits is None else float(item.hits[item.hits > 0].mean())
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


def write_template_inputs(path: Path, maps: Maps, spectra: TracerSpectra, **settings: Any) -> None:
    """Write the settings file `path` of `bilc template` and, beside it, all that it names."""
    folder, field = path.parent, settings.pop("field_hits")
    bands = replace(maps, channel_maps=tuple(maps.of_kind(Kind.BAND)))
    write_observation(folder / "observation.yaml", bands)
    content = {"observation": "observation.yaml", "temperature": [], "tracers": {}, **settings}

    def save(name: str, values: Reals, unit: str | None = None) -> str:
        write_map(folder / f"{name}.fits", {"VALUE": values}, frame=maps.frame, unit=unit)
        return f"{name}.fits"

    for number, item in enumerate(maps.of_kind(Kind.TEMPERATURE)):
        stem = f"temperature_{number}"
        entry = {"map": save(stem, item.load()[0, 0], "uK_CMB")}
        content["temperature"].append(entry | describe_channel(item, folder, stem))
    for row, item in enumerate(maps.of_kind(Kind.TRACER)):
        name, ell = item.channel.name, np.flatnonzero(spectra.total[row, row])
        tables = {"kappa": spectra.with_kappa[row]}
        tables |= dict(zip(spectra.names[row:], spectra.total[row, row:]))
        files = {other: f"{name}_x_{other}.txt" for other in tables}
        for other, cl in tables.items():
            write_columns(folder / files[other], {"l": ell, "C_l": cl[ell]})
        content["tracers"][name] = {"map": save(name, item.load()[0, 0]), "spectra": files}
    write_yaml(path, content | {"field_hits": save("field_hits", field)})
