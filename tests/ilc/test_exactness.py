"""The fast results against slow, plain ones."""

import camb
import healpy as hp
import numpy as np
import pytest
from oracles import defined_likelihood, defined_terms, exact_summary, plain_paper_chain
from scipy.interpolate import CubicSpline
from scipy.special import logsumexp

import bilc
from bilc.ilc import paper
from bilc.ilc.coupled import build_model, prepare
from bilc.ilc.denoise_by_position import filter_rows
from bilc.ilc.fit import LAYER, LEAKAGE, LENSING, NOISE, TENSOR
from bilc.ilc.gibbs import Sampler
from bilc.ilc.marginalise import CoupledModes
from bilc.ilc.residual import (
    brightness,
    field_spectrum,
    layer_covariance,
    layer_spectrum,
    residual_covariance,
)
from bilc.ilc.tuning import TUNING
from bilc.inference.posterior import summarise
from bilc.sphere.grid import gauss_legendre_grid
from bilc.sphere.harmonics import from_modes, mode_multipoles, to_modes

SPECTRA = bilc.fiducial_spectra()


@pytest.mark.parametrize(
    ("settings", "tolerance"),
    [
        *(({"r": r}, 0.05) for r in (0, 0.001, 0.01, 0.05)),
        ({"r": 0.01, "sky": "embedded_varying"}, 0.1),
        ({"r": 0.01, "sky": "embedded_varying", "instrument": "pico21", "fsky": 0.7}, 0.1),
    ],
)
def test_blackwell_rao_matches_the_exact_likelihood_for_two_seeds(settings, tolerance):
    maps = bilc.simulate_maps(seed=2, nside=16, **settings)
    runs = [bilc.clean(maps, lmax=16, rng=np.random.default_rng(seed), steps=32) for seed in (0, 1)]
    grids = [bilc.r_posterior(run.likelihood) for run in runs]
    exact = exact_summary(maps, 16, grids[0])
    for found in (grid.summary() for grid in grids):
        assert abs(found.peak - exact.peak) < tolerance * exact.sigma
        assert found.sigma == pytest.approx(exact.sigma, rel=0.03)


@pytest.mark.parametrize("lmax", [32, 40])
def test_a_clean_map_gives_the_textbook_likelihood_for_any_spectrum(lmax):
    """healpy's spectrum in the Wishart form. The spectra tried lie off the template plane."""
    channel = {"frequency_ghz": 150, "fwhm_arcmin": 30, "depth_uk_arcmin": 3}
    maps = bilc.simulate_maps(instrument=[channel], sky="none", r=0.01, seed=3, sky_lmax=128)
    item, ell = maps.channel_maps[0], np.arange(lmax + 1)
    q, u = item.load()[0]
    measured = hp.anafast([0 * q, q, u], lmax=128)[2, : lmax + 1] / item.transfer(lmax) ** 2
    bumps = 1 + np.array([[0], [0.4], [-0.3]]) * np.exp(-((ell / 6) ** 2))
    cl = np.vstack([bumps * SPECTRA.bb(r, a)[: lmax + 1] for r, a in ((0.01, 1), (0.012, 0.95))])
    variance = (cl + item.sky_noise(lmax))[:, 2:]
    wanted = -(np.log(variance) + measured[2:] / variance) @ (ell[2:] + 0.5)
    found = bilc.clean(
        maps, lmax=lmax, method="precleaned", calibration=False, rng=np.random.default_rng(0)
    ).likelihood(cl)
    assert np.allclose(found - found[0], wanted - wanted[0], atol=0.05, rtol=0.03)


def test_needlet_bands_lose_little_of_a_clean_map():
    channel = {"frequency_ghz": 150, "fwhm_arcmin": 60, "depth_uk_arcmin": 3}
    maps = bilc.simulate_maps(instrument=[channel], sky="none", r=0.01, seed=3, sky_lmax=128)
    item, ell, r = maps.channel_maps[0], np.arange(2, 129), np.linspace(0, 0.02, 201)
    q, u = item.load()[0]
    measured = (hp.anafast([0 * q, q, u], lmax=128)[2] / item.transfer(128) ** 2)[2:]
    cl = SPECTRA.bb(r[:, None], 1, 128)
    variance = (cl + item.sky_noise(128))[:, 2:]
    textbook = -(np.log(variance) + measured / variance) @ (ell + 0.5)
    likelihood = bilc.clean(
        maps, lmax=128, method="precleaned", calibration=False, rng=np.random.default_rng(0)
    ).likelihood
    found, wanted = (summarise(r, np.exp(one - one.max())) for one in (likelihood(cl), textbook))
    # An estimate that is 10% wider scatters about the best one by 0.45 sigma.
    assert abs(found.peak - wanted.peak) < 2 / 3 * wanted.sigma
    assert 1 < found.sigma / wanted.sigma < 1.1


