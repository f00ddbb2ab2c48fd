"""Above l = 32, on maps that plain healpy made unless a test needs the simulator's sky."""

from dataclasses import replace

import healpy as hp
import numpy as np
import pytest
import sacc
from healpy_maps import Defects, Survey, observe
from scipy.optimize import minimize

import bilc
from bilc.cli import main
from bilc.core.maps import ChannelMap
from bilc.ilc.local.bandpowers import cell_model
from bilc.ilc.local.calibrate import local_data
from bilc.ilc.local.sampling import local_samples
from bilc.inference.posterior import summarise
from bilc.simulation.settings import SimulationSettings
from bilc.simulation.survey import Simulation
from bilc.sphere.grid import healpix_grid
from bilc.sphere.needlets import Band, cosine_filters, variance_patterns
from bilc.sphere.purification import Purifier
from bilc.sphere.taper import apodised_weights
from bilc.support.settings import parse

PATCH = Survey("so_sat_goal", 64, 128, patch=True, sky="gaussian", r=0.05)
SPECTRA = bilc.fiducial_spectra()


def cleaned(maps, **options):
    return bilc.clean(maps, lmax=120, rng=np.random.default_rng(0), **options)


def posterior(maps, **options):
    return bilc.r_posterior(cleaned(maps, **options).likelihood, a_lens=(1, 1)).summary()


@pytest.mark.slow
@pytest.mark.usefixtures("pysm_data")
def test_a_patch_with_red_noise_gives_r_and_bandpowers_with_the_right_errors():
    survey, count, found, chi2 = replace(PATCH, nside=128, lmax=200, sky="d1s1", r=0.02), 30, [], []
    for seed in range(count):
        samples = bilc.clean(
            observe(survey, Defects(), seed), lmax=160, rng=np.random.default_rng(0)
        )
        found.append(bilc.r_posterior(samples.likelihood, a_lens=(1, 1)).summary())
        bandpowers = bilc.cmb_bandpowers(samples)[0]
        excess = bandpowers.values[0] - bandpowers.windows[0] @ SPECTRA.bb(survey.r)[:161]
        chi2.append(excess @ np.linalg.solve(bandpowers.covariance, excess) / excess.size)
    peaks, sigma = np.array([one.peak for one in found]), np.mean([one.sigma for one in found])
    assert abs(peaks.mean() - survey.r) < 3 * sigma / np.sqrt(count)
    assert abs(peaks.std() / sigma - 1) < 3 / np.sqrt(2 * count)
    assert np.mean(chi2) == pytest.approx(1, abs=3 * np.sqrt(2 / (count * excess.size)))
    assert samples.convergence()[0] < 0.05


def test_narrow_beams_on_coarse_pixels():
    """These could alias far more power than lensing has, which must not blur the bandpowers."""
    survey = Survey("pico6", 64, 191, sky="gaussian", r=0.01)
    samples = cleaned(observe(survey, Defects(), 0), chains=2, steps=8)
    found = bilc.r_posterior(samples.likelihood).summary()
    assert abs(found.peak - 0.01) < 3 * found.sigma < 0.01
    bandpowers = bilc.cmb_bandpowers(samples)[0]
    assert bandpowers.covariance[-1, -1] ** 0.5 < 0.2 * bandpowers.values[0, -1]
    with pytest.raises(bilc.UntrustworthyError, match="aliasing"):
        cleaned(observe(survey, Defects(degraded_from=128), 0), chains=2, steps=8)


