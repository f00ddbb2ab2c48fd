"""The options of `BayesianILC`. docs/blind.md defines the keys."""

from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any, Self

from pydantic import Field, NonNegativeInt, model_validator

from bilc.core.maps import Maps
from bilc.ilc.gibbs import MOST_STEPS
from bilc.ilc.reduce import require_limits
from bilc.io.observation import observation_fingerprint, read_observation
from bilc.runs.run_file import require_plugin
from bilc.simulation.foregrounds import sky_stamps
from bilc.simulation.settings import SimulationSettings
from bilc.simulation.survey import simulate
from bilc.support.fingerprint import fingerprint
from bilc.support.limits import MAX_ILC_LMAX, MAX_SAMPLES
from bilc.support.settings import InputPath, Settings, parse

METHODS = ("bayesian", "paper", "precleaned")


class MethodSettings(Settings):
    lmax: Annotated[int, Field(ge=8, le=MAX_ILC_LMAX)] = 32
    method: str = "bayesian"
    chains: Annotated[int, Field(ge=2)] | None = None
    steps: Annotated[int, Field(ge=8)] | None = None

    @model_validator(mode="after")
    def _within_limits(self) -> Self:
        chains, steps = (10, 10_000) if self.method == "paper" else (32, MOST_STEPS)
        if (self.chains or chains) * (self.steps or steps) > MAX_SAMPLES:
            raise ValueError(f"chains times steps is above the limit of {MAX_SAMPLES}")
        if self.method not in METHODS and ":" not in self.method:
            raise ValueError(
                f"unknown method {self.method!r}; use {', '.join(METHODS)} or package:function"
            )
        return self


class BlindSettings(MethodSettings):
    """The options of `BayesianILC`."""

    observation: InputPath | None = None
    simulation: SimulationSettings | None = None
    seed: NonNegativeInt = 0

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.observation is None) == (self.simulation is None):
            raise ValueError("give one of observation and simulation")
        return self

    def maps(self) -> Maps:
        if self.simulation:
            return simulate(self.simulation)
        own = self.method in METHODS  # another package may take maps that bilc could not
        require = partial(require_limits, lmax=self.lmax) if own else None
        return read_observation(str(self.observation), require)

    def fingerprint(self) -> str:
        """Changes whenever an option or the content of any input file does."""
        if self.observation:
            return fingerprint(self, observation_fingerprint(self.observation))
        return fingerprint(self, sky_stamps(self.simulation.sky if self.simulation else ()))


def run_settings(run: Mapping[str, Any]) -> BlindSettings:
    return parse(BlindSettings, require_plugin(run, "BayesianILC"), "BayesianILC")
