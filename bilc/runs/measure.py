"""From maps to bandpowers and their covariance."""

from dataclasses import replace
from functools import partial

import numpy as np

from bilc.calibration.aliasing import aliased_amplitude
from bilc.calibration.description import redescribed
from bilc.core.bandpowers import Measurement
from bilc.core.maps import Maps
from bilc.io.cache import cached
from bilc.io.fits import read_weights
from bilc.parametric.fiducial import Fiducial
from bilc.parametric.likelihood import GaussianLikelihood
from bilc.power.mixing import leaked_amplitudes
from bilc.power.noise import NoiseModel
from bilc.power.purified_maps import Purified, purify
from bilc.power.settings import SpectraSettings
from bilc.power.simulated_covariance import FiducialSimulator, require_enough, sample_covariance
from bilc.power.survey import Survey, plan_survey, require_resolution
from bilc.power.weights import galactic_weights
from bilc.support.memory import remembered
from bilc.support.parallel import parallel_map
from bilc.support.paths import InputFile
from bilc.support.progress import progress
from bilc.support.random import Streams
from bilc.support.types import Array, Reals

_SIMULATIONS_PER_TASK = 10
_MOST_E_BANDPOWERS = 3000  # beyond this, their covariance would outweigh all else


def survey_of(maps: Maps, settings: SpectraSettings) -> Survey:
    """A campaign may meet the same few surveys again and again."""
    require_resolution(maps, settings.bins)
    galaxy = galactic_weights(maps, settings)

    def plan() -> Survey:
        path = settings.weights
        own = read_weights(path, maps.frame) if isinstance(path, InputFile) else None
        return plan_survey(maps, settings, own, galaxy)

    return remembered("survey", 8, (maps.description(), settings, galaxy), plan)


def purified_maps(maps: Maps, settings: SpectraSettings) -> Purified:
    return purify(maps.held(), partial(survey_of, settings=settings))


def measure(
    found: Purified, settings: SpectraSettings, calibration: bool = True, check: bool = True
) -> tuple[Measurement, Fiducial, NoiseModel]:
    """The spectra, and the sky and noise of their covariance, which fit unless `settings` fix them.

    With `check`, maps that are not as described raise `UntrustworthyError`.
    """
    if check:
        found.edges.require_unweighted()
    survey, items = found.survey, found.maps.channel_maps
    data, noise_values = survey.bandpowers(found.modes)
    assert data.with_e
    stated = survey.noise.bandpowers(survey.estimator).T
    maps, changes = redescribed(found.maps, data.with_e, stated, check)
    if calibration and changes:
        survey, items = survey_of(maps, settings), maps.channel_maps
        data, noise_values = survey.bandpowers(found.modes)
    assert data.with_e
    notes = found.notes + changes * calibration
    noise = survey.covariance_noise(noise_values, fixed_sky=bool(settings.fiducial))
    leaks = leaked_amplitudes(data.channels, settings.bins.lmax)
    aliased = np.array([aliased_amplitude(item, settings.bins.lmax) for item in items])
    aliasing = survey.expected(aliased[None]).ravel()

    def fields(fiducial: Fiducial) -> tuple[Reals, NoiseModel]:
        amplitudes = fiducial.amplitudes(data)
        if leaks.any():
            amplitudes = np.concatenate([amplitudes, leaks * fiducial.amplitudes(data, "E")])
        return amplitudes, noise.scaled(fiducial.noise_factors)

    def with_aliasing(covariance: Reals) -> Reals:
        """Maps hold all of it or none, as they were binned or synthesised."""
        if aliasing @ (aliasing / covariance.diagonal()) > 0.01:
            covariance += np.outer(aliasing, aliasing)
        return covariance

    def analytic(fiducial: Fiducial) -> Reals:
        return with_aliasing(survey.analytic_covariance(*fields(fiducial)))

    if settings.fiducial:
        fiducial = Fiducial(settings.fiducial)
    else:
        # As departures, any decorrelation gets into the covariance too.
        names = [name for name in settings.foregrounds if not name.endswith("_decorrelation")]
        fit = GaussianLikelihood(
            data, True, calibration, False, foregrounds=names, covariance=analytic
        )
        fiducial = fit.fiducial
    covariance = survey.analytic_covariance(*fields(fiducial))
    if settings.covariance == "simulations":
        samples = simulated_bandpowers(survey, *fields(fiducial), settings)
        covariance = sample_covariance(samples, covariance)
    data = replace(data, covariance=with_aliasing(covariance), notes=notes)
    expected = survey.expected(fiducial.amplitudes(data))
    return Measurement(data, noise_values, expected), fiducial, fields(fiducial)[1]


def measure_maps(
    maps: Maps, settings: SpectraSettings, *options: bool, with_e_covariance: bool = True
) -> Measurement:
    """`options` are those of `measure`. Only files need the covariance of EE and EB."""
    found = purified_maps(maps, settings)
    measured, fiducial, noise = measure(found, settings, *options)
    data = measured.data
    if not with_e_covariance or len(data.e_keys) * data.ell.size > _MOST_E_BANDPOWERS:
        return measured
    e, b = (fiducial.amplitudes(data, mode) for mode in "EB")
    amplitudes = np.concatenate([np.hstack([e, 0 * e]), np.hstack([0 * b, b])])
    modes, channels = data.places(data.e_keys).reshape(2, 2, -1).swapaxes(0, 1)
    covariance = found.survey.analytic_covariance(amplitudes, noise, modes * e.shape[1] + channels)
    return replace(measured, data=replace(data, e_covariance=covariance))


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
