"""Files as other projects publish them, against plain readers and those projects' own codes."""

import healpy as hp
import numpy as np
import pytest
from astropy.io import fits
from astropy.table import QTable
from cobaya import get_model

import bilc
from bilc.core.seds import Bandpass, cmb_sed, dust_sed
from bilc.io.curves import read_bandpass, read_beam, read_noise
from bilc.io.fits import read_polarisation
from bilc.io.yaml_file import read_yaml, write_yaml
from bilc.runs.parametric import build_likelihood, run_problem
from bilc.runs.run_file import Run
from bilc.runs.spectra_settings import CrossSpectraSettings
from bilc.support.paths import InputFile


@pytest.fixture
def files(reference_data):
    return reference_data / "users_files"


def dust_response(band):
    return band.weights @ dust_sed(band.ghz, 1.6, 20)


def test_bandpasses(files):
    act = files / "PA5_avg_passband_f090_wErr_trunc_20200505.txt"
    whole = Bandpass(*np.loadtxt(act).T[:2])
    assert dust_response(read_bandpass(act)) == pytest.approx(dust_response(whole), rel=1e-5)
    rimo = files / "HFI_RIMO_R1.10_onlybandpasses.fits.gz"
    with pytest.raises(bilc.InputError, match=r"hdu: .* BANDPASS_F100 \(2\), BANDPASS_F143"):
        read_bandpass(rimo)
    for source in (files / "HFI_BANDPASS_F100_reformat.txt", InputFile(file=rimo, hdu=2)):
        assert read_bandpass(source, 100).centre_ghz == pytest.approx(101.31, abs=0.2)


def test_beams_and_noise(files):
    beams, noise = files / "B_ell_300_4100.txt", files / "SO_LAT_Nell_P_goal_fsky0p4_ILC_CMB_B.txt"
    for read, path in ((read_beam, beams), (read_noise, noise)):
        with pytest.raises(bilc.InputError, match="several curves; choose"):
            read(path)
        table = np.loadtxt(path)
        found = read(InputFile(file=path, column=2))
        assert np.allclose(found[table[2:, 0].astype(int)], table[2:, 2], atol=0)


def test_the_cmb_s4_table(files):
    path, depth = files / "cmbs4_instrument_model.tbl", "pole_pol_sensitivity_PDB"
    with pytest.raises(bilc.InputError, match=f"{depth}.*telescope: LAT or SAT"):
        bilc.load_instrument(path)
    channels = bilc.load_instrument({"file": path, "column": depth, "rows": {"telescope": "SAT"}})
    table = QTable.read(path, format="ascii.ipac")
    table = table[table["telescope"] == "SAT"]
    assert sorted(c.depth_uk_arcmin for c in channels) == pytest.approx(sorted(table[depth].value))


def test_maps(files):
    synchrotron, band = files / "check7synch_30p0_64.fits", Bandpass.tophat(30)
    wanted = [fits.getdata(synchrotron).field(column).ravel() / cmb_sed(30) for column in (1, 2)]
    assert np.allclose(read_polarisation(synchrotron, band).values, wanted)
    car = files / "noise_ST3_uKCMB_classical_res30_seed1234_car.fits.gz"
    with pytest.raises(bilc.InputError, match=r"among \[0, 0\], \[1, 0\]"):
        read_polarisation(car, band, "uK_CMB")
    found = read_polarisation(InputFile(file=car, index=(1, 0)), band, "uK_CMB").values
    assert np.nansum(found**2) == pytest.approx(np.nansum(fits.getdata(car)[1, 0, 1:] ** 2))


@pytest.mark.parametrize("geometry", ["fejer1", "CC"])
def test_car_and_healpix_maps_of_one_sky_give_one_r(tmp_path, geometry):
    from pixell import curvedsky, enmap

    simulated = bilc.simulate_maps(r=0.01, seed=4, nside=32, sky_lmax=64)
    shape, wcs = enmap.fullsky_geometry(res=np.radians(1), variant=geometry, dims=(3,))
    entries = {"car": [], "healpix": []}
    for item in simulated.channel_maps:
        (qu,), channel = item.load(), item.channel
        alm = hp.map2alm([0 * qu[0], *qu], 64, iter=5)
        names = [f"{kind}{channel.name}.fits" for kind in entries]
        enmap.write_map(str(tmp_path / names[0]), curvedsky.alm2map(alm, enmap.zeros(shape, wcs)))
        hp.write_map(tmp_path / names[1], hp.alm2map(alm, 32), dtype=float)
        np.savetxt(tmp_path / channel.name, np.c_[np.arange(65), item.transfer(64)])
        common = {"frequency_ghz": channel.band.centre_ghz, "beam": channel.name}
        for listed, name in zip(entries.values(), names):
            listed.append(common | {"map": name, "depth_uk_arcmin": channel.depth_uk_arcmin})
    results = []
    for listed in entries.values():
        write_yaml(
            tmp_path / "o.yaml", {"channels": listed, "units": "uK_CMB", "pixel_window": False}
        )
        samples = bilc.clean(
            bilc.read_observation(tmp_path / "o.yaml"), lmax=16, rng=np.random.default_rng(0)
        )
        results.append(bilc.r_posterior(samples.likelihood).summary())
    assert results[0].mean == pytest.approx(results[1].mean, abs=0.02 * results[1].sigma)


