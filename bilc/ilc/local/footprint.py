"""What is known of the local cleaning before any map is read: its taper, bands and noise."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from bilc.core.hits import inverse_hits
from bilc.core.maps import Maps, distinct_hits
from bilc.holes.fill import Filler, hole_filler
from bilc.holes.find import find_holes, without_holes
from bilc.ilc.reduce import used_pixels
from bilc.ilc.tuning import TUNING
from bilc.sphere.grid import Grid, nside_for
from bilc.sphere.masks import combine_masks, unmasked, unmasked_on
from bilc.sphere.needlets import Band, cosine_filters, variance_patterns
from bilc.sphere.purification import Purifier
from bilc.sphere.resolution import analyse, regrade
from bilc.sphere.rings import interpolate
from bilc.sphere.taper import PixelWeights, apodised_weights
from bilc.support.memory import remembered
from bilc.support.types import Complexes, Reals

# The band that peaks at 38 is the first to leave out the multipoles that are treated jointly.
_PEAKS = (10, 20, 32, 38, 58, 80, 106, 138, 175, 215, 260, 320, 400, 500, 700, 1000, 1500, 2500)
_LAST_PEAK = 0.85  # of lmax
_PATTERN_NSIDE = 128
_FAINTEST_TAPER = 0.1
_EVEN = PixelWeights(np.sqrt(4 * np.pi) * np.eye(1, 6, dtype=complex), np.ones(12, bool))


@dataclass(frozen=True, eq=False)
class Footprint:
    """The weights under which all maps are purified, once their holes are filled.

    Attributes
    ----------
    fading
        The last band falls to zero over this many multipoles, so that bright sky does not ring.
    variances
        (n, n_pixel): 1, and then each distinct map of the relative noise power.
    """

    lmax: int
    fading: int
    taper: PixelWeights
    filler: Filler | None
    variances: Reals
    _purifiers: dict[Grid, Purifier] = field(default_factory=dict, repr=False)

    @cached_property
    def bands(self) -> list[Band]:
        peaks = [peak for peak in _PEAKS if peak < max(_LAST_PEAK * self.lmax, _PEAKS[0] + 1)]
        end = cosine_filters([self.lmax - self.fading, self.lmax + 1], self.lmax)[0]
        return list(map(Band, cosine_filters(peaks, self.lmax) * end))

    @cached_property
    def gains(self) -> list[Reals]:
        """For each band, the variance of its field for white noise times each of `variances`."""
        if self.taper is _EVEN and np.ptp(self.variances) == 0:
            return [np.ones((len(self.variances), one.grid.n_pixel)) for one in self.bands]
        patterns = variance_patterns(self.taper.alm, self.variances)
        return [np.array(list(map(band.variance, patterns))) for band in self.bands]

    @cached_property
    def weight(self) -> Reals:
        """The taper, as a HEALPix map."""
        return self.taper.at(_PATTERN_NSIDE).clip(0)

    @cached_property
    def trust(self) -> list[Reals]:
        """For each band, how far its pixels count, from 0 to 1.

        Under the taper, pure modes are noisy and beams distort them.
        """
        if self.taper is _EVEN:
            return [np.ones(band.grid.n_pixel) for band in self.bands]
        found = []
        for band, gains in zip(self.bands, self.gains):
            taper = interpolate(self.weight, band.grid).astype(float)
            undistorted = np.minimum(taper**2 / np.maximum(gains[0], 1e-6), 1)
            found.append((taper > _FAINTEST_TAPER) * taper**2 * undistorted**2)
        return found

    def modes(self, maps: Reals, grid: Grid) -> Complexes:
        """(2, n, 2, n_alm): the pure and the plain E and B of (n, 2, n_pixel) maps."""
        parts = self.filler(maps, grid) if self.filler else [(maps, grid)]
        return np.sum([self._modes(*part) for part in parts], axis=0)

    def _modes(self, maps: Reals, grid: Grid) -> Complexes:
        if self.taper is _EVEN:
            return np.array(
                [analyse(np.asarray(maps, float), 2, self.lmax, grid)] * 2, np.complex64
            )
        if grid not in self._purifiers:
            support = unmasked_on(self.taper.support, grid)
            self._purifiers[grid] = Purifier(self.taper.alm, grid, support, self.lmax)
        terms = self._purifiers[grid].terms(maps)
        return np.array([terms.sum(axis=0), terms[0]])


def footprint_of(maps: Maps, lmax: int, fading: int) -> Footprint:
    """A campaign meets the same one again and again."""

    def plan() -> Footprint:
        finest = min(item.grid.nside for item in maps.channel_maps)
        holes = find_holes(maps.mask, min(nside_for(max(lmax, 128)), finest))
        closed = without_holes(maps, holes)
        mask = used_pixels(closed, finest)
        taper = (
            _EVEN if mask is None else apodised_weights(np.ones(12), 1.0 * mask, TUNING.taper_deg)
        )
        hit_maps = [np.ones(12), *distinct_hits(closed.channel_maps)[0]]
        variances = np.array([regrade(inverse_hits(hits), _PATTERN_NSIDE) for hits in hit_maps])
        variances *= unmasked(taper.support, _PATTERN_NSIDE)
        return Footprint(lmax, fading, taper, hole_filler(holes, taper), variances)

    grids = [item.grid for item in maps.channel_maps]
    return remembered(
        "footprint", 2, (maps.mask, distinct_hits(maps.channel_maps), grids, lmax, fading), plan
    )


def used_sky(maps: Maps) -> Reals:
    """The mask that gives the same taper and holes without the hit maps."""
    finest = min(item.grid.nside for item in maps.channel_maps)
    mask = combine_masks(maps.mask, used_pixels(maps, finest))
    return np.ones(12) if mask is None else 1.0 * (mask > 0)
