"""What is known of the high-resolution maps and of the mass tracers that delensing uses."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Self

import numpy as np
from pydantic import AfterValidator, model_validator

from bilc.core.beams import ARCMIN
from bilc.core.instrument import Channel
from bilc.core.limits import MAX_LMAX
from bilc.core.mixing import diagonal, inverse
from bilc.core.seds import Bandpass
from bilc.core.settings import Settings
from bilc.core.types import Array

# The sky fraction over which the depths of the presets hold.
PRESET_FSKY = 0.4
APODISATION_DEG = 3.0
DEFAULT_LMAX = 3000
_LOWEST_POLARISATION = 40


def _increasing(bounds: tuple[int, int]) -> tuple[int, int]:
    if not 2 <= bounds[0] < bounds[1] <= MAX_LMAX:
        raise ValueError(f"expected [lowest, highest] multipoles within 2 to {MAX_LMAX}")
    return bounds


Range = Annotated[tuple[int, int], AfterValidator(_increasing)]


class Cuts(Settings):
    """The multipoles used. The B modes to be delensed must lie below the polarisation range."""

    temperature: Range = (500, 3000)
    polarisation: Range = (300, 4096)
    e_modes: Range = (50, 2048)
    kappa: Range = (20, 2048)

    @model_validator(mode="after")
    def _leaves_b_modes(self) -> Self:
        if self.polarisation[0] < _LOWEST_POLARISATION:
            raise ValueError(
                f"polarisation must start at l = {_LOWEST_POLARISATION} or above, "
                "since only the B modes below it can be delensed"
            )
        return self

    @property
    def lowest_lmax(self) -> int:
        """The smallest lmax that leaves something of every range."""
        return 1 + max(self.temperature[0], self.polarisation[0], self.e_modes[0], self.kappa[0])

    def usable(self, lmax: int) -> Array:
        """Which multipoles of T, E and B enter the estimators, as (3, lmax + 1)."""
        ranges = (self.temperature, self.polarisation, self.polarisation)
        return np.array([within(bounds, lmax) for bounds in ranges])


def within(bounds: tuple[int, int], lmax: int) -> Array:
    ell = np.arange(lmax + 1)
    return (ell >= bounds[0]) & (ell <= bounds[1])


@dataclass(frozen=True, eq=False)
class LensingInstrument:
    """High-resolution channels, with separate noise models for temperature and polarisation.

    Attributes
    ----------
    red_correlation
        The correlation coefficients of the channels' 1/f noise, with a zero diagonal.
    """

    temperature: tuple[Channel, ...]
    polarisation: tuple[Channel, ...]
    red_correlation: Array

    def noise(self, lmax: int) -> Array:
        """N_l of T, E and B in the best beam-free mean of the channels, as (3, lmax + 1)."""
        t, p = (self._coadded(field, lmax) for field in (self.temperature, self.polarisation))
        return np.array([t, p, p])

    def _coadded(self, channels: tuple[Channel, ...], lmax: int) -> Array:
        total = np.array([channel.sky_noise(lmax) for channel in channels])
        red = np.sqrt(total - [replace(channel, knee=0).sky_noise(lmax) for channel in channels])
        covariance = diagonal(*total) + self.red_correlation[..., None] * red * red[:, None]
        return 1 / inverse(covariance).sum(axis=(0, 1))


@dataclass(frozen=True, eq=False)
class TracerSpectra:
    """Spectra of mass tracers in the units of their maps. Zero where a tracer is not to be used.

    Attributes
    ----------
    total
        Between the tracers, noise included, as (n, n, lmax + 1).
    with_kappa
        Their cross-spectra with the CMB's convergence, as (n, lmax + 1).
    """

    names: tuple[str, ...]
    total: Array
    with_kappa: Array

    def select(self, names: Sequence[str]) -> "TracerSpectra":
        rows = [self.names.index(name) for name in names]
        return TracerSpectra(tuple(names), self.total[rows][:, rows], self.with_kappa[rows])

    def up_to(self, lmax: int, own_lmax: Sequence[int] | None = None) -> "TracerSpectra":
        """The spectra to `lmax`, with each tracer unused above its `own_lmax`."""
        limits = np.full(len(self.names), lmax) if own_lmax is None else np.array(own_lmax)
        used = np.arange(lmax + 1) <= limits[:, None]
        total, with_kappa = self.total[..., : lmax + 1], self.with_kappa[:, : lmax + 1]
        return TracerSpectra(self.names, total * used * used[:, None], with_kappa * used)

    def joint(self, kappa: Array) -> Array:
        """The spectra of kappa and the tracers, as (n + 1, n + 1, lmax + 1)."""
        first_row = np.array([kappa[: self.with_kappa.shape[-1]], *self.with_kappa])
        others = np.concatenate([self.with_kappa[:, None], self.total], axis=1)
        return np.concatenate([first_row[None], others])


# GHz, FWHM, (baseline, goal) depth in T, atmospheric power at l = 1000 in uK^2 s, tubes
_SO_LAT = [
    (93, 2.2, (8.0, 5.8), 954, 4),
    (145, 1.4, (10, 6.3), 12000, 4),
    (225, 1.0, (22, 15), 2.66e5, 2),
]
_SO_SECONDS = 0.85 * 365.25 * 86400


def _so_lat(goal: bool, correlated: bool = False) -> LensingInstrument:
    """The observatory's own noise model has `correlated`: 93 and 145 GHz share an optics tube."""
    temperature, polarisation = [], []
    for ghz, fwhm, depths, power, tubes in _SO_LAT:
        band = partial(Channel, f"{ghz:03d}", Bandpass.tophat(ghz), fwhm)
        atmosphere = 0.5 * power * 4 * np.pi * PRESET_FSKY / _SO_SECONDS / tubes
        depth = depths[goal]
        knee = 1000 * (atmosphere / (depth * ARCMIN) ** 2) ** (1 / 3.5)
        temperature.append(band(depth, knee, -3.5))
        polarisation.append(band(depth * 2**0.5, 700, -1.4))
    correlation = np.zeros((len(_SO_LAT), len(_SO_LAT)))
    correlation[0, 1] = correlation[1, 0] = 0.9 * correlated
    return LensingInstrument(tuple(temperature), tuple(polarisation), correlation)


LENSING_INSTRUMENTS = {
    "so_lat_goal": partial(_so_lat, goal=True),
    "so_lat_goal_correlated": partial(_so_lat, goal=True, correlated=True),
    "so_lat_baseline": partial(_so_lat, goal=False),
    "so_lat_baseline_correlated": partial(_so_lat, goal=False, correlated=True),
}
