"""Where a route's maps come from."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

from bilc.core.instrument import CalibrationErrors
from bilc.core.maps import Maps
from bilc.io.observation import observation_fingerprint, read_observation
from bilc.runs.run_file import PluginSettings
from bilc.simulation.foregrounds import sky_stamps
from bilc.simulation.settings import SimulationSettings
from bilc.simulation.survey import Simulation
from bilc.support.errors import InputError
from bilc.support.fingerprint import fingerprint
from bilc.support.paths import InputPath


class MapSource(PluginSettings):
    """An observation file or a simulation."""

    observation: InputPath | None = None
    simulation: SimulationSettings | None = None

    def simulator(self) -> Simulation:
        if self.simulation is None:
            raise InputError(f"this needs {self.plugin} to have a simulation")
        return Simulation(self.simulation)

    def later(self, realisations: int) -> Self:
        """The same settings for a later realisation of the simulation."""
        return self.model_copy(update={"simulation": self.simulator().settings.later(realisations)})

    def read(self, require: Callable[[Maps], None] | None) -> Maps:
        if self.observation:
            return read_observation(self.observation, require)
        return self.simulator().maps()

    def content(self) -> Any:
        """What the maps depend on besides the options."""
        if self.observation:
            return observation_fingerprint(self.observation)
        return sky_stamps(self.simulation.sky if self.simulation else ())

    def fingerprint(self) -> str:
        return fingerprint(super().fingerprint(), self.content())


def stated_errors(calibration: object) -> dict[str, Any]:
    """Those that a run's `calibration` gives for all channels, as fields of `Channel`."""
    return calibration.stated_errors() if isinstance(calibration, CalibrationErrors) else {}


def with_errors(maps: Maps, calibration: object) -> Maps:
    errors = stated_errors(calibration)
    return maps.each(lambda item: replace(item, channel=replace(item.channel, **errors)))
