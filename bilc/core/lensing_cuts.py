"""The multipoles and the taper that lensing reconstruction uses."""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import AfterValidator, Field, model_validator

from bilc.support.limits import MAX_LMAX
from bilc.support.settings import Settings
from bilc.support.types import Bools

APODISATION_DEG = 3.0
DEFAULT_LMAX = 3000
TEMPLATE_LMAX = 1024
FEWEST_HITS = 0.1  # of the usual; shallower pixels would add more noise than signal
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

    def usable(self, lmax: int) -> Bools:
        """Which multipoles of T, E and B enter the estimators, as (3, lmax + 1)."""
        ranges = (self.temperature, self.polarisation, self.polarisation)
        return np.array([within(bounds, lmax) for bounds in ranges])


class LensingScales(Settings):
    lmax: Annotated[int, Field(ge=512, le=MAX_LMAX)] = DEFAULT_LMAX
    cuts: Cuts = Cuts()

    @model_validator(mode="after")
    def _cuts_leave_modes(self) -> Self:
        if self.lmax < self.cuts.lowest_lmax:
            raise ValueError(f"these cuts need an lmax of {self.cuts.lowest_lmax} or more")
        return self


class TemplateOptions(LensingScales):
    """How a template is made. docs/delensing.md defines the keys."""

    apodisation_deg: Annotated[float, Field(ge=1, le=30)] = APODISATION_DEG
    cosmology: dict[str, Any] = Field(default_factory=dict)


def within(bounds: tuple[int, int], lmax: int) -> Bools:
    ell = np.arange(lmax + 1)
    return (ell >= bounds[0]) & (ell <= bounds[1])