def test_gibbs_samples_follow_the_posterior_of_coupled_noisy_modes():
    """Two multipoles, whose posterior can be summed on a grid."""
    rng = np.random.default_rng(0)
    root = rng.standard_normal((12, 12))
    noise = root @ root.T / 6 + 0.05 * np.eye(12)
    data = np.linalg.cholesky(noise + np.eye(12)) @ rng.standard_normal(12)
    sky = CoupledModes(
        np.ones(4), np.linalg.inv(noise), np.linalg.solve(noise, data), np.arange(2, 5)
    )
    draws = Sampler(sky, rng).posterior(64, 300)
    axis = np.geomspace(1e-4, 1e4, 150)
    points = np.stack(np.meshgrid(axis, axis, indexing="ij"), -1)
    covariance = noise + points[..., sky.ell - 2, None] * np.eye(12)
    density = -(np.linalg.slogdet(covariance)[1] + np.linalg.solve(covariance, data) @ data) / 2
    density += np.log(points).sum(-1)
    for i in range(2):
        mass = np.exp(logsumexp(density, axis=1 - i) - logsumexp(density))
        found = np.mean(draws.power[..., i, None] < axis, axis=(0, 1))
        assert np.abs(found - (np.cumsum(mass) - mass / 2)).max() < 0.02


def test_residual_covariance_against_one_transform_a_mode():
    template = np.random.default_rng(0).standard_normal((2, 11**2)) * (mode_multipoles(10) > 1)
    grid = gauss_legendre_grid(TUNING.field_lmax + 16)
    rms = np.sqrt(field_spectrum(10)[mode_multipoles(16)])  # higher l cannot reach l = 6
    fields = grid.synthesis(from_modes(np.diag(rms))[:, None], 0)
    products = fields * grid.synthesis(from_modes(template), 2)
    coupling = to_modes(grid.quadrature(products, 2, 6))[:, 1, 4:]
    wanted = coupling.T @ coupling
    assert np.allclose(
        residual_covariance(template, 6), wanted / wanted.diagonal().mean(), atol=1e-4
    )


def test_layer_covariance_against_one_transform_a_mode():
    template = np.random.default_rng(0).standard_normal((2, 11**2)) * (mode_multipoles(10) > 1)
    grid = gauss_legendre_grid(TUNING.field_lmax + 16)
    shape = brightness(grid.synthesis(from_modes(template), 2), grid, 10)
    alm = from_modes(np.diag(np.sqrt(layer_spectrum(6)[mode_multipoles(16)])))
    fields = grid.synthesis(
        np.vstack([np.stack(pair, 1) for pair in ((alm, 0 * alm), (0 * alm, alm))]), 2
    )
    coupling = to_modes(grid.quadrature(fields * shape, 2, 6))[:, 1, 4:]
    wanted = coupling.T @ coupling
    assert np.allclose(layer_covariance(template, 6), wanted / wanted.diagonal().mean(), atol=1e-4)


def test_masked_covariance_describes_masked_simulations():
    """Leaked E, the CMB and uneven noise, through healpy's transforms, have unit chi-square."""
    channel = {"frequency_ghz": 150, "fwhm_arcmin": 60, "depth_uk_arcmin": 3}
    mask = np.abs(hp.pix2vec(64, np.arange(12 * 64**2))[2]) > 0.3
    mask[np.random.default_rng(0).integers(mask.size, size=100)] = False
    chi2 = []
    for seed in range(12):
        maps = bilc.simulate_maps(
            instrument=[channel], sky="none", r=0.01, seed=seed, hits="satellite"
        )
        item = maps.channel_maps[0]
        if not chi2:
            model = build_model(prepare(bilc.Maps(maps.channel_maps, mask), 16, False))[0]
            inverse = np.linalg.inv(model.covariance(np.where(model.among(TENSOR), 0.01, 1)))
        q, u = item.load()[0] * mask
        alm = hp.almxfl(hp.map2alm([0 * q, q, u], 16, iter=0)[2], 1 / item.transfer(16))
        data = model.geometry.compress(to_modes(alm)[4:])
        chi2.append(data @ inverse @ data / data.size)
    assert np.trace(model.terms[LEAKAGE]) > np.trace(model.terms[LENSING])
    assert np.mean(chi2) == pytest.approx(1, abs=3 * np.sqrt(2 / (12 * data.size)))


