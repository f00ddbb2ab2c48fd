import pytest

import bilc
from bilc.io.curves import read_bandpass, read_beam, read_spectrum
from bilc.io.table_writer import write_csv
from bilc.io.tables import read_table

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
        (read_beam, "2 1 1\n3 1 1\n", "has 3 values"),
        (read_beam, "2 50\n3 49\n", "normalise"),
        (read_spectrum, "2 1\n3 nan\n", "line 2: 'nan' is not a number"),
        (read_spectrum, "n/a,1\n3,1\n", "line 1: 'n/a' is not a number"),
        (read_spectrum, "2\t1,050\n3\t1\n", "'1,050' is not a number"),
        (read_spectrum, "#DIV/0!,1\n3,1\n", "'#DIV/0!' is not a number"),
        (read_spectrum, "10 1\n11 1\n", "from 0, 1 or 2"),
        (read_spectrum, "2 1\n2 3\n", "twice"),
        (read_bandpass, "9e10 1\n1e11 1\n", "not GHz"),
        (read_spectrum, "# ell D_l\n2 1\n3 1\n", "holds D_l"),
        (read_spectrum, "l,l(l+1)N_l/2pi\n2,1\n3,1\n", "holds D_l"),
        (read_bandpass, "wavenumber,transmission\n3,1\n4,1\n", "wavenumbers"),
        (read_beam, "l,T,E,B\n2,1,1,1\n3,1,1\n", "line 3 has 3 values"),
        (bilc.load_instrument, "name freq fwhm depth\nA 90 9 2\nTotal 90 9 2\n", "is a total"),
        (bilc.load_instrument, "freq fwhm depth_T depth_P\n90 9 2 3\n", "has 4 values"),
        (bilc.load_instrument, "id freq fwhm depth knee_T knee_P\n1 90 9 2 3 4\n", "has 6 values"),
        (read_bandpass, "nothing here\n", "no rows"),
    ],
)
def test_ambiguous_tables_are_refused(tmp_path, reader, text, cause):
    (tmp_path / "t.txt").write_text(text)
    with pytest.raises(bilc.InputError, match=rf"t\.txt.*{cause}"):
        reader(tmp_path / "t.txt")


@pytest.mark.parametrize(
    "text",
    [
        "# ell  tensor BB (r = 1, n_t = 0)  lensing BB;  C_l in uK^2\n2 5 7\n",
        "lensing,ell,tensor\n7,2,5\n",
    ],
)
def test_only_a_real_header_reorders_columns(tmp_path, text):
    (tmp_path / "t").write_text(text)
    assert read_table(tmp_path / "t", ("l", "tensor C_l", "lensing C_l")).tolist() == [
        [2],
        [5],
        [7],
    ]


@pytest.mark.parametrize(
    "text",
    [
        "Depth [uK arcmin],Band (GHz),Beam FWHM\n3,150,10\n4,90,20\n",
        "name,freq,detectors,fwhm,depth,f_knee [mHz]\nMF 2,150,800,10,3,50\nMF1,90,600,20,4,50\n",
    ],
)
def test_an_instrument_from_a_table(tmp_path, text):
    (tmp_path / "mine.csv").write_text(text)
    channels = bilc.load_instrument(tmp_path / "mine.csv")
    assert [(c.name, c.fwhm_arcmin, c.depth_uk_arcmin) for c in channels] == [
        ("090", 20, 4),
        ("150", 10, 3),
    ]


def test_a_case_name_is_not_a_formula(tmp_path):
    write_csv(tmp_path / "t.csv", [{"case": "=1+1, b", "bias": -0.5}])
    assert (tmp_path / "t.csv").read_text() == 'case,bias\n"\'=1+1, b",-0.5\n'
