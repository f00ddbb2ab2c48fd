"""What the analysis of an observation needs before it reads a map: weights, windows and noise."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from bilc.core.cmb import fiducial_spectra
from bilc.core.hits import HITS_NSIDE
from bilc.core.instrument import Channel
from bilc.core.maps import ChannelMap, Maps, unmasked
from bilc.io.fits import read_weights
from bilc.parametric.foregrounds import FIDUCIAL, PIVOT_ELL, BandResponse
from bilc.power.analytic_covariance import AnalyticCovariance
from bilc.power.estimator import Bins, Estimator
from bilc.power.noise import NoiseModel, noise_model
from bilc.power.weights import PixelWeights, apodised_weights, inverse_variance
from bilc.runs.spectra.settings import SpectraSettings
from bilc.sphere.beams import ARCMIN
from bilc.sphere.grid import nside_of
from bilc.sphere.resolution import regrade
from bilc.support.errors import InputError
from bilc.support.random import Streams
from bilc.support.types import Array

TEMPLATE = Channel("template", None)
# Pixel weights, as a HEALPix map, to the template's C_l under them.
TemplateSpectrum = Callable[[Array], Array]

_LARGEST_LEAK = 0.01
_WEAKEST_TRANSFER = 1e-5  # beams are in the windows, so a weak one only makes its bins noisy
_FULL_SKY = np.ones(12)


@dataclass(frozen=True, eq=False)
class Survey:
    channels: tuple[Channel, ...]
    estimator: Estimator
    noise: NoiseModel
    template_cl: Array | None

    @cached_property
    def analytic_covariance(self) -> AnalyticCovariance:
        return AnalyticCovariance(self.estimator, self.noise.variances)


def plan_survey(
    maps: Maps, settings: SpectraSettings, template_spectrum: TemplateSpectrum | None = None
) -> Survey:
    """`template_spectrum` is needed if one of the channels is a lensing template."""
    bins, n_channel = settings.bins, len(maps.channels)
    if sum(channel.band is None for channel in maps.channels) != (template_spectrum is not None):
        raise InputError("a lensing template must be one channel, and come with its spectrum")
    settings.require_size(n_channel)
    require_resolution(maps, bins)
    weights = _weights(maps, settings, template_spectrum)
    estimator = Estimator(
        weights, bins, np.array([item.transfer(bins.lmax) for item in maps.channel_maps])
    )
    _require_resolved_bins(estimator)
    _require_pure(estimator, min(item.nside for item in maps.channel_maps), settings)
    template_cl = None
    if template_spectrum is not None:
        template_cl = _checked(template_spectrum(weights.at(weights.nside).clip(0)), bins)
    return Survey(maps.channels, estimator, noise_model(maps.channel_maps, estimator), template_cl)


def require_resolution(maps: Maps, bins: Bins) -> None:
    for item in maps.channel_maps:
        item.require_lmax(bins.lmax, _WEAKEST_TRANSFER)


def _checked(template_cl: Array, bins: Bins) -> Array:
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


def _weights(
    maps: Maps, settings: SpectraSettings, template_spectrum: TemplateSpectrum | None
) -> PixelWeights:
    mask = _FULL_SKY if maps.mask is None else maps.mask
    if isinstance(settings.weights, Path):
        values = read_weights(settings.weights, maps.frame)
        return PixelWeights.from_map(values * unmasked(mask, nside_of(values)))
    bands = [item for item in maps.channel_maps if item.channel.band]
    hits = _mean_hits(bands)
    profile = _FULL_SKY if settings.weights == "uniform" else hits
    if settings.weights == "optimal" and (noise := _competing_noise(bands, settings)):
        residual = _residual_lensing(settings, template_spectrum, hits)
        profile = inverse_variance(
            hits, residual * fiducial_spectra().lensing_bb[PIVOT_ELL] / noise
        )
    return apodised_weights(profile, mask, settings.apodisation_deg)


def _residual_lensing(
    settings: SpectraSettings, template_spectrum: TemplateSpectrum | None, hits: Array
) -> float:
    if settings.residual_lensing is not None:
        return settings.residual_lensing
    if template_spectrum is None:
        return 1.0
    centres = settings.bins.centres.astype(int)
    removed = _checked(template_spectrum(hits), settings.bins)
    return max(1 - float(np.mean(removed[centres] / fiducial_spectra().lensing_bb[centres])), 0)


def _competing_noise(bands: list[ChannelMap], settings: SpectraSettings) -> float | None:
    """The N_l that the weights set against lensing, or None if the channels state none."""
    if settings.noise_uk_arcmin:
        return (settings.noise_uk_arcmin * ARCMIN) ** 2
    return _cleaned_noise(bands) if all(item.channel.has_noise_model for item in bands) else None


def _mean_hits(bands: list[ChannelMap]) -> Array:
    """All channels share their weights, so that the foregrounds cancel between them."""
    given = {id(item.hits): item.hits for item in bands if item.hits is not None}.values()
    if not given:
        return _FULL_SKY
    nside = min(max(nside_of(hits) for hits in given), HITS_NSIDE)
    return np.mean([regrade(hits, nside) for hits in given], axis=0)


def _cleaned_noise(bands: list[ChannelMap]) -> float:
    """N_l at the recombination peak once the foregrounds are removed.

    The likelihood does more than null dust and synchrotron, and less than also null a change of
    the dust's index: take the geometric mean.
    """
    response = BandResponse([item.channel for item in bands], n_order=2)
    noise = np.array([item.sky_noise(PIVOT_ELL)[-1] for item in bands])
    dust, dust_slope = response.dust(FIDUCIAL["beta_dust"], FIDUCIAL["T_dust"])
    sync = response.sync(FIDUCIAL["beta_sync"])[0]
    seds = np.array([np.ones(len(bands)), dust, sync, dust_slope])[: max(len(bands) - 1, 1)]
    plain, varying = (np.linalg.pinv(rows / noise @ rows.T)[0, 0] for rows in (seds[:3], seds))
    return float(np.sqrt(plain * varying))


def _require_resolved_bins(estimator: Estimator) -> None:
    """Bins much narrower than the weights' own spectrum cannot be told apart."""
    to_bins, from_bins = estimator.bins.operators()
    kept = estimator.bins.kept
    binned = (to_bins @ estimator.coupling @ from_bins)[kept, kept]
    if np.abs(np.linalg.eigvals(binned / np.diag(binned))).min() < 0.02:
        raise InputError(
            f"bins of width {estimator.bins.width} are too narrow for so small a field; "
            "raise bin_width"
        )


def _require_pure(estimator: Estimator, nside: int, settings: SpectraSettings) -> None:
    leak = estimator.leakage(nside, rng=Streams(settings.seed)("leakage"))
    if leak.max() > _LARGEST_LEAK:
        own = isinstance(settings.weights, Path)
        source = settings.weights if own else f"apodisation_deg: {settings.apodisation_deg:g}"
        raise InputError(
            f"{source}: the weights have too hard an edge for purification at Nside {nside}: E "
            f"modes would add {leak.max():.0%} of the lensing BB at l = "
            f"{estimator.bins.centres[leak.argmax()]:g}; "
            + (
                "taper them smoothly, inside the observed sky"
                if own
                else "apodise over more degrees"
            )
        )
