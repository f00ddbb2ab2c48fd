"""Whatever the damage, a reader gives the right value or an `InputError`."""

import copy
import io
from contextlib import suppress

import healpy as hp
import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table

import bilc
from bilc.io.curves import read_bandpass, read_beam, read_noise
from bilc.io.fits import read_polarisation
from bilc.io.yaml_file import read_yaml, write_yaml
from bilc.runs.blind import BlindSettings
from bilc.runs.run_file import Run
from bilc.runs.spectra_settings import CrossSpectraSettings

JUNK = ["", "x", "nan", "inf", "--", "#N/A", "1..2", "\0", "é", '"', "|", "=1+1"]
ODD_VALUES = [None, -1, 0, 1e300, "x", "", [], [1, "a"], {}, {"file": 3}, True, float("nan")]
ELL = np.arange(2, 9)


def described(channels):
    return [(c.band.centre_ghz, c.fwhm_arcmin, c.depth_uk_arcmin) for c in channels]


TABLES = {
    "beam": (read_beam, {"ell": ELL, "b_l": 1 - ELL / 16}),
    "noise": (read_noise, {"ell": ELL, "N_l": 20.0 - ELL}),
    "bandpass": (lambda p: read_bandpass(p).centre_ghz, {"GHz": 90 + ELL, "transmission": ELL / 8}),
    "instrument": (
        lambda path: described(bilc.load_instrument(path)),
        {"frequency": 30 * ELL, "fwhm": 20 - ELL, "depth": ELL / 2},
    ),
}


@pytest.mark.parametrize("form", ["csv", "commented_header", "tab", "ipac", "ecsv"])
@pytest.mark.parametrize("kind", TABLES)
def test_text_tables(tmp_path, kind, form):
    (read, columns), rng, path = TABLES[kind], np.random.default_rng(0), tmp_path / "t.txt"
    Table(columns).write(stream := io.StringIO(), format=f"ascii.{form}")
    path.write_text(text := stream.getvalue())
    wanted, lines = read(path), text.splitlines()
    for junk in JUNK:  # in place of a value
        row = rng.integers(-ELL.size + 1, -1)
        value = lines[row].replace(",", " ").split()[-1]
        changed = junk.rjust(len(value)).join(lines[row].rsplit(value, 1))
        path.write_text("\n".join([*lines[:row], changed, *lines[row + 1 :]]))
        with suppress(bilc.InputError):
            np.testing.assert_allclose(read(path), wanted)
    for _ in range(60):  # anywhere, which may leave another valid table
        start, junk = rng.integers(len(text)), str(rng.choice(JUNK))
        path.write_text(text[:start] + junk + text[start + rng.choice([0, 1, 5, 999]) :])
        with suppress(bilc.InputError):
            assert np.isfinite(read(path)).all()


@pytest.mark.parametrize("projection", ["healpix", "car"])
def test_fits_headers(tmp_path, projection):
    from pixell import enmap

    path, rng = tmp_path / "m.fits", np.random.default_rng(0)
    if projection == "car":
        shape, wcs = enmap.fullsky_geometry(res=np.radians(15), dims=(3,))
        enmap.write_map(
            str(path), enmap.enmap(rng.normal(size=shape), wcs), extra={"BUNIT": "uK_CMB"}
        )
    else:
        hp.write_map(path, rng.normal(size=(3, 192)), column_units="uK_CMB", coord="G", dtype=float)
    intact, wanted = path.read_bytes(), read_polarisation(path, None).values
    for card in fits.getheader(path, int(projection == "healpix")).cards:
        start = intact.rindex(card.image[:9].encode())
        for value in ("'x'", "''", "T", "", "'1e400'"):
            damaged = f"{card.keyword:8}= {value}".ljust(80).encode()
            path.write_bytes(intact[:start] + damaged + intact[start + 80 :])
            with suppress(bilc.InputError):
                found = read_polarisation(path, None).values
                np.testing.assert_array_equal(np.sort(found, None), np.sort(wanted, None))


def damaged_copies(content):
    """With each value in turn replaced by each odd one."""
    for key in content if isinstance(content, dict) else range(len(content)):
        nested = isinstance(content[key], dict | list)
        for value in [*ODD_VALUES, *(damaged_copies(content[key]) if nested else [])]:
            changed = copy.copy(content)
            changed[key] = value
            yield changed


@pytest.mark.parametrize(
    ("name", "kind"), [("bilc_r", BlindSettings), ("so_delensed", CrossSpectraSettings)]
)
def test_run_files(repository, tmp_path, name, kind):
    from bilc.runs.run_file import read_run

    content, refused = read_yaml(repository / f"yaml/{name}.yaml"), 0
    for changed in damaged_copies(
        {key: content[key] for key in ("theory", "likelihood", "params")}
    ):
        write_yaml(tmp_path / "run.yaml", changed)
        try:
            run = read_run(tmp_path / "run.yaml")
            run.settings(kind).fingerprint()
            run.priors()
        except bilc.InputError:
            refused += 1
    assert refused > 100
    assert Run(content).settings(kind).simulation.r == 0.01


def test_observation_files(tmp_path):
    channels = [{"frequency_ghz": 90, "fwhm_arcmin": 9, "depth_uk_arcmin": 2}]
    maps = bilc.simulate_maps(
        instrument=channels, r=0, seed=0, nside=4, sky="none", hits="satellite", fsky=0.8
    )
    bilc.write_observation(path := tmp_path / "obs.yaml", maps)
    for changed in list(damaged_copies(read_yaml(path))):
        write_yaml(path, changed)
        with suppress(bilc.InputError):
            (found,) = bilc.read_observation(path).channel_maps
            np.testing.assert_array_equal(found.load(), maps.channel_maps[0].load())