def test_a_masked_model_has_the_covariance_and_the_posterior_of_its_definition():
    settings = {"sky": "embedded_varying", "nside": 16, "fsky": 0.7, "hits": "satellite"}
    maps = bilc.simulate_maps(instrument="pico21", r=0.05, seed=2, **settings)
    model, denoised, _ = build_model(prepare(maps, 16, False))
    rows = {name: row for name, row in model.residual_rows.items() if name != LAYER}
    filtered = filter_rows(denoised.combinations, model.geometry)
    templates = {name: filtered.templates[row][0] for name, row in rows.items()}
    defined = defined_terms(maps, 16, model.geometry.basis, templates)
    found = model.terms | {NOISE: model.geometry.noise}
    assert rows and defined.keys() == {TENSOR, LENSING, NOISE, LEAKAGE, *rows}
    for name, wanted in defined.items():
        assert np.linalg.norm(found[name] - wanted) < 0.02 * np.linalg.norm(wanted), name

    channel = {"frequency_ghz": 150, "fwhm_arcmin": 60, "depth_uk_arcmin": 10}
    maps = bilc.simulate_maps(instrument=[channel], r=0.05, seed=2, **settings | {"sky": "none"})
    samples = bilc.clean(
        maps, lmax=16, method="precleaned", calibration=False, rng=np.random.default_rng(0)
    )
    defined = defined_likelihood(maps, 16, build_model(prepare(maps, 16, False))[0].geometry.basis)
    ell, tensors, lensing = np.arange(17.0), SPECTRA.tensor_bb[:17], SPECTRA.lensing_bb[:17]
    taus = np.array([0.02, 0.04, 0.054, 0.07, 0.1])
    with_tau = CubicSpline(taus, [tensors_for(tau) for tau in taus])
    families = {
        "r": ((0, 0.4), lambda r: r * tensors),
        "tau": ((0.02, 0.1), lambda tau: 0.05 * with_tau(tau[:, 0])),
        "tilt": ((-2, 2), lambda tilt: 0.05 * tensors * (np.maximum(ell, 1) / 8) ** tilt),
        "bump": ((0, 8), lambda size: 0.05 * tensors * (1 + size * np.exp(-((ell - 11) ** 2) / 8))),
    }
    for name, (ends, spectra) in families.items():
        values = np.linspace(*ends, 101)
        cl = lensing + spectra(values[:, None])
        found, wanted = (
            summarise(values, np.exp(one - one.max()))
            for one in (samples.likelihood(cl), defined(cl))
        )
        assert abs(found.peak - wanted.peak) < 0.1 * wanted.sigma, name
        assert found.sigma == pytest.approx(wanted.sigma, rel=0.1), name


def tensors_for(tau):
    """CAMB's tensor BB at r = 1, up to l = 16."""
    given = camb.set_params(H0=67.4, ombh2=0.0224, omch2=0.12, tau=tau, As=2.1e-9, r=1, nt=0)
    given.WantTensors, given.WantScalars, given.DoLensing = True, False, False
    given.max_l_tensor, given.max_eta_k_tensor = 60, 400
    return camb.get_results(given).get_tensor_cls(16, "muK", raw_cl=True)[:, 2]


def test_the_paper_method_follows_a_plain_loop_step_by_step():
    maps = bilc.simulate_maps(r=0.01, seed=1, nside=16, smoothed_to_arcmin=540)
    samples = bilc.clean(
        maps, lmax=24, method="paper", chains=2, steps=80, rng=np.random.default_rng(0)
    )
    assert paper._run_chain.signatures, "the kernel must be the compiled one that users run"
    cl, sky = samples.cl[0, :, 2:], samples.sky_cl[0, :, 2:]
    chi2 = (2 * np.arange(2, 25) + 1) * sky / cl
    assert np.allclose(plain_paper_chain(maps, 24, cl[0], chi2[1:]), cl[1:], rtol=2e-3)
    assert np.allclose(chi2.mean(axis=0), 2 * np.arange(2, 25) - 1, rtol=0.15, atol=1.5)
    theory, half = SPECTRA.bb(0.012, 0.9)[2:25], np.arange(2, 25) + 0.5
    ratio = samples.cl[..., 2:] / theory
    printed = logsumexp(-(ratio - np.log(ratio) - 1) @ half) - np.log(ratio[..., 0].size)
    assert samples.likelihood(SPECTRA.bb(0.012, 0.9)) == pytest.approx(printed, abs=1e-3)
