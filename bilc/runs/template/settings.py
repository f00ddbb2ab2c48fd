"""The `delensing:` block of a simulation."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from bilc.core.lensing_cuts import DEFAULT_LMAX, Cuts
from bilc.core.presets import LENSING_INSTRUMENTS
from bilc.simulation.tracers import TRACER_NAMES
from bilc.support.limits import MAX_LMAX
from bilc.support.settings import InputPath, Settings


class DelensingSettings(Settings):
    """docs/delensing.md defines the keys."""

    instrument: Literal[tuple(LENSING_INSTRUMENTS)] = "so_lat_goal"  # type: ignore[valid-type]
    lmax: Annotated[int, Field(ge=512, le=MAX_LMAX)] = DEFAULT_LMAX
    hits: InputPath | None = None
    field_hits: InputPath | None = None
    tracers: tuple[Literal[TRACER_NAMES], ...] = TRACER_NAMES  # type: ignore[valid-type]
    cuts: Cuts = Cuts()

    @model_validator(mode="after")
    def _cuts_leave_modes(self) -> Self:
        if self.lmax < self.cuts.lowest_lmax:
            raise ValueError(f"these cuts need an lmax of {self.cuts.lowest_lmax} or more")
        return self
