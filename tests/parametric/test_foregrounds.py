"""Listed components, the departures from the model, EE, and the CMB's own bandpowers."""

from dataclasses import replace

import healpy as hp
import numpy as np
import pytest
from cobaya import get_model

import bilc
from bilc.core.bandpowers import pairs
from bilc.core.components import FIDUCIAL
from bilc.core.foregrounds import components_of, sky_with
from bilc.core.presets import INSTRUMENTS
from bilc.core.seds import cmb_sed, dust_sed
from bilc.inference.ensemble import WALKERS, walk
from bilc.parametric.e_modes import WithEE
from bilc.parametric.mode_counting import counted_covariance, expected_spectra

CMB = bilc.fiducial_spectra()
EDGES = np.arange(32, 303, 30)
OWN = f"{__name__}:bump"


def bump(ghz, centre_bump=100.0):
    return np.exp(-((np.log(ghz / centre_bump) / 0.3) ** 2))


bump.pivot_ghz = 93


def spectra(instrument="so_sat_goal", names=("dust", "sync"), fsky=0.1, **values):
    components = components_of(names)
    sky = sky_with(components, values) | {"r": 0.01}
    return expected_spectra(INSTRUMENTS[instrument](), components, sky, EDGES, fsky)


def posterior(likelihood, **params):
    return bilc.spectra_posterior(likelihood, rng=np.random.default_rng(0), A_lens=1, **params)


def with_layer(data, beta, temperature, amplitude, slope):
    """A second dust that no component of the model describes."""
    ghz = np.array([channel.band.centre_ghz for channel in data.channels])
    sed = dust_sed(ghz, beta, temperature) * cmb_sed(353) / cmb_sed(ghz)
    cl = amplitude * (data.ell / 80) ** slope * 2 * np.pi / (data.ell * (data.ell + 1))
    signal = data.with_e.signal.copy()
    signal[:, 1, :, 1] += np.multiply.outer(cl, np.outer(sed, sed))
    bb = signal[:, 1, :, 1]
    return replace(
        data,
        values=bb[:, *pairs(ghz.size)].T,
        with_e=replace(data.with_e, signal=signal),
        covariance=counted_covariance(bb, data.with_e.noise, data.with_e.count),
    )


@pytest.mark.parametrize(("instrument", "fsky"), [("so_sat_goal", 0.1), ("litebird", 0.5)])
@pytest.mark.parametrize("layer", [(1.1, 20, 10, -0.4), (1.8, 14, 10, -0.4)])
def test_the_default_survives_a_dust_layer_that_the_plain_model_takes_for_tensors(
    instrument, fsky, layer
):
    data = with_layer(spectra(instrument, fsky=fsky), *layer)
    plain = posterior(bilc.GaussianLikelihood(data, False, False), check_fit=False).summary()
    found = posterior(bilc.GaussianLikelihood(data)).summary()
    assert abs(plain.mean - 0.01) > 0.5 * plain.sigma
    assert abs(found.mean - 0.01) < 0.5 * found.sigma


@pytest.mark.parametrize(
    ("added", "values"),
    [
        ("sync_curvature", {"curvature_sync": -0.08}),
        ("cold_dust", {"A_cold_dust": 10}),
        ("spinning_dust", {"A_spinning_dust": 0.5}),
        (OWN, {"A_bump": 0.02, "centre_bump": 110}),
    ],
)
def test_a_listed_component_is_simulated_with_the_spectra_that_the_model_gives_it(added, values):
    names = ["dust", "sync", added] if "sync" in added else [added]
    sky = sky_with(components_of(names), values)
    channels = [
        {"frequency_ghz": ghz, "fwhm_arcmin": 1, "depth_uk_arcmin": 1e-6} for ghz in (30, 95)
    ]
    settings = {"instrument": channels, "r": 0, "seed": 1, "sky_lmax": 128}
    both = [
        bilc.simulate_maps(**settings, **more)
        for more in ({"sky": names, "values": values}, {"sky": "none"})
    ]
    components, mine = components_of(names), both[0].channel_maps
    data = expected_spectra(
        both[0].channels, components, sky | {"A_lens": 0}, np.array([60, 128]), 1
    )
    for item, empty, wanted in zip(mine, both[1].channel_maps, data.values[[0, 2], 0]):
        q, u = (item.load() - empty.load())[0]
        cl = hp.anafast([0 * q, q, u], lmax=127)[2] / item.transfer(127).clip(1e-9) ** 2
        assert data.windows[0, 0] @ cl == pytest.approx(wanted, rel=0.05)


