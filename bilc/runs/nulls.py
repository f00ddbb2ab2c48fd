"""The null tests of a run, which work on maps that the run itself refuses."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bilc.calibration.nulls import NullTest, e_mode_tests, split_test
from bilc.calibration.report import Report
from bilc.core.cmb import fiducial_spectra
from bilc.core.maps import Maps
from bilc.ilc import checks
from bilc.ilc.calibrate import calibrated_modes, without_bright_sources
from bilc.ilc.e_spectra import channel_spectra
from bilc.ilc.local.nulls import local_nulls
from bilc.ilc.methods import bright_galaxy
from bilc.ilc.recombine import combine
from bilc.ilc.tuning import TUNING
from bilc.io.observation import read_observation
from bilc.parametric.goodness import band_residuals, goodness_of_fit, require_good_fit
from bilc.runs.blind import BlindSettings, sample
from bilc.runs.measure import measure, purified_maps
from bilc.runs.parametric import likelihood_of, run_problem, with_default_cmb
from bilc.runs.run_file import Run
from bilc.runs.spectra_settings import CrossSpectraSettings
from bilc.sphere.harmonics import to_modes
from bilc.support.errors import InputError, UntrustworthyError

_SPLIT_BINS = 3
_WIDE_SURVEY = 0.6  # of the sky


@dataclass(frozen=True, eq=False)
class Nulls:
    """`refusal` is why the run would stop, and is empty if it would not."""

    tests: list[NullTest]
    report: Report
    refusal: str


def nulls_of(run: Run) -> Nulls:
    """Those of the run's route. Bare maps take the one that suits them."""
    if not run.uses(CrossSpectraSettings.plugin):
        return blind_nulls(run.settings(BlindSettings))
    settings = run.settings(CrossSpectraSettings)
    if run.uses(BlindSettings.plugin) and settings.observation:
        maps = read_observation(settings.observation)
        coarse = min(item.grid.lmax for item in maps.channel_maps) < settings.estimation.bins.lmax
        if coarse or maps.mask is None or np.mean(maps.mask > 0) > _WIDE_SURVEY:
            return blind_nulls(run.settings(BlindSettings))
    return spectra_nulls(run, settings)


def _refusal(attempt: Callable[[], object]) -> str:
    try:
        attempt()
    except UntrustworthyError as error:
        return str(error)
    return ""


def blind_nulls(settings: BlindSettings) -> Nulls:
    maps, lmax, calibration = settings.maps(), settings.lmax, settings.calibration is not False
    if lmax > TUNING.wholly_coupled_lmax:
        found = local_nulls(maps, lmax, calibration, bright_galaxy(maps))
    else:
        found = _coupled_nulls(maps, lmax, calibration)
    briefly = settings.model_copy(update={"chains": 2, "steps": 8})
    return Nulls(*found, _refusal(lambda: sample(briefly, maps)))


def _coupled_nulls(given: Maps, lmax: int, calibration: bool) -> tuple[list[NullTest], Report]:
    reduced = without_bright_sources(given, lmax, max(lmax, TUNING.field_lmax))
    maps, data, _ = reduced
    edges = np.unique(np.geomspace(2, data.reach + 1, _SPLIT_BINS + 1).round().astype(int))
    tests = [
        split_test(name, modes, edges, (data.fsky, data.independent_fraction))
        for name, modes in zip(data.names, data.split_modes)
        if len(modes) > 1
    ]
    tests += e_mode_tests(channel_spectra(data), maps.channels)
    found = calibrated_modes(*reduced, calibration, check=False)
    tests += checks.band_residuals(combine(found.data))
    return tests, found.report


def spectra_nulls(run: Run, settings: CrossSpectraSettings) -> Nulls:
    if settings.data:
        raise InputError(f"{run.source}: null tests need maps, not the spectra in {settings.data}")
    estimation, calibration = settings.estimation, settings.treatment[0]
    found = purified_maps(settings.maps(), estimation)
    survey, bins = found.survey, estimation.bins
    edges = np.unique(
        np.linspace(bins.limits[0], bins.edges[bins.kept.stop], _SPLIT_BINS + 1).astype(int)
    )
    available = (2 * bins.centres[0] + 1) * bins.widths[0]
    tests = []
    for channel, modes, own in zip(survey.channels, found.modes, survey.noise.variance_of_channel):
        sky, noise = (
            survey.mode_count(one)[0] / available for one in (None, survey.noise.variances[own])
        )
        tests += (
            [split_test(channel.name, to_modes(modes), edges, (sky, noise))]
            if len(modes) > 1
            else []
        )
    measured = measure(found, estimation, calibration, check=False)[0]
    assert measured.data.with_e
    tests += e_mode_tests(measured.data.with_e, survey.channels)
    likelihood = likelihood_of(measured, settings.model_copy(update={"check_fit": False}))
    problem = run_problem(with_default_cmb(run, likelihood), likelihood, check_fit=False)
    point = goodness_of_fit(likelihood, problem).point
    tests += band_residuals(likelihood, point, fiducial_spectra().bb(point["r"], point["A_lens"]))
    refusal = _refusal(lambda: measure(found, estimation, calibration))
    return Nulls(
        tests, likelihood.report, refusal or _refusal(lambda: require_good_fit(likelihood, problem))
    )
