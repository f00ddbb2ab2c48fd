"""The ILC that treats every part of the sky alike: quick, and good to any multipole."""

from dataclasses import dataclass

import numpy as np

from bilc.ilc.recombine import Combinations
from bilc.ilc.tuning import TUNING
from bilc.sphere.harmonics import ell_of, mode_multipoles, mode_power, span
from bilc.support.types import Reals


@dataclass(frozen=True, eq=False)
class Denoised:
    """The rows of `Combinations` after a Wiener filter in l.

    Attributes
    ----------
    modes
        (n, 2, n_mode): each row less the noise that the CMB-free rows reveal.
    passed
        (n, reach + 1): the share of each whitened row's noise power that remains.
    """

    combinations: Combinations
    modes: Reals
    passed: Reals

    def cleaned(self, amplitudes: Reals) -> Reals:
        """E and B modes of the cleaned map."""
        return np.tensordot(self.combinations.cleaning_weights(amplitudes), self.modes, 1)

    def noise(self, amplitudes: Reals) -> Reals:
        """N_l of the cleaned map, with the foreground that the filter lets through."""
        reaching = self.combinations.cleaning_weights(amplitudes) @ self.combinations.noise_factor
        return np.sum(reaching**2 * self.passed.T, axis=1)

    def fit_amplitudes(self, cl: Reals) -> Reals:
        """How much of each foreground row is in the CMB map, for a CMB with the spectrum `cl`."""
        lmax = self.combinations.data.lmax
        rows = self.modes[self.combinations.n_null :, 1, span(2, lmax)]
        amplitudes = np.zeros(len(rows) - 1)
        variance = cl[: lmax + 1] + self.noise(amplitudes)[: lmax + 1]
        for _ in range(3):
            weighted = rows / np.sqrt(variance[ell_of(2, lmax)])
            norms = np.linalg.norm(weighted[:-1], axis=1)
            amplitudes = np.linalg.lstsq(weighted[:-1].T / norms, weighted[-1])[0] / norms
            measured = mode_power(self.cleaned(amplitudes)[1])[: lmax + 1]
            variance = np.maximum(variance, _smoothed(measured))
        return amplitudes


def denoise(combinations: Combinations) -> Denoised:
    data = combinations.data
    ell = mode_multipoles(data.reach)
    passed = np.ones((len(combinations.weights), data.reach + 1))
    passed[: combinations.n_null] = 0
    for row in combinations.foreground_rows:
        power = _smoothed(mode_power(combinations.whitened[row, 1])) / data.fsky
        passed[row] = 1 - 1 / np.maximum(power, 1.001)
    revealed = (1 - passed[:-1, None, ell]) * combinations.whitened
    noise = [
        np.tensordot(factor[:, :-1], revealed[..., span(degree, degree)], 1)
        for degree, factor in enumerate(combinations.noise_factor)
    ]
    return Denoised(combinations, combinations.modes - np.concatenate(noise, axis=-1), passed)


def _smoothed(power: Reals) -> Reals:
    ell = np.arange(power.size)
    kernel = np.exp(-0.5 * ((ell[:, None] - ell) / (1 + TUNING.smoothing * ell[:, None])) ** 2) * (
        ell > 1
    )
    return kernel @ power / kernel.sum(axis=1)
