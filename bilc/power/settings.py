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
from bilc.support.errors import InputError
from bilc.support.limits import MAX_BANDPOWERS, MAX_REALISATIONS, MAX_SPECTRA_LMAX
from bilc.support.paths import InputFile
from bilc.support.settings import Settings
from bilc.support.types import Ints, Reals

_GUARD_MULTIPOLES = 30
WEIGHTINGS = ("optimal", "hits", "uniform")


@dataclass(frozen=True)
class Bins:
    """`count` bins of `width` multipoles from `first`, in each of which D_l is taken to be flat.

    Guard bins below and above them absorb the power that the weights mix in from outside.
    """

    first: int = 32
    width: int = 10
    count: int = 27

    @cached_property
    def edges(self) -> Ints:
        """Where every bin starts, guards included, and where the last one has ended."""
        below = np.arange(self.first, 1, -self.width)[::-1]
        below[0] = 2 if below.size > 1 else below[0]
        above = self.count + -(-_GUARD_MULTIPOLES // self.width)
        return np.unique([2, *below, *(self.first + self.width * np.arange(above + 1))])

    @property
    def lmax(self) -> int:
        return int(self.edges[-1]) - 1

    @property
    def kept(self) -> slice:
        start = int(np.searchsorted(self.edges, self.first))
        return slice(start, start + self.count)

    @property
    def centres(self) -> Reals:
        return self.first + self.width * np.arange(self.count) + (self.width - 1) / 2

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


class SpectraSettings(Settings):
    """From maps to bandpowers and their covariance."""

    weights: Annotated[
        Literal["optimal", "hits", "uniform"] | InputFile, BeforeValidator(_path_unless_named)
    ] = "optimal"
    apodisation_deg: Annotated[float, Field(ge=0, le=45)] = 10.0
    residual_lensing: NonNegativeFloat | None = None
    noise_uk_arcmin: PositiveFloat | None = None
    first_ell: Annotated[int, Field(ge=2)] = 32
    bin_width: Annotated[int, Field(ge=1)] = 10
    n_bins: Annotated[int, Field(ge=1)] = 27
    covariance: Literal["analytic", "simulations"] = "analytic"
    simulations: Annotated[int, Field(ge=1, le=MAX_REALISATIONS)] = 500
    seed: NonNegativeInt = 0
    fiducial: Annotated[dict[str, float], AfterValidator(_whole_sky)] | None = None

    @property
    def bins(self) -> Bins:
        return Bins(self.first_ell, self.bin_width, self.n_bins)

    def require_size(self, n_channel: int) -> None:
        if (size := n_channel * (n_channel + 1) // 2 * self.n_bins) > MAX_BANDPOWERS:
            raise InputError(
                f"{size} bandpowers is above the limit of {MAX_BANDPOWERS}; use fewer, wider bins"
            )

    @model_validator(mode="after")
    def _within_limits(self) -> Self:
        if self.first_ell + self.bin_width * self.n_bins > MAX_SPECTRA_LMAX:
            raise ValueError(f"the bins must end below l = {MAX_SPECTRA_LMAX}")
        return self
