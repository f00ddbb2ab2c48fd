"""Which holes the blind route fills. The others stay part of its mask."""

from dataclasses import replace

import numpy as np

from bilc.core.cmb import fiducial_spectra
from bilc.core.maps import ChannelMap, Maps
from bilc.holes.fill import Filler
from bilc.holes.find import closed_mask, find_holes, without_holes
from bilc.ilc.tuning import TUNING
from bilc.sphere.masks import apodise, unmasked
from bilc.support.memory import remembered
from bilc.support.types import Reals

_FINEST_NSIDE = 128
_TAPER_DEG = 8


def small_holes(maps: Maps, lmax: int) -> tuple[Maps, Filler | None]:
    """The maps as they are once their small holes are filled, and what fills them."""
    if maps.mask is None:
        return maps, None
    mask, nside = maps.mask, min(_FINEST_NSIDE, *(item.grid.nside for item in maps.channel_maps))

    def plan() -> Filler | None:
        if not len(holes := find_holes(mask, nside)):
            return None
        weights = apodise(unmasked(closed_mask(mask, holes), nside), _TAPER_DEG)
        holes = holes.where(weights[holes.pixels] > 0.3)
        return Filler(holes, weights) if len(holes) else None

    filler = remembered("filler", 2, (mask, nside), plan)
    if filler is None:
        return maps, None
    change = filling_ratios(filler, maps.channel_maps[len(maps.channel_maps) // 2])[0][2 : lmax + 1]
    if np.abs(change - 1).max() > TUNING.largest_filling:
        return maps, None
    return without_holes(maps, filler.holes), filler


def filling_ratios(filler: Filler, item: ChannelMap) -> tuple[Reals, Reals]:
    """The factors by which filling changes the lensed CMB's BB in this channel, and its noise."""
    cmb, seen = (
        fiducial_spectra().up_to(filler.lmax),
        replace(item, channel=replace(item.channel, filter=None)).padded_transfer(filler.lmax) ** 2,
    )
    smoothed = seen if item.channel.smoothed_to_arcmin else np.ones(seen.size)
    ratios = []
    for spectra in (np.array([cmb.lensed_ee, cmb.lensing_bb]) * seen, np.array([smoothed] * 2)):
        filled = np.tensordot(filler.coupling[1], spectra)
        ratios.append(np.divide(filled, spectra[1], out=np.ones(seen.size), where=spectra[1] > 0))
    return ratios[0], ratios[1]
