"""Changes that must leave the posterior alone."""

from functools import partial

import healpy as hp
import numpy as np
import pytest

import bilc
from bilc.core.seds import cmb_sed

SETTINGS = {"sky": "embedded_varying", "r": 0.01, "nside": 16, "sky_lmax": 32}


@pytest.fixture
def summary(summary):
    """With chains of the default length, as even a change of rounding gives other Gibbs draws."""
    return partial(summary, chains=None, steps=None)


def assert_same(found, wanted, tolerance=0.01):
    assert abs(found.peak - wanted.peak) < tolerance * wanted.sigma
    assert found.sigma == pytest.approx(wanted.sigma, rel=tolerance)


@pytest.mark.parametrize("seed", range(3))
def test_units_ordering_convention_and_channel_order(tmp_path, summary, seed):
    maps, rng = bilc.simulate_maps(seed=seed, **SETTINGS), np.random.default_rng(seed)
    lines = ["channels:"]
    for i in rng.permutation(len(maps.channel_maps)):
        channel, qu = maps.channels[i], maps.channel_maps[i].load()[0]
        ghz, (nest, iau) = channel.band.centre_ghz, rng.random(2) < 0.5
        factors = {
            "K_CMB": 1e-6,
            "mK_RJ": 1e-3 * cmb_sed(ghz),
            "MJy/sr": 1 / channel.band.uk_cmb_per_mjy_sr,
        }
        unit = str(rng.choice(list(factors)))
        qu = qu * factors[unit] * [[1], [-1 if iau else 1]]
        hp.write_map(
            tmp_path / f"{i}.fits",
            hp.reorder(qu, r2n=True) if nest else qu,
            nest=bool(nest),
            dtype=np.float32,
            column_units=unit,
            extra_header=[("POLCCONV", "IAU" if iau else "COSMO")],
        )
        noise = f"fwhm_arcmin: {channel.fwhm_arcmin}, depth_uk_arcmin: {channel.depth_uk_arcmin}"
        lines.append(f"- {{map: {i}.fits, frequency_ghz: {ghz}, {noise}}}")
    (tmp_path / "obs.yaml").write_text("\n".join(lines))
    assert_same(summary(bilc.read_observation(tmp_path / "obs.yaml")), summary(maps))


@pytest.mark.parametrize("seed", range(2))
def test_frame_and_nside(summary, seed):
    maps = bilc.simulate_maps(seed=seed, **SETTINGS | {"nside": 32, "sky_lmax": 64})
    alm = [hp.map2alm([0 * i.load()[0, 0], *i.load()[0]], 64, iter=5) for i in maps.channel_maps]
    turned = [hp.alm2map(np.array(hp.Rotator(coord="GC").rotate_alm(one)), 32)[1:] for one in alm]
    assert_same(summary(bilc.Maps.from_arrays(turned, maps.channels)), summary(maps))
    finer = bilc.simulate_maps(seed=seed, **SETTINGS | {"nside": 64, "sky_lmax": 64})
    mixed = bilc.Maps(maps.channel_maps[:3] + finer.channel_maps[3:])
    assert_same(summary(mixed), summary(maps), 0.05)


def test_what_lies_under_the_mask_has_no_effect(summary):
    maps = bilc.simulate_maps(seed=0, fsky=0.7, **SETTINGS)
    qu = np.array([item.load()[0] for item in maps.channel_maps])
    found = [
        summary(
            bilc.Maps.from_arrays(np.where(maps.mask > 0, qu, junk), maps.channels, mask=maps.mask)
        )
        for junk in (1e9, np.nan)
    ]
    assert found[0] == found[1] == summary(maps)


def test_tables_serve_as_well_as_numbers(summary, edited):
    maps = bilc.simulate_maps(seed=0, **SETTINGS)
    tabulated = edited(
        maps,
        beam_table=lambda c: c.beam(40),
        noise_table=lambda c: c.noise(40),
        depth_uk_arcmin=lambda c: None,
        fwhm_arcmin=lambda c: 0,
    )
    assert_same(summary(tabulated), summary(maps))
