"""Undoing the mixing of E and B that filters and filled holes leave in the spectra."""

from collections.abc import Sequence

import numpy as np

from bilc.core.bandpowers import pair_places
from bilc.core.cmb import fiducial_spectra
from bilc.core.instrument import Channel, Kind
from bilc.core.maps import ChannelMap
from bilc.power.estimator import BandpowerEstimator
from bilc.support.types import Reals


def filter_mixing(channels: Sequence[Channel], ell: Reals) -> Reals:
    """(n_bin, n, n, 4, 4): each pair's matrix, as the geometric mean of its two channels'."""
    plain = np.broadcast_to(np.eye(4), (ell.size, 4, 4))
    own = np.stack([one.filter.mixing(ell) if one.filter else plain for one in channels], axis=1)
    first, second = own[:, :, None], own[:, None]
    return np.sign(first) * np.sqrt(np.maximum(first * second, 0))


def unmixed(spectra: Reals, mixing: Reals) -> Reals:
    """(n_bin, 2, n, 2, n) spectra before `filter_mixing` acted on them."""
    by_pair = spectra.transpose(0, 2, 4, 1, 3)
    solved = np.linalg.solve(mixing, by_pair.reshape(*mixing.shape[:-1], 1)).reshape(by_pair.shape)
    result = solved.transpose(0, 3, 1, 4, 2)
    return (result + result.transpose(0, 3, 4, 1, 2)) / 2


def leaked_amplitudes(channels: Sequence[Channel], lmax: int) -> Reals:
    """(n_channel, lmax + 1): the share of the E amplitude that a filter turns into random B."""
    mixing = filter_mixing(channels, np.arange(lmax + 1.0))
    own = np.einsum("liixy->ilxy", mixing)
    return np.sqrt(np.maximum(own[..., 3, 0] - own[..., 1, 0] * own[..., 2, 0], 0))


def filling_offsets(items: Sequence[ChannelMap], estimator: BandpowerEstimator) -> Reals:
    """(n_bin, 2, n, 2, n): what filled holes add to the CMB's spectra beyond the B windows."""
    n, size = len(items), estimator.bins.lmax + 1
    offsets = np.zeros((estimator.bins.count, 2, n, 2, n))
    if filler := estimator.filler:
        cmb = fiducial_spectra().up_to(filler.lmax)
        seen = [
            item.padded_transfer(filler.lmax) * (item.channel.kind != Kind.TEMPLATE)
            for item in items
        ]
        sky = np.einsum("il,jl,xl->ijxl", seen, seen, [cmb.lensed_ee, cmb.lensing_bb])
        filled = np.tensordot(sky, filler.coupling[:, :size], ([2, 3], [2, 3]))
        excess = filled @ estimator.weight_coupling.T - sky[..., :size] @ estimator.coupling.T
        decoupling = estimator.decoupling[pair_places(n)]
        offsets[:, [0, 1], :, [0, 1]] = np.einsum("ijbl,ijxl->xbij", decoupling, excess)
    return offsets
