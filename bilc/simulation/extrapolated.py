"""Foregrounds extrapolated from 23 GHz, 408 MHz and dust maps (Yadav & Saha 2020, eqs. 16-23)."""

import numpy as np

from bilc.core.maps import clear_missing
from bilc.core.seds import DUST_PIVOT_GHZ, KELVIN_PER_GHZ, Bandpass, cmb_sed, dust_sed, sync_sed
from bilc.io.fits import FitsMap, read_polarisation, read_scalar, read_temperature
from bilc.simulation.emission import Emission
from bilc.simulation.pysm import pysm_component, reference_qu, smoothed
from bilc.sphere.grid import healpix_grid, nside_of
from bilc.sphere.resolution import analyse, regrade
from bilc.support.errors import InputError
from bilc.support.paths import InputFile
from bilc.support.settings import Settings
from bilc.support.types import Reals

_BETA_SYNC, _BETA_DUST, _T_DUST = -3.0, 1.6, 19.4
_DUST_FRACTION, _SYNC_FRACTION = 0.15, 0.75
_SMOOTHING_ARCMIN = 180


class ExtrapolationFiles(Settings):
    """Full-sky Galactic maps. The units stand in for those that a header lacks."""

    polarisation_23ghz: InputFile
    intensity_408mhz: InputFile
    dust_optical_depth: InputFile
    units_23ghz: str | None = None
    units_408mhz: str | None = "K_RJ"


def _from_files(files: ExtrapolationFiles) -> tuple[Reals, Reals, Reals]:
    """Q and U at 23 GHz, and the intensity at 408 MHz and of dust at 353 GHz, in uK_RJ."""

    def full_sky(found: FitsMap, source: object) -> Reals:
        galactic = found.grid.is_healpix and found.frame in ("G", None)
        if not galactic or not clear_missing(found.values, None, source).all():
            raise InputError(f"{source}: must be a Galactic HEALPix map of the full sky")
        return found.values

    sync, haslam, dust = files.polarisation_23ghz, files.intensity_408mhz, files.dust_optical_depth
    qu = full_sky(read_polarisation(sync, Bandpass.tophat(23), files.units_23ghz), sync)
    intensity = full_sky(
        read_temperature(haslam, Bandpass.tophat(0.408), files.units_408mhz), haslam
    )
    quantum = KELVIN_PER_GHZ * DUST_PIVOT_GHZ
    emission = (
        1e6
        * full_sky(read_scalar(dust, first_column=True), dust)[0]
        * quantum
        / np.expm1(quantum / _T_DUST)
    )
    return qu * cmb_sed(23.0), intensity[0] * cmb_sed(0.408), emission


def _from_pysm() -> tuple[Reals, Reals, Reals]:
    d0, s0 = pysm_component("d0"), pysm_component("s0")
    to_pivot = 1 / dust_sed(d0.freq_ref_I.to_value("GHz"), _BETA_DUST, _T_DUST)
    return reference_qu(s0), s0.I_ref.value.astype(float), to_pivot * d0.I_ref.value


def extrapolated_emission(files: ExtrapolationFiles | None) -> Emission:
    """Uniform SEDs, with dust polarised in the direction and in step with the synchrotron.

    The minus sign of eq. 20 only converts to IAU angles, so it has no place here.
    """
    qu_23ghz, intensity_408mhz, dust_353ghz = _from_files(files) if files else _from_pysm()
    nside = max(nside_of(qu_23ghz), min(nside_of(dust_353ghz), 512))
    grid, lmax = healpix_grid(nside), 2 * nside_of(qu_23ghz)
    sync = grid.synthesis(analyse(qu_23ghz, 2, lmax), 2)
    smooth_qu = smoothed(qu_23ghz, _SMOOTHING_ARCMIN, nside)
    intensity = smoothed(intensity_408mhz[None], _SMOOTHING_ARCMIN, nside)
    fully_ordered = _SYNC_FRACTION * intensity / sync_sed(0.408, _BETA_SYNC)
    # g_d (cos 2 gamma, sin 2 gamma), with g_d capped at 1
    direction = smooth_qu / np.maximum(fully_ordered, np.hypot(*smooth_qu))
    dust = _DUST_FRACTION * direction * regrade(dust_353ghz, nside)

    def at(ghz: float) -> Reals:
        return dust * dust_sed(ghz, _BETA_DUST, _T_DUST) + sync * sync_sed(ghz, _BETA_SYNC)

    return Emission(grid, 2 * nside, at)
