"""HEALPix masks: their products, their edges and their tapers."""

from collections.abc import Iterable, Sequence

import ducc0
import numpy as np

from bilc.sphere.grid import Grid, nside_of
from bilc.sphere.resolution import regrade
from bilc.sphere.rings import interpolate
from bilc.support.types import Array, Bools, Ints, Reals


def unmasked(mask: Array, nside: int) -> Bools:
    """The pixels at `nside` of which the mask hides no part."""
    kept = regrade(mask > 0, nside)
    return kept if kept.dtype == bool else kept == 1


def combine_masks(*masks: Reals | Bools | None) -> Reals | None:
    """The product of masks at their finest Nside, or None if they hide nothing."""
    given = [mask for mask in masks if mask is not None and np.any(mask != 1)]
    if not given:
        return None
    nside = max(nside_of(mask) for mask in given)
    product = np.ones(12 * nside**2, np.float32)
    for mask in given:
        product *= regrade(mask, nside)
    return product


def unmasked_on(mask: Array, grid: Grid) -> Bools:
    """The same for the pixels of any grid."""
    return unmasked(mask, grid.nside) if grid.is_healpix else interpolate(mask > 0, grid) > 0.5


def chords_to_edge(kept: Bools, longest: float) -> Reals:
    """From each pixel of the boolean HEALPix map `kept` to the nearest one that is not kept.

    The chord is 0 in those pixels, and infinite beyond `longest`.
    """
    from scipy.spatial import KDTree

    inside = np.flatnonzero(kept)
    pixels = ducc0.healpix.Healpix_Base(nside_of(kept), "RING")
    neighbours = pixels.neighbors(inside)
    border = np.unique(neighbours[(neighbours >= 0) & ~kept[neighbours]])
    chords = np.zeros(kept.size)
    tree = KDTree(pixels.pix2vec(border))
    chords[inside] = tree.query(pixels.pix2vec(inside), distance_upper_bound=longest)[0]
    return chords


def apodise(mask: Array, degrees: float, margin_deg: float = 0.0) -> Reals:
    """The C1 taper of Grain et al. 2009, rising from `margin_deg` inside the zeros of `mask`."""
    kept = mask > 0
    if degrees == 0 or kept.all() or not kept.any():
        return kept.astype(float)
    width, margin = 2 * np.sin(np.radians([degrees, margin_deg]) / 2)
    x = np.clip((chords_to_edge(kept, width + margin) - margin) / width, 0, 1)
    return x - np.sin(2 * np.pi * x) / (2 * np.pi)


def without_discs(nside: int, discs: Iterable[Sequence[float]]) -> Bools:
    """A mask that hides discs, each given by its colatitude, longitude and radius in radians."""
    pixels, kept = ducc0.healpix.Healpix_Base(nside, "RING"), np.ones(12 * nside**2, bool)
    for *centre, radius in np.array(list(discs), float):
        kept[pixels.ang2pix(np.array([centre]))] = False
        for start, end in pixels.query_disc(np.array(centre), radius):
            kept[start:end] = False
    return kept


def eroded(kept: Bools, pixels: float) -> Bools:
    """Without what lies within this many pixels of an edge."""
    return kept if kept.all() else np.isinf(chords_to_edge(kept, pixels / nside_of(kept)))


def connected_groups(chosen: Bools) -> tuple[Ints, Ints]:
    """The chosen pixels of a HEALPix map, and for each the number of the group that it touches."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    pixels = np.flatnonzero(chosen)
    if not pixels.size:
        return pixels, pixels
    base = ducc0.healpix.Healpix_Base(nside_of(chosen), "RING")
    neighbours = base.neighbors(pixels)[:, :4]  # the other four link back from the far side
    rows, columns = np.nonzero(chosen[neighbours] & (neighbours >= 0))
    linked = (np.cumsum(chosen) - 1)[neighbours[rows, columns]]
    links = coo_array((np.ones(rows.size, bool), (rows, linked)), (pixels.size,) * 2)
    return pixels, connected_components(links, directed=False)[1]
