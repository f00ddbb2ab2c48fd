"""The B modes that coarse pixels make out of the E modes that are too fine for them."""

from dataclasses import replace

import numpy as np

from bilc.core.cmb import fiducial_spectra
from bilc.core.instrument import Kind
from bilc.core.maps import ChannelMap
from bilc.support.types import Reals

ADVICE = (
    "Pixels that are wider than the beam turn small-scale E modes into B, as in maps reduced with "
    "ud_grade. Use the finer maps, or reduce them in harmonic space"
)


def aliased_amplitude(item: ChannelMap, lmax: int) -> Reals:
    """The root of the C_l^BB that the CMB would alias into a map of pixel means, with no beam.

    A mode l shares its pixel values with those near l + G, for the four shortest waves G of the
    pixels' lattice. The window lets through about l / G of those, and half of them count as B.
    """
    lattice = round(2 * np.pi / np.sqrt(item.grid.pixel_area.max()))
    cmb, ell = fiducial_spectra(), np.arange(lmax + 1)
    if item.channel.kind == Kind.TEMPLATE or 1.3 * lattice >= cmb.lensed_ee.size:
        return 0.0 * ell
    near = np.arange(int(0.7 * lattice), int(1.3 * lattice))
    beam = replace(item, pixel_window=False).padded_transfer(near[-1])[near]
    power = np.mean(cmb.lensed_ee[near] * beam**2 * (lattice / near) ** 2)
    return np.sqrt(power) * ell / lattice / item.smoothing(lmax)
