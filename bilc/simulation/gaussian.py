"""Gaussian skies: the CMB, and foregrounds with power-law spectra."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bilc.core.cmb import CMBSpectra
from bilc.core.seds import DUST_PIVOT_GHZ, SYNC_PIVOT_GHZ, Bandpass, cmb_sed, dust_sed, sync_sed
from bilc.sphere.draws import gaussian_alm
from bilc.support.random import Streams
from bilc.support.types import Array

BETA_DUST, T_DUST, BETA_SYNC = 1.54, 20.0, -3.0


def polarisation_alm(ee: Array, bb: Array, streams: Streams, name: str) -> Array:
    """Uncorrelated E and B, as (2, n_alm)."""
    return np.array(
        [gaussian_alm(ee, rng=streams(f"{name} E")), gaussian_alm(bb, rng=streams(f"{name} B"))]
    )


def tensor_alm(spectra: CMBSpectra, r: float, streams: Streams) -> Array:
    return polarisation_alm(r * spectra.tensor_ee, r * spectra.tensor_bb, streams, "tensor")


def scalar_alm(spectra: CMBSpectra, a_lens: float, streams: Streams) -> Array:
    """The lensed scalar CMB, with lensing B modes taken to be Gaussian."""
    return polarisation_alm(spectra.lensed_ee, a_lens * spectra.lensing_bb, streams, "scalar")


@dataclass(frozen=True)
class PowerLaw:
    """D_l^BB = amplitude (l / 80)^slope in uK_CMB^2 at the pivot, with twice as much in E."""

    name: str
    pivot_ghz: float
    amplitude: float
    slope_bb: float
    slope_ee: float

    def alm(self, lmax: int, streams: Streams) -> Array:
        """E and B at the pivot frequency, in uK_RJ."""
        ell = np.maximum(np.arange(lmax + 1.0), 1)
        to_cl = 2 * np.pi * self.amplitude * (ell >= 2) / (ell * (ell + 1))
        ee, bb = 2 * to_cl * (ell / 80) ** self.slope_ee, to_cl * (ell / 80) ** self.slope_bb
        return cmb_sed(self.pivot_ghz) * polarisation_alm(ee, bb, streams, self.name)


DUST = PowerLaw("dust", DUST_PIVOT_GHZ, 28.0, -0.16, -0.32)
SYNC = PowerLaw("synchrotron", SYNC_PIVOT_GHZ, 1.6, -0.93, -0.7)


def gaussian_foreground_alm(bands: Sequence[Bandpass], lmax: int, streams: Streams) -> Array:
    """Isotropic dust and synchrotron in uK_CMB, as (n_band, 2, n_alm)."""
    dust = [band.weights @ dust_sed(band.ghz, BETA_DUST, T_DUST) for band in bands]
    sync = [band.weights @ sync_sed(band.ghz, BETA_SYNC) for band in bands]
    return np.multiply.outer(dust, DUST.alm(lmax, streams)) + np.multiply.outer(
        sync, SYNC.alm(lmax, streams)
    )


def power_law_field(slope: float, lmax: int, *, rng: np.random.Generator) -> Array:
    """A scalar field with C_l proportional to l^slope, whose variance over l <= 192 is 1."""
    ell = np.arange(max(lmax, 192) + 1.0)
    cl = np.maximum(ell, 2) ** slope * (ell > 0)
    variance = ((2 * ell + 1) * cl)[:193].sum() / (4 * np.pi)
    return gaussian_alm(cl[: lmax + 1] / variance, rng=rng)[None]
