"""Lensed skies, mass tracers, and the grids and draws beneath them."""

import healpy
import numpy as np
import pytest

from bilc.core.cmb import fiducial_spectra
from bilc.delensing.template import lensing_b_modes, lensing_bb
from bilc.simulation import tracers
from bilc.simulation.lensing import LensedSky
from bilc.simulation.tracers import tracer_spectra
from bilc.sphere.draws import white_alm
from bilc.sphere.harmonics import cross_spectra
from bilc.sphere.mixing import mix
from bilc.sphere.rings import interpolate, thinned_grid
from bilc.support.random import Streams


def test_a_thinned_grid_is_exact():
    grid, alm = thinned_grid(512), white_alm(2, 256, rng=np.random.default_rng(0))
    alm = mix(np.eye(2)[..., None] * (np.arange(257) >= 2), alm)
    assert grid.n_pixel < 0.8 * 257 * 513
    np.testing.assert_allclose(grid.quadrature(grid.synthesis(alm, 2), 2, 256), alm, atol=1e-4)


def test_interpolation_matches_healpy():
    values, grid = np.random.default_rng(0).random(12 * 8**2), thinned_grid(60)
    theta = np.repeat(grid.theta, grid.nphi.astype(int))
    phi = np.concatenate([2 * np.pi * np.arange(n) / n for n in grid.nphi])
    off_poles = np.abs(np.cos(theta)) < 0.99
    expected = healpy.get_interp_val(values, theta, phi)
    np.testing.assert_allclose(interpolate(values, grid)[off_poles], expected[off_poles], atol=1e-5)


def test_white_coefficients_are_independent_unit_gaussians():
    alm = white_alm(3, 400, rng=np.random.default_rng(0))
    power = np.average(cross_spectra(alm), -1, 2 * np.arange(401) + 1)
    np.testing.assert_allclose(power, np.eye(3), atol=0.012)
    assert np.mean(np.abs(alm[:, 401:]) ** 4) == pytest.approx(2, abs=0.04)
    assert not alm[:, :401].imag.any()
    assert alm[:, :401].real.var() == pytest.approx(1, abs=0.15)


def test_first_order_bb_matches_camb():
    cmb = fiducial_spectra()
    predicted = lensing_bb(cmb.unlensed_ee, cmb.kappa, 300)
    np.testing.assert_allclose(predicted[10:], cmb.lensing_bb[10:301], rtol=0.01)


def test_remapping_makes_the_first_order_b_modes():
    sky = LensedSky(Streams(4), 512)
    cmb = fiducial_spectra().up_to(768)
    remapped = sky.polarisation(300)[1]
    first_order = lensing_b_modes(*sky.unlensed[1:], thinned_grid(1900), 300)
    spectra = cross_spectra(np.array([remapped, remapped - first_order]))[..., 30:]
    expected = lensing_bb(cmb.unlensed_ee, cmb.kappa, 300)[30:]
    assert np.mean(spectra[0, 0] / expected) == pytest.approx(1, abs=0.03)
    assert spectra[1, 1].sum() < 0.1 * spectra[0, 0].sum()


def test_limber_kappa_matches_camb():
    ell = np.array([30, 100, 500, 2000])
    np.testing.assert_allclose(
        tracers._clustering(ell)[0, 0], fiducial_spectra().kappa[ell], rtol=0.01
    )


def test_tracers_have_their_spectra():
    spectra, kappa = tracer_spectra(300), fiducial_spectra().kappa[:301]
    rng = np.random.default_rng(5)
    kappa_alm = mix(np.sqrt(kappa)[None, None], white_alm(1, 300, rng=rng))
    alm = np.concatenate(
        [kappa_alm, tracers.simulate_tracers(kappa_alm[0], kappa, spectra, rng=rng)]
    )
    measured, expected = cross_spectra(alm), spectra.joint(kappa)
    sigma = np.sqrt(np.einsum("iil->il", expected))[:, 100:]
    error = (measured - expected)[..., 100:] / sigma / sigma[:, None]
    assert np.abs(error.mean(axis=-1)).max() < 0.02
    assert not measured[1, 1, :100].any()
