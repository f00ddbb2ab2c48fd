"""Foregrounds extrapolated from 23 GHz, 408 MHz and dust maps (Yadav & Saha 2020, eqs. 16-23)."""

from dataclasses import dataclass

import numpy as np

from bilc.core.seds import DUST_PIVOT_GHZ, KELVIN_PER_GHZ, dust_sed, sync_sed
from bilc.simulation.emission import Emission
from bilc.simulation.pysm import pysm_component, reference_qu, smoothed
from bilc.sphere.grid import healpix_grid, nside_of
from bilc.sphere.resolution import analyse, regrade
from bilc.support.types import Reals

_BETA_SYNC, _BETA_DUST, _T_DUST = -3.0, 1.6, 19.4
_DUST_FRACTION, _SYNC_FRACTION = 0.15, 0.75
_SMOOTHING_ARCMIN = 180


@dataclass(frozen=True, eq=False)
class GalacticMaps:
    """Galactic maps at any Nside, in uK_RJ."""

    qu_23ghz: Reals
    intensity_408mhz: Reals
    dust_353ghz: Reals


def dust_from_optical_depth(tau_353: Reals) -> Reals:
    """Intensity in uK_RJ at 353 GHz."""
    quantum = KELVIN_PER_GHZ * DUST_PIVOT_GHZ
    return 1e6 * tau_353 * quantum / np.expm1(quantum / _T_DUST)


def pysm_templates() -> GalacticMaps:
    d0, s0 = pysm_component("d0"), pysm_component("s0")
    to_pivot = 1 / dust_sed(d0.freq_ref_I.to_value("GHz"), _BETA_DUST, _T_DUST)
    return GalacticMaps(reference_qu(s0), s0.I_ref.value.astype(float), to_pivot * d0.I_ref.value)


def extrapolated_emission(templates: GalacticMaps) -> Emission:
    """Uniform SEDs, with dust polarised in the direction and in step with the synchrotron.

    The minus sign of eq. 20 only converts to IAU angles, so it has no place here.
    """
    nside = max(nside_of(templates.qu_23ghz), min(nside_of(templates.dust_353ghz), 512))
    grid, lmax = healpix_grid(nside), 2 * nside_of(templates.qu_23ghz)
    sync = grid.synthesis(analyse(templates.qu_23ghz, 2, lmax), 2)
    smooth_qu = smoothed(templates.qu_23ghz, _SMOOTHING_ARCMIN, nside)
    intensity = smoothed(templates.intensity_408mhz[None], _SMOOTHING_ARCMIN, nside)
    fully_ordered = _SYNC_FRACTION * intensity / sync_sed(0.408, _BETA_SYNC)
    # g_d (cos 2 gamma, sin 2 gamma), with g_d capped at 1
    direction = smooth_qu / np.maximum(fully_ordered, np.hypot(*smooth_qu))
    dust = _DUST_FRACTION * direction * regrade(templates.dust_353ghz, nside)

    def at(ghz: float) -> Reals:
        return dust * dust_sed(ghz, _BETA_DUST, _T_DUST) + sync * sync_sed(ghz, _BETA_SYNC)

    return Emission(grid, 2 * nside, at)
