"""The ways in which a simulated instrument and its maps differ from their description."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import ducc0
import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from bilc.core.filtering import Filter
from bilc.core.instrument import Channel
from bilc.sphere.grid import nside_of
from bilc.sphere.masks import without_discs
from bilc.support.errors import InputError
from bilc.support.limits import MAX_LMAX, MAX_NSIDE
from bilc.support.random import Streams
from bilc.support.settings import Settings
from bilc.support.types import Bools, Complexes, Reals

_Fraction = Annotated[float, Field(ge=-0.5, le=0.5)]
_Count = Annotated[int, Field(ge=1, le=10_000)]


class FilterSettings(Settings):
    """It keeps 1 / (1 + (half_ell / l)^steepness) of the power."""

    half_ell: PositiveFloat
    steepness: Annotated[float, Field(gt=0, le=30)] = 2.0
    stated: bool = True

    def filter(self) -> Filter:
        ell = np.arange(2.0, MAX_LMAX + 1)
        return Filter.isotropic(ell, 1 / (1 + (self.half_ell / ell) ** self.steepness))


class SourceSettings(Settings):
    count: _Count
    flux_jy: PositiveFloat


class HoleSettings(Settings):
    count: _Count
    diameter_deg: Annotated[float, Field(gt=0, le=30)] = 1.0


class DefectSettings(Settings):
    """docs/simulations.md defines the keys. A number is for all channels, and a mapping by name."""

    gain: _Fraction | dict[str, _Fraction] = 0.0
    frequency: _Fraction | dict[str, _Fraction] = 0.0
    beam: _Fraction | dict[str, _Fraction] = 0.0
    angle_deg: float | dict[str, float] = 0.0
    depth: _Fraction | dict[str, _Fraction] = 0.0
    units: float | dict[str, float] = 1.0
    drawn: Annotated[float, Field(ge=0, le=3)] = 0.0
    filter: FilterSettings | None = None
    sources: SourceSettings | None = None
    holes: HoleSettings | None = None
    weighted_deg: NonNegativeFloat = 0.0
    degraded_from: Annotated[int, Field(ge=8, le=MAX_NSIDE)] | None = None
    pixel_window: bool = True


@dataclass(frozen=True, eq=False)
class Errors:
    """The keys of `DefectSettings` that have one value for each channel."""

    gain: Reals
    frequency: Reals
    beam: Reals
    angle_deg: Reals
    depth: Reals
    units: Reals


def instrument_errors(
    settings: DefectSettings, channels: Sequence[Channel], streams: Streams
) -> Errors:
    """Those that are set, plus any that are drawn from the channels' stated errors."""
    names, found = [channel.name for channel in channels], {}
    for key in Errors.__annotations__:
        given, default = getattr(settings, key), DefectSettings.model_fields[key].default
        given = given if isinstance(given, dict) else dict.fromkeys(names, given)
        for name in (name for name in given if not {name, name.zfill(3)} & set(names)):
            raise InputError(
                f"defects: {key}: there is no channel {name!r}, only {', '.join(names)}"
            )
        given = {name if name in names else name.zfill(3): value for name, value in given.items()}
        found[key] = np.array([given.get(name, default) for name in names], float)
    stated = np.transpose([list(channel.errors.values()) for channel in channels])
    drawn = settings.drawn * stated * streams("instrument errors").standard_normal(stated.shape)
    for key, values in zip(found, drawn):
        found[key] += values
    return Errors(**found)


def true_channel(stated: Channel, errors: Errors, row: int, settings: DefectSettings) -> Channel:
    """With its real beam, noise and filter. Its gain, centre and angle act on the sky instead."""
    wider, deeper = 1 + errors.beam[row], 1 + errors.depth[row]
    beam, noise = stated.beam_table, stated.noise_table
    return replace(
        stated,
        fwhm_arcmin=stated.fwhm_arcmin * wider,
        beam_table=None if beam is None else beam[2] * np.abs(beam / beam[2]) ** wider**2,
        depth_uk_arcmin=stated.depth_uk_arcmin and stated.depth_uk_arcmin * deeper,
        noise_table=None if noise is None else noise * deeper**2,
        filter=settings.filter.filter() if settings.filter else stated.filter,
    )


def places(count: int, chance: Reals, rng: np.random.Generator) -> Reals:
    """(count, 2) colatitudes and longitudes, drawn in proportion to the HEALPix map `chance`."""
    pixels = rng.choice(chance.size, count, p=chance / chance.sum(dtype=float))
    return ducc0.healpix.Healpix_Base(nside_of(chance), "RING").pix2ang(pixels)


def hole_mask(settings: HoleSettings, observed: Reals, rng: np.random.Generator) -> Bools:
    radius = np.radians(settings.diameter_deg / 2)
    centres = places(settings.count, np.asarray(observed > 0, float), rng)
    return without_discs(nside_of(observed), [(*centre, radius) for centre in centres])


def source_alm(
    settings: SourceSettings, depth: Reals, lmax: int, rng: np.random.Generator
) -> Complexes:
    """E and B in MJy/sr, of sources that lie mostly where the map `depth` is high."""
    angles = rng.uniform(0, 2 * np.pi, settings.count)
    flux = 1e-6 * settings.flux_jy * np.array([np.cos(angles), np.sin(angles)])
    where = places(settings.count, np.asarray(depth, float) ** 2, rng)
    return ducc0.sht.adjoint_synthesis_general(map=flux, spin=2, lmax=lmax, loc=where, epsilon=1e-7)
