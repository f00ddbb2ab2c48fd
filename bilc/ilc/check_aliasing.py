"""The test of the cleaned map for B modes that coarse pixels have made."""

import numpy as np

from bilc.calibration.aliasing import aliased_amplitude, require_no_aliasing
from bilc.core.cmb import fiducial_spectra
from bilc.ilc.calibrate import Calibrated, corrected
from bilc.ilc.denoise_by_scale import denoise
from bilc.ilc.recombine import combine
from bilc.ilc.reduce import HarmonicData, reduce_maps
from bilc.ilc.tuning import TUNING
from bilc.sphere.grid import healpix_grid, nside_of
from bilc.sphere.harmonics import from_modes, mode_power, to_modes
from bilc.sphere.masks import apodise
from bilc.sphere.resolution import regrade
from bilc.support.types import Reals

_HARMLESS = 0.02  # of the lensing power at lmax
_LAST_TESTED = 128


def check_aliasing(prepared: Calibrated, most: float = np.inf) -> None:
    """Coarse pixels alias the foregrounds too, and no model of that leaves r unbiased.

    It shows far better near the pixel scale than at lmax, so such maps are read again. More
    than `most` times the CMB's aliasing is put down to something else, such as wrong units.
    """
    maps, data = prepared.maps, prepared.data
    at_lmax = [aliased_amplitude(one, data.lmax)[-1] ** 2 for one in maps.channel_maps]
    if np.median(at_lmax) < _HARMLESS * fiducial_spectra().lensing_bb[data.lmax]:
        return
    reach = min(_LAST_TESTED, 2 * min(one.grid.nside for one in maps.channel_maps))
    if reach > data.reach:
        data = corrected(reduce_maps(maps, data.lmax, reach), prepared.found)
    denoised = denoise(combine(data))
    amplitudes = np.array([aliased_amplitude(one, data.reach) for one in maps.channel_maps])
    amounts = denoised.fit_amplitudes(fiducial_spectra().bb(TUNING.starting_r))
    weights = denoised.combinations.cleaning_weights(amounts) @ denoised.combinations.weights
    aliased = np.abs(weights) @ amplitudes**2 / np.abs(weights).sum()
    power = mode_power(_pure_b(denoised.cleaned(amounts), data))
    count = (
        (2 * np.arange(power.size) + 1)
        * data.fsky
        / (1 if data.mask is None else 2)
        * data.measured
    )
    require_no_aliasing(power, count, denoised.noise(amounts), aliased, most)


def _pure_b(modes: Reals, data: HarmonicData) -> Reals:
    """B modes with the power of the full sky, and without the E that a mask leaks at its edges."""
    if data.mask is None:
        return modes[1]
    kept = regrade(data.mask, min(nside_of(data.mask), 64)) == 1
    grid, taper = healpix_grid(nside_of(kept)), apodise(kept, np.degrees(10 / data.reach))
    inside = grid.synthesis(from_modes(modes[1:]), 0) * taper / np.sqrt(np.mean(taper**2) + 1e-30)
    return to_modes(grid.quadrature(inside, 0, data.reach))[0]
