"""What a channel does to the sky, and the noise that it adds."""

from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from bilc.core.seds import Bandpass
from bilc.sphere.beams import ARCMIN, gaussian_beam
from bilc.sphere.mixing import diagonal, inverse
from bilc.support.errors import InputError
from bilc.support.types import Reals


class Kind(StrEnum):
    """What a channel's maps show. The first three are Q and U, and the others scalar."""

    BAND = "band"  # the whole sky in one frequency band
    CMB = "cmb"  # the CMB with the foregrounds removed
    TEMPLATE = "template"  # an estimate of the lensing B modes
    TEMPERATURE = "temperature"
    TRACER = "tracer"  # of the mass that lenses the CMB

    @property
    def spin(self) -> int:
        return 0 if self in (Kind.TEMPERATURE, Kind.TRACER) else 2


@dataclass(frozen=True, eq=False)
class Channel:
    """One channel of an instrument, or a map derived from several.

    Attributes
    ----------
    name
        A label, unique within an instrument.
    band
        None for a channel without a frequency, such as a cleaned map.
    fwhm_arcmin, beam_table
        A Gaussian beam, or b_l from l = 0.
    depth_uk_arcmin, knee, knee_slope
        Q/U noise added after the beam: N_l = depth^2 (1 + (l / knee)^slope).
    noise_table
        N_l in uK_CMB^2 sr from l = 0, in place of the three above.
    smoothed_to_arcmin
        The Gaussian beam to which the map, noise included, was brought afterwards.
    kind
        A `Kind` or its name. Without a band, the default is a cleaned CMB map.
    """

    name: str
    band: Bandpass | None
    fwhm_arcmin: float = 0.0
    depth_uk_arcmin: float | None = None
    knee: float = 0.0
    knee_slope: float = -1.0
    beam_table: Reals | None = None
    noise_table: Reals | None = None
    smoothed_to_arcmin: float | None = None
    kind: Kind = Kind.BAND

    def __post_init__(self) -> None:
        cleaned = self.band is None and self.kind == Kind.BAND
        object.__setattr__(self, "kind", Kind.CMB if cleaned else Kind(self.kind))

    def beam(self, lmax: int, spin: int = 2) -> Reals:
        """The instrument's own beam."""
        if self.beam_table is None:
            return gaussian_beam(self.fwhm_arcmin, lmax, spin)
        return self._cut(self.beam_table, lmax, "beam")

    def transfer(self, lmax: int, window: Reals | float = 1.0) -> Reals:
        """All that multiplies the sky: the final beam, and the pixels' `window`."""
        smoothed = self.smoothed_to_arcmin
        beam = self.beam(lmax) if smoothed is None else gaussian_beam(smoothed, lmax)
        return beam * window

    def noise(self, lmax: int) -> Reals:
        """N_l as the instrument adds it, where the relative hit count is 1."""
        if self.noise_table is not None:
            return self._cut(self.noise_table, lmax, "noise spectrum")
        if self.depth_uk_arcmin is None:
            raise InputError(f"channel {self.name} has no depth or noise spectrum")
        ell = np.maximum(np.arange(lmax + 1.0), 2)
        red = (ell / self.knee) ** self.knee_slope if self.knee else np.zeros(lmax + 1)
        return (self.depth_uk_arcmin * ARCMIN) ** 2 * (1 + red)

    def sky_noise(self, lmax: int, window: Reals | float = 1.0) -> Reals:
        """N_l of the map once `transfer` is divided out."""
        if self.smoothed_to_arcmin is not None:
            return self.noise(lmax) / self.beam(lmax) ** 2
        return self.noise(lmax) / self.transfer(lmax, window) ** 2

    @property
    def has_noise_model(self) -> bool:
        return self.depth_uk_arcmin is not None or self.noise_table is not None

    def _cut(self, table: Reals, lmax: int, what: str) -> Reals:
        if table.size <= lmax:
            raise InputError(
                f"the {what} of channel {self.name} ends at l = {table.size - 1}, "
                f"but l = {lmax} is needed"
            )
        return table[: lmax + 1]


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
    red_correlation: Reals

    def noise(self, lmax: int) -> Reals:
        """N_l of T, E and B in the best beam-free mean of the channels, as (3, lmax + 1)."""
        t, p = (self._coadded(field, lmax) for field in (self.temperature, self.polarisation))
        return np.array([t, p, p])

    def _coadded(self, channels: tuple[Channel, ...], lmax: int) -> Reals:
        total = np.array([channel.sky_noise(lmax) for channel in channels])
        red = np.sqrt(total - [replace(channel, knee=0).sky_noise(lmax) for channel in channels])
        covariance = diagonal(*total) + self.red_correlation[..., None] * red * red[:, None]
        return 1 / inverse(covariance).sum(axis=(0, 1))
