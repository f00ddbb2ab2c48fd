"""Telling a mask's small holes from its edges."""

from dataclasses import dataclass, replace

import ducc0
import numpy as np

from bilc.core.maps import Maps
from bilc.sphere.grid import nside_of
from bilc.sphere.masks import combine_masks, connected_groups, unmasked
from bilc.sphere.resolution import regrade
from bilc.support.types import Array, Bools, Ints, Reals

WIDEST_HOLE_DEG = 5.0


@dataclass(frozen=True, eq=False)
class Holes:
    """RING `pixels` at `nside`, and the number of the hole to which each belongs."""

    nside: int
    pixels: Ints
    labels: Ints

    def as_map(self) -> Bools:
        inside = np.zeros(12 * self.nside**2, bool)
        inside[self.pixels] = True
        return inside

    def where(self, kept: Bools) -> "Holes":
        """The holes in which all pixels are `kept`, which has an entry for each of `pixels`."""
        whole = ~np.isin(self.labels, self.labels[~kept])
        return Holes(self.nside, self.pixels[whole], self.labels[whole])

    def __len__(self) -> int:
        return np.unique(self.labels).size


def find_holes(mask: Array | None, nside: int) -> Holes:
    """The connected groups of masked pixels that are no wider than `WIDEST_HOLE_DEG`."""
    hidden = np.zeros(12 * nside**2, bool) if mask is None else ~unmasked(mask, nside)
    return _small_groups(hidden, WIDEST_HOLE_DEG)


def _small_groups(hidden: Bools, widest_deg: float) -> Holes:
    nside, (pixels, labels) = nside_of(hidden), connected_groups(hidden)
    if not pixels.size:
        return Holes(nside, pixels, pixels)
    vectors = ducc0.healpix.Healpix_Base(nside, "RING").pix2vec(pixels)
    centres = np.transpose([np.bincount(labels, axis) / np.bincount(labels) for axis in vectors.T])
    near = np.linalg.norm(vectors - centres[labels], axis=1) <= np.radians(widest_deg) / 2
    return Holes(nside, pixels, labels).where(near)


def without_holes(maps: Maps, holes: Holes) -> Maps:
    """With the mask and the hit maps that `maps` have once these holes are filled."""
    if maps.mask is None or not len(holes):
        return maps
    given = {id(item.hits): item.hits for item in maps.channel_maps if item.hits is not None}
    hits = {
        key: bridged(one, holes) if not unmasked(one, holes.nside)[holes.pixels].all() else one
        for key, one in given.items()
    }
    maps = maps.each(lambda item: replace(item, hits=hits.get(id(item.hits))))
    return replace(maps, mask=combine_masks(closed_mask(np.asarray(maps.mask), holes)))


def closed_mask(mask: Array, holes: Holes) -> Reals:
    """`mask` without these holes, and without any taper of its own around them."""
    if not len(holes):
        return mask
    values = regrade(mask, holes.nside).astype(float)
    dips = _small_groups(values < 0.999 * values.max(), 2 * WIDEST_HOLE_DEG)
    around = dips.pixels[np.isin(dips.labels, dips.labels[holes.as_map()[dips.pixels]])]
    return bridged(mask, Holes(holes.nside, np.union1d(around, holes.pixels), holes.labels))


def bridged(values: Array, holes: Holes) -> Reals:
    """A scalar map, such as hits, continued into the holes from the pixels around them."""
    coarse, unknown = regrade(values, holes.nside).astype(float), holes.as_map()
    base, left = ducc0.healpix.Healpix_Base(holes.nside, "RING"), holes.pixels
    while left.size:
        neighbours = base.neighbors(left)
        known = ~unknown[neighbours] & (neighbours >= 0)
        reached = known.any(axis=1)
        coarse[left[reached]] = (coarse[neighbours] * known).sum(axis=1)[reached] / known.sum(
            axis=1
        )[reached]
        unknown[left[reached]], left = False, left[~reached]
    nside = max(nside_of(values), holes.nside)
    return np.where(regrade(holes.as_map(), nside), regrade(coarse, nside), regrade(values, nside))
