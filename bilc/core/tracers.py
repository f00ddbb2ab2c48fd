"""The spectra of mass tracers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bilc.support.types import Array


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
