"""The whole chain at a reduced size: lensing, observation, estimators, tracers and template."""

import numpy as np
import pytest

from bilc.delensing.coverage import survey_coverage
from bilc.delensing.prediction import band_ratio, predict_spectra
from bilc.delensing.template import lensing_bb
from bilc.runs.template import lensed_sky
from bilc.runs.template.lensed_sky import lensed_cmb
from bilc.runs.template.settings import DelensingSettings
from bilc.runs.template.simulated import (
    simulated_survey,
    simulated_template,
    template_spectrum,
)
from bilc.simulation.footprint import lat_hits, sat_hits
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
        template = simulated_template(settings, streams)
        spectra += weighted_spectra(np.array([lensed_cmb(streams, LMAX)[1], template]), weights) / 2
    predicted = simulated_survey(settings).predict(weights)
    assert band_ratio(spectra[1, 1], predicted.auto, lmax=250) == pytest.approx(1, abs=tolerance)
    assert band_ratio(spectra[0, 1], predicted.cross, lmax=250) == pytest.approx(1, abs=tolerance)
    removed = template_spectrum(settings, weights)
    assert band_ratio(2 * spectra[0, 1] - spectra[1, 1], removed, lmax=250) == pytest.approx(
        1, abs=2 * tolerance
    )


def test_wiener_filters_make_auto_and_cross_equal_eq_3():
    survey = simulated_survey(DelensingSettings(lmax=LMAX))
    filters = survey.filters
    with_kappa = filters.tracers.joint(filters.kappa)[0]
    eq_3 = lensing_bb(
        filters.e_filter * filters.ee, (filters.tracer_weights * with_kappa).sum(0), 300
    )
    predicted = predict_spectra(filters, 300, noise_level=survey.noise_level)
    np.testing.assert_allclose([predicted.auto, predicted.cross], [eq_3, eq_3], rtol=1e-6)


def test_a_template_leaves_its_sky_in_the_cache(monkeypatch):
    simulated_template(DelensingSettings(lmax=LMAX), Streams(11))
    monkeypatch.delattr(lensed_sky, "unlensed_sky")
    assert lensed_cmb(Streams(11), LMAX).any()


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
