from dataclasses import replace

import numpy as np
import pytest
import sacc

from bilc.core.bandpowers import Bandpowers, b_fields, pair_keys
from bilc.core.instrument import Channel
from bilc.core.seds import Bandpass, sync_sed
from bilc.io.sacc_file import read_matching, read_sacc
from bilc.io.sacc_writer import write_sacc
from bilc.support.errors import InputError


@pytest.fixture
def spectra():
    rng = np.random.default_rng(0)
    bands = Channel("low", Bandpass.tophat(30)), Channel("high", Bandpass.tophat(150, 0.2))
    root = rng.standard_normal((18, 18))
    return Bandpowers(
        (*bands, Channel("template", None, kind="template")),
        pair_keys(b_fields(["low", "high", "template"])),
        np.array([10.0, 20, 30]),
        rng.random((6, 3)),
        rng.random((6, 3, 40)),
        root @ root.T,
        rng.random(40),
    )


@pytest.fixture
def path(tmp_path, spectra):
    write_sacc(tmp_path / "my spectra.fits", spectra)
    return tmp_path / "my spectra.fits"


def edited(path, change):
    file = sacc.Sacc.load_fits(str(path))
    change(file)
    file.save_fits(str(path), overwrite=True)
    return path


def assert_same(found, expected):
    assert found.names == expected.names
    for name in ("ell", "values", "windows", "covariance", "template_cl"):
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name))


def test_round_trip(path, spectra):
    found = read_sacc(path)
    assert_same(found, spectra)
    for one, other in zip(found.channels[:2], spectra.channels):
        responses = [band.weights @ sync_sed(band.ghz, -3) for band in (one.band, other.band)]
        assert responses[0] == pytest.approx(responses[1])
    assert found.channels[2].kind == "template"


def test_other_spectra_and_any_order_of_pairs_and_bins(path, spectra):
    def scramble(file):
        covariance, points = file.covariance.dense, list(file.data)
        for kind in ("cl_ee", "cl_eb"):
            points += [sacc.DataPoint(kind, p.tracers, 9.0, **p.tags) for p in file.data]
        for point in points:
            point.tracers = point.tracers[::-1]
        order = np.random.default_rng(1).permutation(len(points))
        file.data = [points[place] for place in order]
        file.add_covariance(np.kron(np.diag([1, 2, 3]), covariance)[np.ix_(order, order)], True)

    assert_same(read_sacc(edited(path, scramble)), spectra)


def test_hdf5_and_saccs_default_unit(path, spectra):
    file = sacc.Sacc.load_fits(str(path))
    for tracer in file.tracers.values():
        tracer.map_unit = "none"
    file.save_hdf5(str(path.with_suffix(".h5")))
    assert_same(read_sacc(path.with_suffix(".h5"), spectra.names), spectra)


def test_windows_that_run_past_the_theorys_spectra(tmp_path, spectra):
    ell = np.arange(3 * 2048)
    windows = np.broadcast_to(1 / (1 + (ell - spectra.ell[:, None]) ** 2) ** 2, (6, 3, ell.size))
    write_sacc(tmp_path / "s.fits", replace(spectra, windows=windows, template_cl=0.0 * ell))
    found, cl = read_sacc(tmp_path / "s.fits").windows, 1 / (1 + ell / 300) ** 2
    assert found.shape[-1] < 2000
    np.testing.assert_allclose(found @ cl[: found.shape[-1]], windows @ cl, rtol=1e-6)


def test_cuts_keep_whole_windows(path, spectra):
    cut = read_sacc(path, ["high", "low"]).select(lmin=15, lmax=25)
    np.testing.assert_array_equal(cut.windows, spectra.windows[[3, 1, 0], 1:2])
    np.testing.assert_array_equal(read_matching(path, cut), spectra.values[[3, 1, 0], 1:2])
    np.testing.assert_array_equal(np.diag(cut.covariance), np.diag(spectra.covariance)[[10, 4, 1]])
    with pytest.raises(InputError, match="none of the bins"):
        cut.select(lmin=100)
    with pytest.raises(InputError, match="no bin at l = 25"):
        read_matching(path, replace(cut, ell=cut.ell + 5))


def test_a_missing_pair_matters_only_if_it_is_used(path):
    edited(path, lambda file: file.remove_selection(tracers=("low", "high")))
    with pytest.raises(
        InputError, match=r"my spectra\.fits: the BB spectrum low x high is missing"
    ):
        read_sacc(path)
    assert read_sacc(path, ["low"]).values.shape == (1, 3)
    with pytest.raises(InputError, match="no band 'mid', only low, high"):
        read_sacc(path, ["mid"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda file: [point.tags.pop("window") for point in file.data], "no bandpower window"),
        (lambda file: file.remove_indices([4]), "must share their bins"),
        (lambda file: setattr(file.data[4], "value", np.nan), "not finite at l = 20"),
        (lambda file: setattr(file.tracers["low"], "map_unit", "K_RJ"), "is in K_RJ"),
        (lambda file: file.tracers["template"].beam_extra.clear(), "neither a bandpass"),
    ],
)
def test_bad_content_is_named(path, change, message):
    with pytest.raises(InputError, match=message):
        read_sacc(edited(path, change))


def test_a_file_that_is_cut_short_is_named(path):
    path.write_bytes(path.read_bytes()[:9000])
    with pytest.raises(InputError, match=r"my spectra\.fits"):
        read_sacc(path)
