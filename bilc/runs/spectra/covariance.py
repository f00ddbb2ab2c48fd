"""From pure B modes to bandpowers with a covariance."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bilc.core.bandpowers import Bandpowers, pair_places, pairs
from bilc.io.cache import cached
from bilc.parametric.fiducial import field_amplitudes, fitted_sky
from bilc.parametric.foregrounds import FIDUCIAL
from bilc.power.noise import NoiseModel
from bilc.power.simulated_covariance import FiducialSimulator, require_enough, sample_covariance
from bilc.runs.spectra.settings import SpectraSettings
from bilc.runs.spectra.survey import Survey
from bilc.support.parallel import parallel_map
from bilc.support.progress import progress
from bilc.support.random import Streams
from bilc.support.types import Array

_SIMULATIONS_PER_TASK = 10
_MOST_FITS = 4


@dataclass(frozen=True, eq=False)
class Measurement:
    """The data, their noise, and the signal for which their covariance was computed."""

    data: Bandpowers
    noise: Array
    fiducial: Array


def measure(survey: Survey, modes: Sequence[Array], settings: SpectraSettings) -> Measurement:
    """`modes` holds each channel's pure B coefficients, as (n_split, n_alm).

    Unless the settings give a fiducial sky, the covariance is that of the sky and the noise that
    fit the data. A fixed one would misstate the errors for any other r, Galaxy or depth.
    """
    estimator, noise = survey.estimator, survey.noise
    values, noise_values = estimator.bandpowers(modes)
    unsplit = noise.n_splits == 1
    autos = np.diag(pair_places(len(modes)))[unsplit]
    noise_values[autos] = noise.bandpowers(estimator)[unsplit]
    values[autos] -= noise_values[autos]
    data = Bandpowers(
        survey.channels, estimator.bins.centres, values, estimator.windows, None, survey.template_cl
    )
    stated = all(channel.has_noise_model for channel in survey.channels if channel.band)
    if settings.fiducial is None or not stated:
        noise = noise.matched(estimator, noise_values)
    sky = _fitted(survey, data, noise) if settings.fiducial is None else dict(settings.fiducial)
    amplitudes = sky_amplitudes(survey, sky)
    covariance = survey.analytic_covariance(amplitudes, noise)
    if settings.covariance == "simulations":
        samples = simulated_bandpowers(survey, amplitudes, noise, settings)
        covariance = sample_covariance(samples, covariance)
    first, second = pairs(len(modes))
    fiducial_cl = (amplitudes[:, first] * amplitudes[:, second]).sum(axis=0)
    fiducial = np.einsum("pbl,pl->pb", estimator.windows, fiducial_cl)
    return Measurement(replace(data, covariance=covariance), noise_values, fiducial)


def sky_amplitudes(survey: Survey, sky: Mapping[str, float]) -> Array:
    return field_amplitudes(survey.channels, sky, survey.template_cl, survey.estimator.bins.lmax)


def _fitted(survey: Survey, data: Bandpowers, noise: NoiseModel) -> Mapping[str, float]:
    """Fit, and fit again with the new covariance while the sky's brightness changes much."""
    sky = FIDUCIAL
    for _ in range(_MOST_FITS):
        covariance = survey.analytic_covariance(sky_amplitudes(survey, sky), noise)
        previous, sky = sky, fitted_sky(replace(data, covariance=covariance), sky)
        del covariance
        if all(sky[name] < 3 * previous[name] for name in ("A_dust", "A_sync")):
            break
    return sky


def simulated_bandpowers(
    survey: Survey, amplitudes: Array, noise: NoiseModel, settings: SpectraSettings
) -> Array:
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


def _batch(simulator: FiducialSimulator, seed: int, numbers: range) -> Array:
    def compute() -> dict[str, Array]:
        samples = [simulator(rng=Streams(seed, number)("covariance")) for number in numbers]
        return {"samples": np.array(samples)}

    return cached("fiducial-bandpowers", (simulator, seed, list(numbers)), compute)["samples"]
