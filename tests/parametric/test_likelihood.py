import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm, uniform

from bilc import forecast
from bilc.core.bandpowers import Bandpowers, b_fields, pair_keys
from bilc.core.cmb import BModeSpectra, fiducial_spectra
from bilc.core.components import COMPONENTS, FIDUCIAL
from bilc.core.instrument import Channel
from bilc.core.presets import INSTRUMENTS
from bilc.core.seds import cmb_sed
from bilc.inference.ensemble import WALKERS, walk
from bilc.inference.fit import Problem
from bilc.inference.importance import sample_posterior
from bilc.io.sacc_file import read_matching, read_sacc
from bilc.parametric.fiducial import field_amplitudes
from bilc.parametric.likelihood import GaussianLikelihood, HamimecheLewisLikelihood
from bilc.parametric.model import BandpowerModel
from bilc.parametric.moments import product_spectrum
from bilc.parametric.priors import gentle_problem
from bilc.support.errors import InputError

CMB = fiducial_spectra()
TEXTBOOK = {"calibration": False, "departures": False}
EDGES = np.arange(32, 303, 30)


def reference(folder, stem):
    data = read_sacc(folder / f"{stem}_data.fits")
    extra = [read_matching(folder / f"{stem}_{part}.fits", data) for part in ("noise", "fiducial")]
    return data, extra, np.loadtxt(folder / "cmb_bb.txt").T[1:]


@pytest.mark.parametrize(("name", "stem"), [("bbpower", "so"), ("bk15", "bk15")])
def test_published_codes_give_the_same_chi_square(reference_data, name, stem):
    data, extra, (tensor, lensing) = reference(reference_data / name, stem)
    for case in json.loads((reference_data / name / "chi2.json").read_text()):
        point, moments = case["params"], "B_dust" in case["params"]
        forms = {
            "chi2": GaussianLikelihood(data, moments, **TEXTBOOK),
            "chi2_hl": HamimecheLewisLikelihood(data, *extra, moments, **TEXTBOOK),
        }
        for key in forms.keys() & case.keys():
            found = forms[key].chi2(point, point["r"] * tensor + point["A_lens"] * lensing)
            assert found == pytest.approx(case[key], rel=1e-4, abs=1e-3)


def test_bk15_gives_its_published_limit(reference_data):
    data, extra, templates = reference(reference_data / "bk15", "bk15")
    priors = {"r": uniform(0, 0.5), "A_dust": uniform(0, 15), "A_sync": uniform(0, 50)}
    priors |= {
        "alpha_dust": uniform(-1, 1),
        "alpha_sync": uniform(-1, 1),
        "epsilon": uniform(-1, 2),
    }
    priors |= {"beta_dust": norm(1.59, 0.11), "beta_sync": norm(-3.1, 0.3)}
    likelihood = HamimecheLewisLikelihood(data, *extra, moments=False, calibration=False)
    problem = Problem(likelihood, BModeSpectra(*templates), priors, {"A_lens": 1, "T_dust": 19.6})
    samples = sample_posterior(problem, rng=np.random.default_rng(0), effective_size=2500)
    assert samples.summary().limit_95 == pytest.approx(0.074, abs=0.004)


def ideal_data(sky, template_share=0.0, edges=EDGES):
    """Noise-free SO bandpowers with Knox's covariance for a tenth of the sky."""
    channels, ell = INSTRUMENTS["so_sat_goal"](), np.arange(edges[-1])
    noise = [channel.sky_noise(ell[-1]) for channel in channels]
    template_cl = template_share * CMB.lensing_bb if template_share else None
    if template_share:
        channels, noise = (*channels, Channel("template", None, kind="template")), [*noise, 0 * ell]
    modes = (2 * ell + 1) * ((ell >= edges[:-1, None]) & (ell < edges[1:, None]))
    window, (a, b) = modes / modes.sum(axis=1, keepdims=True), np.triu_indices(len(channels))
    fields = field_amplitudes(channels, sky, template_cl, ell[-1])
    signal = np.einsum("fal,fbl,kl->abk", fields, fields, window)
    total = signal + np.eye(len(channels))[..., None] * (np.array(noise) @ window.T)
    blocks = total[a][:, a] * total[b][:, b] + total[a][:, b] * total[b][:, a]
    covariance = np.einsum("pqk,kl->pkql", blocks, np.diag(10 / modes.sum(axis=1)))
    windows = np.broadcast_to(window, (a.size, *window.shape))
    flat = covariance.reshape(a.size * len(window), -1)
    keys = pair_keys(b_fields([channel.name for channel in channels]))
    return Bandpowers(channels, keys, window @ ell, signal[a, b], windows, flat, template_cl)


