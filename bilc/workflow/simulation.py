"""From simulation settings to maps."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from math import isqrt
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    model_validator,
)

from bilc.core.cmb import fiducial_spectra
from bilc.core.errors import InputError
from bilc.core.harmonics import alm_size, resize
from bilc.core.hits import relative_hits
from bilc.core.instrument import Channel
from bilc.core.limits import MAX_LMAX, MAX_NSIDE, MAX_SIMULATED_MODES
from bilc.core.maps import Maps, combine_masks
from bilc.core.presets import DEPTH_FSKY
from bilc.core.random import Streams
from bilc.core.resolution import regrade, rotate_pixels
from bilc.core.seds import Bandpass
from bilc.core.settings import InputPath, Settings, locate, parse
from bilc.core.types import Array
from bilc.io.channels import load_instrument
from bilc.io.curves import read_bandpass
from bilc.io.fits import frame_code, read_weights
from bilc.sky.coverage import galactic_cut, satellite_hits
from bilc.sky.footprint import sat_hits
from bilc.sky.galaxy import GalaxySettings
from bilc.sky.gaussian import gaussian_foreground_alm, scalar_alm, tensor_alm
from bilc.sky.observe import observe
from bilc.workflow.foregrounds import ExtrapolationFiles, galactic_alm


def _sky_names(sky: Any) -> Any:
    """Accept `d1s1` and `[d1, s1]` alike."""
    if not isinstance(sky, str):
        return sky
    return re.findall(r"[a-z]+\d+", sky) if re.fullmatch(r"([a-z]+\d+)+", sky) else [sky]


def _path_unless_named(hits: str | Path) -> str | Path:
    return hits if hits in (None, "satellite", "so_sat") else locate(str(hits))


class SimulationSettings(Settings):
    """docs/simulations.md defines the keys."""

    instrument: Annotated[tuple[Any, ...], BeforeValidator(load_instrument)] = Field(
        "pico6", validate_default=True
    )  # type: ignore[assignment]
    bandpasses: tuple[InputPath, ...] | None = None
    bandwidth: Annotated[float, Field(ge=0, le=1)] = 0.0
    sky: Annotated[tuple[str, ...], BeforeValidator(_sky_names)] = ("embedded",)
    galaxy: GalaxySettings = GalaxySettings()
    extrapolated: ExtrapolationFiles | None = None
    r: NonNegativeFloat
    A_lens: NonNegativeFloat = 1.0
    seed: NonNegativeInt
    realisation: NonNegativeInt = 0
    nside: Annotated[int, Field(ge=4, le=MAX_NSIDE)] = 64
    sky_lmax: Annotated[int, Field(ge=8, le=MAX_LMAX)] | None = None
    smoothed_to_arcmin: PositiveFloat | None = None
    splits: Annotated[int, Field(ge=1, le=16)] = 1
    hits: Annotated[Any, AfterValidator(_path_unless_named)] = None
    depth_fsky: Annotated[float, Field(gt=0, le=1)] | None = None
    mask: InputPath | None = None
    fsky: Annotated[float, Field(gt=0, le=1)] = 1.0
    frame: Annotated[str, AfterValidator(frame_code)] = "G"

    @model_validator(mode="before")
    @classmethod
    def _survey_area_of_preset(cls, data: Any) -> Any:
        preset = data.get("instrument") if isinstance(data, dict) else None
        fsky = DEPTH_FSKY.get(preset.lower()) if isinstance(preset, str) else None
        return {"depth_fsky": fsky, **data} if fsky else data

    @model_validator(mode="after")
    def _fits_in_memory(self) -> Self:
        highest = isqrt(MAX_SIMULATED_MODES // len(self.instrument)) - 1
        if self.lmax > highest:
            raise ValueError(
                f"with {len(self.instrument)} channels, sky_lmax must be {highest} or less"
            )
        return self

    @property
    def lmax(self) -> int:
        return self.sky_lmax or min(3 * self.nside - 1, MAX_LMAX)


@dataclass(frozen=True, eq=False)
class Simulation:
    """The steps of one simulated observation. Coefficients are E and B, in the maps' frame."""

    settings: SimulationSettings

    @property
    def streams(self) -> Streams:
        return Streams(self.settings.seed, self.settings.realisation)

    @property
    def lmax(self) -> int:
        return self.settings.lmax

    @cached_property
    def channels(self) -> tuple[Channel, ...]:
        settings, channels = self.settings, self.settings.instrument
        bands = [channel.band for channel in channels]
        if settings.bandpasses:
            bands = [read_bandpass(path) for path in settings.bandpasses]
            if len(bands) != len(channels):
                raise InputError(f"{len(bands)} bandpasses for {len(channels)} channels")
            for path, band, channel in zip(settings.bandpasses, bands, channels):
                if not 0.7 < band.centre_ghz / channel.band.centre_ghz < 1.4:
                    raise InputError(f"{path}: not a bandpass of channel {channel.name}")
        elif settings.bandwidth:
            bands = [Bandpass.tophat(band.centre_ghz, settings.bandwidth) for band in bands]
        smoothing = settings.smoothed_to_arcmin
        return tuple(
            replace(channel, band=band, smoothed_to_arcmin=smoothing or channel.smoothed_to_arcmin)
            for channel, band in zip(channels, bands)
        )

    def tensor(self) -> Array:
        return tensor_alm(fiducial_spectra().up_to(self.lmax), self.settings.r, self.streams)

    def cmb(self) -> Array:
        """The Gaussian CMB, as (2, n_alm)."""
        spectra = fiducial_spectra().up_to(self.lmax)
        return self.tensor() + scalar_alm(spectra, self.settings.A_lens, self.streams)

    def foregrounds(self) -> Array:
        """(n_channel, 2, n_alm) in uK_CMB. Only `gaussian` changes with the realisation."""
        settings = self.settings
        bands = tuple(channel.band for channel in self.channels if channel.band)
        total = np.zeros((len(bands), 2, alm_size(self.lmax)), complex)
        for name in settings.sky:
            if name == "gaussian":
                total += gaussian_foreground_alm(bands, self.lmax, self.streams)
            elif name != "none":
                total += galactic_alm(
                    name, bands, self.lmax, settings.frame, settings.galaxy, settings.extrapolated
                )
        return total

    def hits(self) -> Array | None:
        """Relative hits. The depth holds at their mean, or spread evenly over `depth_fsky`."""
        hits, nside, frame = self.settings.hits, self.settings.nside, self.settings.frame
        if hits is None:
            return None
        if hits == "satellite":
            counts = satellite_hits(nside, frame)
        elif hits == "so_sat":
            counts = rotate_pixels(sat_hits(nside), "C", frame)
        else:
            counts = read_weights(hits, frame)
        counts, fsky = regrade(counts, nside), self.settings.depth_fsky
        return relative_hits(counts) if fsky is None else counts * fsky / counts.mean()

    def observe(self, cmb: Array, hits: Array | None) -> Maps:
        """Observe the (2, n_alm) `cmb` and the foregrounds, with noise power N_l / `hits`."""
        settings = self.settings
        skies = self.foregrounds()
        skies += resize(cmb, self.lmax)
        channel_maps = tuple(
            observe(channel, sky, settings.nside, hits, settings.splits, self.streams)
            for channel, sky in zip(self.channels, skies)
        )
        mask = combine_masks(
            read_weights(settings.mask, settings.frame) if settings.mask else None,
            galactic_cut(settings.fsky, settings.nside, settings.frame)
            if settings.fsky < 1
            else None,
            None if hits is None else hits > 0,
        )
        return Maps(channel_maps, mask, settings.frame)


def simulate(settings: SimulationSettings) -> Maps:
    simulation = Simulation(settings)
    return simulation.observe(simulation.cmb(), simulation.hits())


def simulate_maps(**settings: Any) -> Maps:
    """Simulate an observation from the keys of a `simulation:` block. `r` and `seed` are needed."""
    return simulate(parse(SimulationSettings, settings, "simulation"))
