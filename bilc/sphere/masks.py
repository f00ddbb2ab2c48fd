"""How far a mask's pixels are from its edge."""

import ducc0
import numpy as np

from bilc.sphere.grid import nside_of
from bilc.support.types import Array


def chords_to_edge(kept: Array, longest: float) -> Array:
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
