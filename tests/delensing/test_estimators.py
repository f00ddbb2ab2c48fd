"""Quadratic estimators against other codes, and against maps."""

from dataclasses import replace

import numpy as np
import pytest

from bilc.core.cmb import fiducial_spectra
from bilc.core.lensing_cuts import Cuts
from bilc.core.presets import LENSING_INSTRUMENTS
from bilc.delensing.chain import reconstruct_kappa
from bilc.delensing.coverage import Coverage
from bilc.delensing.estimators import ESTIMATORS, cmb_matrix, quadratic_estimator
from bilc.delensing.filters import design_reconstruction
from bilc.delensing.response import response, variance
from bilc.simulation.lensing import deflected_pixels, lensed_polarisation, remap, unlensed_sky
from bilc.sphere.correlation import Separations
from bilc.sphere.draws import white_alm
from bilc.sphere.grid import healpix_grid
from bilc.sphere.harmonics import cross_spectra, resize, scale
from bilc.sphere.mixing import cholesky, diagonal, mix
from bilc.sphere.rings import interpolate, thinned_grid

LMAX = 384
CUTS = Cuts(temperature=(60, LMAX), polarisation=(40, LMAX), kappa=(2, 200))
NOISE = np.outer([3e-2, 1e-4, 1e-4], np.ones(LMAX + 1))
GRID = thinned_grid(3 * LMAX)
FULL_SKY = Coverage(np.ones(48), np.ones(48))


def masked_harmonics(tqu, mask):
    return np.concatenate(
        [GRID.quadrature(mask * tqu[:1], 0, LMAX), GRID.quadrature(mask * tqu[1:], 2, LMAX)]
    )


def gaussian_maps(spectra, rng):
    alm = mix(cholesky(spectra), white_alm(3, LMAX, rng=rng))
    return np.concatenate([GRID.synthesis(alm[:1], 0), GRID.synthesis(alm[1:], 2)])


def wigner_d(j, m, n, theta):
    """From its definition, as an element of exp(-i theta J_y)."""
    if j < max(abs(m), abs(n)):
        return 0 * theta
    lower = np.arange(-j, j)
    raising = np.diag(np.sqrt(j * (j + 1) - lower * (lower + 1)), -1)
    values, vectors = np.linalg.eigh((raising - raising.T) / 2j)
    return (np.exp(-1j * np.outer(theta, values)) @ (vectors[j + m] * vectors[j + n].conj())).real


@pytest.mark.parametrize("m", range(-3, 4))
def test_correlation_functions_are_wigner_sums(m):
    angles = Separations.exact_to(40)
    for n in range(-3, 4):
        ell = np.arange(21)
        cl = np.cos(ell) * (ell >= max(abs(m), abs(n)))
        exact = (2 * ell + 1) / (4 * np.pi) * cl @ [wigner_d(j, m, n, angles.theta) for j in ell]
        np.testing.assert_allclose(angles.correlation(cl, m, n), exact, atol=1e-11)
        np.testing.assert_allclose(angles.spectrum(exact, m, n, 20), cl, atol=1e-11)


@pytest.mark.parametrize("name", ["TT", "TE", "EE", "EB"])
def test_normalisation_and_n0_match_plancklens(name, reference_data):
    peer = np.load(reference_data / "lensing/n0_phi.npz")
    ell = peer["ell"]
    signal = diagonal(peer["cl_tt"], peer["cl_ee"], 0 * ell)
    signal[0, 1] = signal[1, 0] = peer["cl_te"]
    total = signal + diagonal(peer["noise_t"], peer["noise_p"], peer["noise_p"] + peer["cl_bb"])
    estimator = quadratic_estimator(name, signal, total, np.array([ell >= 300] * 3))
    raw, to_phi = response(estimator, signal, 3000)[2:], (2 / (ell * (ell + 1.0))[2:]) ** 2
    n0 = variance(estimator, total, 3000)[2:] / raw**2
    np.testing.assert_allclose(to_phi / raw, peer[f"plancklens_A_{name}"][2:], rtol=1e-3)
    np.testing.assert_allclose(to_phi * n0, peer[f"plancklens_N0_{name}"][2:], rtol=1e-3)


