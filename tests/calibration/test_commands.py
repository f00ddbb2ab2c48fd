"""`bilc nulls`, `bilc transfer`, and the files that state filters, masks, frames and errors."""

import csv
from dataclasses import replace
from pathlib import Path

import healpy as hp
import numpy as np
import pytest
import sacc

import bilc
from bilc.cli import main
from bilc.core.filtering import Filter
from bilc.io.filter_file import TransferFile, read_filter
from bilc.io.yaml_file import read_yaml, write_yaml

SO = {"instrument": "so_sat_goal", "hits": "so_sat", "frame": "C", "sky": "gaussian", "r": 0.01}
SO |= {"seed": 1, "sky_lmax": 128, "splits": 2}
BINS = {"bin_width": 15, "n_bins": 4}


@pytest.fixture(autouse=True)
def _inside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def spectra_run(**source):
    options = source | {"spectra": BINS}
    write_yaml(Path("run.yaml"), {"likelihood": {"cobaya_plugins.CrossSpectra": options}})
    return "run.yaml"


def p_values(source):
    assert main(["nulls", source]) == 0
    assert Path("output/nulls/nulls.png").exists()
    with Path("output/nulls/nulls.csv").open() as file:
        return {(row["test"], row["channel"]): float(row["p"]) for row in csv.DictReader(file)}


@pytest.mark.parametrize("route", ["spectra", "blind", "local"])
def test_nulls_pass_on_sound_maps_and_point_to_each_fault_of_refused_ones(route, capsys):
    sky = (
        SO
        if route != "blind"
        else {"instrument": "litebird", "r": 0, "seed": 1, "nside": 32, "splits": 2}
    )
    source = spectra_run(observation="obs.yaml") if route == "spectra" else "obs.yaml"
    if route == "local":
        source, options = "run.yaml", {"observation": "obs.yaml", "lmax": 120}
        write_yaml(Path(source), {"theory": {"cobaya_plugins.BayesianILC": options}})
    bilc.write_observation("obs.yaml", maps := bilc.simulate_maps(**sky))
    sound = np.array(list(p_values(source).values()))
    assert sound.min() > 1e-3 and 0.35 < sound.mean() < 0.7
    assert "accepts" in capsys.readouterr().out

    turned, scaled, uneven = (channel.name for channel in maps.channels[-4:-1])
    maps = bilc.simulate_maps(**sky, defects={"angle_deg": {turned: 2}, "gain": {scaled: 0.45}})
    items = list(maps.channel_maps)
    items[-2] = replace(items[-2], load=lambda: maps.channel_maps[-2].load() * [[[1.3]], [[0.7]]])
    bilc.write_observation("obs.yaml", replace(maps, channel_maps=tuple(items)))
    found = p_values(source)
    assert max(found["EB", turned], found["EE level", scaled], found["splits", uneven]) < 1e-6
    assert min(found["EB after angles", turned], found["splits", turned]) > 1e-3
    assert f"channel {scaled}" in capsys.readouterr().out.partition("A run stops")[2]


def users_filter(qu):
    """It takes large scales away, and turns some E into B."""
    _, e, b = hp.map2alm([0 * qu[0], *qu], 128, iter=1)
    kept = np.sqrt(1 / (1 + (40 / np.maximum(np.arange(129), 1)) ** 2))
    return hp.alm2map([0 * e, hp.almxfl(e, kept), hp.almxfl(b + 0.1 * e, kept)], 64)[1:]


def test_transfer_measures_a_filter_that_the_spectra_then_undo():
    plain = bilc.simulate_maps(**SO | {"hits": None, "depth_fsky": None})
    mask = hp.pix2vec(64, np.arange(12 * 64**2))[2] > 0
    maps = [np.array([users_filter(qu) for qu in item.load()]) for item in plain.channel_maps]
    bilc.write_observation("obs.yaml", bilc.Maps.from_arrays(maps, plain.channels, mask=mask))
    run = spectra_run(observation="obs.yaml")
    assert main(["transfer", run, "in", "-n", "3"]) == 0
    Path("out").mkdir()
    for path in Path("in").glob("*.fits"):
        hp.write_map(Path("out", path.name), users_filter(hp.read_map(path, None)), dtype=float)
    assert main(["transfer", run, "in", "--filtered", "out", "-o", "tf.npz"]) == 0
    found = read_filter(TransferFile(file="tf.npz"))
    assert found.kept(80)[[40, 80]] == pytest.approx([0.5, 0.8], abs=0.02)
    assert found.mixing(np.array([60.0]))[0, :, 0] == pytest.approx([1, 0.1, 0.1, 0.01], rel=0.05)

    write_yaml(Path("obs.yaml"), read_yaml(Path("obs.yaml")) | {"transfer": "tf.npz"})
    wanted, undone = (
        bilc.estimate_spectra(one, **BINS).data
        for one in (replace(plain, mask=1.0 * mask), bilc.read_observation("obs.yaml"))
    )
    errors = np.sqrt(wanted.covariance.diagonal()).reshape(wanted.values.shape)
    assert np.abs((undone.values - wanted.values) / errors).max() < 0.7


