"""One lensed CMB sky, which both telescopes observe."""

from dataclasses import dataclass
from functools import cached_property

from bilc.core.cmb import fiducial_spectra
from bilc.core.lensing_cuts import DEFAULT_LMAX
from bilc.delensing.chain import (
    TEMPLATE_LMAX,
)
from bilc.io.cache import cached
from bilc.simulation.lensing import (
    deflected_pixels,
    lensed_polarisation,
    lensed_temperature,
    unlensed_sky,
)
from bilc.sphere.grid import Grid
from bilc.sphere.rings import thinned_grid
from bilc.support.memory import keep_freed_memory
from bilc.support.random import Streams
from bilc.support.types import Array

_SKY_MARGIN = 256  # multipoles above lmax that lensing moves below it
_LENSED_MARGIN = 750  # multipoles above lmax in which the lensed sky could alias


def sky_grid(lmax: int) -> Grid:
    return thinned_grid(2 * lmax + _LENSED_MARGIN)


@dataclass(frozen=True, eq=False)
class LensedSky:
    """One realisation. Each part is made when it is first asked for."""

    streams: Streams
    lmax: int

    @property
    def grid(self) -> Grid:
        return sky_grid(self.lmax)

    @cached_property
    def unlensed(self) -> Array:
        """T, E and kappa."""
        keep_freed_memory()
        cmb = fiducial_spectra().up_to(self.lmax + _SKY_MARGIN)
        return unlensed_sky(cmb, rng=self.streams("lensed cmb"))

    @cached_property
    def _deflected(self) -> Array:
        return deflected_pixels(self.unlensed[2], self.grid)

    @cached_property
    def polarisation(self) -> Array:
        return lensed_polarisation(self.unlensed[1], self._deflected)

    def temperature(self, pixels: slice) -> Array:
        return lensed_temperature(self.unlensed[0], self._deflected[pixels])

    def large_scales(self) -> Array:
        """Lensed E and B over the full sky, to the template's lmax."""

        def compute() -> dict[str, Array]:
            return {"eb": self.grid.quadrature(self.polarisation, 2, min(TEMPLATE_LMAX, self.lmax))}

        return cached("lensed-cmb", (self.streams, self.lmax), compute)["eb"]


def lensed_cmb(streams: Streams, lmax: int = DEFAULT_LMAX) -> Array:
    """Lensed scalar E and B to l = 1024, as (2, n_alm), of a sky lensed to `lmax`."""
    return LensedSky(streams, lmax).large_scales()
