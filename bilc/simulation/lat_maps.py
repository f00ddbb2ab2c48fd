"""What a large-aperture telescope records: its channels, coadded with their beams divided out."""

import numpy as np

from bilc.sphere.draws import white_alm
from bilc.sphere.grid import Grid
from bilc.sphere.mixing import diagonal, mix
from bilc.support.types import Array


def noise_maps(noise: Array, amplitude: Array, grid: Grid, *, rng: np.random.Generator) -> Array:
    """T, Q and U noise with the (3, lmax + 1) spectra `noise`, times a local `amplitude`."""
    ell = np.arange(noise.shape[-1])
    alm = mix(diagonal(*np.sqrt(noise * (ell >= 2))), white_alm(3, ell[-1], rng=rng))
    maps = np.concatenate([grid.synthesis(alm[:1], 0), grid.synthesis(alm[1:], 2)])
    maps *= amplitude
    return maps
