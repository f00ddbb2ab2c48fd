import healpy as hp
import numpy as np
import pytest

import bilc
from bilc.holes.fill import Filler
from bilc.holes.find import closed_mask, find_holes
from bilc.sphere.car import car_grid
from bilc.sphere.draws import gaussian_alm
from bilc.sphere.grid import healpix_grid
from bilc.sphere.harmonics import cross_spectra
from bilc.sphere.masks import apodise, without_discs

NSIDE = 64


@pytest.fixture(scope="module")
def filler():
    rng = np.random.default_rng(0)
    discs = np.c_[np.arccos(rng.uniform(-1, 1, 300)), rng.uniform(0, 6.28, 300), np.full(300, 0.02)]
    return Filler(find_holes(without_discs(NSIDE, discs), NSIDE), np.ones(12 * NSIDE**2))


@pytest.mark.parametrize(
    "grid",
    [healpix_grid(NSIDE), healpix_grid(2 * NSIDE), car_grid(np.pi / 720, np.pi / 360, 360, 0, 720)],
)
def test_filling_changes_bb_as_it_predicts(filler, grid):
    cmb, rng = bilc.fiducial_spectra().up_to(filler.lmax), np.random.default_rng(1)
    spectra = np.array([cmb.lensed_ee, cmb.lensing_bb]) * (np.arange(filler.lmax + 1) <= 128)
    maps = grid.synthesis(np.array([gaussian_alm(cl, rng=rng) for cl in spectra]), 2)
    parts = filler(maps[None], grid)

    def bb(*parts):
        alm = sum(own.quadrature(values[0], 2, 80) for values, own in parts)
        return cross_spectra(alm)[1, 1, 20:].mean()

    predicted = np.tensordot(filler.coupling[1], spectra)[20:81].mean() / spectra[1, 20:81].mean()
    assert bb(*parts) / bb((maps[None], grid)) == pytest.approx(predicted, abs=0.04)
    emptied = maps * (parts[0][0][0] == maps.astype(np.float32))
    assert bb((emptied[None], grid)) > 1.8 * bb(*parts)


def test_edges_and_large_cuts_are_not_holes_and_a_holes_taper_goes_with_it():
    large = without_discs(NSIDE, [(0, 0, 0.5), (2, 1, 0.08)])
    mask = large * apodise(without_discs(NSIDE, [(1.5, 3, 0.015)]), 2)
    holes = find_holes(mask, NSIDE)
    assert len(holes) == 1 and hp.ang2pix(NSIDE, 1.5, 3) in holes.pixels
    assert np.allclose(closed_mask(mask, holes), large, atol=2e-3)
