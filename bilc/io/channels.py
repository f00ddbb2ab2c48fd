"""Channels as users describe them, in instrument tables and observation files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from bilc.core.instrument import Channel
from bilc.core.presets import INSTRUMENTS
from bilc.core.seds import Bandpass
from bilc.io.curves import read_bandpass, read_beam, read_spectrum
from bilc.io.tables import read_table
from bilc.io.yaml_file import read_yaml
from bilc.support.errors import InputError
from bilc.support.limits import MAX_CHANNELS
from bilc.support.settings import InputPath, Settings, locate, parse, paths_relative_to

_COLUMNS = ("frequency_ghz", "fwhm_arcmin", "depth_uk_arcmin", "knee", "knee_slope")


class ChannelEntry(Settings):
    """docs/files.md defines the keys."""

    name: str | None = None
    frequency_ghz: Annotated[float, Field(ge=1, le=5000)] | None = None
    bandpass: InputPath | None = None
    fwhm_arcmin: NonNegativeFloat | None = None
    beam: InputPath | None = None
    smoothed_to_arcmin: PositiveFloat | None = None
    depth_uk_arcmin: PositiveFloat | None = None
    knee: NonNegativeFloat = 0.0
    knee_slope: Annotated[float, Field(lt=0)] = -1.0
    noise: InputPath | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.frequency_ghz is None and self.bandpass is None:
            raise ValueError("give frequency_ghz or bandpass")
        if (self.fwhm_arcmin is None) == (self.beam is None):
            raise ValueError("give one of fwhm_arcmin and beam")
        if self.noise and (self.depth_uk_arcmin or self.knee):
            raise ValueError("give a noise spectrum or a depth, not both")
        return self

    def band(self) -> Bandpass:
        if self.bandpass is None:
            return Bandpass.tophat(self.frequency_ghz or 0)
        band = read_bandpass(self.bandpass)
        if self.frequency_ghz and not 0.7 < band.centre_ghz / self.frequency_ghz < 1.4:
            raise InputError(
                f"{self.bandpass}: centred on {band.centre_ghz:.4g} GHz, "
                f"but its channel has frequency_ghz {self.frequency_ghz:g}"
            )
        return band


def to_channels(entries: Sequence[ChannelEntry]) -> tuple[Channel, ...]:
    """Read the entries' tables. Channels are named by frequency unless they have a name."""
    channels: dict[str, Channel] = {}
    for number, entry in enumerate(entries, 1):
        band = entry.band()
        name = entry.name or f"{entry.frequency_ghz or band.centre_ghz:03.0f}"
        name = f"{name}_{number}" if name in channels else name
        channels[name] = Channel(
            name,
            band,
            entry.fwhm_arcmin or 0.0,
            entry.depth_uk_arcmin,
            entry.knee,
            entry.knee_slope,
            read_beam(entry.beam) if entry.beam else None,
            read_spectrum(entry.noise, "N_l") if entry.noise else None,
            entry.smoothed_to_arcmin,
        )
    return tuple(channels.values())


class _InstrumentTable(Settings):
    channels: Annotated[list[ChannelEntry], Field(min_length=1, max_length=MAX_CHANNELS)]


def load_instrument(instrument: str | Path | Sequence[dict]) -> tuple[Channel, ...]:
    """A preset's name, a list of channel entries, a YAML file of them, or a text table."""
    if not isinstance(instrument, str | Path):
        return to_channels(parse(_InstrumentTable, {"channels": instrument}, "instrument").channels)
    if str(instrument).lower() in INSTRUMENTS:
        return INSTRUMENTS[str(instrument).lower()]()
    if not Path(instrument).suffix:
        raise InputError(
            f"unknown instrument {instrument!r}; use {', '.join(INSTRUMENTS)} or a file"
        )
    path = locate(instrument)
    if path.suffix.lower() in (".yaml", ".yml"):
        content = read_yaml(path)
    else:
        table = read_table(path, _COLUMNS, optional=2)
        content = {"channels": [dict(zip(_COLUMNS, row)) for row in table.T.tolist()]}
    with paths_relative_to(path.parent):
        return to_channels(parse(_InstrumentTable, content, path).channels)
