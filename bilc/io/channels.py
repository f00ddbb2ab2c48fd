"""Channels as users describe them, in instrument tables and observation files."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from bilc.core.instrument import CalibrationErrors, Channel
from bilc.core.presets import INSTRUMENTS
from bilc.core.seds import Bandpass
from bilc.io.curves import read_bandpass, read_beam, read_noise
from bilc.io.filter_file import TransferFile, read_filter
from bilc.io.instrument_table import read_instrument_table
from bilc.io.yaml_file import read_settings
from bilc.support.errors import InputError, naming
from bilc.support.limits import MAX_CHANNELS
from bilc.support.paths import InputFile
from bilc.support.settings import parse


class ChannelEntry(CalibrationErrors):
    """docs/files.md defines the keys."""

    name: str | None = None
    frequency_ghz: Annotated[float, Field(ge=1, le=5000)] | None = None
    bandpass: InputFile | None = None
    fwhm_arcmin: NonNegativeFloat | None = None
    beam: InputFile | None = None
    smoothed_to_arcmin: PositiveFloat | None = None
    depth_uk_arcmin: PositiveFloat | None = None
    knee: NonNegativeFloat = 0.0
    knee_slope: Annotated[float, Field(lt=0)] = -1.0
    noise: InputFile | None = None
    transfer: TransferFile | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.frequency_ghz is None and self.bandpass is None:
            raise ValueError("give frequency_ghz or bandpass")
        if (self.fwhm_arcmin is None) == (self.beam is None):
            raise ValueError("give one of fwhm_arcmin and beam")
        if self.noise and (self.depth_uk_arcmin or self.knee):
            raise ValueError("give a noise spectrum or a depth, not both")
        return self


def to_channels(
    entries: Sequence[ChannelEntry], spin: int = 2, **errors: Any
) -> tuple[Channel, ...]:
    """Read the entries' tables. Channels are named by frequency unless they have a name.

    `errors` are for those that state none of their own.
    """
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
            read_beam(entry.beam, spin) if entry.beam else None,
            read_noise(entry.noise, spin) if entry.noise else None,
            entry.smoothed_to_arcmin,
            filter=read_filter(entry.transfer) if entry.transfer else None,
            **errors | entry.stated_errors(),
        )
    return tuple(channels.values())


class _InstrumentTable(CalibrationErrors):
    channels: Annotated[list[ChannelEntry], Field(min_length=1, max_length=MAX_CHANNELS)]


def load_instrument(instrument: str | Path | Mapping | Sequence[dict]) -> tuple[Channel, ...]:
    """A preset's name, a list of channel entries, a YAML file of them, or a table.

    A table's path may come with choices, as {"file": path, "column": depth, "rows": {...}}.
    """
    if not isinstance(instrument, str | Path | Mapping):
        return to_channels(parse(_InstrumentTable, {"channels": instrument}, "instrument").channels)
    if str(instrument).lower() in INSTRUMENTS:
        return INSTRUMENTS[str(instrument).lower()]()
    if not isinstance(instrument, Mapping) and not Path(instrument).suffix:
        raise InputError(
            f"unknown instrument {instrument!r}; use {', '.join(INSTRUMENTS)} or a file"
        )
    source = parse(InputFile, instrument, "instrument")
    if source.file.suffix.lower() in (".yaml", ".yml"):
        with naming(source):
            source.allow()
        table = read_settings(_InstrumentTable, source.file)
        return to_channels(table.channels, **table.stated_errors())
    content = {"channels": read_instrument_table(source)}
    return to_channels(parse(_InstrumentTable, content, source).channels)
