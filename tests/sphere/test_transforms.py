import healpy as hp
import numpy as np
import pytest

from bilc.core.cmb import fiducial_spectra
from bilc.core.hits import inverse_hits, relative_hits
from bilc.sphere import harmonics
from bilc.sphere.beams import gaussian_beam, pixel_window
from bilc.sphere.draws import gaussian_alm
from bilc.sphere.grid import gauss_legendre_grid, healpix_grid
from bilc.sphere.resolution import analyse, regrade, rotate_pixels


def random_alm(count, lmax):
    cl = (np.arange(lmax + 1) > 1).astype(float)
    return np.array([gaussian_alm(cl, rng=np.random.default_rng(i)) for i in range(count)])


def test_synthesis_spectra_and_rotation_match_healpy():
    alm = random_alm(3, 20)
    assert np.allclose(healpix_grid(16).synthesis(alm[1:], 2), hp.alm2map(alm, 16)[1:])
    assert np.allclose(harmonics.cross_spectra(alm)[0, 1], hp.alm2cl(alm[0], alm[1]))
    assert np.allclose(harmonics.rotate(alm, "G", "C"), hp.Rotator(coord="GC").rotate_alm(alm))


def test_gauss_legendre_quadrature_is_exact():
    alm, grid = random_alm(2, 21), gauss_legendre_grid(42)
    assert np.allclose(grid.quadrature(grid.synthesis(alm, 2), 2, 21), alm, atol=1e-12)


def test_a_longer_spectrum_keeps_the_large_scales():
    assert np.array_equal(harmonics.resize(random_alm(1, 40), 12), random_alm(1, 12))


@pytest.mark.parametrize("nside", [32, 64, 256])
def test_analysis_leaks_little_e_into_b(nside):
    spectra = fiducial_spectra().up_to(3 * nside - 1)
    e = gaussian_alm(spectra.lensed_ee, rng=np.random.default_rng(0))
    found = analyse(healpix_grid(nside).synthesis(np.array([e, 0 * e]), 2), 2, 32)
    assert np.all(harmonics.cross_spectra(found)[1, 1, 2:] < 2e-3 * spectra.lensing_bb[2:33])


@pytest.mark.parametrize("nside", [8, 16, 64, 512])
def test_pixel_window_matches_healpix(reference_data, nside):
    (path,) = (reference_data / "healpix").rglob(f"pixel_window_n{nside:04d}.fits")
    wanted = np.array(hp.read_cl(path))[:, : 2 * nside + 1]
    for spin, window in zip((0, 2), wanted):
        assert np.allclose(pixel_window(nside, 2 * nside, spin)[2:], window[2:], rtol=1e-3)


def test_beam_is_the_polarised_one():
    assert np.allclose(gaussian_beam(540, 32)[2:], hp.gauss_beam(np.radians(9), 32, True)[2:, 2])


def test_fine_hit_maps_keep_their_noise():
    hits = np.random.default_rng(0).integers(0, 9, 12 * 1024**2).astype(np.float32)
    seen, kept = hits > 0, relative_hits(hits)
    assert kept.size == 12 * 512**2
    wanted = hp.ud_grade(np.where(seen, hits[seen].mean() / np.maximum(hits, 1), 0), 512)
    assert np.allclose(inverse_hits(kept) * hp.ud_grade(1.0 * seen, 512), wanted)


def test_scalar_maps_change_resolution_and_frame():
    values = np.random.default_rng(0).random(12 * 16**2)
    for nside in (4, 32):
        assert np.allclose(regrade(values, nside), hp.ud_grade(values, nside))
    height = hp.pix2vec(32, np.arange(12 * 32**2))[2]
    pole = hp.pix2ang(32, rotate_pixels(height, "G", "C").argmax(), lonlat=True)
    assert np.allclose(pole, (192.86, 27.13), atol=3)
