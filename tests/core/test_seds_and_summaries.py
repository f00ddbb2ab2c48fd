import numpy as np
import pytest
from astropy import units
from astropy.cosmology import Planck18
from astropy.modeling.models import BlackBody
from scipy import stats

from bilc.core.seds import Bandpass, cmb_sed, dust_sed
from bilc.inference.posterior import summarise


@pytest.mark.parametrize("ghz", [30.0, 143.0, 545.0])
def test_unit_conversions_match_astropy(ghz):
    radiance, frequency = 1 * units.MJy / units.sr, ghz * units.GHz
    cmb = radiance.to_value(units.uK, units.thermodynamic_temperature(frequency, Planck18.Tcmb0))
    rayleigh_jeans = radiance.to_value(units.uK, units.brightness_temperature(frequency))
    assert Bandpass.tophat(ghz).uk_cmb_per_mjy_sr == pytest.approx(cmb, rel=1e-6)
    assert cmb_sed(ghz) == pytest.approx(rayleigh_jeans / cmb, rel=1e-6)


def test_dust_is_a_modified_black_body():
    ghz = np.array([100.0, 353.0])
    emission = BlackBody(20 * units.K)(ghz * units.GHz).value * ghz ** (1.5 - 2)
    assert dust_sed(100.0, 1.5, 20.0) == pytest.approx(emission[0] / emission[1])


def test_a_wide_band_passes_the_cmb_unchanged():
    band = Bandpass.tophat(150, 0.4)
    assert band.weights @ cmb_sed(band.ghz) == pytest.approx(1)


def test_summary_of_a_gaussian_and_of_half_of_one():
    x = np.linspace(0, 0.02, 60)
    found = summarise(x, stats.norm.pdf(x, 0.01, 0.002))
    assert (found.peak, found.sigma, found.lower) == pytest.approx((0.01, 0.002, 0.008), rel=2e-3)
    assert found.in_words() == "r = 0.0100 +0.0020 -0.0020 (68%)"
    assert summarise(x, stats.norm.pdf(x, 0, 0.002)).in_words() == "r < 0.0039 (95%)"
