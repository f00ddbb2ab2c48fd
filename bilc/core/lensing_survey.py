"""What is known of the high-resolution maps and of the mass tracers that delensing uses."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from bilc.core.beams import ARCMIN
from bilc.core.instrument import Channel
from bilc.core.seds import Bandpass
from bilc.core.types import Array

# The sky fraction over which the depths of the presets hold.
PRESET_FSKY = 0.4


@dataclass(frozen=True, eq=False)
class LensingChannel:
    """A high-resolution channel. Its temperature has a noise model of its own."""

    temperature: Channel
    polarisation: Channel

    def sky_noise(self, lmax: int, window_nside: int | None = None) -> Array:
        """N_l of T, E and B once the beam is divided out, as (3, lmax + 1)."""
        fields = (self.temperature, self.polarisation, self.polarisation)
        return np.array([field.sky_noise(lmax, window_nside) for field in fields])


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

    def joint(self, kappa: Array) -> Array:
        """The spectra of kappa and the tracers, as (n + 1, n + 1, lmax + 1)."""
        first_row = np.array([kappa[: self.with_kappa.shape[-1]], *self.with_kappa])
        others = np.concatenate([self.with_kappa[:, None], self.total], axis=1)
        return np.concatenate([first_row[None], others])


def coadded_noise(sky_noises: Sequence[Array]) -> Array:
    """N_l of the inverse-variance mean of channels."""
    return 1 / np.sum(np.reciprocal(sky_noises), axis=0)


# GHz, FWHM, (baseline, goal) depth in T, atmospheric power at l = 1000 in uK^2 s, tubes
_SO_LAT = [
    (93, 2.2, (8.0, 5.8), 954, 4),
    (145, 1.4, (10, 6.3), 12000, 4),
    (225, 1.0, (22, 15), 2.66e5, 2),
]
_SO_SECONDS = 0.85 * 365.25 * 86400


def _so_lat(goal: bool) -> tuple[LensingChannel, ...]:
    channels = []
    for ghz, fwhm, depths, power, tubes in _SO_LAT:
        band = partial(Channel, f"{ghz:03d}", Bandpass.tophat(ghz), fwhm)
        atmosphere = 0.5 * power * 4 * np.pi * PRESET_FSKY / _SO_SECONDS / tubes
        depth = depths[goal]
        knee = 1000 * (atmosphere / (depth * ARCMIN) ** 2) ** (1 / 3.5)
        channels.append(LensingChannel(band(depth, knee, -3.5), band(depth * 2**0.5, 700, -1.4)))
    return tuple(channels)


LENSING_INSTRUMENTS = {
    "so_lat_goal": partial(_so_lat, goal=True),
    "so_lat_baseline": partial(_so_lat, goal=False),
}
