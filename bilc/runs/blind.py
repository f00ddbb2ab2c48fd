"""The blind route, from the options of `BayesianILC` to stored samples and a posterior."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Self

from pydantic import NonNegativeInt, model_validator

from bilc.core.cmb import fiducial_spectra
from bilc.core.maps import Maps
from bilc.ilc.methods import METHODS, MethodSettings, clean
from bilc.ilc.reduce import require_limits
from bilc.ilc.samples import GibbsSamples, from_arrays, to_arrays
from bilc.inference.priors import Priors
from bilc.inference.quadrature import GridPosterior, Likelihood, grid_posterior
from bilc.io.cache import cached
from bilc.io.store import load_arrays, save_arrays
from bilc.runs.run_file import PluginSettings
from bilc.runs.sources import MapSource
from bilc.support.errors import InputError, naming
from bilc.support.random import Streams
from bilc.support.settings import InputPath
from bilc.support.types import Array

_KIND = "Gibbs samples"


class BlindSettings(MethodSettings, MapSource):
    """docs/blind.md defines the keys."""

    plugin = "BayesianILC"
    seed: NonNegativeInt = 0

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.observation is None) == (self.simulation is None):
            raise ValueError("give one of observation and simulation")
        return self

    def maps(self) -> Maps:
        own = self.method in METHODS  # another package may take maps that bilc could not
        return self.read(partial(require_limits, lmax=self.lmax) if own else None)


class StoredSamples(PluginSettings):
    plugin = "BlackwellRao"
    samples: InputPath | None = None


def sample(settings: BlindSettings, maps: Maps) -> GibbsSamples:
    realisation = settings.simulation.realisation if settings.simulation else 0
    rng = Streams(settings.seed, realisation)("gibbs")
    with naming(settings.observation):
        return clean(maps, rng=rng, **settings.model_dump(include=set(MethodSettings.model_fields)))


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
            raise InputError("the input maps have changed since this chain was run")
        return to_arrays(sample(settings, settings.maps()))

    return from_arrays(cached("samples", recorded, compute))


def save_samples(
    path: str | Path, samples: GibbsSamples, settings: Mapping[str, Any] | None = None
) -> None:
    """Write an .npz file that `load_samples` and `BlackwellRao` read."""
    save_arrays(Path(path), _KIND, to_arrays(samples), settings or {})


def load_samples(path: str | Path) -> GibbsSamples:
    return from_arrays(load_arrays(Path(path), _KIND)[0])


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
