from urllib.error import URLError

import healpy as hp
import numpy as np
import pytest
from scipy.stats import kurtosis

import bilc
from bilc.core.seds import Bandpass, cmb_sed
from bilc.simulation.pysm import pysm_emission
from bilc.simulation.settings import SimulationSettings
from bilc.simulation.survey import Simulation
from bilc.sphere.grid import healpix_grid
from bilc.sphere.harmonics import cross_spectra
from bilc.sphere.resolution import analyse
from bilc.support.settings import parse

PIVOTS = [{"frequency_ghz": ghz, "fwhm_arcmin": 0, "depth_uk_arcmin": 1} for ghz in (23, 353)]


def simulation(**settings):
    return Simulation(
        parse(SimulationSettings, {"r": 0, "seed": 0, "nside": 32} | settings, "test")
    )


def test_noise_has_the_stated_depth_in_every_part_of_the_sky():
    item = bilc.simulate_maps(r=0, seed=0, nside=32, splits=2, hits="satellite").channel_maps[0]
    noise = np.subtract(*item.load()) / 2 * np.sqrt(item.hits)
    power = cross_spectra(analyse(noise, 2, 64))[1, 1, 20:].mean()
    assert power == pytest.approx(np.radians(2.09 / 60) ** 2, rel=0.07)


def test_a_change_of_sky_keeps_the_cmb_and_the_noise():
    first, second = (simulation(sky=sky) for sky in ("none", "embedded"))
    maps = [s.maps().channel_maps[0] for s in (first, second)]
    difference = analyse(maps[1].load()[0] - maps[0].load()[0], 2, 32)
    wanted = cross_spectra(second.foregrounds()[0])[1, 1, 2:33] * maps[0].transfer(32)[2:] ** 2
    assert np.allclose(cross_spectra(difference)[1, 1, 2:], wanted, rtol=0.01)


def test_the_embedded_galaxy_has_a_bright_plane_and_realistic_power():
    alm = simulation(instrument=PIVOTS, nside=64).foregrounds()
    height = np.abs(hp.pix2vec(64, np.arange(12 * 64**2))[2])
    window = np.clip((height - 0.5) / 0.15, 0, 1)
    for (q, u), (low, high) in zip(healpix_grid(64).synthesis(alm, 2), [(0.8, 4), (10, 50)]):
        assert q[height < 0.05].std() > 5 * q[height > 0.7].std()
        assert kurtosis(q) > 5
        cl = hp.anafast([0 * q, q * window, u * window], lmax=90)[2] / np.mean(window**2)
        assert low < cl[70:].mean() * 80 * 81 / (2 * np.pi) < high


@pytest.mark.parametrize(("sky", "components"), [("embedded", 2), ("embedded_varying", 6)])
def test_only_varying_seds_raise_the_rank(sky, components):
    singular = np.linalg.svd(simulation(sky=sky, nside=8).foregrounds()[:, 1], compute_uv=False)
    assert np.sum(singular > 1e-11 * singular[0]) == components


def test_bandpass_integration_matches_pysm(pysm_data):
    import pysm3

    band = Bandpass(np.linspace(190, 260, 15), np.hanning(15) + 1e-8)  # PySM drops zeros
    found = pysm_emission("d1", np.random.default_rng(0)).band_alm([band], 16)[0]
    sky = pysm3.Sky(nside=256, preset_strings=["d1"], output_unit="uK_CMB")
    wanted = hp.map2alm(
        sky.get_emission(band.ghz * pysm3.units.GHz, band.transmission).value, 16, iter=0
    )
    assert np.allclose(found, wanted[1:], atol=1e-4 * np.abs(found).max())


def test_the_papers_recipe_from_files(tmp_path):
    """Uniformly ordered synchrotron gives dust that is 15% polarised in the same direction."""
    alm = np.zeros((3, hp.Alm.getsize(4)), complex)
    alm[2, hp.Alm.getidx(4, 2, 1)] = 100
    _, q, u = hp.alm2map(alm, 32)
    faint = np.full(q.size, 1e-6)
    for name, values, unit in (("s", [q, u], "uK_RJ"), ("h", faint, "K_RJ"), ("t", faint, None)):
        hp.write_map(tmp_path / f"{name}.fits", values, column_units=unit, dtype=float)
    keys = ("polarisation_23ghz", "intensity_408mhz", "dust_optical_depth")
    files = {key: tmp_path / f"{name}.fits" for key, name in zip(keys, "sht")}
    found = simulation(instrument=PIVOTS, sky="extrapolated", extrapolated=files).foregrounds()
    sync, dust = (
        healpix_grid(32).synthesis(found, 2) * cmb_sed(np.array([23.0, 353.0]))[:, None, None]
    )
    planck_kelvin = 16.941 / np.expm1(16.941 / 19.4)
    assert np.median(np.abs(sync - [q, u])) < 0.01 * q.std()
    assert (
        np.median(np.abs(dust / (0.15 * planck_kelvin) - np.array([q, u]) / np.hypot(q, u))) < 0.02
    )


