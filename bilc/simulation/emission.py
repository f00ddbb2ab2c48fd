"""Foreground emission on a grid, and its integral over bandpasses."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from bilc.core.seds import Bandpass
from bilc.sphere.grid import Grid
from bilc.sphere.harmonics import alm_size, resize
from bilc.support.errors import InputError
from bilc.support.progress import progress
from bilc.support.types import Complexes, Reals


@dataclass(frozen=True, eq=False)
class Emission:
    """`at(ghz)` gives Galactic Q and U in uK_RJ on `grid`, which resolves l up to `lmax`.

    Spectral lines have no value at one frequency, so `lines` gives their mean over a bandpass.
    """

    grid: Grid
    lmax: int
    at: Callable[[float], Reals]
    lines: Callable[[Bandpass], Reals] | None = None

    def band_alm(self, bands: Sequence[Bandpass], lmax: int) -> Complexes:
        """E and B in uK_CMB, as (n_band, 2, n_alm)."""
        alm = np.zeros((len(bands), 2, alm_size(lmax)), complex)
        for i, band in enumerate(progress(bands, "foregrounds")):
            if self.lines:
                qu = band.weights.sum() * self.lines(band)
            else:
                qu = np.zeros((2, self.grid.n_pixel))
                for ghz, weight in zip(*band.nodes):
                    qu += weight * self.at(ghz)
            alm[i] = resize(self.grid.quadrature(qu, 2, min(lmax, self.lmax)), lmax)
        if self.lines and not alm.any():
            raise InputError(
                "no band holds a spectral line of this sky; give bandpasses or a bandwidth"
            )
        return alm
