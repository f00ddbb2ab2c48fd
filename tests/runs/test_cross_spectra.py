"""The cross-spectrum route from maps to cobaya, at Nside 64."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from cobaya.log import LoggedError
from cobaya.model import get_model

import bilc
from bilc.campaign.file import Case
from bilc.cli import main
from bilc.cli.forecast import forecast_command
from bilc.cli.spectra import spectra_command
from bilc.core.cmb import fiducial_spectra
from bilc.core.components import FIDUCIAL
from bilc.core.seds import cmb_sed
from bilc.io.fits_writer import write_map
from bilc.io.observation_writer import write_observation
from bilc.io.yaml_file import read_yaml, write_yaml
from bilc.plots.spectra import plot_run
from bilc.plots.spectra_campaign import campaign_figures
from bilc.runs.forecast import forecast
from bilc.runs.parametric import build_likelihood, run_problem
from bilc.runs.run_file import Run, overridden
from bilc.runs.spectra import estimate_spectra
from bilc.runs.spectra_settings import CrossSpectraSettings
from bilc.simulation.footprint import sat_hits
from bilc.support.errors import InputError

YAML = Path(__file__).parents[2] / "yaml"
PLUGIN = "cobaya_plugins.CrossSpectra"
BINS = {"bin_width": 15, "n_bins": 4}
POINT = FIDUCIAL | {"r": 0.012, "A_lens": 0.9, "epsilon": 0.1}


def small_run(name="so_r", **options):
    small = {"simulation": {"nside": 64, "sky_lmax": 128, "splits": 2}, "spectra": BINS}
    small |= {"lensing": "gaussian"} if name == "so_r" else {"delensing": {"lmax": 600}}
    changes = {"likelihood": {PLUGIN: overridden(small, options)}}
    return overridden(read_yaml(YAML / f"{name}.yaml"), changes)


def with_options(**options):
    return small_run() | {"likelihood": {PLUGIN: options}}


def run_settings(run):
    return Run(run).settings(CrossSpectraSettings)


def realise(run, number):
    return Case("", Run(run), 1).realise(number)


def chi2(run):
    return build_likelihood(run_settings(run)).chi2(POINT, fiducial_spectra().bb(0.012, 0.9))


def cobaya_chi2(run):
    model = get_model({key: run[key] for key in ("theory", "likelihood", "params")})
    point = {name: POINT[name] for name in model.parameterization.sampled_params()}
    return -2 * model.loglike(point, return_derived=False)


@pytest.mark.slow
def test_r_is_recovered_with_honest_errors():
    run = small_run(simulation={"r": 0.03}, moments=False)
    outcomes = [realise(run, number) for number in range(40)]
    pulls = np.array([(found.summary.mean - 0.03) / found.summary.sigma for found in outcomes])
    assert abs(pulls.mean()) < 3 / 40**0.5
    assert pulls.std() == pytest.approx(1, abs=0.3)
    assert np.mean([found.extras["chi2"] for found in outcomes]) == pytest.approx(84 - 9, rel=0.1)


def test_noise_is_removed_without_splits():
    run = small_run(simulation={"splits": 1}, moments=False)
    assert np.mean([realise(run, n).extras["chi2"] for n in range(5)]) == pytest.approx(
        75, rel=0.25
    )


@pytest.mark.parametrize("form", ["gaussian", "hl"])
def test_files_and_cobaya_give_the_simulations_chi_square(tmp_path, form):
    run = small_run(form=form, bands=["225", "093", "039"], lmax=70)
    write_yaml(tmp_path / "run.yaml", run)
    spectra_command(tmp_path / "run.yaml", tmp_path / "bb.fits")
    files = {part: str(tmp_path / f"bb_{part}.fits") for part in ("noise", "fiducial")}
    from_files = with_options(
        data=str(tmp_path / "bb.fits"), form=form, bands=["039", "093", "225"], lmax=70, **files
    )
    assert cobaya_chi2(from_files) == pytest.approx(chi2(run), rel=1e-6)


def test_simulated_files_give_the_r_of_the_simulation_block(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    simulated = small_run("so_delensed")
    write_yaml(tmp_path / "run.yaml", simulated)
    assert main(["simulate", "run.yaml", "-o", "maps"]) == 0
    assert main(["template", "maps/lensing/template.yaml", "-o", "template.fits"]) == 0
    template = {"map": "template.fits", "spectrum": "template.spectrum.txt"}
    options = {"observation": "maps/observation.yaml", "template": template, "spectra": BINS}
    results = []
    for run in (simulated, simulated | {"likelihood": {PLUGIN: options}}):
        likelihood = build_likelihood(run_settings(run))
        assert len(likelihood.data.values) == 28
        problem = run_problem(Run(run), likelihood)
        best = problem.best_fit()
        place = problem.names.index("r")
        results.append((best[place], problem.covariance(best)[place, place] ** 0.5))
    (wanted, sigma), (found, found_sigma) = results
    assert found == pytest.approx(wanted, abs=0.01 * sigma)
    assert found_sigma == pytest.approx(sigma, rel=0.01)


def test_a_template_given_as_a_channel_without_a_band():
    maps = run_settings(small_run("so_delensed")).maps()
    wanted = estimate_spectra(maps, **BINS, residual_lensing=0.5).data
    (qu,) = maps.channel_maps[-1].load()
    plain = bilc.Maps.from_arrays([qu], [bilc.Channel("mine", None)], pixel_window=False)
    maps = replace(maps, channel_maps=maps.channel_maps[:-1] + plain.channel_maps)
    found = estimate_spectra(maps, wanted.template_cl, **BINS, residual_lensing=0.5).data
    np.testing.assert_allclose(found.covariance, wanted.covariance, rtol=1e-5)
    with pytest.raises(InputError, match="come with its spectrum"):
        estimate_spectra(maps, **BINS)


def test_a_campaign_with_the_template_has_smaller_errors_and_draws_its_figures(tmp_path):
    runs = {
        "plain": overridden(
            small_run(lensing="gaussian", moments=False), {"params": {"A_lens": 1}}
        ),
        "$delensed_": small_run("so_delensed", moments=False),
        "hits": small_run("so_delensed", moments=False, spectra={"weights": "hits"}),
    }
    outcomes = {case: [realise(run, 0)] for case, run in runs.items()}
    delensed = outcomes["$delensed_"][0]
    assert delensed.summary.sigma < 0.95 * outcomes["plain"][0].summary.sigma
    assert delensed.extras["chi2"] < 1.4 * 112
    campaign_figures(outcomes, tmp_path)
    drawn = {path.name for path in tmp_path.glob("*.png")}
    assert drawn == {"template_maps.png", "weightings.png", "delensing.png"}


def test_the_plot_reports_the_chi_square(tmp_path):
    run = small_run(bands=["093", "145"])
    assert f"{chi2(run):.1f}" in plot_run(Run(run), POINT, tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {
        "spectra.png",
        "residuals.png",
        "cmb.png",
        "cmb.fits",
    }


def test_the_simulated_covariance_is_near_the_analytic_one():
    maps = run_settings(small_run()).maps()
    maps = replace(maps, channel_maps=maps.channel_maps[2:3])
    variances = [
        np.diag(estimate_spectra(maps, **run["likelihood"][PLUGIN]["spectra"]).data.covariance)
        for run in (
            small_run(),
            small_run(spectra={"covariance": "simulations", "simulations": 60}),
        )
    ]
    assert np.mean(variances[1] / variances[0]) == pytest.approx(1, abs=0.3)


def test_cobaya_needs_only_r_and_drops_the_moments_parameters():
    run = small_run(moments=False) | {"params": {"r": {"prior": [0, 1]}}}
    model = get_model({key: run[key] for key in ("theory", "likelihood", "params")})
    assert len(model.parameterization.sampled_params()) == 8
    expected = build_likelihood(run_settings(run)).chi2(
        POINT | {"A_lens": 1}, fiducial_spectra().bb(0.012)
    )
    assert cobaya_chi2(run) == pytest.approx(expected)


def test_a_chain_starts_at_the_best_fit_within_the_users_priors():
    run = overridden(
        small_run(check_fit=False), {"params": {"A_sync": {"prior": {"min": 50, "max": 60}}}}
    )
    model = get_model({key: run[key] for key in ("theory", "likelihood", "params")})
    start = model.prior.reference(100, random_state=np.random.default_rng(0))
    assert 50 < dict(zip(model.prior.params, start))["A_sync"] < 53
    model = get_model({key: small_run()[key] for key in ("theory", "likelihood", "params")})
    start = model.prior.reference(100, random_state=np.random.default_rng(0))
    assert -2 * model.loglike(start, return_derived=False) < 300


def test_a_lens_is_shared_with_blackwell_rao():
    simulation = {"instrument": "pico6", "sky": "none", "r": 0.01, "seed": 2, "nside": 16}
    blind = {"simulation": simulation, "lmax": 16, "steps": 200}
    run = overridden(
        small_run(),
        {
            "theory": {"cobaya_plugins.BayesianILC": blind},
            "likelihood": {"cobaya_plugins.BlackwellRao": None},
        },
    )
    model = get_model({key: run[key] for key in ("theory", "likelihood", "params")})
    point = {name: POINT[name] for name in model.parameterization.sampled_params()}
    first, second = (
        model.loglikes(point | {"A_lens": a_lens}, return_derived=False) for a_lens in (0.9, 1.1)
    )
    assert -2 * first[0] == pytest.approx(chi2(small_run()))
    assert np.all(first != second)


def test_camb_gives_the_templates_chi_square():
    from bilc.core.cmb import FIDUCIAL_COSMOLOGY

    run = small_run()
    with_camb = run | {"theory": {"camb": None}, "params": run["params"] | FIDUCIAL_COSMOLOGY}
    assert cobaya_chi2(with_camb) == pytest.approx(cobaya_chi2(run), abs=0.3)


def test_a_hard_edge_is_refused(tmp_path):
    write_map(tmp_path / "hard.fits", {"W": 1.0 * (sat_hits(64) > 0.2)}, frame="C", unit=None)
    with pytest.raises(InputError, match=r"hard\.fits: the weights have too hard an edge"):
        chi2(small_run(spectra={"weights": str(tmp_path / "hard.fits")}))
    with pytest.raises(LoggedError, match="apodise over more degrees"):
        cobaya_chi2(small_run(spectra={"weights": "uniform", "apodisation_deg": 0}))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": __file__}, "exactly one of"),
        ({"spectra": {"weights": "best"}}, "one of optimal, hits, uniform"),
        ({"spectra": {"n_bins": 27}}, "above 2 Nside"),
        ({"spectra": {"bin_width": 1, "n_bins": 50, "weights": "hits"}}, "too narrow"),
        ({"moment": False}, "did you mean 'moments'"),
        ({"bands": [93]}, "only 027, 039"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        chi2(small_run(**options))


def test_spectra_never_replace_a_map(tmp_path):
    write_yaml(tmp_path / "run.yaml", small_run())
    write_map(tmp_path / "map.fits", {"W": np.ones(12)}, frame="C")
    before = (tmp_path / "map.fits").read_bytes()
    with pytest.raises(InputError, match="not as bilc wrote it"):
        spectra_command(tmp_path / "run.yaml", tmp_path / "map.fits")
    assert (tmp_path / "map.fits").read_bytes() == before


def test_forecasts_scale_as_they_must():
    plain = {"moments": False, "calibration": False}
    assert forecast("litebird", fsky=0.05, **plain) == pytest.approx(
        2 * forecast("litebird", fsky=0.2, **plain), rel=0.01
    )
    text = forecast_command("so_sat_goal", fsky=0.1, r=0, residual_lensing=1, moments=True)
    assert f"{forecast('so_sat_goal', fsky=0.1):.2g} with A_lens free" in text
    with pytest.raises(InputError, match="fsky"):
        forecast("pico21", fsky=10)


@pytest.mark.slow
def test_forecasts_agree_with_runs_on_simulated_maps():
    run = overridden(
        read_yaml(YAML / "so_r.yaml"),
        {"likelihood": {PLUGIN: {"lensing": "gaussian", "simulation": {"nside": 256}}}},
    )
    wanted = realise(run, 0).summary.sigma
    assert forecast("so_sat_goal", hits="so_sat", r=0.01) == pytest.approx(wanted, rel=0.25)


def changed_band(maps, place, factor):
    items = list(maps.channel_maps)
    items[place] = replace(items[place], load=lambda: factor * maps.channel_maps[place].load())
    return replace(maps, channel_maps=tuple(items))


def test_a_band_in_the_wrong_units_is_refused(tmp_path):
    maps = run_settings(small_run()).maps()
    write_observation(tmp_path / "maps.yaml", changed_band(maps, 4, cmb_sed(225.0)))
    options = {"observation": str(tmp_path / "maps.yaml"), "spectra": BINS}
    with pytest.raises(
        bilc.UntrustworthyError, match=r"0\.3\d? times .* channel 225. Check the units"
    ):
        chi2(with_options(**options))
    assert chi2(with_options(**options, check_fit=False, calibration=False)) > 1000
    assert chi2(with_options(**options, bands=["027", "039", "093", "145", "280"])) < 200


def test_the_fit_test_uses_the_runs_own_priors():
    run = overridden(small_run(), {"params": {"A_sync": {"prior": {"min": 50, "max": 60}}}})
    with pytest.raises(LoggedError, match="no sky of the model fits"):
        cobaya_chi2(run)
    assert "no sky of the model fits" in realise(run, 0).refusal


def deep_bands(sky, moments=True):
    """Foregrounds outshine the noise by 1e7 in power, and the covariance spans its square."""
    bands = [
        {"frequency_ghz": ghz, "fwhm_arcmin": 10, "depth_uk_arcmin": 4}
        for ghz in (25, 40, 70, 100, 140, 220, 400, 450, 500, 550)
    ]
    maps = bilc.simulate_maps(instrument=bands, sky=sky, r=0.01, seed=1, sky_lmax=128)
    return bilc.GaussianLikelihood(estimate_spectra(maps, **BINS).data, moments)


@pytest.mark.parametrize("sky", ["embedded", "embedded_varying"])
def test_a_bright_unmasked_galaxy_is_fitted_by_the_default_model(sky):
    found = bilc.spectra_posterior(
        deep_bands(sky), rng=np.random.default_rng(0), A_lens=1
    ).summary()
    assert abs(found.mean - 0.01) < 3 * found.sigma < 0.01


def test_the_plain_model_is_refused_where_seds_vary():
    with pytest.raises(bilc.UntrustworthyError, match="turn on moments"):
        bilc.spectra_posterior(deep_bands("embedded_varying", False), rng=np.random.default_rng(0))


def test_moments_and_ee_are_sampled_on_request():
    run = small_run(departures=False, fit_ee=True)
    model = get_model({key: run[key] for key in ("theory", "likelihood", "params")})
    point = POINT | {"A_dust_EE": 56, "alpha_dust_EE": -0.32, "A_sync_EE": 3.2}
    point |= {"alpha_sync_EE": -0.7, "epsilon_EE": 0, "epsilon": 0}
    assert model.parameterization.sampled_params().keys() == point.keys() - {"T_dust"}
    del point["T_dust"]
    assert -2 * model.loglike(point, return_derived=False) == pytest.approx(2 * 84, rel=0.4)


def test_changed_pysm_templates_are_not_served_from_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PYSM_LOCAL_DATA", str(tmp_path))
    settings = run_settings(small_run(simulation={"sky": "d0"}))
    before = settings.maps_fingerprint()
    (tmp_path / "dust.fits").write_text("new")
    assert settings.maps_fingerprint() != before


def test_both_forms_agree_on_r_with_moments_and_bandpasses():
    gaussian, hl = (
        realise(small_run(form=form, simulation={"bandwidth": 0.25}), 0).summary
        for form in ("gaussian", "hl")
    )
    assert hl.mean == pytest.approx(gaussian.mean, abs=0.5 * gaussian.sigma)
    assert hl.sigma == pytest.approx(gaussian.sigma, rel=0.2)


def test_empty_blocks_mean_the_same_after_cobaya_has_dropped_them():
    run = with_options(simulation={"r": 0, "seed": 1})
    empty = with_options(simulation={"r": 0, "seed": 1}, spectra={})
    assert run_settings(empty).fingerprint() == run_settings(run).fingerprint()
    with pytest.raises(LoggedError, match="empty delensing block"):
        cobaya_chi2(small_run(delensing={}))
