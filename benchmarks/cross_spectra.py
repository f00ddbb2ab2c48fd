"""The speed of purified spectra, of the likelihood, and of the covariance."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sizes import SMALL_SURVEY, sized
from timing import Row, call_seconds, cpu_seconds

from bilc import forecast, spectra_posterior
from bilc.core.cmb import fiducial_spectra
from bilc.core.components import FIDUCIAL
from bilc.parametric.fiducial import field_amplitudes
from bilc.parametric.likelihood import GaussianLikelihood
from bilc.power.estimator import BandpowerEstimator
from bilc.power.simulated_covariance import FiducialSimulator
from bilc.power.survey import Survey
from bilc.runs.measure import survey_of
from bilc.runs.parametric import build_likelihood
from bilc.runs.run_file import overridden
from bilc.runs.spectra import measured_spectra
from bilc.runs.spectra_settings import CrossSpectraSettings
from bilc.sphere.resolution import analyse
from bilc.support.settings import parse
from bilc.support.types import Reals


def seven_channels(nside: int, **changes: Any) -> CrossSpectraSettings:
    """The six SAT bands and a template, on the real hit maps if they are at hand."""
    simulation = {"instrument": "so_sat_goal", "hits": "so_sat", "frame": "C", "sky": "gaussian"}
    simulation |= {"r": 0, "seed": 1, "nside": nside, "sky_lmax": 512, "splits": 4}
    delensing = {}
    if folder := os.environ.get("BILC_REFERENCE_DATA"):
        simulation["hits"] = delensing["field_hits"] = f"{folder}/so/sat_hits.fits"
        delensing["hits"] = f"{folder}/so/lat_hits.fits.gz"
    options = {"simulation": simulation, "delensing": delensing} | changes
    small = overridden(SMALL_SURVEY, {"delensing": {"lmax": 600}, "spectra": {"simulations": 100}})
    options = overridden(options, sized({}, small))
    return parse(CrossSpectraSettings, options, "benchmark")


def planned(sky: CrossSpectraSettings) -> Survey:
    return survey_of(sky.maps(), sky.estimation)


def fiducial_fields(survey: Survey) -> Reals:
    lmax = survey.estimator.bins.lmax
    return field_amplitudes(survey.channels, FIDUCIAL, survey.template_cl, lmax)


def full_maps(sky: CrossSpectraSettings) -> tuple[Reals, Reals]:
    """Each channel's full map, zero where the weights are, and the weights."""
    *bands, template = sky.maps().channel_maps
    grid = bands[0].grid
    mask = planned(sky).estimator.weights.at(grid.nside)
    template_map = grid.synthesis(analyse(template.load()[0], 2, grid.nside), 2)
    maps = np.array([*(item.load().mean(axis=0) for item in bands), template_map])
    return maps * (mask != 0), mask


def namaster(
    maps: Reals, mask: Reals, estimator: BandpowerEstimator, iterations: int
) -> dict[str, Reals]:
    with tempfile.TemporaryDirectory() as folder:
        given, found = Path(folder, "in.npz"), Path(folder, "out.npz")
        layout = {"beams": estimator.transfers, "edges": estimator.bins.edges}
        np.savez(given, maps=maps, mask=mask, iterations=iterations, **layout)
        script = Path(__file__).with_name("cross_spectra_namaster.py")
        one_thread = os.environ | {"OMP_NUM_THREADS": "1"}
        command = [os.environ["NAMASTER_PYTHON"], script, given, found]
        subprocess.run(command, check=True, env=one_thread)
        return dict(np.load(found))


def _spectra_row(sky: CrossSpectraSettings) -> Row:
    """Without beams NaMaster needs one workspace, which is its fastest case."""
    maps, mask = full_maps(sky)
    given = planned(sky).estimator

    def fresh() -> BandpowerEstimator:
        return BandpowerEstimator(given.weights, given.bins, np.ones(given.transfers.shape))

    def estimate() -> None:
        estimator = fresh()
        estimator.spectra(list(estimator.pure(maps)[:, None]))
        assert estimator.windows.any()

    work, seconds = (
        "EE, EB and BB of 28 pairs, purified, and their windows, Nside 512",
        cpu_seconds(estimate, 2),
    )
    if "NAMASTER_PYTHON" not in os.environ:
        return Row(work, seconds)
    peer = float(namaster(maps, mask, fresh(), iterations=0)["seconds"])
    return Row(work, seconds, "NaMaster, no iterations", peer)


def _call_seconds(likelihood: GaussianLikelihood, point: dict[str, float]) -> float:
    cmb_bb = fiducial_spectra().bb(point["r"], point["A_lens"])
    return call_seconds(lambda: likelihood.chi2(point, cmb_bb))


def _reference_rows(folder: Path) -> Iterator[Row]:
    for work, stem, form, moments in [
        ("BBPower's file, plain", "bbpower/so", "gaussian", False),
        ("BBPower's file, moments", "bbpower/so", "gaussian", True),
        ("BBPower's file, Hamimeche-Lewis", "bbpower/so", "hl", False),
        ("BK15, Hamimeche-Lewis", "bk15/bk15", "hl", False),
    ]:
        files = {part: f"{folder / stem}_{part}.fits" for part in ("data", "noise", "fiducial")}
        settings = parse(CrossSpectraSettings, files | {"form": form, "moments": moments}, work)
        point = json.loads((folder / stem).with_name("chi2.json").read_text())[-1]["params"]
        yield Row(f"Likelihood call: {work}", _call_seconds(build_likelihood(settings), point))


def rows() -> Iterator[Row]:
    yield _spectra_row(seven_channels(512))
    if folder := os.environ.get("BILC_REFERENCE_DATA"):
        yield from _reference_rows(Path(folder))
    sky = seven_channels(256)
    survey, data = planned(sky), measured_spectra(sky).data
    for name, moments in (("plain", False), ("moments", True)):
        seconds = _call_seconds(GaussianLikelihood(data, moments), FIDUCIAL)
        yield Row(f"Likelihood call: 28 spectra, each with its own windows, {name}", seconds)
    quick = partial(spectra_posterior, GaussianLikelihood(data), rng=np.random.default_rng(0))
    yield Row("`spectra_posterior` of those, 13 parameters", cpu_seconds(quick, 3))
    yield Row("`forecast`, 21 bands", cpu_seconds(lambda: forecast("pico21", fsky=0.6), 3))
    amplitudes = fiducial_fields(survey)
    analytic = cpu_seconds(lambda: survey.analytic_covariance(amplitudes, survey.noise), 3)
    yield Row("Analytic covariance of 28 spectra", analytic)
    simulator = FiducialSimulator(survey.estimator, amplitudes, survey.noise)
    rng = np.random.default_rng(0)
    yield Row("One covariance simulation, four splits", cpu_seconds(lambda: simulator(rng=rng), 3))
