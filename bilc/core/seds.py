"""Emission laws and bandpass integration."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bilc.support.errors import InputError
from bilc.support.types import Reals

T_CMB = 2.7255
KELVIN_PER_GHZ = 0.04799243073  # h / k
MJY_SR_PER_UK_RJ_GHZ2 = 3.072358e-8  # 2 k / c^2
DUST_PIVOT_GHZ = 353.0
SYNC_PIVOT_GHZ = 23.0


def cmb_sed(ghz: Reals | float) -> Reals:
    """Rayleigh-Jeans temperature per unit of CMB temperature."""
    x = KELVIN_PER_GHZ * np.asarray(ghz) / T_CMB
    return (x / (2 * np.sinh(x / 2))) ** 2


def dust_sed(ghz: Reals | float, beta: Reals | float, temperature: Reals | float) -> Reals:
    """A modified black body in Rayleigh-Jeans units, 1 at 353 GHz."""
    ghz, per_ghz = np.asarray(ghz), KELVIN_PER_GHZ / temperature
    planck = np.expm1(per_ghz * DUST_PIVOT_GHZ) / np.expm1(per_ghz * ghz)
    return (ghz / DUST_PIVOT_GHZ) ** (beta + 1) * planck


def sync_sed(ghz: Reals | float, beta: Reals | float) -> Reals:
    """A power law in Rayleigh-Jeans units, 1 at 23 GHz."""
    return (np.asarray(ghz) / SYNC_PIVOT_GHZ) ** beta


@dataclass(frozen=True, eq=False)
class Bandpass:
    """Transmission per unit of spectral radiance, sampled at increasing frequencies."""

    ghz: Reals
    transmission: Reals

    def __post_init__(self) -> None:
        if not (self.ghz[0] > 0 and np.all(np.diff(self.ghz) > 0)):
            raise InputError("bandpass frequencies must be positive and increasing")
        if not self.transmission.sum() > 0:
            raise InputError("the bandpass transmits nothing")

    @classmethod
    def tophat(cls, centre_ghz: float, fractional_width: float = 0.0) -> "Bandpass":
        """A flat band, or a single frequency if it has no width."""
        n = 10 if fractional_width else 1
        offsets = (np.arange(n) + 0.5) / n - 0.5
        return cls(centre_ghz * (1 + fractional_width * offsets), np.ones(n))

    @cached_property
    def _response(self) -> Reals:
        return self.transmission * (np.gradient(self.ghz) if self.ghz.size > 1 else 1)

    @cached_property
    def weights(self) -> Reals:
        """`weights @ sed(ghz)` turns Rayleigh-Jeans emission into CMB temperature."""
        radiance = self._response * self.ghz**2
        return radiance / (radiance @ cmb_sed(self.ghz))

    @cached_property
    def nodes(self) -> tuple[Reals, Reals]:
        """A few frequencies, and weights that integrate any smooth SED as `weights` do."""
        count = 10 + int(8 * max(np.log(self.ghz[-1] / self.ghz[0]) - 0.7, 0))
        if self.ghz.size <= count:
            return self.ghz, self.weights
        chebyshev = np.polynomial.chebyshev
        low, high = np.log(self.ghz[[0, -1]])
        nodes = chebyshev.chebpts1(count)
        samples = 2 * (np.log(self.ghz) - low) / (high - low) - 1
        moments = self.weights @ chebyshev.chebvander(samples, count - 1)
        weights = np.linalg.solve(chebyshev.chebvander(nodes, count - 1).T, moments)
        return np.exp(low + (nodes + 1) / 2 * (high - low)), weights

    @cached_property
    def centre_ghz(self) -> float:
        return float(np.average(self.ghz, weights=self._response))

    @cached_property
    def uk_cmb_per_mjy_sr(self) -> float:
        """For maps calibrated on a source of flat spectral radiance, as PySM's are."""
        return float(self.weights @ self.ghz**-2.0) / MJY_SR_PER_UK_RJ_GHZ2

    def shifted(self, fraction: float) -> "Bandpass":
        """With every frequency higher by this fraction."""
        return Bandpass(self.ghz * (1 + fraction), self.transmission)
