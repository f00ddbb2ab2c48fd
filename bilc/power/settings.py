"""The `spectra:` block and its bins. docs/cross-spectra.md defines the keys."""

from dataclasses import dataclass
from functools import cached_property
from math import inf
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    model_validator,
)

from bilc.core.components import FIDUCIAL, foreground_parameters
from bilc.core.foregrounds import DEFAULT_FOREGROUNDS, components_of
from bilc.support.errors import InputError
from bilc.support.limits import MAX_BANDPOWERS, MAX_REALISATIONS, MAX_SPECTRA_LMAX
from bilc.support.paths import InputFile
from bilc.support.settings import Settings
from bilc.support.types import Ints, Reals

_GUARD_MULTIPOLES = 30
_EVEN_KEYS, _FEW_CHANNELS = {"first_ell", "bin_width", "n_bins"}, 10
_WIDE_EDGES = (32, 47, 62, 82, 104, 130, 160, 196, 236, 272, 302)
WEIGHTINGS = ("optimal", "hits", "uniform")


@dataclass(frozen=True)
class Bins:
    """Bins that start at `limits`, the last of which ends them. D_l is taken to be flat in each.

    Guard bins below and above them absorb the power that the weights mix in from outside.
    """

    limits: tuple[int, ...]

    @classmethod
    def even(cls, first: int, width: int, count: int) -> "Bins":
        return cls(tuple(range(first, first + width * count + 1, width)))

    @property
    def widths(self) -> Ints:
        return np.diff(self.limits)

    @property
    def count(self) -> int:
        return len(self.limits) - 1

    @cached_property
    def edges(self) -> Ints:
        """Where every bin starts, guards included, and where the last one has ended."""
        below, last = np.arange(self.limits[0], 1, -self.widths[0])[::-1], self.widths[-1]
        below[0] = 2 if below.size > 1 else below[0]
        above = self.limits[-1] + last * np.arange(1 - (-_GUARD_MULTIPOLES // last))
        return np.unique([2, *below, *self.limits, *above])

    @property
    def lmax(self) -> int:
        return int(self.edges[-1]) - 1

    @property
    def kept(self) -> slice:
        start = int(np.searchsorted(self.edges, self.limits[0]))
        return slice(start, start + self.count)

    @property
    def centres(self) -> Reals:
        return self.limits[:-1] + (self.widths - 1) / 2

    def operators(self) -> tuple[Reals, Reals]:
        """The matrices from C_l to binned D_l, and back."""
        ell = np.arange(self.lmax + 1)
        inside = (ell >= self.edges[:-1, None]) & (ell < self.edges[1:, None])
        to_dl = np.maximum(ell * (ell + 1), 1) / (2 * np.pi)
        return inside * to_dl / np.diff(self.edges)[:, None], (inside / to_dl).T


def _path_unless_named(weights: Any) -> Any:
    if weights in WEIGHTINGS:
        return weights
    if isinstance(weights, str) and not Path(weights).suffix:
        raise ValueError(f"{weights!r} is neither a FITS file nor one of {', '.join(WEIGHTINGS)}")
    return InputFile.model_validate(weights)


def _whole_sky(given: dict[str, float]) -> dict[str, float]:
    """The parameters of a fixed sky, within their limits."""
    limits = {name: one.limits for name, one in foreground_parameters(moments=False).items()}
    limits |= dict.fromkeys(("r", "A_lens"), (0, inf))
    for name, value in given.items():
        if name not in limits:
            raise ValueError(f"unknown key {name!r}; use {', '.join(limits)}")
        lowest, highest = limits[name] or (-inf, inf)
        if not lowest <= value <= highest:
            raise ValueError(f"{name} must lie between {lowest:g} and {highest:g}")
    return FIDUCIAL | given


def _known(names: tuple[str, ...]) -> tuple[str, ...]:
    components_of(names)
    return names


Foregrounds = Annotated[tuple[str, ...], AfterValidator(_known)]


class SpectraSettings(Settings):
    """From maps to bandpowers and their covariance."""

    weights: Annotated[
        Literal["optimal", "hits", "uniform"] | InputFile, BeforeValidator(_path_unless_named)
    ] = "optimal"
    apodisation_deg: Annotated[float, Field(ge=0, le=45)] = 10.0
    avoid_galaxy: bool = True
    residual_lensing: NonNegativeFloat | None = None
    noise_uk_arcmin: PositiveFloat | None = None
    first_ell: Annotated[int, Field(ge=2)] = 32
    bin_width: Annotated[int, Field(ge=1)] = 10
    n_bins: Annotated[int, Field(ge=1)] = 27
    edges: Annotated[tuple[Annotated[int, Field(ge=2)], ...], Field(min_length=2)] | None = None
    covariance: Literal["analytic", "simulations"] = "analytic"
    simulations: Annotated[int, Field(ge=1, le=MAX_REALISATIONS)] = 500
    seed: NonNegativeInt = 0
    foregrounds: Foregrounds = DEFAULT_FOREGROUNDS
    fiducial: Annotated[dict[str, float], AfterValidator(_whole_sky)] | None = None

    @property
    def bins(self) -> Bins:
        return (
            Bins(self.edges)
            if self.edges
            else Bins.even(self.first_ell, self.bin_width, self.n_bins)
        )

    def suited_to(self, n_channel: int) -> Self:
        """Many channels get wider bins, unless any were asked for. Their covariance is dense."""
        if n_channel <= _FEW_CHANNELS or self.edges or _EVEN_KEYS & self.model_fields_set:
            return self
        return self.model_copy(update={"edges": _WIDE_EDGES})

    def require_size(self, n_channel: int) -> None:
        if (size := n_channel * (n_channel + 1) // 2 * self.bins.count) > MAX_BANDPOWERS:
            raise InputError(
                f"{size} bandpowers is above the limit of {MAX_BANDPOWERS}; use fewer, wider bins"
            )

    @model_validator(mode="after")
    def _within_limits(self) -> Self:
        if self.edges and _EVEN_KEYS & self.model_fields_set:
            raise ValueError("give either edges, or first_ell, bin_width and n_bins")
        if self.edges and min(np.diff(self.edges)) <= 0:
            raise ValueError("the edges must rise")
        if (self.edges or [self.first_ell + self.bin_width * self.n_bins])[-1] > MAX_SPECTRA_LMAX:
            raise ValueError(f"the bins must end below l = {MAX_SPECTRA_LMAX}")
        return self
