"""Dust and synchrotron: their power laws, and their SEDs in each channel."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bilc.core.instrument import Channel
from bilc.core.seds import DUST_PIVOT_GHZ, SYNC_PIVOT_GHZ, cmb_sed, dust_sed, sync_sed
from bilc.support.types import Array

# Each value is a number, or an (n, 1) column for n points at once.
Parameters = Mapping[str, Any]

PIVOT_ELL = 80
FOREGROUND_PARAMETERS = (
    *("A_dust", "alpha_dust", "beta_dust", "T_dust"),
    *("A_sync", "alpha_sync", "beta_sync", "epsilon"),
)
MOMENT_PARAMETERS = ("B_dust", "gamma_dust", "B_sync", "gamma_sync")
# The Simons Observatory's sky (Wolz et al. 2024): where fits start, and what forecasts assume.
FIDUCIAL = {
    "r": 0.0, "A_lens": 1.0,
    "A_dust": 28.0, "alpha_dust": -0.16, "beta_dust": 1.54, "T_dust": 20.0,
    "A_sync": 1.6, "alpha_sync": -0.93, "beta_sync": -3.0, "epsilon": 0.0,
    "B_dust": 0.0, "gamma_dust": -3.5, "B_sync": 0.0, "gamma_sync": -2.5,
}  # fmt: skip


class PowerLaw:
    """C_l whose D_l is amplitude (l / 80)^slope, from l = 2."""

    def __init__(self, lmax: int) -> None:
        ell = np.maximum(np.arange(lmax + 1), 1)
        self._log_ell = np.log(ell / PIVOT_ELL)
        self._cl_per_dl = np.where(ell > 1, 2 * np.pi / (ell * (ell + 1)), 0)

    def __call__(self, amplitude: Any, slope: Any) -> Array:
        return amplitude * self._cl_per_dl * np.exp(slope * self._log_ell)


class BandResponse:
    """SEDs in CMB units, relative to the pivot, and their first derivatives in beta.

    Results are (..., n_order, n_channel), and zero for a channel without a band.
    """

    def __init__(self, channels: Sequence[Channel], n_order: int = 1) -> None:
        bands = [(i, channel.band) for i, channel in enumerate(channels) if channel.band]
        self._ghz = np.concatenate([np.empty(0), *(band.ghz for _, band in bands)])
        weights, start = np.zeros((self._ghz.size, 1, len(channels))), 0
        for column, band in bands:
            weights[start : start + band.ghz.size, 0, column] = band.weights
            start += band.ghz.size
        self._shape = (n_order, len(channels))
        orders = np.arange(n_order)[:, None]
        self._dust, self._sync = (
            (cmb_sed(pivot) * np.log(self._ghz / pivot)[:, None, None] ** orders * weights).reshape(
                self._ghz.size, n_order * len(channels)
            )
            for pivot in (DUST_PIVOT_GHZ, SYNC_PIVOT_GHZ)
        )

    def dust(self, beta: Any, temperature: Any) -> Array:
        return self._by_order(dust_sed(self._ghz, beta, temperature) @ self._dust)

    def sync(self, beta: Any) -> Array:
        return self._by_order(sync_sed(self._ghz, beta) @ self._sync)

    def _by_order(self, flat: Array) -> Array:
        return flat.reshape(flat.shape[:-1] + self._shape)
