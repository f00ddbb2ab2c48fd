"""Smooth tapers at the edges of a mask."""

import ducc0
import numpy as np

from bilc.core.grid import nside_of
from bilc.core.types import Array


def apodise(mask: Array, degrees: float, margin_deg: float = 0.0) -> Array:
    """The C1 taper of Grain et al. 2009, rising from `margin_deg` inside the zeros of `mask`."""
    from scipy.spatial import KDTree

    inside = np.flatnonzero(mask > 0)
    taper = (mask > 0).astype(float)
    if degrees == 0 or inside.size in (0, mask.size):
        return taper
    pixels = ducc0.healpix.Healpix_Base(nside_of(mask), "RING")
    neighbours = pixels.neighbors(inside)
    border = np.unique(neighbours[(neighbours >= 0) & (taper[neighbours] == 0)])
    width, margin = 2 * np.sin(np.radians([degrees, margin_deg]) / 2)
    chords, _ = KDTree(pixels.pix2vec(border)).query(
        pixels.pix2vec(inside), distance_upper_bound=width + margin
    )
    x = np.clip((chords - margin) / width, 0, 1)
    taper[inside] = x - np.sin(2 * np.pi * x) / (2 * np.pi)
    return taper
