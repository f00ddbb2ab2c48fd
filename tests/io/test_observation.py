"""Files as users save them give the clean file's maps, or an error that names the cause."""

import gzip

import healpy as hp
import numpy as np
import pytest
import yaml
from astropy.io import fits

import bilc
from bilc.core.seds import Bandpass, cmb_sed
from bilc.io.observation import observation_fingerprint

NSIDE, GHZ = 8, 150
QU = np.random.default_rng(0).standard_normal((2, 12 * NSIDE**2))
IQU = np.vstack([50 + QU[:1], QU])
HITS = np.ones((1, QU.shape[1]))
NORTH = np.arange(QU.shape[1]) < 300


def write(path, columns=IQU, units="uK_CMB", header=(), **options):
    options = {"coord": "G", "dtype": np.float64, "overwrite": True} | options
    hp.write_map(path, columns, column_units=units, extra_header=list(header), **options)
    return path


def observe(folder, *names, entry=None, **keys):
    channels = [
        {"map": name, "frequency_ghz": GHZ + i, "fwhm_arcmin": 10, "depth_uk_arcmin": 2}
        | (entry or {})
        for i, name in enumerate(names or ["m.fits"])
    ]
    (folder / "obs.yaml").write_text(yaml.safe_dump({"channels": channels, **keys}))
    return bilc.read_observation(folder / "obs.yaml")


SAME_MAP = {
    "nested": {"columns": hp.reorder(IQU, r2n=True), "nest": True},
    "float32": {"dtype": np.float32},
    "q and u only": {"columns": QU},
    "hit column": {"columns": np.vstack([IQU, HITS])},
    "covariance columns": {"columns": np.vstack([IQU, HITS, HITS, HITS])},
    "named, reordered": {
        "columns": [QU[1], HITS[0], QU[0]],
        "column_names": ["U_STOKES", "N", "Q_STOKES"],
    },
    "iau": {"columns": IQU * [[1], [1], [-1]], "header": [("POLCCONV", "IAU")]},
    "iau, as WMAP spells it": {"columns": IQU * [[1], [1], [-1]], "header": [("POLCONV", "IAU")]},
    "units in BUNIT": {"columns": IQU / 1e3, "units": None, "header": [("BUNIT", "mK_CMB")]},
    "rayleigh-jeans": {"columns": IQU * cmb_sed(GHZ) / 1e6, "units": "K_RJ"},
    "radiance": {"columns": IQU / Bandpass.tophat(GHZ).uk_cmb_per_mjy_sr, "units": "MJy sr-1"},
    **{unit: {"columns": IQU / 1e6, "units": unit} for unit in ("K_CMB", "Kcmb", "K (CMB)")},
    **{unit: {"units": unit} for unit in ("muK_CMB", "microK CMB", r"$\mu$K_{CMB}")},
    "wmap": {"columns": IQU / 1e3, "units": "mK, thermodynamic"},
}


@pytest.mark.parametrize("form", SAME_MAP)
def test_map_forms(tmp_path, form):
    write(tmp_path / "m.fits", **SAME_MAP[form])
    assert np.allclose(observe(tmp_path).channel_maps[0].load()[0], QU, rtol=1e-6)


def test_gzip_in_a_folder_with_spaces(tmp_path):
    (tmp_path / "my maps").mkdir()
    (tmp_path / "my maps/m.fits.gz").write_bytes(
        gzip.compress(write(tmp_path / "a.fits").read_bytes())
    )
    assert np.allclose(observe(tmp_path, "my maps/m.fits.gz").channel_maps[0].load()[0], QU)


def test_units_key_serves_only_where_the_header_is_silent_or_vague(tmp_path):
    write(tmp_path / "m.fits")
    write(tmp_path / "bare.fits", IQU / 1e3, units=None)
    write(tmp_path / "vague.fits", IQU / 1e3, units="mK")
    maps = observe(tmp_path, "m.fits", "bare.fits", "vague.fits", units="mK_CMB")
    assert all(np.allclose(item.load()[0], QU) for item in maps.channel_maps)


