"""Hit maps, by which noise power is divided."""

import numpy as np

from bilc.sphere.grid import nside_of
from bilc.sphere.resolution import regrade
from bilc.support.types import Reals

HITS_NSIDE = 512


def inverse_hits(hits: Reals) -> Reals:
    """The relative noise variance, and 0 where nothing was observed."""
    return np.divide(1.0, hits, out=np.zeros_like(hits, np.result_type(hits, 1.0)), where=hits > 0)


def relative_hits(hits: Reals) -> Reals:
    """Hits over their mean in the observed pixels, where a channel's depth is taken to hold.

    Finer maps are brought to `HITS_NSIDE` with their mean noise variance unchanged. No analysis
    needs more, and thirty of them would fill the memory.
    """
    observed = hits > 0
    mean = hits.sum(dtype=float) / observed.sum()
    if nside_of(hits) > HITS_NSIDE:
        variance = regrade(inverse_hits(hits), HITS_NSIDE)
        hits = regrade(observed, HITS_NSIDE) * inverse_hits(variance)
    return hits / mean