def test_the_fiducial_fields_have_the_models_spectra():
    sky = FIDUCIAL | {"r": 0.02, "A_lens": 0.8, "epsilon": -0.4}
    data = ideal_data(sky, template_share=0.6)
    (model,) = BandpowerModel(data)(sky, CMB.bb(0.02, 0.8)[None])
    np.testing.assert_allclose(model, data.values, rtol=1e-9)


def fisher_sigma(data, sky):
    problem = gentle_problem(GaussianLikelihood(data, False, calibration=False)).with_fixed(
        {"A_lens": sky["A_lens"]}
    )
    return problem.covariance(np.array([sky[name] for name in problem.names]))[0, 0] ** 0.5


def test_a_template_is_worth_the_lensing_that_it_traces():
    fainter = FIDUCIAL | {"A_lens": 0.35}
    expected = fisher_sigma(ideal_data(fainter), fainter)
    assert fisher_sigma(ideal_data(FIDUCIAL, 0.65), FIDUCIAL) == pytest.approx(expected, rel=0.01)
    assert expected < 0.7 * fisher_sigma(ideal_data(FIDUCIAL), FIDUCIAL)


def test_the_forecast_is_the_likelihoods_fisher_error():
    found = forecast("so_sat_goal", fsky=0.1, moments=False, calibration=False, free_lensing=False)
    data = ideal_data(FIDUCIAL, edges=np.arange(32, 303, 10))
    assert found == pytest.approx(fisher_sigma(data, FIDUCIAL), rel=1e-3)


def test_importance_sampling_matches_a_grid_through_the_moments_funnel():
    data = ideal_data(FIDUCIAL).select(["093", "145", "280"], lmax=130)
    likelihood = GaussianLikelihood(data, departures=False)
    priors = {"r": uniform(-0.1, 0.2), "B_dust": uniform(0, 10), "gamma_dust": uniform(-4, 2)}
    problem = Problem(likelihood, CMB, priors, FIDUCIAL)
    r, density = np.linspace(-0.02, 0.015, 141), 0
    for gamma in np.linspace(-4, -2, 41)[:-1] + 0.025:
        # The model is linear in r and B_dust, and B_dust is integrated over its logarithm.
        at_zero, slopes = problem.linearised(np.array([0, 0, gamma]))
        b = np.geomspace(1e-7, 10, 300)
        residuals = at_zero + r[:, None, None] * slopes[0] + b[:, None] * slopes[1]
        density += np.exp(-(residuals**2).sum(axis=-1) / 2) @ b
    mean = np.average(r, weights=density)
    sigma = np.average((r - mean) ** 2, weights=density) ** 0.5
    found = sample_posterior(problem, rng=np.random.default_rng(0), effective_size=3000).summary()
    assert found.mean == pytest.approx(mean, abs=0.06 * sigma)
    assert found.sigma == pytest.approx(sigma, rel=0.05)


@pytest.mark.parametrize(("lmax_in", "lmax"), [(8, 8), (9, 4), (9, 7)])
def test_a_product_with_a_dipole_spreads_to_neighbouring_multipoles(lmax_in, lmax):
    cl, dipole, ell = np.arange(lmax_in + 1.0) ** 2 + 1, np.eye(lmax_in + 1)[1], np.arange(lmax + 1)
    padded = np.pad(cl, 1)
    expected = 3 * (ell * padded[ell] + (ell + 1) * padded[ell + 2]) / (4 * np.pi * (2 * ell + 1))
    np.testing.assert_allclose(product_spectrum(cl, dipole, lmax), expected)


