"""Data that cannot support a trustworthy r stop the run, with the cause."""

from dataclasses import replace

import numpy as np
import pytest

import bilc
from bilc.core.seds import cmb_sed


@pytest.fixture(scope="module")
def maps():
    return bilc.simulate_maps(sky="embedded_varying", r=0.01, seed=1, nside=32)


@pytest.mark.parametrize("factor", [1e-6, 1e-3, cmb_sed(155.0), 1e3])
@pytest.mark.parametrize("band", [0, 3])
def test_a_band_in_the_wrong_units(maps, edited, summary, band, factor):
    with pytest.raises(bilc.UntrustworthyError, match="units"):
        summary(edited(maps, [band], lambda qu: qu * factor))


def test_the_miscalibrated_band_is_named(edited, summary):
    maps = bilc.simulate_maps(instrument="pico21", sky="embedded_varying", r=0.01, seed=1, nside=32)
    with pytest.raises(bilc.UntrustworthyError, match="channel 129"):
        summary(edited(maps, [10], lambda qu: qu * cmb_sed(129.0)))


@pytest.mark.parametrize("factor", [0.5, 0.8, 1.25, 2])
def test_a_wrong_depth(maps, edited, summary, factor):
    with pytest.raises(bilc.UntrustworthyError, match="noise model is contradicted"):
        summary(edited(maps, depth_uk_arcmin=lambda channel: factor * channel.depth_uk_arcmin))


def test_undeclared_low_frequency_noise(edited, summary):
    red = [
        {
            "frequency_ghz": c.band.centre_ghz,
            "fwhm_arcmin": 10,
            "depth_uk_arcmin": c.depth_uk_arcmin,
        }
        | {"knee": 20, "knee_slope": -2}
        for c in bilc.load_instrument("litebird")
    ]
    maps = bilc.simulate_maps(instrument=red, r=0.01, seed=1, nside=32)
    assert abs(summary(maps).peak - 0.01) < 3 * summary(maps).sigma
    with pytest.raises(bilc.UntrustworthyError, match="noise"):
        summary(edited(maps, knee=lambda channel: 0))


def test_the_wrong_sign_of_u(maps, edited, summary):
    with pytest.raises(bilc.UntrustworthyError, match="POLCCONV"):
        summary(edited(maps, values=lambda qu: qu * [[1], [-1]]))


def test_too_few_bands(maps, summary):
    with pytest.raises(bilc.UntrustworthyError, match="too few bands"):
        summary(replace(maps, channel_maps=maps.channel_maps[::2]))
    with pytest.raises(bilc.InputError, match="precleaned"):
        summary(replace(maps, channel_maps=maps.channel_maps[:1]))


def test_limits(maps, edited, summary):
    with pytest.raises(bilc.InputError, match="above 2 Nside = 64"):
        summary(maps, 65)
    with pytest.raises(bilc.InputError, match="cannot support lmax 60"):
        summary(edited(maps, fwhm_arcmin=lambda channel: 540), 60)
    with pytest.raises(bilc.InputError, match="less than or equal to 300"):
        summary(maps, 301)
    with pytest.raises(bilc.InputError, match="holds only"):
        summary(replace(maps, mask=np.arange(48) == 0))
    with pytest.raises(bilc.InputError, match="above the limit of 2000000"):
        bilc.clean(maps, steps=10**6, rng=np.random.default_rng(0))
