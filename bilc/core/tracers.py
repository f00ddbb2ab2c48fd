"""The spectra of mass tracers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bilc.support.errors import InputError
from bilc.support.types import Reals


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
    total: Reals
    with_kappa: Reals

    def select(self, names: Sequence[str]) -> "TracerSpectra":
        rows = [self.names.index(name) for name in names]
        return TracerSpectra(tuple(names), self.total[rows][:, rows], self.with_kappa[rows])

    def up_to(self, lmax: int, own_lmax: Sequence[int] | None = None) -> "TracerSpectra":
        """The spectra to `lmax`, with each tracer unused above its `own_lmax`."""
        limits = np.full(len(self.names), lmax) if own_lmax is None else np.array(own_lmax, int)
        used = np.arange(lmax + 1) <= limits[:, None]
        ell = np.minimum(np.arange(lmax + 1), self.total.shape[-1] - 1)
        used &= ell == np.arange(lmax + 1)
        total, with_kappa = self.total[..., ell], self.with_kappa[:, ell]
        return TracerSpectra(self.names, total * used * used[:, None], with_kappa * used)

    def require_consistent(self, kappa: Reals) -> None:
        """Refuse spectra that no fields could have, beside a convergence with C_l `kappa`."""
        joint = np.moveaxis(self.joint(kappa), -1, 0)
        sigma = np.sqrt(np.einsum("lii->li", joint))
        sigma[sigma == 0] = 1
        correlation = joint / sigma[:, None] / sigma[:, :, None]
        for count, name in enumerate(self.names, 2):
            impossible = np.linalg.eigvalsh(correlation[:, :count, :count])[:, 0] < -1e-6
            if impossible.any():
                raise InputError(
                    f"the spectra of tracer {name} imply a correlation above 1 at l = "
                    f"{impossible.argmax()}; they must be C_l, with kappa and not phi, and its "
                    "own spectrum must include its noise"
                )

    def joint(self, kappa: Reals) -> Reals:
        """The spectra of kappa and the tracers, as (n + 1, n + 1, lmax + 1)."""
        first_row = np.array([kappa[: self.with_kappa.shape[-1]], *self.with_kappa])
        others = np.concatenate([self.with_kappa[:, None], self.total], axis=1)
        return np.concatenate([first_row[None], others])


NO_TRACERS = TracerSpectra((), np.zeros((0, 0, 1)), np.zeros((0, 1)))
