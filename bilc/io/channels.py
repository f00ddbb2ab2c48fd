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
from bilc.io.yaml_file import read_settings
from bilc.support.errors import InputError
from bilc.support.limits import MAX_CHANNELS
from bilc.support.settings import InputPath, Settings, locate, parse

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


def to_channels(entries: Sequence[ChannelEntry]) -> tuple[Channel, ...]:
    """Read the entries' tables. Channels are named by frequency unless they have a name."""
    channels: dict[str, Channel] = {}
    for number, entry in enumerate(entries, 1):
        ghz = entry.frequency_ghz
        band = read_bandpass(entry.bandpass, ghz) if entry.bandpass else Bandpass.tophat(ghz or 0)
        name = entry.name or f"{ghz or band.centre_ghz:03.0f}"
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
        return to_channels(read_settings(_InstrumentTable, path).channels)
    rows = read_table(path, _COLUMNS, optional=2).T.tolist()
    content = {"channels": [dict(zip(_COLUMNS, row)) for row in rows]}
    return to_channels(parse(_InstrumentTable, content, path).channels)