@pytest.fixture
def bkplanck(reference_data, repository):
    return read_yaml(repository / "benchmarks/cross_spectra_bkplanck.yaml")


def test_bkplanck_gives_its_published_limit(bkplanck):
    from bilc.inference.importance import sample_posterior

    problem = run_problem(
        Run(bkplanck), build_likelihood(Run(bkplanck).settings(CrossSpectraSettings))
    )
    found = sample_posterior(problem, rng=np.random.default_rng(0), effective_size=5000).summary()
    assert found.limit_95 == pytest.approx(0.12, abs=0.005)


def test_bkplanck_gives_the_chi_square_of_cobayas_code(bkplanck, reference_data, monkeypatch):
    from cobaya.likelihoods.bicep_keck_2018 import bicep_keck_2018

    release = {"dataset_file": str(reference_data / "bkplanck/BKPlanck_detset_comb_dust.dataset")}
    release["dataset_params"] = {"maps_use": ["B2K_B", "P217_B", "P353_B"], "use_max": 5}
    monkeypatch.setattr(bicep_keck_2018, "install_options", {})
    theirs = bicep_keck_2018(release | {"path": str(reference_data)})
    ours = get_model({key: bkplanck[key] for key in ("theory", "likelihood", "params")})
    fixed = {n: v for n, v in bicep_keck_2018.get_defaults()["params"].items() if np.isscalar(v)}
    fixed |= {"BBsync": 0, "BBalphadust": -0.42, "BBalphasync": 0, "BBbetasync": -3}
    ell, differences = np.arange(2701), []
    for r, dust, beta in [(0, 3.3, 1.59), (0.05, 3, 1.5), (0.2, 1, 1.8), (0.1, 6, 1.4)]:
        dl = bilc.fiducial_spectra().bb(r, 1, ell[-1]) * ell * (ell + 1) / (2 * np.pi)
        point = fixed | {"BBdust": dust, "BBbetadust": beta, "BBdustsynccorr": 0}
        found = ours.loglike({"r": r, "A_dust": dust, "beta_dust": beta}, return_derived=False)
        differences.append(2 * (found - theirs.log_likelihood({"bb": dl}, **point)))
    assert np.ptp(differences) < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize(("form", "slope"), [("flat", 0), ("lin", 1), ("quad", 2)])
def test_decorrelation_gives_the_chi_square_of_cobayas_code(
    bkplanck, reference_data, monkeypatch, form, slope
):
    from cobaya.likelihoods.bicep_keck_2018 import bicep_keck_2018

    release = {"dataset_file": str(reference_data / "bkplanck/BKPlanck_detset_comb_dust.dataset")}
    release["dataset_params"] = {
        "maps_use": ["B2K_B", "P217_B", "P353_B"],
        "use_max": 5,
        "fpivot_sync": 23,
    }
    forms = {"lform_dust_decorr": form, "lform_sync_decorr": form}
    monkeypatch.setattr(bicep_keck_2018, "install_options", {})
    theirs = bicep_keck_2018(release | forms | {"path": str(reference_data)})
    names = ["dust", "sync", "dust_decorrelation", "sync_decorrelation"]
    ours = build_likelihood(Run(bkplanck).settings(CrossSpectraSettings, {"foregrounds": names}))
    fixed = {n: v for n, v in bicep_keck_2018.get_defaults()["params"].items() if np.isscalar(v)}
    fixed |= {"BBdust": 3.3, "BBsync": 20, "BBalphadust": -0.42, "BBalphasync": -0.5}
    fixed |= {"BBbetasync": -2.8, "BBbetadust": 1.59, "BBdustsynccorr": 0}
    point = {"A_dust": 3.3, "A_sync": 20, "alpha_dust": -0.42, "alpha_sync": -0.5, "epsilon": 0}
    point |= {"beta_sync": -2.8, "beta_dust": 1.59, "T_dust": 19.6}
    point |= {"n_Delta_dust": slope, "n_Delta_sync": slope}
    ell, cl = np.arange(2701), bilc.fiducial_spectra().bb(0.05, 1, 2700)
    for dust, sync in [(1, 1), (0.9, 1), (0.97, 0.9), (1.02, 1)]:
        given = fixed | {"delta_dust": dust, "delta_sync": sync}
        wanted = -2 * theirs.log_likelihood({"bb": cl * ell * (ell + 1) / (2 * np.pi)}, **given)
        found = ours.chi2(point | {"Delta_dust": dust, "Delta_sync": sync}, cl)
        assert found == pytest.approx(wanted, rel=1e-4)
