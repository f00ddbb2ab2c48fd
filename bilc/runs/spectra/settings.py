"""The options of `CrossSpectra`. docs/cross-spectra.md defines the keys."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    model_validator,
)

from bilc.io.observation import channel_count, observation_fingerprint
from bilc.parametric.foregrounds import FIDUCIAL
from bilc.power.estimator import Bins
from bilc.runs.run_file import require_plugin
from bilc.runs.template.settings import DelensingSettings
from bilc.simulation.foregrounds import sky_stamps
from bilc.simulation.settings import SimulationSettings
from bilc.support.errors import InputError
from bilc.support.fingerprint import fingerprint
from bilc.support.limits import MAX_BANDPOWERS, MAX_REALISATIONS, MAX_SPECTRA_LMAX
from bilc.support.settings import InputPath, Settings, locate, parse

WEIGHTINGS = ("optimal", "hits", "uniform")


def _path_unless_named(weights: Any) -> Any:
    if weights in WEIGHTINGS:
        return weights
    if not Path(str(weights)).suffix:
        raise ValueError(f"{weights!r} is neither a FITS file nor one of {', '.join(WEIGHTINGS)}")
    return locate(weights)


class FiducialSky(Settings):
    r: NonNegativeFloat = FIDUCIAL["r"]
    A_lens: NonNegativeFloat = FIDUCIAL["A_lens"]
    A_dust: NonNegativeFloat = FIDUCIAL["A_dust"]
    alpha_dust: float = FIDUCIAL["alpha_dust"]
    beta_dust: float = FIDUCIAL["beta_dust"]
    T_dust: Annotated[float, Field(gt=0)] = FIDUCIAL["T_dust"]
    A_sync: NonNegativeFloat = FIDUCIAL["A_sync"]
    alpha_sync: float = FIDUCIAL["alpha_sync"]
    beta_sync: float = FIDUCIAL["beta_sync"]
    epsilon: Annotated[float, Field(ge=-1, le=1)] = FIDUCIAL["epsilon"]


class SpectraSettings(Settings):
    """From maps to bandpowers and their covariance."""

    weights: Annotated[
        Literal["optimal", "hits", "uniform"] | Path, BeforeValidator(_path_unless_named)
    ] = "optimal"
    apodisation_deg: Annotated[float, Field(ge=0, le=45)] = 10.0
    residual_lensing: NonNegativeFloat | None = None
    noise_uk_arcmin: PositiveFloat | None = None
    first_ell: Annotated[int, Field(ge=2)] = 32
    bin_width: Annotated[int, Field(ge=1)] = 10
    n_bins: Annotated[int, Field(ge=1)] = 27
    covariance: Literal["analytic", "simulations"] = "analytic"
    simulations: Annotated[int, Field(ge=1, le=MAX_REALISATIONS)] = 500
    seed: NonNegativeInt = 0
    fiducial: FiducialSky | None = None

    @property
    def bins(self) -> Bins:
        return Bins(self.first_ell, self.bin_width, self.n_bins)

    def require_size(self, n_channel: int) -> None:
        if (size := n_channel * (n_channel + 1) // 2 * self.n_bins) > MAX_BANDPOWERS:
            raise InputError(
                f"{size} bandpowers is above the limit of {MAX_BANDPOWERS}; use fewer, wider bins"
            )

    @model_validator(mode="after")
    def _within_limits(self) -> Self:
        if self.first_ell + self.bin_width * self.n_bins > MAX_SPECTRA_LMAX:
            raise ValueError(f"the bins must end below l = {MAX_SPECTRA_LMAX}")
        return self


class TemplateFiles(Settings):
    """What `bilc template` writes."""

    map: InputPath
    spectrum: InputPath


class CrossSpectraSettings(Settings):
    data: InputPath | None = None
    noise: InputPath | None = None
    fiducial: InputPath | None = None
    observation: InputPath | None = None
    template: TemplateFiles | None = None
    simulation: SimulationSettings | None = None
    lensing: Literal["remapped", "gaussian"] = "remapped"
    delensing: DelensingSettings | None = None
    # cobaya records an empty block as none, and the fingerprint must not change with that.
    spectra: Annotated[SpectraSettings | None, BeforeValidator(lambda block: block or None)] = None
    form: Literal["gaussian", "hl"] = "gaussian"
    moments: bool = True
    check_fit: bool = True
    bands: tuple[str, ...] | None = None
    lmin: NonNegativeFloat | None = None
    lmax: NonNegativeFloat | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (
            sum(source is not None for source in (self.data, self.observation, self.simulation))
            != 1
        ):
            raise ValueError("give exactly one of data, observation and simulation")
        needs = {"noise": "data", "fiducial": "data", "template": "observation"}
        for option, source in (needs | {"delensing": "simulation"}).items():
            if getattr(self, option) is not None and getattr(self, source) is None:
                raise ValueError(f"{option} goes with {source}")
        if self.data and self.spectra:
            raise ValueError("spectra goes with maps; cut a SACC file with bands, lmin and lmax")
        if self.data and self.form == "hl" and not (self.noise and self.fiducial):
            raise ValueError("form: hl needs the SACC files noise and fiducial")
        if self.simulation and self.delensing:
            if self.lensing != "remapped":
                raise ValueError("delensing needs lensing: remapped")
            if self.simulation.frame != "C":
                raise ValueError("delensing needs a simulation with frame: equatorial")
        if self.observation:
            self.estimation.require_size(channel_count(self.observation) + bool(self.template))
        return self

    @property
    def estimation(self) -> SpectraSettings:
        return self.spectra or SpectraSettings()

    def fingerprint(self) -> str:
        """A hash of the options and of the content of every file that they lead to."""
        return fingerprint(self, self.maps_fingerprint())

    def maps_fingerprint(self) -> str:
        """A hash of all that decides the measured spectra."""
        observed = self.observation and observation_fingerprint(self.observation)
        stamps = sky_stamps(self.simulation.sky if self.simulation else ())
        simulated = (self.simulation, stamps, self.lensing, self.delensing)
        return fingerprint(observed, self.template, simulated, self.estimation)


def run_settings(run: Mapping[str, Any]) -> CrossSpectraSettings:
    return parse(CrossSpectraSettings, require_plugin(run, "CrossSpectra"), "CrossSpectra")
