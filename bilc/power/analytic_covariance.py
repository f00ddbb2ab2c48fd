"""The covariance of the bandpowers of Gaussian fields, without simulations.

The weights are taken to mix multipoles over a range in which the spectra change little. Each
independent field then enters through one amplitude for each channel and multipole, which keeps
the result positive definite however strongly the channels are correlated.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np
from scipy.linalg import blas

from bilc.core.bandpowers import pair_places, pairs
from bilc.power.estimator import BandpowerEstimator
from bilc.power.noise import NoiseModel
from bilc.sphere.correlation import scalar_kernel
from bilc.sphere.grid import healpix_grid, nside_of
from bilc.sphere.harmonics import cross_spectra
from bilc.support.types import Ints, Reals

_ROUNDING = 1e-11  # of a bandpower's variance


def with_rounding(covariance: Reals) -> Reals:
    """Add, in place, the error that single-precision maps leave in each bandpower.

    It matters only where foregrounds have some 1e5 times the noise power or more. Without it,
    the covariance of such bands spans more than double precision and cannot be inverted.
    """
    covariance[np.diag_indices_from(covariance)] *= 1 + _ROUNDING
    return covariance


@dataclass(frozen=True, eq=False)
class AnalyticCovariance:
    """`variances` are those of the `NoiseModel`s that it will be called with."""

    estimator: BandpowerEstimator
    variances: Reals

    @cached_property
    def _kernels(self) -> dict[tuple[int, int], Reals]:
        """Mode mixing between the weighted variance maps: first the signal's, then the noise's."""
        nside = nside_of(self.variances)
        profiles = self.estimator.weights.at(nside) ** 2 * np.vstack(
            [np.ones(self.variances.shape[1]), self.variances]
        )
        profiles /= profiles.mean(axis=1, keepdims=True)
        alm = healpix_grid(nside).quadrature(profiles[:, None], 0, 2 * nside)[:, 0]
        spectra, kernels = cross_spectra(alm), {}
        for j, k in combinations_with_replacement(range(len(alm)), 2):
            kernels[j, k] = kernels[k, j] = scalar_kernel(spectra[j, k], self.estimator.bins.lmax)
        return kernels

    def __call__(self, amplitudes: Reals, noise: NoiseModel, sides: Ints | None = None) -> Reals:
        """The covariance of the flattened (n_pair, n_bin) signal bandpowers.

        The sky's B modes are the sum of independent fields of unit power, each times its
        `amplitudes`, which are (n_field, n_channel, lmax + 1). With (2, n_pair) `sides`, those
        have every channel's E modes and then every channel's B modes, and the pairs are chosen.
        """
        n_signal, n_column, n_ell = amplitudes.shape
        owner = np.arange(n_column) % len(noise.cl)
        noise_fields = np.eye(n_column)[..., None] * np.sqrt(noise.pure_cl.clip(0))[owner]
        fields = np.concatenate([self._weighted(amplitudes, owner), noise_fields])
        profile = np.concatenate([np.zeros(n_signal, int), 1 + noise.variance_of_channel[owner]])
        n_splits = np.concatenate([np.ones(n_signal, int), noise.n_splits[owner]])
        first, second = pairs(n_column) if sides is None else sides
        decoupling = self.estimator.decoupling[
            pair_places(len(noise.cl))[owner[first], owner[second]]
        ]
        n_pair, n_bin, _ = decoupling.shape
        covariance = np.zeros((n_pair * n_bin, n_pair * n_bin))
        by_pair = covariance.reshape(n_pair, n_bin, n_pair, n_bin)
        for j, k in combinations_with_replacement(range(len(fields)), 2):
            product = fields[j, first] * fields[k, second] + fields[k, first] * fields[j, second]
            seen = np.flatnonzero(product.any(axis=1))
            rows = (decoupling[seen] * product[seen, None]).reshape(-1, n_ell)
            # Leaving out like splits drops one in n of the products of noise with noise.
            share = n_splits[j] / (n_splits[j] - 1) if n_splits[j] == n_splits[k] > 1 else 1
            kernel = self._kernels[profile[j], profile[k]] * share / (1 + (j == k))
            if seen.size == n_pair:  # in place, as thirty channels take over a gigabyte
                blas.dgemm(1, rows.T, (rows @ kernel).T, 1, covariance.T, True, overwrite_c=True)
            else:
                block = (rows @ kernel @ rows.T).reshape(seen.size, n_bin, seen.size, n_bin)
                by_pair[seen[:, None], :, seen] += block.transpose(0, 2, 1, 3)
        return with_rounding(covariance)

    def _weighted(self, amplitudes: Reals, owner: Ints) -> Reals:
        """The amplitudes of the pure modes: each field's part that all channels share."""
        coupling = self.estimator.coupling.T
        common = np.linalg.norm(amplitudes, axis=1, keepdims=True)
        norm = np.sqrt((common**2 @ coupling).clip(0))
        projected = (amplitudes * self.estimator.transfers[owner] * common) @ coupling
        return np.divide(projected, norm, out=np.zeros(projected.shape), where=norm > 0)
