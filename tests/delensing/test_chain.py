"""The whole chain at a reduced size: lensing, observation, estimators, tracers and template."""

import numpy as np
import pytest
from templates import expected, planned, true_and_template

from bilc.delensing.coverage import survey_coverage
from bilc.delensing.template import band_ratio, lensing_bb, predict_spectra
from bilc.runs.template import simulated_template
from bilc.simulation import lensing
from bilc.simulation.footprint import lat_hits, sat_hits
from bilc.simulation.lensing import LensedSky
from bilc.simulation.settings import DelensingSettings
from bilc.sphere.grid import healpix_grid
from bilc.sphere.harmonics import cross_spectra, resize
from bilc.support.errors import InputError
from bilc.support.random import Streams
from bilc.support.settings import parse

LMAX = 800


def weighted_spectra(b_modes, weights):
    grid = healpix_grid(256)
    maps = grid.synthesis(resize(b_modes, 300)[:, None], 0) * weights
    return cross_spectra(grid.quadrature(maps, 0, 300)[:, 0]) / np.mean(weights**2)


@pytest.mark.parametrize(
    ("options", "weights", "tolerance"),
    [
        ({}, sat_hits(256), 0.04),
        ({}, np.ones(12 * 256**2), 0.04),  # half of this lies outside the mask
        ({"tracers": ()}, np.ones(12 * 256**2), 0.08),  # the reconstruction alone
    ],
)
def test_the_template_has_its_predicted_sign_and_spectra(options, weights, tolerance):
    settings, spectra = DelensingSettings(lmax=LMAX, **options), 0
    for realisation in range(2):
        streams = Streams(11, realisation)
        spectra += weighted_spectra(true_and_template(settings, streams, 300), weights) / 2
    auto, cross = expected(planned(settings), weights)
    assert band_ratio(spectra[1, 1], auto, lmax=250) == pytest.approx(1, abs=tolerance)
    assert band_ratio(spectra[0, 1], cross, lmax=250) == pytest.approx(1, abs=tolerance)
    removed = simulated_template(settings, LensedSky(streams, LMAX)).spectrum.under(weights)
    assert band_ratio(2 * spectra[0, 1] - spectra[1, 1], removed, lmax=250) == pytest.approx(
        1, abs=2 * tolerance
    )


def test_wiener_filters_make_auto_and_cross_equal_eq_3():
    plan = planned(DelensingSettings(lmax=LMAX))
    filters, level = plan.filters, plan.coverage.mean_noise_level(plan.field)
    with_kappa = filters.tracers.joint(filters.kappa)[0]
    eq_3 = lensing_bb(
        filters.e_filter * filters.ee, (filters.tracer_weights * with_kappa).sum(0), 300
    )
    predicted = level ** np.arange(4) @ predict_spectra(filters, 300).sum(axis=1)
    np.testing.assert_allclose(predicted, [eq_3, eq_3], rtol=1e-6)


def test_a_template_and_its_sky_are_made_once(monkeypatch):
    first = true_and_template(DelensingSettings(lmax=LMAX), Streams(11), 100)
    monkeypatch.delattr(lensing, "unlensed_sky")
    assert np.array_equal(true_and_template(DelensingSettings(lmax=LMAX), Streams(11), 100), first)


def test_a_mask_full_of_holes_is_refused():
    hits = lat_hits(256)
    hits[np.random.default_rng(0).integers(hits.size, size=20_000)] = 0
    with pytest.raises(InputError, match="inpaint small holes"):
        survey_coverage(hits)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"tracers": ["dust"]}, "tracers"),
        ({"cuts": {"kappa": [500, 20]}}, "kappa: expected"),
        ({"cuts": {"polarisation": [30, 3000]}}, "only the B modes below"),
        ({"lmax": 600, "cuts": {"polarisation": [700, 900]}}, "need an lmax of 701"),
    ],
)
def test_bad_settings(options, cause):
    with pytest.raises(InputError, match=cause):
        parse(DelensingSettings, options, "run")
