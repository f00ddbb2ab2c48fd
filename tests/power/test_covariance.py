import numpy as np
import pytest

from bilc.core.bandpowers import pairs
from bilc.core.instrument import Channel
from bilc.core.maps import ChannelMap
from bilc.core.seds import Bandpass
from bilc.power.analytic_covariance import AnalyticCovariance
from bilc.power.estimator import BandpowerEstimator
from bilc.power.noise import noise_model
from bilc.power.simulated_covariance import FiducialSimulator, sample_covariance
from bilc.sphere.grid import healpix_grid
from bilc.sphere.taper import apodised_weights
from bilc.support.errors import InputError

N_SIMULATION = 250


def layout(weights, bins, hits, n_splits):
    channels = [
        Channel("a", Bandpass.tophat(90), 60, 3.0, knee=30, knee_slope=-2.5),
        Channel("b", Bandpass.tophat(150), 20, 5.0),
    ]
    items = [
        ChannelMap(c, np.array, healpix_grid(64), n, False, hits)
        for c, n in zip(channels, n_splits)
    ]
    estimator = BandpowerEstimator(
        weights, bins, np.array([item.transfer(bins.lmax) for item in items])
    )
    return estimator, noise_model(items, estimator)


def test_the_full_sky_covariance_counts_modes(bins):
    everywhere = apodised_weights(np.ones(12), np.ones(12), 10)
    estimator, noise = layout(everywhere, bins, None, (1, 1))
    amplitudes = np.full((1, 2, bins.lmax + 1), 1e-3)
    covariance = AnalyticCovariance(estimator, noise.variances)(amplitudes, noise)
    total = 1e-6 * estimator.transfers[1] ** 2 + noise.cl[1]
    expected = estimator.decoupling[2] ** 2 @ (2 * total**2 / (2 * np.arange(total.size) + 1))
    np.testing.assert_allclose(covariance[8:, 8:], np.diag(expected), atol=2e-3 * expected.min())


def test_simulations_confirm_the_windows_the_noise_and_the_covariance(weights, bins, hits):
    estimator, noise = layout(weights, bins, hits, (2, 1))
    ell = np.maximum(np.arange(bins.lmax + 1), 2)
    amplitudes = 1e-3 * np.array([[ell**0, ell**0], [30 / ell, 100 / ell]])
    simulator, rng = FiducialSimulator(estimator, amplitudes, noise), np.random.default_rng(0)
    samples = np.array([simulator(rng=rng) for _ in range(N_SIMULATION)])
    a, b = pairs(2)
    expected = np.einsum("pbl,fpl->pb", estimator.windows, amplitudes[:, a] * amplitudes[:, b])
    expected[2] += noise.bandpowers(estimator)[1]  # the channel without splits keeps its noise
    factor = np.linalg.cholesky(AnalyticCovariance(estimator, noise.variances)(amplitudes, noise))
    white = np.linalg.solve(factor, (samples - expected).reshape(N_SIMULATION, -1).T)
    assert np.abs(white.mean(axis=1)).max() < 4 / N_SIMULATION**0.5
    assert white.var() == pytest.approx(1, abs=0.08)
    assert np.abs(np.cov(white) - np.eye(12)).max() < 0.3


def test_splits_correct_a_misstated_depth(weights, bins, hits):
    estimator, noise = layout(weights, bins, hits, (2, 1))
    measured = np.zeros((3, bins.count))
    measured[0] = 4 * noise.bandpowers(estimator)[0]
    np.testing.assert_allclose(noise.matched(estimator, measured).cl, noise.cl * [[4], [1]])


def test_the_inverse_of_the_sample_covariance_is_unbiased():
    samples = np.random.default_rng(0).standard_normal((40, 10, 100))
    wrong = np.diag(np.linspace(1, 9, 1000))
    inverse = np.linalg.inv(sample_covariance(samples, wrong))
    assert np.diag(inverse).mean() == pytest.approx(1, abs=0.04)
    with pytest.raises(InputError, match="too few"):
        sample_covariance(samples[:20], wrong)


def test_the_sample_covariance_keeps_the_correlation_between_bins():
    true = np.kron([[2, 1], [1, 3]], np.eye(3) - 0.2 * np.eye(3, k=1) - 0.2 * np.eye(3, k=-1))
    samples = np.random.default_rng(0).multivariate_normal(np.zeros(6), true, 20_000)
    np.testing.assert_allclose(
        sample_covariance(samples.reshape(-1, 2, 3), 5 * true), true, atol=0.1
    )
