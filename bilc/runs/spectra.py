"""From maps to bandpowers and their covariance."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bilc.core.bandpowers import Bandpowers, Measurement, SkyField
from bilc.core.instrument import Channel, Kind
from bilc.core.maps import ChannelMap, Maps
from bilc.core.seds import Bandpass
from bilc.core.template_spectrum import TemplateSpectrum
from bilc.io.cache import cached
from bilc.io.fits import read_weights
from bilc.parametric.fiducial import field_amplitudes, fitted_sky
from bilc.power.noise import NoiseModel
from bilc.power.settings import SpectraSettings
from bilc.power.simulated_covariance import FiducialSimulator, require_enough, sample_covariance
from bilc.power.survey import Survey, plan_survey
from bilc.runs.spectra_settings import CrossSpectraSettings
from bilc.support.errors import InputError
from bilc.support.memory import remembered
from bilc.support.parallel import parallel_map
from bilc.support.paths import InputFile
from bilc.support.progress import progress
from bilc.support.random import Streams
from bilc.support.settings import parse
from bilc.support.types import Array, Reals

_STORED = ("ell", "values", "windows", "covariance", "template_cl")
_SIMULATIONS_PER_TASK = 10


def estimate_spectra(maps: Maps, template_cl: Reals | None = None, **options: Any) -> Measurement:
    """All pairs' purified bandpowers. `options` are the keys of a `spectra:` block.

    With `template_cl`, the channel without a band is a lensing template with that spectrum.
    """

    def marked(item: ChannelMap) -> ChannelMap:
        if template_cl is None or item.channel.kind == Kind.BAND:
            return item
        channel = replace(item.channel, kind=Kind.TEMPLATE)
        return replace(item, channel=channel, spectrum=TemplateSpectrum(template_cl))

    maps = replace(maps, channel_maps=tuple(map(marked, maps.channel_maps)))
    if template_cl is not None and not maps.of_kind(Kind.TEMPLATE):
        raise InputError("template_cl needs a channel without a band, for the lensing template")
    return measure(maps, parse(SpectraSettings, options, "spectra"))


def survey_of(maps: Maps, settings: SpectraSettings) -> Survey:
    """A campaign meets the same few surveys again and again."""

    def plan() -> Survey:
        path = settings.weights
        own = read_weights(path, maps.frame) if isinstance(path, InputFile) else None
        return plan_survey(maps, settings, own)

    return remembered("survey", 8, (maps.description(), settings), plan)


def measure(maps: Maps, settings: SpectraSettings) -> Measurement:
    """Unless the settings fix a sky, the covariance is for the sky and the noise that fit."""
    survey = survey_of(maps, settings)
    data, noise_values = survey.bandpowers(maps)
    noise = survey.covariance_noise(noise_values, fixed_sky=bool(settings.fiducial))
    analytic = partial(survey.analytic_covariance, noise=noise)
    sky = settings.fiducial or fitted_sky(data, analytic)
    amplitudes = field_amplitudes(survey.channels, sky, survey.template_cl, settings.bins.lmax)
    covariance = analytic(amplitudes)
    if settings.covariance == "simulations":
        samples = simulated_bandpowers(survey, amplitudes, noise, settings)
        covariance = sample_covariance(samples, covariance)
    data = replace(data, covariance=covariance)
    return Measurement(data, noise_values, survey.expected(amplitudes))


def measured_spectra(settings: CrossSpectraSettings) -> Measurement:
    """The spectra of the settings' observation or simulation, cached."""

    def compute() -> dict[str, Array]:
        return _to_arrays(measure(settings.maps(), settings.estimation))

    return _from_arrays(cached("cross-spectra", settings.maps_fingerprint(), compute))


def simulated_bandpowers(
    survey: Survey, amplitudes: Reals, noise: NoiseModel, settings: SpectraSettings
) -> Reals:
    """(n_simulation, n_pair, n_bin). Each batch is cached, so an interrupted run goes on."""
    estimator, count = survey.estimator, settings.simulations
    require_enough(count, len(estimator.windows))
    simulator = FiducialSimulator(replace(estimator, _purifiers={}), amplitudes, noise)
    tasks = [
        range(start, min(start + _SIMULATIONS_PER_TASK, count))
        for start in range(0, count, _SIMULATIONS_PER_TASK)
    ]
    batches = parallel_map(partial(_batch, simulator, settings.seed), tasks)
    return np.concatenate(list(progress(batches, "covariance simulations", len(tasks))))


def _batch(simulator: FiducialSimulator, seed: int, numbers: range) -> Reals:
    def compute() -> dict[str, Array]:
        samples = [simulator(rng=Streams(seed, number)("covariance")) for number in numbers]
        return {"samples": np.array(samples)}

    return cached("fiducial-bandpowers", (simulator, seed, list(numbers)), compute)["samples"]


def _to_arrays(measured: Measurement) -> dict[str, Array]:
    data = measured.data
    arrays = {name: getattr(data, name) for name in _STORED if getattr(data, name) is not None}
    arrays |= {"noise": measured.noise, "fiducial": measured.fiducial, "keys": np.array(data.keys)}
    arrays["channels"] = np.array([(channel.name, channel.kind) for channel in data.channels])
    for place, channel in enumerate(data.channels):
        if channel.band:
            arrays[f"band {place}"] = np.array([channel.band.ghz, channel.band.transmission])
    return arrays


def _from_arrays(arrays: dict[str, Array]) -> Measurement:
    channels = tuple(
        Channel(name, Bandpass(*arrays[f"band {place}"]) if kind == Kind.BAND else None, kind=kind)
        for place, (name, kind) in enumerate(arrays["channels"].tolist())
    )
    keys = tuple((SkyField(*a), SkyField(*b)) for a, b in arrays["keys"].tolist())
    fields: dict[str, Any] = {name: arrays.get(name) for name in _STORED}
    return Measurement(Bandpowers(channels, keys, **fields), arrays["noise"], arrays["fiducial"])
