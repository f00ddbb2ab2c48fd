"""Where the high-resolution maps can be used, and how deep they are there."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bilc.core.lensing_cuts import APODISATION_DEG
from bilc.core.maps import unmasked
from bilc.sphere.beams import gaussian_beam
from bilc.sphere.grid import Grid, healpix_grid, nside_of
from bilc.sphere.harmonics import scale
from bilc.sphere.masks import chords_to_edge
from bilc.sphere.resolution import regrade
from bilc.sphere.rings import observed_band, thinned_grid
from bilc.support.errors import InputError
from bilc.support.types import Array

COVERAGE_NSIDE = 256
_FEWEST_HITS = 0.1  # shallower pixels would add more noise than signal
_TAIL = 0.003  # of the taper, cut so that the mask reaches 0 and 1


@dataclass(frozen=True, eq=False)
class Coverage:
    """Two HEALPix maps of one Nside.

    Attributes
    ----------
    mask
        Apodised, from 0 to 1.
    noise_level
        1 / hits: the noise power relative to the channels' noise spectra. Finite everywhere.
    """

    mask: Array
    noise_level: Array

    def mean_noise_level(self, weights: Array) -> float:
        """The noise level that a survey with these pixel weights sees."""
        share = (self.regraded(weights) * self.mask) ** 2
        if not share.any():
            raise InputError("the B-mode survey does not overlap the high-resolution maps")
        return float(np.average(self.noise_level, weights=share))

    def regraded(self, weights: Array) -> Array:
        return regrade(weights, nside_of(self.mask))

    @cached_property
    def modulations(self) -> Array:
        """Coefficients of what multiplies the power of the sky, and that of the noise."""
        nside = nside_of(self.mask)
        maps = np.array([[self.mask**2], [self.mask**2 * self.noise_level]], np.float32)
        return healpix_grid(nside).quadrature(maps, 0, 2 * nside)[:, 0]

    def grid(self, degree: int) -> Grid:
        """The observed rings of a grid for band limit `degree`."""
        return observed_band(thinned_grid(degree), self.mask)[0]


def survey_coverage(hits: Array, apodisation_deg: float = APODISATION_DEG) -> Coverage:
    """From relative hits at any Nside, which are 0 wherever the maps cannot be used."""
    local = regrade(hits, COVERAGE_NSIDE)
    usable = unmasked(hits, COVERAGE_NSIDE) & (local > _FEWEST_HITS)
    mask = _apodised(usable, apodisation_deg) if usable.any() else np.zeros(usable.size)
    if not mask.sum() > 0.3 * usable.sum():
        raise InputError(
            f"apodising by {apodisation_deg:g} degrees leaves {mask.mean():.1%} of the sky out of "
            f"{np.mean(hits > 0):.1%}; inpaint small holes, or lower apodisation_deg"
        )
    return Coverage(mask, 1 / np.maximum(local, _FEWEST_HITS))


def _apodised(usable: Array, degrees: float) -> Array:
    """A Gaussian edge, since the large scales of T would leak through any pixel-sized roughness."""
    if usable.all():
        return np.ones(usable.size)
    half_width, nside = np.radians(degrees) / 2, nside_of(usable)
    eroded = np.isinf(chords_to_edge(usable, half_width))
    grid, lmax = healpix_grid(nside), 5 * nside // 2
    alm = grid.quadrature(eroded[None].astype(float), 0, lmax)
    kernel = gaussian_beam(60 * degrees / 6 * np.sqrt(8 * np.log(2)), lmax, spin=0)
    smooth = grid.synthesis(scale(alm, kernel), 0)[0]
    return np.clip((smooth - _TAIL) / (1 - 2 * _TAIL), 0, 1) * usable
