"""Smooth tapers at the edges of a mask."""

import numpy as np

from bilc.sphere.masks import chords_to_edge
from bilc.support.types import Array


def apodise(mask: Array, degrees: float, margin_deg: float = 0.0) -> Array:
    """The C1 taper of Grain et al. 2009, rising from `margin_deg` inside the zeros of `mask`."""
    kept = mask > 0
    if degrees == 0 or kept.all() or not kept.any():
        return kept.astype(float)
    width, margin = 2 * np.sin(np.radians([degrees, margin_deg]) / 2)
    x = np.clip((chords_to_edge(kept, width + margin) - margin) / width, 0, 1)
    return x - np.sin(2 * np.pi * x) / (2 * np.pi)
