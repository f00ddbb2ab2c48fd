"""The options of `CrossSpectra`. docs/cross-spectra.md defines the keys."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeFloat, model_validator

from bilc.core.bandpowers import band_places
from bilc.core.foregrounds import DEFAULT_FOREGROUNDS, own_code
from bilc.core.galactic_mask import with_galactic_mask
from bilc.core.instrument import CalibrationErrors
from bilc.core.lensing_cuts import DEFAULT_LMAX
from bilc.core.maps import Maps
from bilc.io.dataset import Release, is_dataset
from bilc.io.observation import channel_count
from bilc.io.template_file import TemplateFiles, with_template
from bilc.power.settings import Foregrounds, SpectraSettings
from bilc.power.survey import require_resolution
from bilc.runs.sources import MapSource, with_errors
from bilc.runs.template import simulated_template
from bilc.simulation.settings import DelensingSettings
from bilc.simulation.survey import Simulation
from bilc.support.fingerprint import fingerprint
from bilc.support.paths import InputPath


class CrossSpectraSettings(MapSource):
    plugin = "CrossSpectra"
    data: InputPath | None = None
    noise: InputPath | None = None
    fiducial: InputPath | None = None
    template: TemplateFiles | None = None
    lensing: Literal["remapped", "gaussian"] = "remapped"
    delensing: DelensingSettings | None = None
    # cobaya records an empty block as none, and the fingerprint must not change with that.
    spectra: Annotated[SpectraSettings | None, BeforeValidator(lambda block: block or None)] = None
    form: Literal["gaussian", "hl"] | None = None
    foregrounds: Foregrounds = DEFAULT_FOREGROUNDS
    moments: bool = True
    departures: bool = True
    fit_ee: bool = False
    galactic_mask: Annotated[float, Field(gt=0, le=1)] | None = None
    calibration: bool | CalibrationErrors | None = None
    check_fit: bool = True
    bands: tuple[str, ...] | None = None
    lmin: NonNegativeFloat | None = None
    lmax: NonNegativeFloat | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if [self.data, self.observation, self.simulation].count(None) != 2:
            raise ValueError("give exactly one of data, observation and simulation")
        needs = {"noise": "data", "fiducial": "data", "template": "observation"}
        for option, source in (needs | {"delensing": "simulation"}).items():
            if getattr(self, option) is not None and getattr(self, source) is None:
                raise ValueError(f"{option} goes with {source}")
        if self.data and (self.spectra or self.galactic_mask):
            raise ValueError(
                f"{'spectra' if self.spectra else 'galactic_mask'} goes with maps; "
                "cut a SACC file with bands, lmin and lmax"
            )
        if self.release and (self.noise or self.fiducial):
            raise ValueError("a .dataset file names its own noise and fiducial")
        if (
            self.data
            and not self.release
            and self.form == "hl"
            and not (self.noise and self.fiducial)
        ):
            raise ValueError("form: hl needs the SACC files noise and fiducial")
        if self.simulation and self.delensing:
            if self.lensing != "remapped":
                raise ValueError("delensing needs lensing: remapped")
            if self.simulation.frame != "C":
                raise ValueError("delensing needs a simulation with frame: equatorial")
        if self.observation:
            self.estimation.require_size(self._channel_count)
        return self

    @property
    def release(self) -> Release | None:
        return Release(self.data) if self.data and is_dataset(self.data) else None

    @property
    def likelihood_form(self) -> str:
        return self.form or (release.form if (release := self.release) else "gaussian")

    @property
    def treatment(self) -> tuple[bool, bool]:
        """Whether the instrument is uncertain, and whether the data are tested."""
        uncertain = not self.release if self.calibration is None else self.calibration is not False
        return uncertain, self.check_fit

    def content(self) -> Any:
        return release.content() if (release := self.release) else super().content()

    def fingerprint(self) -> str:
        return fingerprint(super().fingerprint(), self.estimation, own_code(self.foregrounds))

    @property
    def estimation(self) -> SpectraSettings:
        given = (self.spectra or SpectraSettings()).suited_to(self._channel_count)
        if "foregrounds" in given.model_fields_set:
            return given
        return given.model_copy(update={"foregrounds": self.foregrounds})

    @property
    def _channel_count(self) -> int:
        if self.observation:
            return channel_count(self.observation) + bool(self.template)
        return len(self.simulation.instrument) + bool(self.delensing) if self.simulation else 0

    def simulator(self) -> Simulation:
        lmax = self.delensing.lmax if self.delensing else DEFAULT_LMAX
        return replace(
            super().simulator(), lensing_lmax=None if self.lensing == "gaussian" else lmax
        )

    def maps(self) -> Maps:
        """The chosen ones of the bands and any lensing template."""
        maps = self._all_maps()
        places = band_places([one.name for one in maps.channels], self.bands, "the maps")
        maps = replace(maps, channel_maps=tuple(maps.channel_maps[i] for i in sorted(places)))
        return with_galactic_mask(with_errors(maps, self.calibration).held(), self.galactic_mask)

    def _all_maps(self) -> Maps:
        if self.delensing:
            simulator = self.simulator()
            template = simulated_template(self.delensing, simulator.lensed_sky)
            return simulator.maps().with_channels(template)
        maps = self.read(partial(require_resolution, bins=self.estimation.bins))
        return with_template(maps, self.template) if self.template else maps

    def maps_fingerprint(self) -> str:
        """A hash of all that decides the measured spectra."""
        simulated = (self.simulation, self.lensing, self.delensing)
        return fingerprint(
            self.content(),
            self.template,
            simulated,
            self.estimation,
            own_code(self.foregrounds),
            self.galactic_mask,
            self.bands,
            self.calibration,
            self.check_fit,
        )
