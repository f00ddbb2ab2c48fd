"""The settings file of `bilc template`, and the maps and spectra that it names."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from bilc.core.instrument import Channel, Kind
from bilc.core.lensing_cuts import TemplateOptions
from bilc.core.maps import Maps, clear_missing
from bilc.core.tracers import TracerSpectra
from bilc.io.channels import ChannelEntry, to_channels
from bilc.io.curves import read_binned_spectrum
from bilc.io.fits import common_frame, read_scalar, read_temperature, read_weights
from bilc.io.observation import read_again, read_observation
from bilc.sphere.masks import combine_masks
from bilc.support.errors import InputError
from bilc.support.limits import MAX_CHANNELS
from bilc.support.paths import InputFile, InputPath
from bilc.support.progress import progress
from bilc.support.settings import Settings


class TemperatureEntry(ChannelEntry):
    """A channel whose noise keys describe its temperature."""

    map: InputFile
    units: str | None = None

    @model_validator(mode="after")
    def _has_noise(self) -> Self:
        if not (self.depth_uk_arcmin or self.noise):
            raise ValueError("give the noise as depth_uk_arcmin or noise")
        return self


class TracerEntry(Settings):
    map: InputFile
    mask: InputFile | None = None
    lmin: Annotated[int, Field(ge=2)] = 2
    spectra: dict[str, InputFile | Literal[0]]


class TemplateSettings(TemplateOptions):
    """docs/delensing.md defines the keys."""

    observation: InputPath
    temperature: list[TemperatureEntry] = Field(default_factory=list, max_length=MAX_CHANNELS)
    tracers: dict[str, TracerEntry] = Field(default_factory=dict, max_length=MAX_CHANNELS)
    field_hits: InputFile | None = None

    @model_validator(mode="after")
    def _every_pair_has_one_spectrum(self) -> Self:
        if "kappa" in self.tracers:
            raise ValueError("tracers: the name kappa stands for the CMB's convergence")
        for name, entry in self.tracers.items():
            for other in entry.spectra.keys() - {"kappa", *self.tracers}:
                raise ValueError(f"tracers: {name}: spectra: there is no tracer {other!r}")
            for other in ("kappa", name):
                if not entry.spectra.get(other):
                    raise ValueError(f"tracers: {name}: spectra: give a file for {other}")
            for other in self.tracers.keys() - {name}:
                if (other in entry.spectra) == (name in self.tracers[other].spectra):
                    raise ValueError(
                        f"tracers: give the spectrum of {name} with {other} once; 0 if it vanishes"
                    )
        return self


def read_template_maps(settings: TemplateSettings) -> Maps:
    """The bands, the temperature channels and the tracers, masked to the sky that all cover.

    The scalar maps are checked now, and read again when they are needed.
    """
    maps = read_observation(settings.observation)
    frame, mask, items = maps.frame, maps.mask, []
    readers: list[tuple] = [
        (replace(channel, kind=Kind.TEMPERATURE), entry.map, None, (channel.band, entry.units))
        for entry, channel in zip(settings.temperature, to_channels(settings.temperature, 0))
    ]
    for name, tracer in settings.tracers.items():
        readers.append((Channel(name, None, kind=Kind.TRACER), tracer.map, tracer.mask, (True,)))
    for channel, path, mask_file, arguments in progress(readers, "scalar maps"):
        read = partial(
            read_scalar if channel.kind == Kind.TRACER else read_temperature, path, *arguments
        )
        found = read()
        frame = common_frame(frame, found.frame, path)
        if mask_file:
            own = read_weights(mask_file, frame, read_scalar(mask_file, first_column=True))
            mask = combine_masks(mask, own > 0)
        mask = combine_masks(mask, clear_missing(found.values, mask, path, found.grid))
        if mask is not None and not mask.any():
            raise InputError(f"{path}: shares no sky with the other maps")
        like = replace(maps.channel_maps[0], n_splits=1, source=str(path))
        items.append(
            replace(like, channel=channel, load=partial(read_again, read), grid=found.grid)
        )
    return Maps((*maps.channel_maps, *items), mask, frame)


def read_tracer_spectra(tracers: dict[str, TracerEntry], lmax: int) -> TracerSpectra:
    """A tracer is used where all its tables reach."""
    rows = {name: row for row, name in enumerate(["kappa", *tracers])}
    joint = np.zeros((len(rows), len(rows), lmax + 1))
    usable = np.arange(lmax + 1) >= np.array([[2], *([t.lmin] for t in tracers.values())])
    for name, entry in tracers.items():
        for other, path in entry.spectra.items():
            if path:
                cl = read_binned_spectrum(path, lmax)
                joint[rows[name], rows[other]] = joint[rows[other], rows[name]] = np.nan_to_num(cl)
                usable[rows[name]] &= ~np.isnan(cl)
    for name, entry in tracers.items():
        used, auto = usable[rows[name]], joint[rows[name], rows[name]]
        if not used.any() or not np.all(auto[used] > 0):
            raise InputError(f"{entry.spectra[name]}: needs positive C_l from l = {entry.lmin} on")
    joint *= usable * usable[:, None]
    return TracerSpectra(tuple(tracers), joint[1:, 1:], joint[0, 1:])