def test_soopercools_files_and_tables_give_one_filter():
    low = np.arange(0, 200, 10)
    centres, kept = low + 4.5, 1 - np.exp(-(low + 4.5) / 50)
    Path("transfer_functions").mkdir()
    np.savez("transfer_functions/tf.npz", full_tf=np.eye(9)[..., None] * kept)
    with pytest.raises(bilc.InputError, match="where its bins lie"):
        read_filter(TransferFile(file="transfer_functions/tf.npz"))
    Path("binning").mkdir()
    np.savez("binning/binning_nside64_deltal10.npz", bin_low=low, bin_high=low + 9)
    np.savetxt("table.txt", np.c_[centres, kept])
    for name in ("transfer_functions/tf.npz", "table.txt"):
        found = read_filter(TransferFile.model_validate(name)).kept(150)
        assert found[10:] == pytest.approx(1 - np.exp(-np.arange(10, 151) / 50), abs=2e-3)
    with pytest.raises(bilc.InputError, match=r"ends at l = 24\.5"):
        Filter.isotropic(centres[:3], kept[:3]).require_reach(100, "it")


def test_each_channel_may_have_its_own_frame_mask_and_errors():
    maps = bilc.simulate_maps(r=0.01, seed=1, nside=32, sky_lmax=64)
    bilc.write_observation("obs.yaml", maps)
    content = read_yaml(Path("obs.yaml")) | {"gain_error": 0.01}
    second, ((q, u),) = content["channels"][1], maps.channel_maps[1].load()
    alm = hp.Rotator(coord="GC").rotate_alm(hp.map2alm([0 * q, q, u], 64, iter=5))
    hp.write_map(
        "c.fits", hp.alm2map(np.array(alm), 32), coord="C", column_units="uK_CMB", dtype=float
    )
    directions = np.array(hp.pix2vec(32, np.arange(q.size)))
    hp.write_map("mask.fits", 1.0 * (directions[2] > -0.5), dtype=float)
    second |= {"map": "c.fits", "mask": "mask.fits", "gain_error": 0.005}
    write_yaml(Path("obs.yaml"), content)
    found = bilc.read_observation("obs.yaml")
    rotated_back, wanted = (
        hp.map2alm([0 * q, *qu], 48)[1:] for qu in (found.channel_maps[1].load()[0], (q, u))
    )
    assert np.std(rotated_back - wanted) < 2e-3 * np.std(wanted)
    assert np.mean(found.mask != (hp.Rotator(coord="GC")(directions)[2] > -0.5)) < 0.01
    assert [one.gain_error for one in found.channels[:3]] == [0.01, 0.005, 0.01]


def test_sacc_holds_ee_and_eb_that_calibrate_it_whoever_wrote_it():
    data = bilc.estimate_spectra(bilc.simulate_maps(**SO, defects={"angle_deg": 1.5}), **BINS).data
    bilc.write_sacc("own.fits", data)
    file = sacc.Sacc.load_fits("own.fits")
    ee, bb = (file.get_ell_cl(f"cl_{kind}", "093", "145")[1] for kind in ("ee", "bb"))
    _, eb, covariance = file.get_ell_cl("cl_eb", "093", "145", return_cov=True)
    misfit = eb - np.tan(4 * np.radians(1.5)) * (ee - bb) / 2
    assert misfit @ np.linalg.solve(covariance, misfit) < 15 < eb @ np.linalg.solve(covariance, eb)
    total = data.with_e.turned_back(np.full(6, np.radians(1.5))).total
    counted = total[:, 0, 2, 0, 2] * total[:, 1, 3, 1, 3] / data.with_e.count
    assert np.mean(covariance.diagonal() / counted) == pytest.approx(1.2, abs=0.4)
    for point in file.data:
        point.tags = {key: point.tags[key] for key in ("ell", "window", "window_ind")}
    file.save_fits("theirs.fits")
    wanted, own, theirs = (
        bilc.GaussianLikelihood(one).report.offsets["angle"][:, 2:4]
        for one in (data, bilc.read_sacc("own.fits"), bilc.read_sacc("theirs.fits"))
    )
    assert own == pytest.approx(wanted)
    assert theirs[0] == pytest.approx(wanted[0], abs=wanted[1].min())
    assert theirs[1] == pytest.approx(wanted[1], rel=0.4)
