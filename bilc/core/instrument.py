"""What a channel does to the sky, and the noise that it adds."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from bilc.core.filtering import Filter
from bilc.core.seds import Bandpass
from bilc.sphere.beams import ARCMIN, gaussian_beam
from bilc.sphere.mixing import diagonal, inverse
from bilc.support.errors import InputError
from bilc.support.settings import Settings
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


class CalibrationErrors(Settings):
    """One sigma of a band's gain, centre and beam width as fractions, and of its angle."""

    gain_error: Annotated[float, Field(ge=0, le=0.2)] | None = None
    frequency_error: Annotated[float, Field(ge=0, le=0.1)] | None = None
    beam_error: Annotated[float, Field(ge=0, le=0.2)] | None = None
    angle_error_deg: Annotated[float, Field(ge=0, le=20)] | None = None

    def stated_errors(self) -> dict[str, Any]:
        """Those that are given, as fields of `Channel`."""
        return self.model_dump(include=set(CalibrationErrors.model_fields), exclude_none=True)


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
    gain_error, frequency_error, beam_error, angle_error_deg
        As in `CalibrationErrors`.
    filter
        The transfer function of any filtering. The noise above is that before it.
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
    gain_error: float = 0.02
    frequency_error: float = 0.02
    beam_error: float = 0.02
    angle_error_deg: float = 1.0
    filter: Filter | None = None

    def __post_init__(self) -> None:
        cleaned = self.band is None and self.kind == Kind.BAND
        object.__setattr__(self, "kind", Kind.CMB if cleaned else Kind(self.kind))

    def beam(self, lmax: int, spin: int = 2) -> Reals:
        """The instrument's own beam."""
        if self.beam_table is None:
            return gaussian_beam(self.fwhm_arcmin, lmax, spin)
        return self._cut(self.beam_table, lmax, "beam")

    def beam_slope(self, ell: Reals) -> Reals:
        """d ln b_l / d ln(width) at the multipoles `ell`, as for a Gaussian of that height."""
        last = int(ell.max()) + 1 if self.beam_table is None else self.beam_table.size - 1
        beam = self.beam(max(last, 2))
        return 2 * np.log(np.maximum(np.interp(ell, np.arange(beam.size), beam) / beam[2], 1e-5))

    def filtering(self, lmax: int) -> Reals:
        """The amplitude that the filter keeps."""
        return np.sqrt(self.filter.kept(lmax)) if self.filter else np.ones(lmax + 1)

    @property
    def errors(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in CalibrationErrors.model_fields}

    def smoothing(self, lmax: int, window: Reals | float = 1.0) -> Reals:
        """The final beam times the pixels' `window`."""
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
        """N_l of the map once its beam, its window and its filter are divided out."""
        noise = self.noise(lmax)
        if self.filter and self.filter.spares_noise:
            noise = noise / self.filter.kept(lmax)
        if self.smoothed_to_arcmin is not None:
            return noise / self.beam(lmax) ** 2
        return noise / self.smoothing(lmax, window) ** 2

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
