"""Bandpowers whose covariance is counted from their modes (Knox 1995)."""

from collections.abc import Sequence

import numpy as np

from bilc.core.bandpowers import Bandpowers, b_fields, cmb_levels, pair_keys, pairs
from bilc.core.channel_spectra import ChannelSpectra
from bilc.core.components import Component, Values
from bilc.core.instrument import Channel
from bilc.parametric.fiducial import Fiducial
from bilc.support.types import Ints, Reals

_BLIND = 1e8  # the noise of a channel whose beam has erased the sky, over its least
_ROUNDING = 1e-11


def binned_fields(amplitudes: Reals, windows: Reals) -> Reals:
    """(n_bin, n, n): the spectra of (n_field, n, n_ell) fields, in (n_bin, n_ell) `windows`."""
    return np.einsum("fil,fjl,bl->bij", amplitudes, amplitudes, windows, optimize=True)


def counted_covariance(signal: Reals, noise: Reals, count: Reals) -> Reals:
    """Of the flattened bandpowers, for (n_bin, n, n) signal and (n_bin, n) noise."""
    a, b = pairs(noise.shape[1])
    total = signal + noise[..., None] * np.eye(noise.shape[1])
    first, second = total[:, a], total[:, b]
    blocks = first[..., a] * second[..., b] + first[..., b] * second[..., a]
    blocks *= 1 + _ROUNDING * np.eye(a.size)
    return np.einsum("bpq,bc->pbqc", blocks, np.diag(1 / count)).reshape(a.size * count.size, -1)


def expected_spectra(
    channels: Sequence[Channel],
    components: Sequence[Component],
    sky: Values,
    edges: Ints,
    fsky: float,
    noise_factor: float = 1.0,
) -> Bandpowers:
    """The mean BB and EE in the bins between `edges`, for even noise on `fsky` of the sky."""
    ell, n = np.arange(edges[-1]), len(channels)
    modes = (2 * ell + 1) * ((ell >= edges[:-1, None]) & (ell < edges[1:, None]))
    window, count = modes / modes.sum(axis=1, keepdims=True), fsky * modes.sum(axis=1)
    keys = pair_keys(b_fields([channel.name for channel in channels]))
    windows = np.broadcast_to(window, (len(keys), *window.shape))
    layout = Bandpowers(tuple(channels), keys, window @ ell, windows[..., 0], windows)
    with np.errstate(divide="ignore", over="ignore"):
        noise = np.array([channel.sky_noise(ell[-1]) for channel in channels])
    noise = noise_factor * window @ np.minimum(noise, _BLIND * noise[:, 2:].min(1, keepdims=True)).T
    signal, fiducial = np.zeros((count.size, 2, n, 2, n)), Fiducial(sky, tuple(components))
    for place, mode in enumerate("EB"):
        signal[:, place, :, place] = binned_fields(fiducial.amplitudes(layout, mode), window)
    bb = signal[:, 1, :, 1]
    with_e = ChannelSpectra(layout.ell, count, signal, noise, cmb_levels(windows))
    covariance = counted_covariance(bb, noise, count)
    return Bandpowers(
        layout.channels, keys, layout.ell, bb[:, *pairs(n)].T, windows, covariance, with_e=with_e
    )