def test_order_of_channels_does_not_matter():
    data, point = ideal_data(FIDUCIAL, 0.6), FIDUCIAL | {"A_dust": 27, "B_dust": 0.2}
    shuffled = data.select(list(np.random.default_rng(0).permutation(data.names)))
    found, expected = (GaussianLikelihood(d).chi2(point, CMB.bb(0.01)) for d in (shuffled, data))
    assert found == pytest.approx(expected, rel=1e-5)  # the instrument's fit stops at 1e-6


def test_an_impossible_model_has_no_hamimeche_lewis_likelihood():
    data = ideal_data(FIDUCIAL).select(["093"])
    likelihood = HamimecheLewisLikelihood(data, 0 * data.values, data.values)
    assert likelihood.chi2(FIDUCIAL, CMB.bb(0)) == pytest.approx(0, abs=1e-9)
    assert likelihood.chi2(FIDUCIAL, CMB.bb(-1)) == np.inf


@pytest.mark.parametrize(
    ("cell", "factor", "message"),
    [
        ((10, 10), -1, "definite, first at 027 x 039, l = 7"),
        ((0, 9), 2, "symm"),
        ((0, 0), np.nan, "fin"),
    ],
)
def test_a_bad_covariance_is_refused(cell, factor, message):
    data = ideal_data(FIDUCIAL)
    covariance = data.covariance.copy()
    covariance[cell] *= factor
    with pytest.raises(InputError, match=message):
        GaussianLikelihood(replace(data, covariance=covariance))


def test_marginalising_the_instrument_is_sampling_its_errors():
    """The second posterior has each band's gain and centre as parameters of their own."""
    data = ideal_data(FIDUCIAL).select(["039", "093", "145", "280"], lmax=130)
    stated, errors = GaussianLikelihood(data, False, calibration=False), [f"z{i}" for i in range(8)]

    class Explicit:
        source, lmax, funnels, is_quadratic = "", data.lmax, {}, False
        parameters, cmb = stated.parameters, CMB
        defaults, threads = stated.defaults | dict.fromkeys(errors, 0.0), stated.threads

        def residuals(self, values, cmb_bb):
            gains, shifts = np.split(0.02 * np.hstack([values[name] for name in errors]), 2, axis=1)
            ghz = np.array([channel.band.centre_ghz for channel in data.channels])
            moved = ghz * (1 + shifts)
            tilts = [one.sed(moved, values) / one.sed(ghz, values) for one in COMPONENTS]
            tilts = np.stack(tilts, axis=1) * (cmb_sed(ghz) / cmb_sed(moved))[:, None]
            factors = np.exp(gains[:, data.sides].sum(axis=1))[..., None]
            return stated.misfit(stated.model(values, cmb_bb, tilts) * factors)

    def posterior(likelihood):
        problem, rng = (
            gentle_problem(likelihood).with_fixed({"A_lens": 1}),
            np.random.default_rng(0),
        )
        best = problem.best_fit()
        start = rng.multivariate_normal(best, problem.covariance(best), 8 * WALKERS)
        inside = start[np.isfinite(problem.log_prior(start))]
        return walk(problem.log_posterior, inside[:WALKERS], 4000, rng)[
            :, [0, problem.names.index("beta_dust")]
        ]

    found, wanted = posterior(GaussianLikelihood(data, False)), posterior(Explicit())
    assert found[:, 0].mean() == pytest.approx(wanted[:, 0].mean(), abs=0.15 * wanted[:, 0].std())
    assert found.std(axis=0) == pytest.approx(wanted.std(axis=0), rel=0.1)


def test_decorrelation_within_bands_gives_bbpowers_chi_square(reference_data):
    """Its values are those that `python benchmarks/parametric.py` prints."""
    data, _, (tensor, lensing) = reference(reference_data / "bbpower", "so")
    point = json.loads((reference_data / "bbpower/chi2.json").read_text())[1]["params"]
    names = ["dust", "sync", "dust_band_decorrelation", "sync_band_decorrelation"]
    likelihood = GaussianLikelihood(data, False, False, foregrounds=names)
    for dust, sync, wanted in ((0.99, 1, 224.261556), (0.95, 0.9, 2704.435928)):
        values = point | {"Delta_dust": dust, "Delta_sync": sync}
        assert likelihood.chi2(values, 0.01 * tensor + 0.9 * lensing) == pytest.approx(
            wanted, abs=1e-4
        )
