"""Pixel weights: smooth enough for purification, and shared so that foregrounds cancel."""

from dataclasses import dataclass

import numpy as np

from bilc.core.cmb import fiducial_spectra
from bilc.core.components import DUST, FIDUCIAL, PIVOT_ELL, SYNC, BandResponse
from bilc.core.hits import HITS_NSIDE
from bilc.core.instrument import Kind
from bilc.core.maps import ChannelMap, Maps, distinct_hits
from bilc.power.settings import Bins, SpectraSettings
from bilc.sphere.beams import ARCMIN, gaussian_beam
from bilc.sphere.grid import healpix_grid, nside_for, nside_of
from bilc.sphere.harmonics import lmax_of, scale
from bilc.sphere.masks import apodise, unmasked
from bilc.sphere.resolution import analyse, regrade
from bilc.support.errors import InputError
from bilc.support.types import Bools, Complexes, Reals

_FULL_SKY = np.ones(12)
# As fractions of the apodisation length. Smoothing removes the pixel steps of a mask or a hit map,
# which two derivatives would magnify; the margin keeps the smoothed weights inside the mask.
_SMOOTHING, _MARGIN = 0.2, 0.15
_MULTIPOLES_PER_DEGREE = 2560
_FINEST_NSIDE = 512


@dataclass(frozen=True, eq=False)
class PixelWeights:
    """A band-limited weight, as (1, n_alm), and the HEALPix pixels outside which it is zero."""

    alm: Complexes
    support: Bools

    @classmethod
    def from_map(cls, values: Reals) -> "PixelWeights":
        """Weights as they stand. They must already fall smoothly to zero."""
        lmax = 2 * min(nside_of(values), _FINEST_NSIDE)
        return cls(analyse(values[None].astype(float) / values.max(), 0, lmax), values > 0)

    @property
    def nside(self) -> int:
        """The coarsest resolution that holds the weights."""
        return nside_for(lmax_of(self.alm))

    def at(self, nside: int) -> Reals:
        return healpix_grid(nside).synthesis(self.alm, 0)[0] * unmasked(self.support, nside)


def apodised_weights(profile: Reals, mask: Reals, apodisation_deg: float) -> PixelWeights:
    """`profile` times `mask`, tapered to zero at the mask's edges. Both are at any Nside."""
    nside = min(nside_for(int(_MULTIPOLES_PER_DEGREE / max(apodisation_deg, 1))), _FINEST_NSIDE)
    taper = apodise(unmasked(mask, nside), apodisation_deg, _MARGIN * apodisation_deg)
    if taper.max() < 0.5:
        raise InputError(
            f"an apodisation of {apodisation_deg:g} degrees leaves almost none of the mask; "
            "shorten apodisation_deg"
        )
    values = taper * regrade(profile, nside) * regrade(mask, nside)
    alm = analyse(values[None] / values.max(), 0, 2 * nside)
    smoothing = gaussian_beam(60 * _SMOOTHING * apodisation_deg, 2 * nside, 0)
    return PixelWeights(scale(alm, smoothing), mask > 0)


def choose_weights(maps: Maps, settings: SpectraSettings, own: Reals | None) -> PixelWeights:
    """The weights that `settings` name, or the user's `own` HEALPix map as it stands."""
    mask = _FULL_SKY if maps.mask is None else maps.mask
    if own is not None:
        return PixelWeights.from_map(own * unmasked(mask, nside_of(own)))
    bands = maps.of_kind(Kind.BAND)
    hits = _mean_hits(bands)
    profile = _FULL_SKY if settings.weights == "uniform" else hits
    if settings.weights == "optimal" and (noise := _competing_noise(bands, settings)):
        lensing = fiducial_spectra().lensing_bb[PIVOT_ELL] * _residual_lensing(maps, settings, hits)
        profile = hits / (1 + lensing / noise * hits)  # eq. 4 of Hertig et al. 2024
    return apodised_weights(profile, mask, settings.apodisation_deg)


def _residual_lensing(maps: Maps, settings: SpectraSettings, hits: Reals) -> float:
    if settings.residual_lensing is not None:
        return settings.residual_lensing
    removed, centres = (
        template_spectrum(maps, hits, settings.bins),
        settings.bins.centres.astype(int),
    )
    if removed is None:
        return 1.0
    return max(1 - float(np.mean(removed[centres] / fiducial_spectra().lensing_bb[centres])), 0)


def _competing_noise(bands: list[ChannelMap], settings: SpectraSettings) -> float | None:
    """The N_l that the weights set against lensing, or None if the channels state none."""
    if settings.noise_uk_arcmin:
        return (settings.noise_uk_arcmin * ARCMIN) ** 2
    return _cleaned_noise(bands) if all(item.channel.has_noise_model for item in bands) else None


def _mean_hits(bands: list[ChannelMap]) -> Reals:
    given = distinct_hits(bands)[0]
    nside = min(max(map(nside_of, given)), HITS_NSIDE)
    return np.mean([regrade(hits, nside) for hits in given], axis=0)


def _cleaned_noise(bands: list[ChannelMap]) -> float:
    """N_l at the recombination peak once the foregrounds are removed.

    The likelihood does more than null dust and synchrotron, and less than also null a change of
    the dust's index: take the geometric mean.
    """
    channels = [item.channel for item in bands]
    noise = np.array([item.sky_noise(PIVOT_ELL)[-1] for item in bands])
    dust, dust_slope = BandResponse(DUST, channels, n_order=2)(FIDUCIAL)
    (sync,) = BandResponse(SYNC, channels)(FIDUCIAL)
    seds = np.array([np.ones(len(bands)), dust, sync, dust_slope])[: max(len(bands) - 1, 1)]
    plain, varying = (np.linalg.pinv(rows / noise @ rows.T)[0, 0] for rows in (seds[:3], seds))
    return float(np.sqrt(plain * varying))


def template_spectrum(maps: Maps, weights: Reals, bins: Bins) -> Reals | None:
    """The C_l of the lensing template under these HEALPix weights, if there is a template."""
    spectra = [item.spectrum for item in maps.of_kind(Kind.TEMPLATE)]
    if not spectra and not maps.of_kind(Kind.CMB):
        return None
    if len(spectra) != 1 or spectra[0] is None or maps.of_kind(Kind.CMB):
        raise InputError("a lensing template must be one channel, and come with its spectrum")
    template_cl = spectra[0].under(weights)
    if template_cl.size <= bins.lmax:
        raise InputError(f"the template's spectrum must reach l = {bins.lmax}")
    centres = bins.centres.astype(int)
    share = template_cl[centres] / fiducial_spectra().lensing_bb[centres]
    if not (share > 0).all():
        raise InputError(
            f"the template has no power at l = {centres[share.argmin()]}; end the bins below that"
        )
    if share.max() > 1.2:
        raise InputError(
            f"the template's spectrum is {share.max():.3g} times the lensing BB; "
            "it must be C_l in uK_CMB^2, not D_l"
        )
    return template_cl
