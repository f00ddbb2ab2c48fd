import numpy as np
import pytest

from bilc.core.cmb import fiducial_spectra
from bilc.power.estimator import BandpowerEstimator
from bilc.power.settings import Bins
from bilc.sphere.beams import gaussian_beam
from bilc.sphere.draws import gaussian_alm
from bilc.sphere.grid import healpix_grid
from bilc.sphere.harmonics import cross_spectra, scale
from bilc.sphere.masks import apodise
from bilc.sphere.pure_coupling import pure_noise_spectra
from bilc.sphere.taper import PixelWeights, apodised_weights
from bilc.support.errors import InputError

# NaMaster 2.7 on `two_maps`, through benchmarks/cross_spectra_namaster.py with 3 iterations:
# the bandpowers of the three pairs, and their windows applied to the lensing BB.
NAMASTER_VALUES = [
    [0.000762793, 0.0011247, 0.00220264, 0.00287016],
    [0.000767122, 0.00112126, 0.00221289, 0.00285042],
    [0.000771567, 0.00111755, 0.00222356, 0.00282994],
]
NAMASTER_LENSING = [
    [0.000485032, 0.000932043, 0.00152325, 0.00225809],
    [0.000485917, 0.000933823, 0.00152618, 0.00226251],
    [0.00048678, 0.000935565, 0.00152906, 0.00226687],
]


def two_maps(lmax):
    rng, cmb = np.random.default_rng(1), fiducial_spectra().up_to(lmax)
    sky = np.array([gaussian_alm(cl, rng=rng) for cl in (cmb.lensed_ee, cmb.bb(0.01))])
    beams = np.array([gaussian_beam(fwhm, lmax) for fwhm in (90, 20)])
    return healpix_grid(128).synthesis(scale(sky, beams[:, None]), 2), beams


def test_bandpowers_and_windows_match_namaster(weights, bins):
    maps, beams = two_maps(bins.lmax)
    estimator = BandpowerEstimator(weights, bins, beams)
    values, _ = estimator.bandpowers(list(estimator.pure(maps)[:, 1:]))
    lensing = estimator.windows @ fiducial_spectra().lensing_bb[: bins.lmax + 1]
    np.testing.assert_allclose(values, NAMASTER_VALUES, rtol=5e-4)  # error bars are about 10%
    np.testing.assert_allclose(lensing, NAMASTER_LENSING, rtol=5e-4)


def test_e_modes_do_not_leak_unless_the_edge_is_hard(weights, bins, hits):
    flat, rng = np.ones((1, bins.lmax + 1)), np.random.default_rng(0)
    assert BandpowerEstimator(weights, bins, flat).leakage(64, rng=rng).max() < 1e-3
    hard = PixelWeights.from_map((hits > 0.2).astype(float))
    assert BandpowerEstimator(hard, bins, flat).leakage(64, rng=rng).max() > 1


def test_pixels_outside_the_mask_are_never_read(weights, bins, hits):
    estimator = BandpowerEstimator(weights, bins, np.ones((1, bins.lmax + 1)))
    maps = np.random.default_rng(0).standard_normal((2, hits.size))
    spoiled = np.where(hits > 0, maps, np.nan)
    np.testing.assert_array_equal(estimator.pure(maps[None]), estimator.pure(spoiled[None]))


def test_the_full_sky_gives_the_binned_spectrum(bins):
    everywhere = apodised_weights(np.ones(12), np.ones(12), 10)
    estimator = BandpowerEstimator(everywhere, bins, np.ones((1, bins.lmax + 1)))
    b_modes = gaussian_alm(np.ones(bins.lmax + 1), rng=np.random.default_rng(0))
    maps = healpix_grid(128).synthesis(np.array([[0 * b_modes, b_modes]]), 2)
    ell = np.arange(bins.lmax + 1)
    dl = cross_spectra(b_modes[None])[0, 0] * ell * (ell + 1) / (2 * np.pi)
    values, _ = estimator.bandpowers([estimator.pure(maps)[:, 1]])
    np.testing.assert_allclose(values[0], dl[32:92].reshape(4, 15).mean(axis=1), rtol=1e-3)


def test_unlike_splits_leave_out_the_noise(weights, bins):
    estimator = BandpowerEstimator(weights, bins, np.ones((2, bins.lmax + 1)))
    alm = gaussian_alm(np.ones(bins.lmax + 1), rng=np.random.default_rng(0))
    one_noisy_split = np.array([alm, 0 * alm, 0 * alm])
    signal, noise = estimator.bandpowers([one_noisy_split, one_noisy_split])
    total, _ = estimator.bandpowers([alm[None] / 3] * 2)
    np.testing.assert_allclose(signal, 0, atol=1e-9 * total.max())
    np.testing.assert_allclose(noise, total)


def test_even_noise_couples_like_the_signal(weights, bins):
    cl = 1 + (np.maximum(np.arange(bins.lmax + 1), 2) / 30) ** -2.5
    (predicted,) = pure_noise_spectra(weights.alm, np.ones(12 * 64**2), cl[None])
    coupling = BandpowerEstimator(weights, bins, np.ones((1, bins.lmax + 1))).coupling
    np.testing.assert_allclose(predicted[5:80], (coupling @ cl)[5:80], rtol=1e-3)


@pytest.mark.parametrize("first", [2, 3, 11, 12, 30, 35])
def test_bins_cover_every_multipole_once(first):
    bins = Bins.even(first, 10, 3)
    to_bins, from_bins = bins.operators()
    assert list(bins.edges[bins.kept]) == [first, first + 10, first + 20]
    assert np.all((to_bins > 0).sum(axis=0)[2:] == 1)
    np.testing.assert_allclose(to_bins @ from_bins, np.eye(len(to_bins)), atol=1e-12)


def test_the_taper_follows_the_distance_from_the_edge():
    grid = healpix_grid(128)
    inward = 30 - np.degrees(np.repeat(grid.theta, grid.nphi.astype(int)))
    x = np.clip(inward / 10, 0, 1)
    expected = x - np.sin(2 * np.pi * x) / (2 * np.pi)
    np.testing.assert_allclose(apodise(inward > 0, 10), expected, atol=0.07)


def test_a_mask_full_of_holes_is_refused():
    holes = np.random.default_rng(0).random(12 * 64**2) > 0.1
    with pytest.raises(InputError, match="leaves almost none"):
        apodised_weights(np.ones(12), holes.astype(float), 10)


def test_pure_e_modes_are_the_pure_b_modes_of_the_turned_map(weights, bins):
    ((q, u), _), beams = two_maps(bins.lmax)
    plain, turned = BandpowerEstimator(weights, bins, beams).pure(np.array([[q, u], [-u, q]]))
    np.testing.assert_allclose(plain[0], turned[1], atol=1e-5 * np.abs(plain[0]).max())
