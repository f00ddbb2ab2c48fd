"""Any channel's view of a simulated sky: beam, pixel window, noise and splits."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from bilc.core.hits import inverse_hits
from bilc.core.instrument import Channel
from bilc.core.maps import ChannelMap
from bilc.simulation.gaussian import polarisation_alm
from bilc.sphere.grid import Grid
from bilc.sphere.harmonics import lmax_of, scale
from bilc.sphere.masks import unmasked_on
from bilc.sphere.rings import interpolate
from bilc.support.random import Streams
from bilc.support.types import Complexes, Reals


def noise_alm(channel: Channel, lmax: int, n_splits: int, streams: Streams) -> Complexes:
    """E and B as (n_splits, 2, n_alm). The splits' mean has the channel's N_l."""
    cl = n_splits * channel.noise(lmax) * channel.filtering(lmax) ** 2 * (np.arange(lmax + 1) >= 2)
    names = [f"noise {channel.name} split {split}" for split in range(n_splits)]
    return np.array([polarisation_alm(cl, cl, streams, name) for name in names])


def observe(
    channel: Channel,
    grid: Grid,
    sky: Callable[[], Complexes],
    noise: Callable[[], Complexes] | None = None,
    **fields: Any,
) -> ChannelMap:
    """Maps that are made when they are loaded, so that only one channel is in memory.

    `sky` gives (1 or 2, n_alm) coefficients, and `noise` those of each split where hits are 1.
    `fields` are those of `ChannelMap`.
    """
    item = ChannelMap(channel, lambda: _maps(item, sky(), noise), grid, **fields)
    return replace(item, source=f"simulated {channel.name}")


def _maps(item: ChannelMap, sky: Complexes, draw: Callable[[], Complexes] | None) -> Reals:
    channel, grid, hits = item.channel, item.grid, item.hits
    lmax, spin = lmax_of(sky), channel.kind.spin
    seen = None if hits is None else unmasked_on(hits, grid)
    rings = grid if seen is None else grid.restricted(seen)
    alm, maps = scale(sky, item.transfer(lmax))[None], None
    if draw is not None:
        noise = draw()
        if hits is not None:
            maps = rings.synthesis(noise, spin)
            maps *= np.sqrt(interpolate(inverse_hits(hits), grid))
        if channel.smoothed_to_arcmin is not None:
            noise = noise if maps is None else rings.quadrature(maps, spin, lmax)
            noise, maps = scale(noise, item.smoothing(lmax) / channel.beam(lmax)), None
        if maps is None:  # one transform serves both
            alm = alm + noise
    signal = rings.synthesis(alm, spin)
    maps = signal if maps is None else np.add(maps, signal, out=maps)
    return maps if seen is None else np.multiply(maps, seen, out=maps)
