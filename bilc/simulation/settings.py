"""The `simulation:` and `delensing:` blocks."""

import re
from math import isqrt
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    model_validator,
)

from bilc.core.components import Component
from bilc.core.foregrounds import components_of, is_listed, sky_with
from bilc.core.lensing_cuts import LensingScales
from bilc.core.presets import DEPTH_FSKY, LENSING_INSTRUMENTS
from bilc.io.channels import load_instrument
from bilc.io.fits import frame_code
from bilc.simulation.defects import DefectSettings
from bilc.simulation.extrapolated import ExtrapolationFiles
from bilc.simulation.galaxy import GalaxySettings
from bilc.simulation.tracers import TRACER_NAMES
from bilc.support.limits import MAX_LMAX, MAX_NSIDE, MAX_SIMULATED_MODES
from bilc.support.paths import InputFile
from bilc.support.settings import Settings


def _sky_names(sky: Any) -> Any:
    """Accept `d1s1` and `[d1, s1]` alike."""
    if not isinstance(sky, str):
        return sky
    return re.findall(r"[a-z]+\d+", sky) if re.fullmatch(r"([a-z]+\d+)+", sky) else [sky]


def _path_unless_named(hits: Any) -> Any:
    return hits if hits in (None, "satellite", "so_sat") else InputFile.model_validate(hits)


class SimulationSettings(Settings):
    """docs/simulations.md defines the keys."""

    instrument: Annotated[tuple[Any, ...], BeforeValidator(load_instrument)] = Field(
        "pico6", validate_default=True
    )  # type: ignore[assignment]
    bandpasses: tuple[InputFile, ...] | None = None
    bandwidth: Annotated[float, Field(ge=0, le=1)] = 0.0
    sky: Annotated[tuple[str, ...], BeforeValidator(_sky_names)] = ("embedded",)
    galaxy: GalaxySettings = GalaxySettings()
    values: dict[str, float] = Field(default_factory=dict)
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
    mask: InputFile | None = None
    fsky: Annotated[float, Field(gt=0, le=1)] = 1.0
    frame: Annotated[str, AfterValidator(frame_code)] = "G"
    defects: DefectSettings = DefectSettings()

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

    @model_validator(mode="after")
    def _has_known_values(self) -> Self:
        if any(one.decorrelation for one in self.components):
            raise ValueError(
                "sky: a decorrelation is a model of spectra; simulate d6 or d2 instead"
            )
        sky_with(self.components, self.values)
        return self

    @property
    def components(self) -> tuple[Component, ...]:
        """Those of the sky that a `foregrounds:` list could name."""
        names = list(filter(is_listed, self.sky))
        return components_of(names) if names else ()

    def later(self, realisations: int) -> Self:
        return self.model_copy(update={"realisation": self.realisation + realisations})

    @property
    def lmax(self) -> int:
        return self.sky_lmax or min(3 * self.observed_nside - 1, MAX_LMAX)

    @property
    def observed_nside(self) -> int:
        return max(self.defects.degraded_from or 0, self.nside)


class DelensingSettings(LensingScales):
    """docs/delensing.md defines the keys."""

    instrument: Literal[tuple(LENSING_INSTRUMENTS)] = "so_lat_goal"  # type: ignore[valid-type]
    hits: InputFile | None = None
    field_hits: InputFile | None = None
    tracers: tuple[Literal[TRACER_NAMES], ...] = TRACER_NAMES  # type: ignore[valid-type]

    @property
    def options(self) -> dict[str, Any]:
        """Those that `make_template` takes."""
        return self.model_dump(mode="json", include=set(LensingScales.model_fields))
