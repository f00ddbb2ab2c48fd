"""Foreground components, as the simulator, the likelihood, the fits and the plugin all see them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from bilc.core.instrument import Channel
from bilc.core.seds import DUST_PIVOT_GHZ, SYNC_PIVOT_GHZ, cmb_sed, dust_sed, sync_sed
from bilc.support.types import Reals

# Each value is a number, or an (n, 1) column for n points at once.
Values = Mapping[str, Any]

PIVOT_ELL = 80


@dataclass(frozen=True)
class Parameter:
    """One parameter of the sky.

    Attributes
    ----------
    default
        Its value in the Simons Observatory's sky (Wolz et al. 2024), at which fits start.
    prior
        In cobaya's form, and wide enough for any survey. None fixes it at the default.
    limits
        What any sky must keep to, whatever a run's priors are.
    """

    default: float
    prior: Mapping[str, Any] | None
    label: str
    limits: tuple[float, float] | None = None


def flat(lowest: float, highest: float) -> dict[str, Any]:
    return {"min": lowest, "max": highest}


def normal(mean: float, sigma: float) -> dict[str, Any]:
    return {"dist": "norm", "loc": mean, "scale": sigma}


@dataclass(frozen=True, eq=False)
class Component:
    """Polarised emission whose D_l^BB is A (l / 80)^alpha in uK_CMB^2 at `pivot_ghz`.

    Its spectral index varies over the sky with C_l = 1e-6 B (l / 80)^gamma. Those four parameters
    end in the component's name.

    Attributes
    ----------
    sed
        From GHz and the parameters' values to Rayleigh-Jeans temperature, 1 at the pivot.
    """

    name: str
    pivot_ghz: float
    sed: Callable[[Reals, Values], Reals]
    parameters: Mapping[str, Parameter]

    @property
    def amplitude(self) -> str:
        return f"A_{self.name}"

    @property
    def moments(self) -> tuple[str, str]:
        """The names of B and gamma."""
        return f"B_{self.name}", f"gamma_{self.name}"

    @property
    def sed_parameters(self) -> list[str]:
        spatial = (self.amplitude, f"alpha_{self.name}", *self.moments)
        return [name for name in self.parameters if name not in spatial]

    def spectrum(self, values: Values, lmax: int) -> Reals:
        """C_l^BB at the pivot, from l = 0."""
        return power_law(values[self.amplitude], values[f"alpha_{self.name}"], lmax)


DUST = Component(
    "dust",
    DUST_PIVOT_GHZ,
    lambda ghz, values: dust_sed(ghz, values["beta_dust"], values["T_dust"]),
    {
        "A_dust": Parameter(28.0, flat(0, 10_000), r"A_\mathrm{dust}", (0, 1e6)),
        "alpha_dust": Parameter(-0.16, flat(-2, 1), r"\alpha_\mathrm{d}"),
        "beta_dust": Parameter(1.54, normal(1.54, 0.11), r"\beta_\mathrm{d}"),
        "T_dust": Parameter(20.0, None, r"T_\mathrm{d}", (5, 50)),
        # A power cannot be negative, but a prior that stops at 0 pulls r down by up to 0.9 sigma.
        "B_dust": Parameter(0.0, flat(-10, 10), r"B_\mathrm{d}"),
        "gamma_dust": Parameter(-3.5, flat(-6, -2), r"\gamma_\mathrm{d}"),
    },
)
SYNC = Component(
    "sync",
    SYNC_PIVOT_GHZ,
    lambda ghz, values: sync_sed(ghz, values["beta_sync"]),
    {
        "A_sync": Parameter(1.6, flat(0, 1000), r"A_\mathrm{sync}", (0, 1e5)),
        "alpha_sync": Parameter(-0.93, flat(-3, 1), r"\alpha_\mathrm{s}"),
        "beta_sync": Parameter(-3.0, normal(-3, 0.3), r"\beta_\mathrm{s}"),
        "B_sync": Parameter(0.0, flat(-10, 10), r"B_\mathrm{s}"),
        "gamma_sync": Parameter(-2.5, flat(-6, -2), r"\gamma_\mathrm{s}"),
    },
)
COMPONENTS = (DUST, SYNC)
CORRELATION = "epsilon"  # between those two


def foreground_parameters(moments: bool = True) -> dict[str, Parameter]:
    """The parameters of all components, with those of their moments last."""
    table = {name: entry for one in COMPONENTS for name, entry in one.parameters.items()}
    higher = {name: table.pop(name) for one in COMPONENTS for name in one.moments}
    table[CORRELATION] = Parameter(0.0, flat(-1, 1), r"\epsilon", (-1, 1))
    return table | higher if moments else table


FIDUCIAL = {"r": 0.0, "A_lens": 1.0} | {n: p.default for n, p in foreground_parameters().items()}


def power_law(amplitude: Any, slope: Any, lmax: int) -> Reals:
    """C_l whose D_l is amplitude (l / 80)^slope, and 0 below l = 2."""
    log_ell, cl_per_dl = _multipole_tables(lmax)
    return amplitude * cl_per_dl * np.exp(slope * log_ell)


@lru_cache(maxsize=8)
def _multipole_tables(lmax: int) -> tuple[Reals, Reals]:
    ell = np.maximum(np.arange(lmax + 1), 1)
    return np.log(ell / PIVOT_ELL), np.where(ell > 1, 2 * np.pi / (ell * (ell + 1)), 0)


class BandResponse:
    """A component's SED in each channel's CMB units, and its first derivatives in the index."""

    def __init__(self, component: Component, channels: Sequence[Channel], n_order: int = 1) -> None:
        bands = [(i, channel.band) for i, channel in enumerate(channels) if channel.band]
        self._ghz = np.concatenate([np.empty(0), *(band.ghz for _, band in bands)])
        weights, start = np.zeros((self._ghz.size, 1, len(channels))), 0
        for column, band in bands:
            weights[start : start + band.ghz.size, 0, column] = band.weights
            start += band.ghz.size
        self._sed, self._shape = component.sed, (n_order, len(channels))
        logs = np.log(self._ghz / component.pivot_ghz)[:, None, None]
        weights = cmb_sed(component.pivot_ghz) * logs ** np.arange(n_order)[:, None] * weights
        self._weights = weights.reshape(self._ghz.size, n_order * len(channels))

    def __call__(self, values: Values) -> Reals:
        """(..., n_order, n_channel), relative to the pivot. It is 0 where there is no band."""
        flat = self._sed(self._ghz, values) @ self._weights
        return flat.reshape(flat.shape[:-1] + self._shape)
