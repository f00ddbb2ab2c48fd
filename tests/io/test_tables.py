import astropy.units as u
import healpy as hp
import numpy as np
import pytest
from astropy.table import QTable

import bilc
from bilc.io.curves import read_b_mode_spectra, read_bandpass, read_beam, read_noise, read_spectrum
from bilc.io.table_writer import write_csv

SAME_TABLE = {
    "plain": "0 1\n1 1\n2 1\n3 0.5\n4 0.25\n",
    "from 2, with comments": "# beam\n2 1 # first\n\n3 5e-1\n% note\n4 .25",
    "from 1, tabs and a header": "ell\tb_l\n1\t1\n2\t1\n3\t0.5\n4\t0.25\n",
    "csv from Windows": '\ufeffBeam at 90 GHz,\r\n"l","b"\r\n2,1\r\n3,"0.5"\r\n4,0.25\r\n,\r\n',
    "semicolons": "l;b\n2;1\n3;0,5\n4;0,25\n",
    "columns the other way": "90 GHz beam\n# b_l ell\n1 2\n0.5 3\n0.25 4\n",
    "T, E and B": "# ell T E B\n2 9 8 1\n3 9 8 0.5\n4 9 8 0.25\n",
    "notes and units": "ell,b_l,note\n-,-,\n2,1,first of 3\n3,0.5,\n4,0.25,last\n",
    "descending": "4 0.25\n3 0.5\n2 1\n",
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_table_forms(tmp_path, form):
    (tmp_path / "t").write_bytes(SAME_TABLE[form].encode())
    assert read_beam(tmp_path / "t")[2:].tolist() == [1, 0.5, 0.25]


@pytest.mark.parametrize(
    ("reader", "text", "cause"),
    [
        (read_beam, "1\n1\n0.9\n", "line 1 has 1 values"),
        (read_beam, "2 1 1\n3 1 1\n", "several curves; choose .* among 1, 2"),
        (read_beam, "2 50\n3 49\n", "normalise"),
        (read_spectrum, "2 1\n3 nan\n", "line 2: 'nan' is not a number"),
        (read_spectrum, "n/a,1\n3,1\n", "line 1: 'n/a' is not a number"),
        (read_spectrum, "2\t1,050\n3\t1\n", "'1,050' is not a number"),
        (read_spectrum, "#DIV/0!,1\n3,1\n", "'#DIV/0!' is not a number"),
        (read_spectrum, "10 1\n11 1\n", "start by l = 2"),
        (read_spectrum, "2 1\n2 3\n", "twice"),
        (read_bandpass, "9e10 1\n1e11 1\n", "not GHz"),
        (read_spectrum, "# ell D_l\n2 1\n3 1\n", "holds D_l"),
        (read_spectrum, "l,l(l+1)N_l/2pi\n2,1\n3,1\n", "holds D_l"),
        (read_noise, "2 1\n20 -1\n30 1\n", "positive, but is not at l = 20"),
        (
            bilc.load_instrument,
            "|band|center_frequency|fwhm|\n  1    90     9\n",
            "no column of pol",
        ),
        (bilc.load_instrument, "freq fwhm depth_T\n90 9 2\n", "no column of polarisation depths"),
        (read_b_mode_spectra, "".join(f"{n} 1 9\n" for n in range(2, 40)), "neither C_l nor D_l"),
        (read_beam, "l,T,E,B\n2,1,1,1\n3,1,1\n", "line 3 has 3 values"),
        (bilc.load_instrument, "name freq fwhm depth\nA 90 9 2\nTotal 90 9 2\n", "is a total"),
        (read_bandpass, "nothing here\n", "no rows"),
    ],
)
def test_ambiguous_tables_are_refused(tmp_path, reader, text, cause):
    (tmp_path / "t.txt").write_text(text)
    with pytest.raises(bilc.InputError, match=rf"t\.txt.*{cause}"):
        reader(tmp_path / "t.txt")


@pytest.mark.parametrize("as_dl", [False, True])
@pytest.mark.parametrize(
    ("header", "order"),
    [
        ("", [0, 1, 2]),
        ("ell  tensor BB (r = 1)  lensing BB", [0, 1, 2]),
        ("lensing ell tensor", [2, 0, 1]),
    ],
)
def test_b_mode_spectra_as_cl_or_dl(tmp_path, header, order, as_dl):
    cmb, ell = bilc.fiducial_spectra(), np.arange(2, 100)
    factor = ell * (ell + 1) / (2 * np.pi) if as_dl else 1
    columns = np.array([ell, factor * cmb.tensor_bb[ell], factor * cmb.lensing_bb[ell]])
    np.savetxt(tmp_path / "t", columns[order].T, header=header)
    assert np.allclose(read_b_mode_spectra(tmp_path / "t").bb(0.1), cmb.bb(0.1, 1, 99), atol=0)


@pytest.mark.parametrize(
    "text",
    [
        "Depth [uK arcmin],Band (GHz),Beam FWHM\n3,150,10\n4,90,20\n",
        "name,freq,detectors,fwhm,depth,f_knee [mHz]\nMF 2,150,800,10,3,50\nMF1,90,600,20,4,50\n",
        "freq fwhm depth_T depth_P\n90 20 1 4\n150 10 1 3\n",
        "freq_MHz fwhm_arcsec depth_nK_arcmin\n90000 1200 4000\n150000 600 3000\n",
        f"freq fwhm_deg depth_nK_deg\n90 {1 / 3} {4000 / 60}\n150 {1 / 6} 50\n",
    ],
)
def test_an_instrument_from_a_table(tmp_path, text):
    (tmp_path / "mine.csv").write_text(text)
    channels = bilc.load_instrument(tmp_path / "mine.csv")
    assert [c.name for c in channels] == ["090", "150"]
    assert np.allclose([(c.fwhm_arcmin, c.depth_uk_arcmin) for c in channels], [(20, 4), (10, 3)])


def test_identical_rows_are_two_channels(tmp_path):
    (tmp_path / "t.txt").write_text("90 9 2\n90 9 2\n")
    assert len(bilc.load_instrument(tmp_path / "t.txt")) == 2


@pytest.mark.parametrize("form", ["ascii.ipac", "ascii.ecsv", "fits"])
def test_astropys_formats_with_units(tmp_path, form):
    path = tmp_path / f"t.{form.rpartition('.')[2]}"
    columns = {"center_frequency": [0.09] * u.THz, "fwhm": [0.5] * u.deg}
    QTable(columns | {"depth": [2e-3] * u.mK * u.arcmin}).write(path, format=form)
    (channel,) = bilc.load_instrument(path)
    found = channel.band.centre_ghz, channel.fwhm_arcmin, channel.depth_uk_arcmin
    assert found == pytest.approx((90, 30, 2))
    band = QTable({"bandpass_frequency": [3.0, 3.2] / u.cm, "bandpass_weight": [1.0, 1.0]})
    band.write(path, format=form, overwrite=True)
    assert read_bandpass(path).centre_ghz == pytest.approx(3.1 * 29.9792458)


def test_healpixs_beam_file(tmp_path):
    beams = hp.gauss_beam(np.radians(2), 50, pol=True).T
    hp.write_cl(tmp_path / "beam.fits", list(beams))
    assert np.allclose(read_beam(tmp_path / "beam.fits")[2:], beams[2, 2:])
    assert np.allclose(read_beam(tmp_path / "beam.fits", spin=0)[2:], beams[0, 2:])


def test_a_case_name_is_not_a_formula(tmp_path):
    write_csv(tmp_path / "t.csv", [{"case": "=1+1, b", "bias": -0.5}])
    assert (tmp_path / "t.csv").read_text() == 'case,bias\n"\'=1+1, b",-0.5\n'
