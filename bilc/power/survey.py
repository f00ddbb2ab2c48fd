"""A survey's weights, windows and noise, which are known before its maps are read."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bilc.core.bandpowers import Bandpowers, b_fields, pair_keys, pairs
from bilc.core.instrument import Channel, Kind
from bilc.core.maps import Maps
from bilc.power.analytic_covariance import AnalyticCovariance
from bilc.power.estimator import BandpowerEstimator
from bilc.power.noise import NoiseModel, noise_model
from bilc.power.settings import Bins, SpectraSettings
from bilc.power.weights import choose_weights, template_spectrum
from bilc.support.errors import InputError
from bilc.support.paths import InputFile
from bilc.support.progress import progress
from bilc.support.random import Streams
from bilc.support.types import Reals

_LARGEST_LEAK = 0.01
_WEAKEST_TRANSFER = 1e-5  # beams are in the windows, so a weak one only makes its bins noisy


@dataclass(frozen=True, eq=False)
class Survey:
    channels: tuple[Channel, ...]
    estimator: BandpowerEstimator
    noise: NoiseModel
    template_cl: Reals | None

    @cached_property
    def analytic_covariance(self) -> AnalyticCovariance:
        return AnalyticCovariance(self.estimator, self.noise.variances)

    def bandpowers(self, maps: Maps) -> tuple[Bandpowers, Reals]:
        """The spectra of all pairs, without a covariance, and the noise that was taken off them."""
        estimator, fields = self.estimator, b_fields([channel.name for channel in self.channels])
        items = progress(maps.channel_maps, "purifying maps")
        values, noise = estimator.bandpowers([estimator.pure_b(i.load(), i.grid) for i in items])
        layout = (self.channels, pair_keys(fields), estimator.bins.centres)
        data = Bandpowers(*layout, values, estimator.windows, None, self.template_cl)
        unsplit = self.noise.n_splits == 1
        autos = np.diag(data.rows(fields))[unsplit]
        noise[autos] = self.noise.bandpowers(estimator)[unsplit]
        values[autos] -= noise[autos]
        return data, noise

    def covariance_noise(self, measured: Reals, fixed_sky: bool) -> NoiseModel:
        """The noise that the splits show, unless a fixed covariance is wanted and can be had."""
        stated = all(one.has_noise_model for one in self.channels if one.kind == Kind.BAND)
        return self.noise if fixed_sky and stated else self.noise.matched(self.estimator, measured)

    def expected(self, amplitudes: Reals) -> Reals:
        """The mean bandpowers of independent fields with (n_field, n_channel, n_ell) amplitudes."""
        first, second = pairs(len(self.channels))
        cl = (amplitudes[:, first] * amplitudes[:, second]).sum(axis=0)
        return np.einsum("pbl,pl->pb", self.estimator.windows, cl)


def plan_survey(maps: Maps, settings: SpectraSettings, own_weights: Reals | None = None) -> Survey:
    """Choose the weights, and refuse a survey whose bins they cannot measure."""
    bins = settings.bins
    settings.require_size(len(maps.channels))
    require_resolution(maps, bins)
    weights = choose_weights(maps, settings, own_weights)
    transfers = np.array([item.transfer(bins.lmax) for item in maps.channel_maps])
    estimator = BandpowerEstimator(weights, bins, transfers)
    _require_resolved_bins(estimator)
    _require_pure(estimator, min(item.grid.nside for item in maps.channel_maps), settings)
    template_cl = template_spectrum(maps, weights.at(weights.nside).clip(0), bins)
    return Survey(maps.channels, estimator, noise_model(maps.channel_maps, estimator), template_cl)


def require_resolution(maps: Maps, bins: Bins) -> None:
    for item in maps.channel_maps:
        item.require_lmax(bins.lmax, _WEAKEST_TRANSFER)


def _require_resolved_bins(estimator: BandpowerEstimator) -> None:
    """Bins much narrower than the weights' own spectrum cannot be told apart."""
    to_bins, from_bins = estimator.bins.operators()
    kept = estimator.bins.kept
    binned = (to_bins @ estimator.coupling @ from_bins)[kept, kept]
    if np.abs(np.linalg.eigvals(binned / np.diag(binned))).min() < 0.02:
        raise InputError(
            f"bins of width {estimator.bins.width} are too narrow for so small a field; "
            "raise bin_width"
        )


def _require_pure(estimator: BandpowerEstimator, nside: int, settings: SpectraSettings) -> None:
    leak = estimator.leakage(nside, rng=Streams(settings.seed)("leakage"))
    if leak.max() > _LARGEST_LEAK:
        own = isinstance(settings.weights, InputFile)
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
