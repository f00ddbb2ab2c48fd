"""What filtering the telescope's timestreams does to the spectra of its maps."""

from dataclasses import dataclass

import numpy as np

from bilc.support.errors import InputError
from bilc.support.types import Reals

_LEAST_KEPT = 1e-8


@dataclass(frozen=True, eq=False)
class Filter:
    """A transfer function.

    Attributes
    ----------
    ell
        Increasing multipoles.
    matrix
        (n_ell, 4, 4): from the spectra EE, EB, BE and BB, along the last axis, to the same.
    spares_noise
        True if it acted on the sky alone.
    """

    ell: Reals
    matrix: Reals
    spares_noise: bool = False

    @classmethod
    def isotropic(cls, ell: Reals, kept: Reals) -> "Filter":
        """One that keeps the share `kept` of the power in E and B alike, and does not mix them."""
        return cls(np.asarray(ell, float), np.asarray(kept)[:, None, None] * np.eye(4))

    def kept(self, lmax: int) -> Reals:
        """The share of the B power that is kept, from l = 0.

        Below the table it falls as the power law that starts it, and above it stays constant.
        """
        from scipy.interpolate import PchipInterpolator

        ell, given = self.ell, np.maximum(self.matrix[:, 3, 3], _LEAST_KEPT)
        every = np.arange(lmax + 1.0)
        first = max(ell[0], 1)
        slope = np.log(given[1] / given[0]) / np.log(max(ell[1], 2) / first) if ell[0] > 2 else 0
        below = np.minimum(np.maximum(every, 2) / first, 1) ** max(slope, 0)
        kept = PchipInterpolator(ell, given)(np.clip(every, ell[0], ell[-1])) * below
        return np.maximum(kept, _LEAST_KEPT)

    def require_reach(self, lmax: int, source: str) -> None:
        """A table may end early only where the filter has stopped acting."""
        if 1.5 * self.ell[-1] - self.ell[-2] / 2 < lmax and self.matrix[-1, 3, 3] < 0.98:
            raise InputError(
                f"{source}: its transfer function ends at l = {self.ell[-1]:g}, "
                f"but l = {lmax} is needed"
            )

    def mixing(self, ell: Reals) -> Reals:
        """The matrix over `kept`, as (n, 4, 4) at the multipoles `ell`."""
        kept = self.matrix[:, 3, 3]
        usable = kept > 1e-3
        relative = (self.matrix[usable] / kept[usable, None, None]).reshape(-1, 16)
        columns = [np.interp(ell, self.ell[usable], column) for column in relative.T]
        return np.transpose(columns).reshape(-1, 4, 4)
