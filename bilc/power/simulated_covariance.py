"""The covariance of the bandpowers, from Gaussian simulations of signal and noise."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bilc.power.analytic_covariance import with_rounding
from bilc.power.estimator import BandpowerEstimator
from bilc.power.noise import NoiseModel
from bilc.sphere.grid import Grid
from bilc.sphere.harmonics import from_modes, scale
from bilc.sphere.masks import unmasked_on
from bilc.sphere.purification import Purifier
from bilc.sphere.rings import interpolate, observed_band, thinned_grid
from bilc.support.errors import InputError
from bilc.support.types import Complexes, Reals

_WEIGHT_REACH = 48  # multipoles that the weights add to a map's band limit


@dataclass(frozen=True, eq=False)
class FiducialSimulator:
    """Maps on the observed rings of the smallest grid that holds them, run through the estimator.

    `amplitudes` (n_field, n_channel, lmax + 1) multiply independent B fields of unit power. The
    sky has no E modes, as purification removes them; the noise has.
    """

    estimator: BandpowerEstimator
    amplitudes: Reals
    noise: NoiseModel

    @cached_property
    def _pixels(self) -> tuple[Grid, Purifier, list[Reals]]:
        weights, lmax = self.estimator.weights, self.estimator.bins.lmax
        grid, _ = observed_band(thinned_grid(2 * (lmax + _WEIGHT_REACH)), weights.support)
        support = unmasked_on(weights.support, grid)
        sigmas = [np.sqrt(interpolate(variance, grid)) for variance in self.noise.variances]
        return grid, Purifier(weights.alm, grid, support, lmax), sigmas

    def __call__(self, *, rng: np.random.Generator) -> Reals:
        """The signal bandpowers of one simulation, as (n_pair, n_bin)."""
        grid, purify, sigmas = self._pixels
        n_field, _, n_ell = self.amplitudes.shape

        def white(*shape: int) -> Complexes:
            return from_modes(rng.standard_normal((*shape, n_ell**2), np.float32))

        fields, modes = white(n_field), []
        for channel, transfer in enumerate(self.estimator.transfers):
            b_modes = scale(fields, self.amplitudes[:, channel] * transfer).sum(axis=0)
            maps = grid.synthesis(np.array([[0 * b_modes, b_modes]]), 2)
            if self.noise.cl[channel].any():
                n_splits = self.noise.n_splits[channel]
                noise = scale(white(n_splits, 2), np.sqrt(n_splits * self.noise.cl[channel]))
                sigma = sigmas[self.noise.variance_of_channel[channel]]
                maps = maps + sigma * grid.synthesis(noise, 2)
            modes.append(purify(maps)[:, 1])
        return self.estimator.bandpowers(modes)[0]


def require_enough(n_simulation: int, n_pair: int) -> None:
    if n_simulation < 3 * n_pair + 10:
        raise InputError(
            f"{n_simulation} simulations are too few for the covariance of {n_pair} spectra; "
            f"use at least {3 * n_pair + 10}, or the analytic covariance"
        )


def sample_covariance(samples: Reals, analytic: Reals) -> Reals:
    """The covariance of (n_simulation, n_pair, n_bin) bandpowers.

    A few hundred simulations can only measure it within each bin. Those blocks are scaled so that
    their inverses are unbiased (Hartlap et al. 2007). The correlation between bins is taken from
    `analytic`: leaving it out would overstate sigma(r) by a tenth.
    """
    n_simulation, n_pair, n_bin = samples.shape
    require_enough(n_simulation, n_pair)
    analytic = analytic.reshape(n_pair, n_bin, n_pair, n_bin)
    root = np.linalg.cholesky(np.einsum("pbqb->bpq", analytic))
    white = np.linalg.solve(root, (samples - samples.mean(axis=0)).T)
    ratios, axes = np.linalg.eigh(white @ white.mT / (n_simulation - n_pair - 2))
    stretch = root @ (axes * np.sqrt(ratios)[:, None] @ axes.mT) @ np.linalg.inv(root)
    covariance = np.einsum("bip,pbqc,cjq->ibjc", stretch, analytic, stretch, optimize=True)
    return with_rounding(covariance.reshape(n_pair * n_bin, -1))