def test_a_users_component_works_in_a_run_and_in_a_forecast(tmp_path):
    names = ["dust", "sync", OWN]
    bilc.write_sacc(tmp_path / "spectra.fits", spectra(names=names, A_bump=0.02, centre_bump=110))
    options = {"data": str(tmp_path / "spectra.fits"), "foregrounds": names, "moments": False}
    model = get_model(
        {
            "theory": {"cobaya_plugins.BModeTemplates": None},
            "likelihood": {"cobaya_plugins.CrossSpectra": options | {"calibration": False}},
            "params": {"r": {"prior": [0, 1]}, "centre_bump": {"prior": [80, 140]}},
        }
    )
    truth = FIDUCIAL | {"r": 0.01, "A_bump": 0.02, "alpha_bump": -0.4, "centre_bump": 110}
    point = {name: truth[name] for name in model.parameterization.sampled_params()}
    assert model.loglike(point, return_derived=False) == pytest.approx(0, abs=1e-6)
    assert model.loglike(point | {"centre_bump": 100}, return_derived=False) < -10
    with_it, without = (
        bilc.forecast("so_sat_goal", fsky=0.1, foregrounds=one) for one in (names, names[:2])
    )
    assert with_it > 1.05 * without


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["dust", "synch"], "there is no 'synch'"),
        (["dust", "dust"], "A_dust would be defined twice"),
        (["dust", "sync_curvature"], "needs sync"),
        (["dust", "dust_decorrelation", "dust_band_decorrelation"], "only one form"),
        (["nowhere:sed"], "cannot be imported"),
        ([f"{__name__}:with_layer"], "needs a number"),
        ([], "at least one"),
    ],
)
def test_a_wrong_list_is_refused_with_its_cause(names, cause):
    with pytest.raises(bilc.InputError, match=cause):
        components_of(names)


def test_ee_gives_its_own_amplitudes_and_sharpens_the_indices():
    plain = bilc.GaussianLikelihood(spectra(), False, False)
    alone, joint = posterior(plain), posterior(WithEE(plain, False))
    assert joint.mean("A_dust_EE") == pytest.approx(2 * FIDUCIAL["A_dust"], rel=0.02)
    widths = [
        np.cov(one.points[:, one.names.index("beta_sync")], aweights=one.weights)
        for one in (alone, joint)
    ]
    assert widths[1] < 0.6 * widths[0]
    assert abs(joint.mean("r") - 0.01) < 0.15 * joint.summary().sigma


def test_cmb_only_bandpowers_have_the_right_mean_and_covariance():
    data, rng, edges = spectra(), np.random.default_rng(0), [30, 60, 120, 302]
    data = replace(data, with_e=None)
    found = bilc.cmb_only_bandpowers(bilc.GaussianLikelihood(data, False, False), edges)
    truth = found.windows[0] @ CMB.bb(0.01, 1, data.lmax)
    assert found.values[0] == pytest.approx(truth, rel=1e-3)
    root, chi2 = np.linalg.cholesky(data.covariance), []
    for _ in range(60):
        noisy = data.values + (root @ rng.standard_normal(len(root))).reshape(data.values.shape)
        likelihood = bilc.GaussianLikelihood(replace(data, values=noisy), False, False)
        excess = bilc.cmb_only_bandpowers(likelihood, edges).values[0] - truth
        chi2.append(excess @ np.linalg.solve(found.covariance, excess))
    assert np.mean(chi2) == pytest.approx(3, abs=3 * np.sqrt(6 / 60))
    with pytest.raises(bilc.InputError, match="enclose all bins"):
        bilc.cmb_only_bandpowers(likelihood, [60, 302])


def test_uneven_bins_recover_a_flat_spectrum():
    maps = bilc.simulate_maps(instrument="so_sat_goal", hits="so_sat", r=0, seed=1, sky_lmax=128)
    data = bilc.estimate_spectra(maps, edges=[30, 42, 62, 92]).data
    ell = np.maximum(np.arange(data.windows.shape[-1]), 1)
    assert data.ell.tolist() == [35.5, 51.5, 76.5]
    np.testing.assert_allclose(data.windows @ (2 * np.pi / (ell * (ell + 1))), 1, atol=2e-3)


def test_the_chains_follow_a_curved_posterior_with_an_edge():
    def log_posterior(points):
        x, y = points.T
        return np.where(x > 0, -(x**2) / 2 - ((y - x**2) / 0.1) ** 2 / 2, -np.inf)

    rng = np.random.default_rng(0)
    x, y = walk(log_posterior, 3 + 0.01 * rng.random((WALKERS, 2)), 4000, rng).T
    assert (x.mean(), x.std()) == pytest.approx(
        (np.sqrt(2 / np.pi), np.sqrt(1 - 2 / np.pi)), rel=0.05
    )
    assert np.std(y - x**2) == pytest.approx(0.1, rel=0.05)