def test_each_band_may_have_its_own_hit_map():
    """Half of the bands are five times as deep in the north, and the others in the south."""
    settings = {"instrument": "so_sat_goal", "r": 0.02, "seed": 1, "sky_lmax": 128}
    simulation = Simulation(parse(SimulationSettings, settings, ""))
    z, rng = hp.pix2vec(64, np.arange(12 * 64**2))[2], np.random.default_rng(0)
    items = []
    for row, item in enumerate(simulation.maps().channel_maps):
        channel = replace(item.channel, depth_uk_arcmin=10.0, knee=0.0)
        hits = 5 ** (z * (-1) ** row / 2) / np.mean(5 ** (z / 2))
        cmb = [hp.almxfl(one, item.transfer(128)) for one in simulation.cmb()]
        noise = 10 / hp.nside2resol(64, True) * rng.standard_normal((1, 2, z.size)) / np.sqrt(hits)
        items.append(
            ChannelMap.from_array(channel, hp.alm2map_spin(cmb, 64, 2, 128) + noise, hits=hits)
        )
    local = local_data(bilc.Maps(tuple(items)), 120, True, fading=8)
    model, report, tests = cell_model(local, 20)
    assert np.abs(report.offsets["noise"][0]).max() < 0.06 and tests["cell_p_value"] > 0.01
    errors = np.sqrt(np.linalg.inv(model.information(model.best)).diagonal())[: model.places.size]
    wanted = local.modes.windows[model.places] @ SPECTRA.bb(0.02)[:121] / model.units
    assert np.abs((model.best[: wanted.size] - wanted) / errors).max() < 3


def test_the_samples_carry_the_likelihood_of_the_cells():
    """Against the cells' own likelihood, with its nuisances at their best for each spectrum."""
    local = local_data(observe(PATCH, Defects(), 0), 120, True, fading=8)
    model = cell_model(local, 20)[0]
    likelihood = local_samples(local, model, 32, 64, rng=np.random.default_rng(0)).likelihood
    r, ell = np.linspace(0, 0.12, 31), np.arange(121)
    for tilt in (0, 1):
        cl = SPECTRA.lensing_bb[:121] + r[:, None] * SPECTRA.tensor_bb[:121] * (ell / 60) ** tilt
        misfits = [
            minimize(
                lambda x, own=own: -model.log_posterior(np.append(own, x)),
                model.best[own.size :],
                jac=lambda x, own=own: -model.slopes(np.append(own, x))[own.size :],
            ).fun
            for own in cl @ local.modes.windows[model.places].T / model.units
        ]
        wanted = summarise(r, np.exp(min(misfits) - np.array(misfits)))
        found = summarise(r, np.exp(likelihood(cl) - likelihood(cl).max()))
        assert abs(found.mean - wanted.mean) < 0.1 * wanted.sigma
        assert found.sigma == pytest.approx(wanted.sigma, rel=0.05)


@pytest.mark.parametrize(
    "defects",
    [
        Defects(drawn=1.5),
        Defects(angle_deg={"all": 1.5}),
        Defects(depth={"all": 0.05}),
        Defects(filter=(30, 2), stated=True, filters_noise=False),
        Defects(source_jy=1),
    ],
)
def test_an_imperfect_instrument_gives_the_r_of_a_perfect_one(defects):
    pairs = [
        [posterior(observe(PATCH, one, seed)) for one in (defects, Defects())] for seed in range(4)
    ]
    assert abs(np.mean([(found.mean - wanted.mean) / found.sigma for found, wanted in pairs])) < 0.5


@pytest.mark.parametrize(
    ("defects", "cause"),
    [
        (Defects(units=1e-3), "units"),
        (Defects(weighted=True), "multiplied by an apodised mask"),
        (Defects(filter=(50, 2)), "transfer"),
        (Defects(depth={"all": 0.5}), "noise"),
    ],
)
def test_misdescribed_maps_are_refused(defects, cause):
    with pytest.raises(bilc.UntrustworthyError, match=cause):
        cleaned(observe(PATCH, defects, 0))


def test_splits_stand_in_for_stated_noise(edited):
    maps = observe(replace(PATCH, splits=4), Defects(), 0)
    averaged = maps.each(
        lambda item: replace(item, n_splits=1, load=lambda: item.load().mean(0)[None])
    )
    found, wanted = posterior(edited(maps, depth_uk_arcmin=lambda _: None)), posterior(averaged)
    assert abs(found.mean - wanted.mean) < 0.5 * wanted.sigma
    assert found.sigma == pytest.approx(wanted.sigma, rel=0.15)


