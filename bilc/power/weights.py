"""The choice of pixel weights, which all channels share so that foregrounds cancel."""

import numpy as np

from bilc.core.cmb import fiducial_spectra
from bilc.core.components import DUST, FIDUCIAL, PIVOT_ELL, SYNC, BandResponse
from bilc.core.galactic_mask import galactic_brightness
from bilc.core.hits import HITS_NSIDE
from bilc.core.instrument import Kind
from bilc.core.maps import ChannelMap, Maps, distinct_hits
from bilc.power.settings import Bins, SpectraSettings
from bilc.sphere.beams import ARCMIN
from bilc.sphere.grid import nside_of
from bilc.sphere.masks import unmasked
from bilc.sphere.resolution import regrade
from bilc.sphere.taper import PixelWeights, apodised_weights
from bilc.support.errors import InputError
from bilc.support.types import Reals

_HALF_WEIGHT = 1.4  # times the median amplitude; from SO and LiteBIRD on d1s1
_FULL_SKY = np.ones(12)


def choose_weights(
    maps: Maps, settings: SpectraSettings, own: Reals | None, galaxy: Reals | None = None
) -> PixelWeights:
    """The weights that `settings` name, or the user's `own` HEALPix map as it stands.

    `galaxy` is what `galactic_weights` gave.
    """
    mask = _FULL_SKY if maps.mask is None else maps.mask
    if own is not None:
        return PixelWeights.from_map(own * unmasked(mask, nside_of(own)))
    bands = maps.of_kind(Kind.BAND)
    hits = _mean_hits(bands)
    profile = _FULL_SKY if settings.weights == "uniform" else hits
    if settings.weights == "optimal" and (noise := _competing_noise(bands, settings)):
        lensing = fiducial_spectra().lensing_bb[PIVOT_ELL] * _residual_lensing(maps, settings, hits)
        profile = hits / (1 + lensing / noise * hits)  # eq. 4 of Hertig et al. 2024
    if galaxy is not None:
        nside = max(nside_of(profile), nside_of(galaxy))
        profile = regrade(profile, nside) * regrade(galaxy, nside)
    return apodised_weights(profile, mask, settings.apodisation_deg)


def galactic_weights(maps: Maps, settings: SpectraSettings) -> Reals | None:
    """A HEALPix factor on the optimal weights, which is small where the foregrounds are bright.

    What the model cannot describe of them, and so r's error and bias, follows their power. A fixed
    fiducial sky asks for weights that do not depend on the maps.
    """
    is_wanted = settings.avoid_galaxy and settings.weights == "optimal" and not settings.fiducial
    if not is_wanted or len(maps.of_kind(Kind.BAND)) < 3:
        return None
    brightness = np.nan_to_num(galactic_brightness(maps), posinf=1)  # unknown on a narrow field
    return 1 / (1 + (brightness / _HALF_WEIGHT) ** 2)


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
