"""Where the high-resolution maps can be used, and how deep they are there."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bilc.core.lensing_cuts import APODISATION_DEG, FEWEST_HITS
from bilc.core.template_spectrum import LocalSpectrum
from bilc.sphere.beams import gaussian_beam
from bilc.sphere.grid import Grid, healpix_grid, nside_of
from bilc.sphere.harmonics import scale
from bilc.sphere.masks import chords_to_edge, unmasked
from bilc.sphere.resolution import regrade
from bilc.sphere.rings import observed_band, thinned_grid
from bilc.support.errors import InputError
from bilc.support.types import Bools, Complexes, Reals

COVERAGE_NSIDE = 256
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

    mask: Reals
    noise_level: Reals

    def mean_noise_level(self, weights: Reals) -> float:
        """The noise level that a survey with these pixel weights sees."""
        share = (regrade(weights, nside_of(self.mask)) * self.mask) ** 2
        if not share.any():
            raise InputError("the B-mode survey does not overlap the high-resolution maps")
        return float(np.average(self.noise_level, weights=share))

    def average(self, terms: Reals, weights: Reals) -> Reals:
        """A spectrum of `predict_spectra`, as a survey with these pixel weights sees it."""
        return LocalSpectrum(self.mask, self.noise_level, terms).under(weights)

    @cached_property
    def modulations(self) -> Complexes:
        """Coefficients of what multiplies the power of the sky, and that of the noise."""
        nside = nside_of(self.mask)
        maps = np.array([[self.mask**2], [self.mask**2 * self.noise_level]], np.float32)
        return healpix_grid(nside).quadrature(maps, 0, 2 * nside)[:, 0]

    def grid(self, degree: int) -> Grid:
        """The observed rings of a grid for band limit `degree`."""
        return observed_band(thinned_grid(degree), self.mask)[0]


def survey_coverage(hits: Reals, apodisation_deg: float = APODISATION_DEG) -> Coverage:
    """From relative hits at any Nside, which are 0 wherever the maps cannot be used."""
    local = regrade(hits, COVERAGE_NSIDE)
    fewest = FEWEST_HITS * local[local > 0].mean()
    usable = unmasked(hits, COVERAGE_NSIDE) & (local > fewest)
    mask = _apodised(usable, apodisation_deg) if usable.any() else np.zeros(usable.size)
    if not mask.sum() > 0.3 * usable.sum():
        raise InputError(
            f"apodising by {apodisation_deg:g} degrees leaves {mask.mean():.1%} of the sky out of "
            f"{np.mean(hits > 0):.1%}; inpaint small holes, or lower apodisation_deg"
        )
    return Coverage(mask, 1 / np.maximum(local, fewest))


def _apodised(usable: Bools, degrees: float) -> Reals:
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