def test_polarisation_n0_matches_the_official_curve(reference_data):
    """The curve comes from the noise model with a correlated atmosphere."""
    official = np.loadtxt(reference_data / "so/lat_kappa_noise_goal_qe.dat")[18:1999]
    cmb = fiducial_spectra().up_to(5000)
    noise = LENSING_INSTRUMENTS["so_lat_goal_correlated"]().noise(5000)
    total, usable = cmb_matrix(cmb) + diagonal(*noise), np.array([np.arange(5001) >= 30] * 3)
    estimator = quadratic_estimator("POL", cmb_matrix(cmb), total, usable)
    ell = official[:, 0].astype(int)
    raw = response(estimator, cmb_matrix(cmb, with_bb=False), 2000)[ell]
    np.testing.assert_allclose(
        variance(estimator, total, 2000)[ell] / raw**2, official[:, 6], rtol=0.15
    )


@pytest.fixture(scope="module")
def mirrored_skies():
    """One CMB remapped by kappa and by -kappa, so that N0 cancels in the difference."""
    cmb = fiducial_spectra().up_to(LMAX)
    t, e, kappa = unlensed_sky(cmb, rng=np.random.default_rng(1))
    skies = []
    for sign in (1, -1):
        deflected = deflected_pixels(sign * kappa, GRID)
        tqu = np.concatenate([remap(t[None], deflected, 0), lensed_polarisation(e, deflected)])
        skies.append(masked_harmonics(tqu, 1))
    return skies, resize(kappa, 200)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_estimators_recover_kappa(name, mirrored_skies):
    skies, kappa = mirrored_skies
    reconstruction = design_reconstruction(name, fiducial_spectra(), NOISE, CUTS)
    plus, minus = (reconstruct_kappa(teb, reconstruction, FULL_SKY) for teb in skies)
    cross, auto = cross_spectra(np.array([(plus - minus) / 2, kappa]), kappa[None])[:, 0, 20:]
    assert cross.sum() / auto.sum() == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_n0_is_the_power_on_gaussian_maps_of_another_depth(name):
    total = cmb_matrix(fiducial_spectra().up_to(LMAX)) + 3 * diagonal(*NOISE)
    teb = mix(cholesky(total), white_alm(3, LMAX, rng=np.random.default_rng(2)))
    reconstruction = design_reconstruction(name, fiducial_spectra(), NOISE, CUTS)
    power = cross_spectra(reconstruct_kappa(teb, reconstruction, FULL_SKY)[None])[0, 0]
    assert np.mean(power[20:] / reconstruction.n0(3)[20:]) == pytest.approx(1, abs=0.04)


def test_the_joint_estimator_is_the_least_noisy():
    n0 = {n: design_reconstruction(n, fiducial_spectra(), NOISE, CUTS).n0()[2:] for n in ESTIMATORS}
    best = n0.pop("MV")
    assert all(np.all(best < other) for other in n0.values())


@pytest.mark.parametrize("varies", ["mask", "noise"])
def test_the_mean_field_is_removed(varies):
    """Stripes make a mean field far above the estimate's noise in their few modes."""
    healpix = healpix_grid(128)
    stripes = np.repeat(0.6 + 0.4 * np.cos(12 * healpix.theta), healpix.nphi.astype(int))
    flat = np.ones(stripes.size)
    coverage = Coverage(stripes, flat) if varies == "mask" else Coverage(flat, 3 * stripes)
    rng, cmb = np.random.default_rng(3), fiducial_spectra().up_to(LMAX)
    reconstruction = design_reconstruction("MV", cmb, NOISE, CUTS)
    unsubtracted = replace(reconstruction, mean_field=0 * reconstruction.mean_field)
    amplitude, mask = (interpolate(m, GRID) for m in (coverage.noise_level**0.5, coverage.mask))
    residual = mean_field = 0
    for _ in range(4):
        tqu = gaussian_maps(cmb_matrix(cmb), rng) + amplitude * gaussian_maps(diagonal(*NOISE), rng)
        teb = masked_harmonics(tqu, mask)
        residual += reconstruct_kappa(teb, reconstruction, coverage)
        mean_field += reconstruct_kappa(teb, unsubtracted, coverage)
    model = scale(mean_field - residual, np.arange(201) < 30)
    assert abs(np.vdot(model, residual)) < 0.05 * abs(np.vdot(model, mean_field))
