"""A channel's view of a simulated sky: beam, pixel window, noise and splits."""

import numpy as np

from bilc.core.hits import inverse_hits
from bilc.core.instrument import Channel
from bilc.core.maps import ChannelMap
from bilc.simulation.gaussian import polarisation_alm
from bilc.sphere.grid import Grid, healpix_grid
from bilc.sphere.harmonics import lmax_of, scale
from bilc.sphere.resolution import regrade
from bilc.support.random import Streams
from bilc.support.types import Array


def observed_grid(nside: int, hits: Array | None) -> Grid:
    grid = healpix_grid(nside)
    return grid if hits is None else grid.restricted(regrade(hits, nside))


def signal_map(channel: Channel, alm: Array, nside: int, hits: Array | None = None) -> Array:
    """Q and U of the (2, n_alm) sky `alm`, on the observed rings."""
    return observed_grid(nside, hits).synthesis(
        scale(alm, channel.transfer(lmax_of(alm), nside)), 2
    )


def noise_maps(
    channel: Channel, nside: int, lmax: int, hits: Array | None, n_splits: int, streams: Streams
) -> Array:
    """Noise as (n_splits, 2, n_pixel). The splits' mean has the power N_l / hits up to `lmax`."""
    grid = observed_grid(nside, hits)
    alm = _noise_alm(channel, lmax, n_splits, streams)
    if hits is not None:
        noise = np.sqrt(inverse_hits(regrade(hits, nside))) * grid.synthesis(alm, 2)
        if channel.smoothed_to_arcmin is None:
            return noise
        alm = grid.quadrature(noise, 2, lmax)
    if channel.smoothed_to_arcmin is not None:
        alm = scale(alm, channel.transfer(lmax, nside) / channel.beam(lmax))
    return grid.synthesis(alm, 2)


def _noise_alm(channel: Channel, lmax: int, n_splits: int, streams: Streams) -> Array:
    cl = n_splits * channel.noise(lmax) * (np.arange(lmax + 1) >= 2)
    names = [f"noise {channel.name} split {split}" for split in range(n_splits)]
    return np.array([polarisation_alm(cl, cl, streams, name) for name in names])


def observe(
    channel: Channel, alm: Array, nside: int, hits: Array | None, n_splits: int, streams: Streams
) -> ChannelMap:
    """Maps that are made when they are loaded, so that only one channel is in memory."""

    def load() -> Array:
        lmax = lmax_of(alm)
        if hits is None and channel.smoothed_to_arcmin is None:  # one transform serves both
            total = _noise_alm(channel, lmax, n_splits, streams)
            total += scale(alm, channel.transfer(lmax, nside))
            return healpix_grid(nside).synthesis(total, 2)
        noise = noise_maps(channel, nside, lmax, hits, n_splits, streams)
        maps = noise + signal_map(channel, alm, nside, hits)
        return maps if hits is None else maps * (regrade(hits, nside) > 0)

    return ChannelMap(channel, load, nside, n_splits, True, hits, f"simulated {channel.name}")
