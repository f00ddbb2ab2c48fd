"""Pixel weights that are smooth enough for purification."""

from dataclasses import dataclass

from bilc.sphere.beams import gaussian_beam
from bilc.sphere.grid import healpix_grid, nside_for, nside_of
from bilc.sphere.harmonics import lmax_of, scale
from bilc.sphere.masks import apodise, unmasked
from bilc.sphere.resolution import analyse, regrade
from bilc.support.errors import InputError
from bilc.support.types import Bools, Complexes, Reals

# As fractions of the apodisation length. Smoothing removes the pixel steps of a mask or a hit map,
# which two derivatives would magnify; the margin keeps the smoothed weights inside the mask.
_SMOOTHING, _MARGIN = 0.2, 0.15
_MULTIPOLES_PER_DEGREE = 2560
_FINEST_NSIDE = 512


@dataclass(frozen=True, eq=False)
class PixelWeights:
    """A band-limited weight, as (1, n_alm), and the HEALPix pixels outside which it is zero."""

    alm: Complexes
    support: Bools

    @classmethod
    def from_map(cls, values: Reals) -> "PixelWeights":
        """Weights as they stand. They must already fall smoothly to zero."""
        lmax = 2 * min(nside_of(values), _FINEST_NSIDE)
        return cls(analyse(values[None].astype(float) / values.max(), 0, lmax), values > 0)

    @property
    def nside(self) -> int:
        """The coarsest resolution that holds the weights."""
        return nside_for(lmax_of(self.alm))

    def at(self, nside: int) -> Reals:
        return healpix_grid(nside).synthesis(self.alm, 0)[0] * unmasked(self.support, nside)


def apodised_weights(profile: Reals, mask: Reals, apodisation_deg: float) -> PixelWeights:
    """`profile` times `mask`, tapered to zero at the mask's edges. Both are at any Nside."""
    nside = min(nside_for(int(_MULTIPOLES_PER_DEGREE / max(apodisation_deg, 1))), _FINEST_NSIDE)
    taper = apodise(unmasked(mask, nside), apodisation_deg, _MARGIN * apodisation_deg)
    if taper.max() < 0.5:
        raise InputError(
            f"an apodisation of {apodisation_deg:g} degrees leaves almost none of the mask; "
            "shorten apodisation_deg"
        )
    values = taper * regrade(profile, nside) * regrade(mask, nside)
    alm = analyse(values[None] / values.max(), 0, 2 * nside)
    smoothing = gaussian_beam(60 * _SMOOTHING * apodisation_deg, 2 * nside, 0)
    return PixelWeights(scale(alm, smoothing), mask > 0)