def test_the_variance_of_pure_needlet_fields_against_simulations():
    grid, rng = healpix_grid(32), np.random.default_rng(0)
    z = hp.pix2vec(32, np.arange(grid.n_pixel))[2]
    taper, variance = apodised_weights(np.ones(12), 1.0 * (z > 0.1), 15), 1.5 + z
    band = Band(cosine_filters([10, 20, 32], 48)[1])
    noise = rng.standard_normal((300, 2, z.size)) * np.sqrt(variance / grid.pixel_area[0])
    fields = band.fields(Purifier(taper.alm, grid, taper.support, 48)(noise)[:, 1])
    wanted = band.variance(variance_patterns(taper.alm, variance[None])[0])
    rings = np.repeat(np.arange(band.grid.nphi.size), band.grid.nphi.astype(int)) // 4
    found, wanted = (np.bincount(rings, one) for one in (np.mean(fields**2, axis=0), wanted))
    assert np.allclose(found, wanted, rtol=0.1, atol=0.01 * wanted.max())


@pytest.fixture(scope="module")
def sky():
    settings = {"instrument": "litebird", "sky": "embedded_varying", "r": 0.01, "seed": 4}
    return Simulation(parse(SimulationSettings, settings | {"sky_lmax": 100}, ""))


def test_the_galactic_mask_keeps_its_share_and_the_faintest_sky(sky):
    maps = sky.maps().held()
    dust = np.hypot(*maps.channel_maps[-1].load()[0])
    latitude = np.abs(hp.pix2vec(64, np.arange(dust.size))[2])
    for fsky in (0.4, 0.7):
        mask = bilc.galactic_mask(maps, fsky)
        assert mask.mean() == pytest.approx(fsky, abs=0.015)
        assert np.mean(dust[mask > 0] ** 2) < np.mean(dust[latitude > 1 - fsky] ** 2)
    north = 1.0 * (np.arange(dust.size) < dust.size // 2)
    within = bilc.galactic_mask(replace(maps, mask=north), 0.3)
    assert within.mean() == pytest.approx(0.3, abs=0.015) and not within[north == 0].any()
    with pytest.raises(bilc.InputError, match="from 0 to 1"):
        bilc.galactic_mask(maps, 60)


def test_what_bilc_clean_writes_with_a_mask(sky, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    maps = sky.maps().held()
    bilc.write_observation(tmp_path / "maps/observation.yaml", maps)
    assert main(["mask", "maps/observation.yaml", "--fsky", "0.7", "-o", "mask.fits"]) == 0
    line = "clean maps/observation.yaml --lmax 100 --galactic-mask 0.7 -o out"
    assert main(line.split()) == 0
    assert main(["plot", "out"]) == 0

    truth = hp.alm2map_spin(sky.cmb(), 128, 2, 100)
    qu = hp.read_map("out/cleaned.fits", (0, 1))
    seen = qu[0] != hp.UNSEEN
    assert 0.55 < seen.mean() < 0.7 and hp.ud_grade(hp.read_map("mask.fits"), 128)[seen].all()
    assert np.std((qu - truth)[:, seen]) < 0.2 * np.std(truth)

    samples = bilc.load_samples("out/samples.npz")
    assert samples.convergence()[0] < 0.05
    file = sacc.Sacc.load_fits("out/bandpowers.fits")
    windows = file.get_bandpower_windows(file.indices("cl_bb"))
    excess = file.mean - SPECTRA.bb(0.01)[windows.values] @ windows.weight
    assert 0.3 < excess @ np.linalg.solve(file.covariance.dense, excess) / excess.size < 2.2
    table = np.loadtxt("out/bandpowers.txt")
    assert np.allclose(table[:, 1], file.mean) and table[:, 3].mean() > 0

    weights = bilc.load_weights("out/weights.npz")
    assert np.allclose(weights.apply(maps, 128), qu, atol=1e-3)
    beams = [item.transfer(100) for item in maps.channel_maps]
    cmb = [
        hp.alm2map_spin([hp.almxfl(one, beam) for one in sky.cmb()], 64, 2, 100) for beam in beams
    ]
    kept = weights.apply(bilc.Maps.from_arrays(cmb, maps.channels), 128, calibrate=False)
    assert np.sum((kept * truth)[:, seen]) / np.sum(np.square(truth)[:, seen]) == pytest.approx(
        1, abs=0.03
    )
    with pytest.raises(bilc.InputError, match="for the channels"):
        weights.apply(replace(maps, channel_maps=maps.channel_maps[1:]))
    with pytest.raises(bilc.InputError, match="lack some of the sky"):
        weights.apply(replace(maps, mask=np.arange(12) % 2))
