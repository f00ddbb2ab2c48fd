"""Each channel's noise, as the estimator sees it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bilc.core.bandpowers import pair_places
from bilc.core.hits import inverse_hits
from bilc.core.instrument import Kind
from bilc.core.maps import ChannelMap, distinct_hits
from bilc.power.estimator import BandpowerEstimator
from bilc.sphere.grid import nside_of
from bilc.sphere.masks import unmasked
from bilc.sphere.pure_coupling import pure_noise_spectra
from bilc.sphere.resolution import regrade
from bilc.support.errors import InputError
from bilc.support.types import Ints, Reals

_FINEST_NSIDE = 256


@dataclass(frozen=True, eq=False)
class NoiseModel:
    """Isotropic noise, scaled in each pixel and independent between channels and splits.

    Attributes
    ----------
    cl
        (n_channel, lmax + 1), in the full maps at unit variance. Zero for a lensing template,
        whose noise is part of its predicted spectrum.
    variances, variance_of_channel
        The distinct maps of 1 / hits, and which of them each channel has.
    pure_cl
        The mean spectra of the noise's pure B modes.
    """

    cl: Reals
    variances: Reals
    variance_of_channel: Ints
    n_splits: Ints
    pure_cl: Reals

    def bandpowers(self, estimator: BandpowerEstimator) -> Reals:
        """The noise in each channel's auto-spectrum, as (n_channel, n_bin)."""
        autos = np.diag(pair_places(len(self.cl)))
        return np.einsum("cbl,cl->cb", estimator.decoupling[autos], self.pure_cl)

    def matched(self, estimator: BandpowerEstimator, measured: Reals) -> "NoiseModel":
        """Rescaled, smoothly in l, to the (n_pair, n_bin) noise that the splits show."""
        centres, split = estimator.bins.centres, self.n_splits > 1
        ratios = (
            measured[np.diag(pair_places(split.size))][split] / self.bandpowers(estimator)[split]
        )
        factors = np.ones(self.cl.shape)
        log_ell = np.log(np.clip(np.arange(self.cl.shape[1]), centres[0], centres[-1]))
        for channel, ratio in zip(np.flatnonzero(split), ratios):
            fit = np.polynomial.Polynomial.fit(
                np.log(centres),
                np.log(np.maximum(ratio, 1e-3 * np.median(ratio))),
                deg=min(3, centres.size // 5),
                w=np.sqrt(centres),
            )
            factors[channel] = np.exp(fit(log_ell))
        return self.scaled(factors)

    def scaled(self, factors: Reals) -> "NoiseModel":
        """With each channel's power times `factors`, which are (n_channel, 1 or lmax + 1)."""
        return replace(self, cl=self.cl * factors, pure_cl=self.pure_cl * factors)


def noise_model(channel_maps: Sequence[ChannelMap], estimator: BandpowerEstimator) -> NoiseModel:
    """The stated noise. A channel that states none gets white noise, for `matched` to scale."""
    weights, lmax = estimator.weights, estimator.bins.lmax
    hit_maps, owner = distinct_hits(channel_maps)
    nside = min(max(weights.nside, *map(nside_of, hit_maps)), _FINEST_NSIDE)
    variances = np.array([regrade(inverse_hits(hits), nside) for hits in hit_maps])
    variances = variances * unmasked(weights.support, nside)
    cl = np.array([_map_noise(item, lmax) for item in channel_maps])
    pure_cl = np.zeros(cl.shape)
    for place, variance in enumerate(variances):
        if cl[owner == place].any():
            pure_cl[owner == place] = pure_noise_spectra(
                weights.alm, np.sqrt(variance), cl[owner == place]
            )
    if estimator.filler:
        scattered = estimator.filler.coupling[1, : lmax + 1].sum(axis=1)
        beyond = np.pad(cl, ((0, 0), (0, scattered.shape[1] - lmax - 1)), "edge")
        filled, plain = (one @ estimator.weight_coupling.T for one in (beyond @ scattered.T, cl))
        pure_cl *= np.divide(filled, plain, out=np.ones(cl.shape), where=plain > 0)
    n_splits = np.array([item.n_splits for item in channel_maps])
    return NoiseModel(cl, variances, owner, n_splits, pure_cl)


def _map_noise(item: ChannelMap, lmax: int) -> Reals:
    if item.channel.kind == Kind.TEMPLATE:
        return np.zeros(lmax + 1)
    if item.channel.has_noise_model:
        return item.sky_noise(lmax) * item.transfer(lmax) ** 2
    if item.n_splits == 1:
        raise InputError(f"{item.source}: its noise needs splits, a depth or a noise spectrum")
    return item.channel.filtering(lmax) ** 2