@pytest.mark.parametrize("form", ["partial", "partial nested", "unseen", "nan", "finer mask"])
def test_missing_pixels_become_the_mask(tmp_path, form):
    holed = np.where(
        NORTH, IQU / 1e6, hp.UNSEEN if "partial" in form or form == "unseen" else np.nan
    )
    nest = "nested" in form
    write(
        tmp_path / "m.fits",
        hp.reorder(holed, r2n=True) if nest else holed,
        "K_CMB",
        partial="partial" in form,
        nest=nest,
    )
    write(tmp_path / "mask.fits", hp.ud_grade(1.0 * NORTH, 32 if "finer" in form else NSIDE), None)
    maps = observe(tmp_path, **({"mask": "mask.fits"} if form in ("nan", "finer mask") else {}))
    assert np.array_equal(hp.ud_grade(maps.mask, NSIDE), NORTH)
    assert np.allclose(maps.channel_maps[0].load()[0], QU * NORTH)


def test_a_mask_is_turned_into_the_maps_frame(tmp_path):
    write(tmp_path / "m.fits")
    directions = np.array(hp.pix2vec(64, np.arange(12 * 64**2)))
    write(
        tmp_path / "mask.fits", 1.0 * (hp.Rotator(coord="CG")(directions)[2] > 0.5), None, coord="C"
    )
    assert np.mean(observe(tmp_path, mask="mask.fits").mask != (directions[2] > 0.5)) < 0.005


def test_the_headers_bad_data_is_missing(tmp_path):
    write(tmp_path / "m.fits", np.where(NORTH, IQU, -999), header=[("BAD_DATA", -999)])
    assert np.array_equal(observe(tmp_path).mask, NORTH)


def test_statements_that_the_headers_contradict_are_refused(tmp_path):
    write(tmp_path / "m.fits", header=[("POLCCONV", "COSMO")])
    with pytest.raises(bilc.InputError, match="units are uK_CMB, but its entry says mK_CMB"):
        observe(tmp_path, entry={"units": "mK_CMB"})
    with pytest.raises(bilc.InputError, match="is IAU, but every map's header says COSMO"):
        observe(tmp_path, polarisation_convention="IAU")


def test_a_mask_among_several_must_be_chosen(tmp_path):
    write(tmp_path / "m.fits")
    write(tmp_path / "masks.fits", [~NORTH, NORTH], None, column_names=["GAL020", "GAL070"])
    with pytest.raises(bilc.InputError, match=r"among GAL020 \(0\), GAL070 \(1\)"):
        observe(tmp_path, mask="masks.fits")
    for column in ("GAL070", 1):
        maps = observe(tmp_path, mask={"file": "masks.fits", "column": column})
        assert np.array_equal(maps.mask, NORTH)


def without_ordering(path):
    fits.delval(write(path), "ORDERING", ext=1)


BAD_MAP = {
    "no such file": lambda path: None,
    "NaN": lambda path: write(path, np.where(NORTH, IQU, np.nan)),
    "unknown units 'counts'": lambda path: write(path, units="counts"),
    "no units": lambda path: write(path, units=None),
    "CMB or Rayleigh-Jeans": lambda path: write(path, units="uK"),
    "no Q and U": lambda path: write(path, IQU[0]),
    "negative values": lambda path: write(path, np.vstack([QU, HITS])),
    "ORDERING": without_ordering,
    "convention": lambda path: write(path, header=[("POLCCONV", "OTHER")]),
    "cut short": lambda path: path.write_bytes(write(path).read_bytes()[:9000]),
    "FITS": lambda path: path.write_text("not a map"),
}


