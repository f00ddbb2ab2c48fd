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
    spread
        For a parameter of an SED, its usual rms over the sky.
    """

    default: float
    prior: Mapping[str, Any] | None
    label: str
    limits: tuple[float, float] | None = None
    spread: float = 0.0


def flat(lowest: float, highest: float) -> dict[str, Any]:
    return {"min": lowest, "max": highest}


def normal(mean: float, sigma: float) -> dict[str, Any]:
    return {"dist": "norm", "loc": mean, "scale": sigma}


@dataclass(frozen=True)
class Decorrelation:
    """Emission at two frequencies has the correlation Delta at `pivots_ghz` and l = 80.

    ln(Delta) grows as the square of the frequencies' log ratio, and as a power of l. It applies
    between the bands' centres or, `within_bands`, between all frequencies of the bandpasses.
    """

    pivots_ghz: tuple[float, float]
    within_bands: bool = False


@dataclass(frozen=True, eq=False)
class Component:
    """Polarised emission whose D_l^BB is A (l / 80)^alpha in uK_CMB^2 at `pivot_ghz`.

    If it has moments, its spectral index varies over the sky with C_l = 1e-6 B (l / 80)^gamma.
    Those four parameters end in the component's name.

    Attributes
    ----------
    sed
        From GHz and the parameters' values to Rayleigh-Jeans temperature, 1 at the pivot.
    index_spread
        The usual rms of its spectral index over the sky.
    is_smooth
        Whether a few frequencies of each bandpass are enough to integrate the SED.
    """

    name: str
    pivot_ghz: float
    sed: Callable[[Reals, Values], Reals]
    parameters: Mapping[str, Parameter]
    index_spread: float = 0.09
    decorrelation: Decorrelation | None = None
    is_smooth: bool = True

    @property
    def amplitude(self) -> str:
        return f"A_{self.name}"

    @property
    def moments(self) -> tuple[str, str]:
        """The names of B and gamma."""
        return f"B_{self.name}", f"gamma_{self.name}"

    @property
    def sed_parameters(self) -> list[str]:
        spatial = ("A", "alpha", "B", "gamma", "Delta", "n_Delta")
        return [
            name for name in self.parameters if name.removesuffix(f"_{self.name}") not in spatial
        ]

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
        "T_dust": Parameter(20.0, None, r"T_\mathrm{d}", (5, 50), spread=3.0),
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
    index_spread=0.13,
)
COMPONENTS = (DUST, SYNC)
CORRELATION = "epsilon"  # between those two


def foreground_parameters(
    moments: bool = True, components: Sequence[Component] = COMPONENTS
) -> dict[str, Parameter]:
    """The parameters of all components, with those of their moments last."""
    table = {name: entry for one in components for name, entry in one.parameters.items()}
    higher = {name: table.pop(name) for one in components for name in one.moments if name in table}
    if correlated(components):
        table[CORRELATION] = Parameter(0.0, flat(-1, 1), r"\epsilon", (-1, 1))
    return table | higher if moments else table


def correlated(components: Sequence[Component]) -> tuple[int, int] | None:
    """The places of dust and synchrotron, if both are there."""
    names = [one.name for one in components]
    if DUST.name in names and SYNC.name in names:
        return names.index(DUST.name), names.index(SYNC.name)
    return None


def default_sky(components: Sequence[Component] = COMPONENTS) -> dict[str, float]:
    parameters = foreground_parameters(True, components)
    return {"r": 0.0, "A_lens": 1.0} | {name: one.default for name, one in parameters.items()}


FIDUCIAL = default_sky()


def power_law(amplitude: Any, slope: Any, lmax: int) -> Reals:
    """C_l whose D_l is amplitude (l / 80)^slope, and 0 below l = 2."""
    log_ell, cl_per_dl = _multipole_tables(lmax)
    return amplitude * cl_per_dl * np.exp(slope * log_ell)


@lru_cache(maxsize=8)
def _multipole_tables(lmax: int) -> tuple[Reals, Reals]:
    ell = np.maximum(np.arange(lmax + 1), 1)
    return np.log(ell / PIVOT_ELL), np.where(ell > 1, 2 * np.pi / (ell * (ell + 1)), 0)


class BandResponse:
    """A component's SED in each channel's CMB units, and its first derivatives in the index.

    Attributes
    ----------
    ghz, weights
        The frequencies of all bandpasses, and the matrix from an SED at those to the result.
    """

    def __init__(self, component: Component, channels: Sequence[Channel], n_order: int = 1) -> None:
        bands = {
            column: band.nodes if component.is_smooth else (band.ghz, band.weights)
            for column, channel in enumerate(channels)
            if (band := channel.band)
        }
        self.ghz = np.concatenate([np.empty(0), *(ghz for ghz, _ in bands.values())])
        weights, start = np.zeros((self.ghz.size, 1, len(channels))), 0
        for column, (ghz, own) in bands.items():
            weights[start : start + ghz.size, 0, column] = own
            start += ghz.size
        self._sed, self._shape = component.sed, (n_order, len(channels))
        logs = np.log(self.ghz / component.pivot_ghz)[:, None, None]
        weights = cmb_sed(component.pivot_ghz) * logs ** np.arange(n_order)[:, None] * weights
        self.weights = weights.reshape(self.ghz.size, n_order * len(channels))

    def __call__(self, values: Values) -> Reals:
        """(..., n_order, n_channel), relative to the pivot. It is 0 where there is no band."""
        flat = self._sed(self.ghz, values) @ self.weights
        return flat.reshape(flat.shape[:-1] + self._shape)
