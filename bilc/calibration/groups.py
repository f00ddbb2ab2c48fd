"""Spectra summed into bins that hold enough modes for a covariance between all channels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bilc.core.channel_spectra import ChannelSpectra
from bilc.support.types import Bools, Reals

REIONISATION_LMAX = 19  # up to here, the level of EE depends on tau
_GROWTH = 1.4  # of l, across a group
_FEWEST_MODES, _MODES_PER_CHANNEL = 60, 6


@dataclass(frozen=True, eq=False)
class Groups:
    """Each bin is divided by the CMB's EE, which is therefore 1 in every group.

    Attributes
    ----------
    members
        (n_group, n_bin): which bins each group holds.
    """

    spectra: ChannelSpectra
    members: Bools

    @cached_property
    def count(self) -> Reals:
        return self.members @ self.spectra.count

    def mean(self, values: Reals) -> Reals:
        """From (n_bin, ...) to (n_group, ...), with every mode counting alike."""
        return np.tensordot(self.members * self.spectra.count / self.count[:, None], values, 1)

    def relative(self, power: Reals) -> Reals:
        return self.mean((power.T / self.spectra.cmb[0]).T)

    @cached_property
    def _total(self) -> Reals:
        return self.relative(self.spectra.total)

    @cached_property
    def ee(self) -> Reals:
        """(n_group, n, n), with the noise. So are `eb` and `bb`."""
        return _positive(self._total[:, 0, :, 0])

    @property
    def eb(self) -> Reals:
        return self._total[:, 0, :, 1]

    @cached_property
    def bb(self) -> Reals:
        return _positive(self._total[:, 1, :, 1])

    @cached_property
    def weights(self) -> Reals:
        """(n_group, n): the mean of the channels with the least B power. E plays no part in it."""
        weights = inverse(self.bb).sum(axis=-1)
        return weights / weights.sum(axis=-1, keepdims=True)

    def cleaned(self, matrices: Reals) -> Reals:
        """The power of that mean in each group, for (n_group, n, n) spectra."""
        return np.einsum("gi,gij,gj->g", self.weights, matrices, self.weights)

    @cached_property
    def overfit(self) -> Reals:
        """By this factor, the mean has less power in the B modes that chose it than in others."""
        return (1 - np.minimum((self.weights.shape[1] - 1) / self.count, 0.5)) ** -2


def grouped(spectra: ChannelSpectra) -> Groups:
    fewest = max(_FEWEST_MODES, _MODES_PER_CHANNEL * spectra.noise.shape[1])
    labels, start = np.zeros(spectra.ell.size, int), 0
    for place in range(1, labels.size):
        wide = spectra.ell[place] > max(_GROWTH * spectra.ell[start], REIONISATION_LMAX)
        if wide and min(spectra.count[start:place].sum(), spectra.count[place:].sum()) >= fewest:
            labels[place:] += 1
            start = place
    return Groups(spectra, labels == np.unique(labels)[:, None])


def inverse(matrices: Reals) -> Reals:
    """Of covariances whose channels differ in power by many orders."""
    units = _units(matrices)
    return np.linalg.inv(matrices / units) / units


def _units(matrices: Reals) -> Reals:
    sigma = np.sqrt(np.abs(np.diagonal(matrices, axis1=-2, axis2=-1))) + 1e-100
    return sigma[..., None] * sigma[..., None, :]


def _positive(matrices: Reals) -> Reals:
    """Rounding and the removal of beams can leave the faintest combinations slightly negative."""
    units = _units(matrices)
    values, vectors = np.linalg.eigh(matrices / units)
    return vectors * np.maximum(np.abs(values), 1e-14)[..., None, :] @ vectors.mT * units