@pytest.mark.parametrize("cause", BAD_MAP)
def test_bad_maps_name_the_file_and_the_cause(tmp_path, cause):
    write(tmp_path / "good.fits")
    BAD_MAP[cause](tmp_path / "bad.fits")
    with pytest.raises(bilc.InputError, match=rf"bad\.fits.*{cause}"):
        observe(tmp_path, "good.fits", "bad.fits")


def test_bad_entries(tmp_path):
    write(tmp_path / "m.fits")
    write(tmp_path / "fine.fits", hp.ud_grade(IQU, 16))
    with pytest.raises(bilc.InputError, match=r"obs\.yaml.*'fwhm_arcmn'.*'fwhm_arcmin'"):
        observe(tmp_path, entry={"fwhm_arcmn": 3})
    with pytest.raises(bilc.InputError, match=r"fine\.fits: its Nside is 16"):
        observe(tmp_path, entry={"splits": ["m.fits", "fine.fits"]})
    with pytest.raises(bilc.InputError, match="listed twice"):
        observe(tmp_path, "m.fits", "m.fits")
    with pytest.raises(bilc.InputError, match="at most 64"):
        observe(tmp_path, *["m.fits"] * 65)


def test_yaml_as_windows_saves_it(tmp_path):
    write(tmp_path / "m.fits")
    entry = "map: m.fits, name: 027, frequency_ghz: 027, fwhm_arcmin: 1e1, depth_uk_arcmin: 2e-3"
    text = f"channels:\r\n- {{{entry}}}\r\n"
    (tmp_path / "obs.yaml").write_bytes(text.encode("utf-8-sig"))
    channel = bilc.read_observation(tmp_path / "obs.yaml").channels[0]
    found = (channel.name, channel.band.centre_ghz, channel.fwhm_arcmin, channel.depth_uk_arcmin)
    assert found == ("027", 27, 10, 0.002)
    (tmp_path / "obs.yaml").write_text(text + "units: K_CMB\nunits: uK_CMB\n")
    with pytest.raises(bilc.InputError, match=r"line 4.*twice"):
        bilc.read_observation(tmp_path / "obs.yaml")


def test_round_trip_and_fingerprint(tmp_path):
    maps = bilc.simulate_maps(
        instrument="so_sat_goal", r=0, seed=0, nside=8, splits=2, hits="so_sat", bandwidth=0.2
    )
    bilc.write_observation(tmp_path / "obs.yaml", maps)
    before = observation_fingerprint(tmp_path / "obs.yaml")
    for old, new in zip(
        maps.channel_maps, bilc.read_observation(tmp_path / "obs.yaml").channel_maps
    ):
        assert np.array_equal(old.load(), new.load())
        assert np.allclose(old.hits / old.sky_noise(9)[5], new.hits / new.sky_noise(9)[5])
        assert np.allclose(old.channel.band.weights, new.channel.band.weights)
    write(tmp_path / "00_027GHz_split0.fits")
    assert observation_fingerprint(tmp_path / "obs.yaml") != before


@pytest.mark.parametrize(("second", "hits"), [("C", None), (None, "C")])
def test_a_mask_whose_frame_may_not_be_the_maps_is_refused(tmp_path, second, hits):
    qu = np.random.default_rng(0).normal(size=(2, 192))
    for name, coord in (("a", None), ("b", second)):
        hp.write_map(tmp_path / f"{name}.fits", qu, coord=coord, column_units="uK_CMB", dtype=float)
    for name, coord in (("mask", "G"), ("hits", hits)):
        hp.write_map(tmp_path / f"{name}.fits", np.arange(192) > 9, coord=coord, dtype=float)
    band = "frequency_ghz: 90, fwhm_arcmin: 9, depth_uk_arcmin: 2"
    (tmp_path / "obs.yaml").write_text(
        f"channels: [{{map: a.fits, {band}}}, {{map: b.fits, {band}}}]\n"
        "mask: mask.fits\nhits: hits.fits"
    )
    with pytest.raises(bilc.InputError, match="its frame is C, but the other maps have G"):
        bilc.read_observation(tmp_path / "obs.yaml")
