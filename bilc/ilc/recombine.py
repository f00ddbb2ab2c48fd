"""The channels, recombined into one map with the CMB and the rest without it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.linalg

from bilc.ilc.reduce import HarmonicData
from bilc.ilc.tuning import TUNING
from bilc.sphere.grid import gauss_legendre_grid
from bilc.sphere.harmonics import ell_of, from_modes, mode_multipoles, mode_power, span
from bilc.support.types import Ints, Reals

_LAST_COMPLETED = 12


@dataclass(frozen=True, eq=False)
class Combinations:
    """CMB-free combinations from the faintest to the brightest, and last the least noisy CMB map.

    Attributes
    ----------
    weights
        (n, n_channel). The CMB-free rows have unit noise; the last row sums to 1.
    power
        B-mode power of each CMB-free row, in units of its noise.
    n_null
        How many rows, the first ones, show nothing but noise.
    """

    data: HarmonicData
    weights: Reals
    power: Reals
    n_null: int

    @property
    def foreground_rows(self) -> range:
        return range(self.n_null, self.power.size)

    @cached_property
    def modes(self) -> Reals:
        """(n, 2, n_mode): E and B of each row."""
        return np.tensordot(self.weights, self.data.modes, 1)

    @cached_property
    def noise_factor(self) -> Reals:
        """(reach + 1, n, n): the Cholesky factor of the rows' noise at each l.

        It is diagonal if all channels' noise has one shape. Otherwise, its order means that a
        row takes in only the foregrounds of fainter rows when the noise is made independent.
        """
        return np.linalg.cholesky((self.weights * self.data.noise.T[:, None]) @ self.weights.T)

    @cached_property
    def whitened(self) -> Reals:
        """The CMB-free `modes`, with independent noise of unit power."""
        count = self.power.size
        inverse = np.linalg.inv(self.noise_factor[:, :count, :count])
        blocks = [
            np.tensordot(matrix, self.modes[:count, :, span(ell, ell)], 1)
            for ell, matrix in enumerate(inverse)
        ]
        return np.concatenate(blocks, axis=-1)

    def noise_in_rows(self, row: int, noise: Reals, ell: Ints) -> Reals:
        """(n, n_mode): what `noise` in the whitened `row` adds to each row."""
        return self.noise_factor[ell, :, row].T * noise

    def template(self, row: int, b_modes: Reals | None = None) -> Reals:
        """The foreground in a row with the noise filtered out, as (1, 2, n_mode).

        `b_modes`, from l = 2, are a better estimate of the first ones.
        Where multipoles had to be guessed, a second map stands for the error of that guess.
        """
        noise = self.data.fsky * np.sum(self.noise_factor[:, row] ** 2, axis=1)
        power = mode_power(self.modes[row]).mean(axis=0)
        share = 1 - noise / np.maximum(power, noise)
        found = self.modes[row] * share[mode_multipoles(self.data.reach)]
        if b_modes is not None:
            found[1, 4 : 4 + b_modes.size] = b_modes
        found += np.tensordot(self.weights[row], self.data.faint_modes, 1)
        guess = _missing_modes(found, self.data)
        return np.array([found + guess, guess] if guess.any() else [found])

    def cleaning_weights(self, amplitudes: Reals) -> Reals:
        """Over the rows: the CMB map less `amplitudes` times the foreground rows."""
        return np.concatenate([np.zeros(self.n_null), -amplitudes, [1.0]])


def _missing_modes(template: Reals, data: HarmonicData) -> Reals:
    """The multipoles that a filter erased, set so that most of the sky is faint.

    Without them, the Galactic plane would ring over the whole sky.
    """
    ell = mode_multipoles(data.reach)
    erased = ~data.measured[ell] & ~data.faint_modes.any(axis=(0, 1))
    missing, guess = np.flatnonzero(erased & (ell >= 2) & (ell <= _LAST_COMPLETED)), 0 * template
    if not missing.size:
        return guess
    grid = gauss_legendre_grid(2 * data.reach)
    units = np.zeros((2, missing.size, 2, span(0, _LAST_COMPLETED).stop))
    units[[0, 1], :, [0, 1]] = np.eye(units.shape[-1])[missing]
    basis = grid.synthesis(from_modes(units.reshape(-1, 2, units.shape[-1])), 2)
    known = grid.synthesis(from_modes(template), 2)
    area, amounts = np.repeat(grid.pixel_area, grid.nphi.astype(int)), np.zeros(len(basis))
    for _ in range(20):  # reweighted least squares, for the least mean |P|
        brightness = np.hypot(*known + np.tensordot(amounts, basis, 1))
        weighted = (basis * area / (brightness + 0.1 * np.median(brightness))).reshape(
            len(basis), -1
        )
        amounts = -np.linalg.solve(
            weighted @ basis.reshape(weighted.shape).T, weighted @ known.ravel()
        )
    guess[:, missing] = amounts.reshape(2, -1)
    return guess


def combine(data: HarmonicData) -> Combinations:
    """Principal components of the CMB-free B modes, measured against their noise."""
    lmax = min(data.reach, TUNING.sorting_lmax)
    ell = ell_of(2, lmax)
    shape = np.mean(data.noise[:, ell] / data.noise[:, lmax, None], axis=0)
    damping = np.minimum(TUNING.noisiest_modes * shape.min() / shape, 1)
    noise = damping * data.noise[:, ell]
    response = 1 / np.sqrt(noise.mean(axis=1))
    free = scipy.linalg.null_space(response[None]).T * response
    modes = free @ data.modes[:, 1, span(2, lmax)] * np.sqrt(damping)
    # Foregrounds can outshine the noise by 1e9, so their square is never formed.
    directions, singular, _ = np.linalg.svd(modes, full_matrices=False)
    power = singular[::-1] ** 2 / (ell.size * data.fsky)
    weights = np.vstack([directions.T[::-1] @ free, response**2 / (response @ response)])
    # The largest power that noise alone gives (Marchenko and Pastur), with a margin.
    shape = (response[:, None] ** 2 * noise).mean(axis=0)
    independent = data.independent_fraction * shape.sum() ** 2 / (shape @ shape)
    edge = (1 + np.sqrt(power.size / independent) + 1.5 / np.sqrt(independent)) ** 2
    return Combinations(data, weights, power, int(np.sum(power < edge)))