def test_a_failed_download_says_how_to_supply_the_files(monkeypatch, tmp_path):
    import pysm3

    def offline(self, name):
        raise URLError("no network")

    monkeypatch.setattr(pysm3.utils.RemoteData, "get", offline)
    monkeypatch.setenv("PYSM_LOCAL_DATA", str(tmp_path))
    with pytest.raises(bilc.InputError, match="set PYSM_LOCAL_DATA"):
        bilc.simulate_maps(sky="d1s1", r=0, seed=0, nside=8).channel_maps[0].load()
    with pytest.raises(bilc.InputError, match="unknown sky 'embeded'"):
        bilc.simulate_maps(sky="embeded", r=0, seed=0, nside=8).channel_maps[0].load()


def test_d6_follows_the_seed(pysm_data):
    bands = [Bandpass.tophat(ghz) for ghz in (145, 225)]
    plain = pysm_emission("d1", np.random.default_rng(0)).band_alm(bands, 2)[:, 0, 2].real

    def factors(seed):
        np.random.seed(None)  # noqa: NPY002  (PySM's own source of randomness)
        emission = pysm_emission("d6", np.random.default_rng(seed))
        return emission.band_alm(bands, 2)[:, 0, 2].real / plain

    found = factors(1)
    assert found.tolist() == factors(1).tolist() != factors(2).tolist()
    assert 0 < np.abs(found - 1).max() < 0.8


def test_a_co_line_counts_in_the_band_that_holds_it(monkeypatch):
    import pysm3

    def template(self, *_, **__):
        return np.random.default_rng(0).random(12 * self.nside**2) * pysm3.units.K_CMB

    monkeypatch.setattr(pysm3.utils.RemoteData, "get", lambda _, name: name)
    monkeypatch.setattr(pysm3.models.template.Model, "read_map", template)
    monkeypatch.setattr("bilc.simulation.pysm._USUAL_NSIDE", 8)
    emission = pysm_emission("co2", np.random.default_rng(0))
    with_line, without = emission.band_alm([Bandpass.tophat(ghz, 0.2) for ghz in (115, 150)], 8)
    assert with_line.any() and not without.any()
    with pytest.raises(bilc.InputError, match="no band holds a spectral line"):
        emission.band_alm([Bandpass.tophat(115)], 8)


def test_defects_change_the_maps_and_not_their_description():
    def first_band(**defects):
        maps = bilc.simulate_maps(
            sky="none", r=0, seed=0, nside=32, sky_lmax=64, fsky=0.8, defects=defects
        )
        (qu,) = maps.channel_maps[0].load()
        return qu[0] + 1j * qu[1], maps

    (plain, maps), quiet = first_band(), {"depth": -0.5}
    sky = 2 * first_band(**quiet)[0] - plain
    found = first_band(gain={"90": 0.03}, angle_deg=2, units=1e3)[0]
    assert np.allclose(found, 1e3 * (plain + sky * (1.03 * np.exp(4j * np.pi / 180) - 1)))
    found, weighted = first_band(weighted_deg=10, holes={"count": 9})
    assert np.allclose(
        found[weighted.mask > 0], (plain * weighted.mask)[weighted.mask > 0], atol=1e-6
    )
    assert first_band(filter={"half_ell": 20, "stated": False})[1].channels[0].filter is None
    finer = bilc.simulate_maps(sky="none", r=0, seed=0, sky_lmax=64).channel_maps[0].load()[0, 0]
    assert np.allclose(first_band(degraded_from=64)[0].real, hp.ud_grade(finer, 32))
    with pytest.raises(bilc.InputError, match="no channel '91', only 090"):
        first_band(gain={"91": 0.03})
    assert maps.channels[0].fwhm_arcmin == first_band(beam=0.1)[1].channels[0].fwhm_arcmin
