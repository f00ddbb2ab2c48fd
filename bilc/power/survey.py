"""A survey's weights, windows and noise, which are known before its maps are read."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bilc.core.bandpowers import Bandpowers, b_fields, cmb_levels, pair_keys, pairs
from bilc.core.channel_spectra import ChannelSpectra
from bilc.core.instrument import Channel, Kind
from bilc.core.maps import Maps
from bilc.holes.fill import hole_filler
from bilc.holes.find import closed_mask, find_holes, without_holes
from bilc.power.analytic_covariance import AnalyticCovariance
from bilc.power.estimator import BandpowerEstimator
from bilc.power.mixing import filling_offsets, filter_mixing, unmixed
from bilc.power.noise import NoiseModel, noise_model
from bilc.power.settings import Bins, SpectraSettings
from bilc.power.weights import choose_weights, template_spectrum
from bilc.sphere.grid import nside_for, nside_of
from bilc.sphere.resolution import regrade
from bilc.support.errors import InputError
from bilc.support.paths import InputFile
from bilc.support.random import Streams
from bilc.support.types import Complexes, Reals

_LARGEST_LEAK = 0.01
_WEAKEST_TRANSFER = 1e-5  # beams are in the windows, so a weak one only makes its bins noisy


@dataclass(frozen=True, eq=False)
class Survey:
    """`offsets` are those of `filling_offsets`."""

    channels: tuple[Channel, ...]
    estimator: BandpowerEstimator
    noise: NoiseModel
    template_cl: Reals | None
    offsets: Reals

    @cached_property
    def analytic_covariance(self) -> AnalyticCovariance:
        return AnalyticCovariance(self.estimator, self.noise.variances)

    @cached_property
    def pixel_weights(self) -> Reals:
        return self.estimator.weights.at(self.estimator.weights.nside).clip(0)

    def mode_count(self, variance: Reals | None = None) -> Reals:
        """The independent modes in each bin, of the sky or of noise with this map of variances."""
        profile, bins = self.pixel_weights**2, self.estimator.bins
        if variance is not None:
            profile = profile * regrade(variance, nside_of(profile))
        return (2 * bins.centres + 1) * bins.widths * profile.mean() ** 2 / np.mean(profile**2)

    def bandpowers(self, modes: Sequence[Complexes]) -> tuple[Bandpowers, Reals]:
        """The spectra of all pairs, without a covariance, and the noise that was taken off BB.

        `modes` are each channel's pure modes, as (n_split, 2, n_alm).
        """
        estimator, n, ell = self.estimator, len(modes), self.estimator.bins.centres
        mixing = filter_mixing(self.channels, ell)
        signal, noise = (unmixed(spectra, mixing) for spectra in estimator.spectra(modes))
        stated = self.noise.bandpowers(estimator) * (self.noise.n_splits == 1)[:, None]
        taken_off = stated.T[:, None, :, None, None] * np.eye(2 * n).reshape(2, n, 2, n)
        signal, noise = signal - taken_off - self.offsets, noise + taken_off
        with_e = ChannelSpectra(
            ell,
            self.mode_count(),
            signal,
            np.einsum("bxixi->bi", noise) / 2,
            cmb_levels(estimator.windows),
        )
        first, second = pairs(n)
        keys = pair_keys(b_fields([channel.name for channel in self.channels]))
        layout = (self.channels, keys, ell, signal[:, 1, first, 1, second].T, estimator.windows)
        data = Bandpowers(*layout, None, self.template_cl, with_e=with_e, stated_noise=stated)
        return data, noise[:, 1, first, 1, second].T

    def covariance_noise(self, measured: Reals, fixed_sky: bool) -> NoiseModel:
        """The noise that the splits show, unless a fixed covariance is wanted and can be had."""
        stated = all(one.has_noise_model for one in self.channels if one.kind == Kind.BAND)
        return self.noise if fixed_sky and stated else self.noise.matched(self.estimator, measured)

    def expected(self, amplitudes: Reals) -> Reals:
        """The mean bandpowers of independent fields with (n_field, n_channel, n_ell) amplitudes."""
        first, second = pairs(len(self.channels))
        cl = (amplitudes[:, first] * amplitudes[:, second]).sum(axis=0)
        return np.einsum("pbl,pl->pb", self.estimator.windows, cl)


def plan_survey(
    maps: Maps,
    settings: SpectraSettings,
    own_weights: Reals | None = None,
    galaxy: Reals | None = None,
) -> Survey:
    """Choose the weights, and refuse a survey whose bins they cannot measure.

    `own_weights` and `galaxy` are as in `choose_weights`.
    """
    bins = settings.bins
    settings.require_size(len(maps.channels))
    require_resolution(maps, bins)
    finest = min(item.grid.nside for item in maps.channel_maps)
    holes = find_holes(maps.mask, min(nside_for(bins.lmax), finest))
    maps = without_holes(maps, holes)
    if own_weights is not None:
        own_weights = closed_mask(own_weights, find_holes(own_weights, holes.nside))
    weights = choose_weights(maps, settings, own_weights, galaxy)
    transfers = np.array([item.transfer(bins.lmax) for item in maps.channel_maps])
    estimator = BandpowerEstimator(weights, bins, transfers, hole_filler(holes, weights))
    _require_resolved_bins(estimator)
    _require_pure(estimator, finest, settings)
    template_cl = template_spectrum(maps, weights.at(weights.nside).clip(0), bins)
    noise = noise_model(maps.channel_maps, estimator)
    offsets = filling_offsets(maps.channel_maps, estimator)
    return Survey(maps.channels, estimator, noise, template_cl, offsets)


def require_resolution(maps: Maps, bins: Bins) -> None:
    for item in maps.channel_maps:
        item.require_lmax(bins.lmax, _WEAKEST_TRANSFER, bins.lmax + 1 - bins.edges[bins.kept.stop])


def _require_resolved_bins(estimator: BandpowerEstimator) -> None:
    """Bins much narrower than the weights' own spectrum cannot be told apart."""
    to_bins, from_bins = estimator.bins.operators()
    kept = estimator.bins.kept
    binned = (to_bins @ estimator.coupling @ from_bins)[kept, kept]
    if np.abs(np.linalg.eigvals(binned / np.diag(binned))).min() < 0.02:
        raise InputError(
            f"bins of width {estimator.bins.widths.min()} are too narrow for so small a field; "
            "raise bin_width, or spread the edges"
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
