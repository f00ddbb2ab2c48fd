"""The likelihood of samples in format version 1, which hold a table in place of correlations."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import map_coordinates

from bilc.ilc.blackwell_rao import Marginals, multipoles_up_to
from bilc.support.types import Reals


@dataclass(frozen=True, eq=False)
class Coupling:
    """What the product of the marginals lacks, tabulated over two amplitudes of the spectrum.

    Attributes
    ----------
    projection
        (n_l, 2): from C_l to those amplitudes, roughly r and the power at high l.
    offset, first, step
        Table entry i lies where ln(amplitude + offset) = first + i step.
    """

    projection: Reals
    offset: Reals
    first: Reals
    step: Reals
    table: Reals

    def __call__(self, cl: Reals) -> Reals:
        shifted = np.maximum(cl @ self.projection, 0) + self.offset
        index = (np.log(shifted) - self.first) / self.step
        values = map_coordinates(self.table, index.reshape(-1, 2).T, order=1, mode="nearest")
        return values.reshape(cl.shape[:-1])


@dataclass(frozen=True, eq=False)
class TabulatedLikelihood:
    """ln L of C_l^BB in uK^2, indexed from l = 0 along the last axis, up to a constant."""

    marginals: Marginals
    coupling: Coupling

    @property
    def lmax(self) -> int:
        return self.marginals.count.size + 1

    def __call__(self, cl: Reals) -> Reals:
        cl = multipoles_up_to(cl, self.lmax)
        pulls = self.marginals.pulls(np.abs(cl))
        value = self.coupling(np.abs(cl)) - np.sum(pulls**2, axis=-1) / 2
        return np.where(cl.min(axis=-1) < 0, -np.inf, value)[()]
