"""The blind route, from the options of `BayesianILC` to stored samples and a posterior."""

from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, NonNegativeInt, model_validator

from bilc.core.cmb import BModeSpectra, fiducial_spectra
from bilc.core.galactic_mask import with_galactic_mask
from bilc.core.instrument import CalibrationErrors
from bilc.core.maps import Maps
from bilc.ilc.methods import METHODS, MethodSettings, clean, require_limits
from bilc.ilc.samples import GibbsSamples, from_arrays, to_arrays
from bilc.ilc.tuning import TUNING
from bilc.inference.priors import Priors
from bilc.inference.quadrature import GridPosterior, Likelihood, grid_posterior
from bilc.io.cache import cached
from bilc.io.store import load_arrays, save_arrays
from bilc.runs.run_file import PluginSettings, Run
from bilc.runs.sources import MapSource, with_errors
from bilc.runs.theory import TheorySettings, load_templates
from bilc.support.errors import InputError, naming
from bilc.support.fingerprint import fingerprint
from bilc.support.paths import InputPath
from bilc.support.random import Streams
from bilc.support.types import Array

_KIND, _FORMAT = "Gibbs samples", 2  # in format 1, a table stood in for the correlations


class BlindSettings(MethodSettings, MapSource):
    """docs/blind.md defines the keys."""

    plugin = "BayesianILC"
    seed: NonNegativeInt = 0
    calibration: bool | CalibrationErrors = True
    galactic_mask: Annotated[float, Field(gt=0, le=1)] | None = None

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.observation is None) == (self.simulation is None):
            raise ValueError("give one of observation and simulation")
        return self

    def fingerprint(self) -> str:
        return fingerprint(super().fingerprint(), TUNING)

    def maps(self) -> Maps:
        own = self.method in METHODS  # another package may take maps that bilc could not
        maps = self.read(partial(require_limits, lmax=self.lmax) if own else None)
        return with_galactic_mask(with_errors(maps, self.calibration).held(), self.galactic_mask)


class StoredSamples(PluginSettings):
    plugin = "BlackwellRao"
    samples: InputPath | None = None


def sample(settings: BlindSettings, maps: Maps) -> GibbsSamples:
    realisation = settings.simulation.realisation if settings.simulation else 0
    rng = Streams(settings.seed, realisation)("gibbs")
    with naming(settings.observation):
        options = settings.model_dump(include=set(MethodSettings.model_fields))
        return clean(maps, rng=rng, calibration=settings.calibration is not False, **options)


def gibbs_samples(settings: BlindSettings) -> GibbsSamples:
    """The samples of a run, from the cache if it has been run before."""
    if settings.method not in METHODS:  # other people's code may change unseen
        return sample(settings, settings.maps())
    return recorded_samples(settings.fingerprint(), lambda: settings)


def recorded_samples(recorded: str, read_settings: Callable[[], BlindSettings]) -> GibbsSamples:
    """The samples of the run with this fingerprint. Its maps are needed only if not cached."""

    def compute() -> dict[str, Array]:
        settings = read_settings()
        if settings.fingerprint() != recorded:
            raise InputError("its maps, or bilc itself, have changed since the chain was run")
        return to_arrays(sample(settings, settings.maps()))

    return from_arrays(cached("samples", recorded, compute))


def save_samples(
    path: str | Path,
    samples: GibbsSamples,
    settings: Mapping[str, Any] | None = None,
    posterior: GridPosterior | None = None,
) -> None:
    """Write an .npz file that `load_samples` and `BlackwellRao` read."""
    parts = vars(posterior) if posterior else {}
    extra = {f"posterior.{name}": np.asarray(value) for name, value in parts.items()}
    save_arrays(Path(path), _KIND, to_arrays(samples) | extra, settings or {}, _FORMAT)


def load_posterior(path: Path) -> GridPosterior | None:
    """The one that was stored with the samples, for the priors of their run file."""
    arrays, names = (
        load_arrays(path, _KIND, _FORMAT)[0],
        [one.name for one in fields(GridPosterior)],
    )
    if "posterior.names" not in arrays:
        return None
    found: dict[str, Any] = {name: arrays[f"posterior.{name}"] for name in names}
    return GridPosterior(**found | {"names": found["names"].tolist()})


def load_samples(path: str | Path) -> GibbsSamples:
    return from_arrays(load_arrays(Path(path), _KIND, _FORMAT)[0])


def r_posterior(
    likelihood: Likelihood,
    *,
    r: tuple[float, float] = (0.0, 1.0),
    a_lens: tuple[float, float] = (0.0, 2.0),
) -> GridPosterior:
    """The posterior for flat priors over the given ranges. Equal ends fix A_lens."""
    from scipy.stats import uniform

    ranges = {"r": r, "A_lens": a_lens}
    free = {name: uniform(low, high - low) for name, (low, high) in ranges.items() if high > low}
    return grid_posterior(likelihood, fiducial_spectra(), Priors(free, {"A_lens": a_lens[0]}))


def run_posterior(run: Run, likelihood: Likelihood) -> tuple[GridPosterior | None, str]:
    """The posterior for the run's priors and spectra, if a grid can give it, and it in words."""
    given = run.blocks.get("params") or {}
    if not given:
        posterior = r_posterior(likelihood)
        return posterior, posterior.summary().in_words()
    cmb: BModeSpectra = fiducial_spectra()
    remark = ", for the fiducial cosmology"
    if run.uses(TheorySettings.plugin):
        cmb, remark = load_templates(run.settings(TheorySettings), likelihood.lmax), ""
    if len(run.blocks.get("likelihood") or {}) > 1:
        remark += ", from these maps alone"
    params = {name: given[name] for name in ("r", "A_lens") if name in given}
    try:
        priors = replace(run, blocks={**run.blocks, "params": params}).priors()
        posterior = grid_posterior(likelihood, cmb, priors)
    except InputError as error:
        return None, f"No r is given here: {error}"
    return posterior, posterior.summary().in_words() + remark
