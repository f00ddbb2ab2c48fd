"""Changes to a user's maps that must leave the cross-spectrum likelihood alone."""

import healpy as hp
import numpy as np
import pytest

import bilc
from bilc.core.components import FIDUCIAL
from bilc.core.seds import cmb_sed
from bilc.io.yaml_file import read_yaml, write_yaml

SKY = {"instrument": "so_sat_goal", "sky": "gaussian", "r": 0.02, "sky_lmax": 128, "splits": 2}


def chi2_in_r(maps):
    likelihood = bilc.GaussianLikelihood(bilc.estimate_spectra(maps, bin_width=15, n_bins=4).data)
    return np.array(
        [likelihood.chi2(FIDUCIAL, bilc.fiducial_spectra().bb(r)) for r in (0.01, 0.03)]
    )


@pytest.mark.parametrize("seed", range(2))
def test_units_ordering_convention_and_channel_order(tmp_path, seed):
    rng = np.random.default_rng(seed)
    maps = bilc.simulate_maps(**SKY, seed=seed, hits="so_sat", frame="C", bandwidth=0.25 * seed)
    bilc.write_observation(tmp_path / "obs.yaml", maps)
    observation = read_yaml(tmp_path / "obs.yaml")
    for entry, item in zip(observation["channels"], maps.channel_maps):
        band = item.channel.band
        rayleigh_jeans = np.average(cmb_sed(band.ghz), weights=band.ghz**2)
        units = {"K_CMB": 1e-6, "mK_RJ": 1e-3 * rayleigh_jeans}
        for name, qu in zip(entry["splits"], item.load()):
            unit, (nest, iau, partial) = str(rng.choice(list(units))), rng.random(3) < 0.5
            qu = np.where(maps.mask > 0, qu * units[unit] * [[1], [-1 if iau else 1]], hp.UNSEEN)
            hp.write_map(
                tmp_path / name,
                hp.reorder(qu, r2n=True) if nest else qu,
                nest=bool(nest),
                partial=bool(partial),
                dtype=np.float32,
                column_units=unit,
                extra_header=[("POLCCONV", "IAU" if iau else "COSMO")],
                overwrite=True,
            )
    rng.shuffle(observation["channels"])
    write_yaml(tmp_path / "obs.yaml", observation)
    found = chi2_in_r(bilc.read_observation(tmp_path / "obs.yaml"))
    assert found == pytest.approx(chi2_in_r(maps), abs=0.01)


@pytest.mark.parametrize("seed", range(2))
def test_frame(seed):
    maps = bilc.simulate_maps(**SKY, seed=seed, nside=128)
    rotation, (x, y, z) = hp.Rotator(coord="GC"), hp.pix2vec(512, np.arange(12 * 512**2))

    def turned(qu):
        alm = hp.map2alm([0 * qu[0], *qu], 128, iter=1)
        return hp.alm2map(np.array(rotation.rotate_alm(alm)), 128)[1:]

    qu = [item.load() for item in maps.channel_maps]
    first = bilc.Maps.from_arrays(qu, maps.channels, mask=1.0 * (z > 0.3))
    cap = 1.0 * (rotation.mat[:, 2] @ [x, y, z] > 0.3)
    second = bilc.Maps.from_arrays([list(map(turned, one)) for one in qu], maps.channels, mask=cap)
    wanted, found = chi2_in_r(first), chi2_in_r(second)
    # The mask's edge falls on other pixels, so the weights differ a little.
    assert np.diff(found) == pytest.approx(np.diff(wanted), abs=0.1)
    assert found == pytest.approx(wanted, rel=0.01)
