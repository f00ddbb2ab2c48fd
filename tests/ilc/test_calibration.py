"""Small seeded versions of the campaigns. The bounds are three Monte Carlo errors."""

import numpy as np
import pytest
from scipy.stats import chi2

import bilc
from bilc.core.seds import cmb_sed, dust_sed, sync_sed
from bilc.simulation.settings import SimulationSettings
from bilc.simulation.survey import Simulation
from bilc.sphere.beams import pixel_window
from bilc.sphere.grid import healpix_grid
from bilc.sphere.harmonics import resize, to_modes
from bilc.support.settings import parse


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"r": 0.01, "smoothed_to_arcmin": 540},
        {"r": 0.05, "splits": 2},
        {"r": 0.02, "sky": "embedded_varying"},
        {
            "r": 0.02,
            "sky": "embedded_varying",
            "instrument": "pico21",
            "fsky": 0.7,
            "hits": "satellite",
        },
    ],
)
def test_r_is_unbiased_and_its_error_is_right(summary, edited, settings):
    count, r = 80, settings["r"]
    found = []
    # At lmax 16 the prior of A_lens is part of r's error, so the truth must follow that prior.
    for realisation, a_lens in enumerate(np.linspace(0, 2, 2 * count + 1)[1::2]):
        maps = bilc.simulate_maps(
            seed=5, realisation=realisation, A_lens=a_lens, nside=16, **settings
        )
        found.append(
            summary(edited(maps, depth_uk_arcmin=lambda c: None) if "splits" in settings else maps)
        )
    peaks, sigma = np.array([s.peak for s in found]), np.mean([s.sigma for s in found])
    assert abs(peaks.mean() - r) < 3 * sigma / np.sqrt(count)
    assert abs(peaks.std() / sigma - 1) < 3 / np.sqrt(2 * count)
    assert abs(np.mean([s.lower <= r <= s.upper for s in found]) - 0.68) < 3 * np.sqrt(
        0.68 * 0.32 / count
    )


def test_the_default_survives_the_sky_that_defeats_the_paper(summary):
    maps = bilc.simulate_maps(sky="embedded_varying", r=0.01, seed=1, nside=32)
    printed = bilc.clean(maps, method="paper", steps=200, rng=np.random.default_rng(0))
    printed, default = bilc.r_posterior(printed.likelihood).summary(), summary(maps, 32)
    assert printed.peak - 0.01 > 3 * printed.sigma
    assert abs(default.peak - 0.01) < 2 * default.sigma < 0.01


def test_the_deviation_map_is_the_error_of_the_mean_map():
    sky = Simulation(
        parse(SimulationSettings, {"sky": "embedded_varying", "r": 0.01, "seed": 4}, "")
    )
    maps, truth = sky.maps(), resize(sky.cmb()[1:], 40)
    samples = bilc.clean(maps, lmax=40, rng=np.random.default_rng(0))
    mean, deviation = samples.b_maps(32)
    true_map = healpix_grid(32).synthesis(truth, 0)[0]
    assert np.std((mean - true_map) / deviation) == pytest.approx(1, abs=0.15)
    assert np.corrcoef(samples.mean_sky, to_modes(truth)[0])[0, 1] > 0.7


def test_the_quick_map_is_as_good_as_knowing_the_seds():
    sky = Simulation(parse(SimulationSettings, {"r": 0.01, "seed": 4}, ""))
    found = bilc.cleaned_b_map(sky.maps(), 100)
    truth = healpix_grid(64).synthesis(resize(sky.cmb()[1:], 100), 0)[0]
    assert found @ truth / (truth @ truth) == pytest.approx(1, abs=0.02)
    ghz = np.array([channel.band.centre_ghz for channel in sky.channels])
    seds = np.array([cmb_sed(ghz), dust_sed(ghz, 1.54, 20), sync_sed(ghz, -3)]) / cmb_sed(ghz)
    noise = np.array([channel.sky_noise(100, pixel_window(64, 100)) for channel in sky.channels]).T
    ideal = np.linalg.inv((seds / noise[2:, None]) @ seds.T)[:, 0, 0]
    assert np.var(found - truth) < 1.05 * (2 * np.arange(2, 101) + 1) @ ideal / (4 * np.pi)


@pytest.mark.slow
@pytest.mark.xfail(
    raises=AssertionError, reason="r is low by about a sigma on such skies", strict=True
)
def test_six_bands_on_galaxies_whose_seds_vary_strongly():
    """Constant weights leave up to a hundred times the CMB's power on these."""
    pulls = []
    for seed in range(8, 16):
        galaxy = {"seed": seed, "index_variation": 3}
        maps = bilc.simulate_maps(
            sky="embedded_varying", galaxy=galaxy, r=0.01, seed=seed, nside=32
        )
        samples = bilc.clean(maps, chains=2, steps=8, rng=np.random.default_rng(0))
        found = bilc.r_posterior(samples.likelihood, a_lens=(1, 1)).summary()
        pulls.append((found.mean - 0.01) / found.sigma)
    assert abs(np.mean(pulls)) < 3 / np.sqrt(len(pulls))
    assert np.sum(np.square(pulls)) < chi2.isf(0.003, len(pulls))
