"""Maps that have already been multiplied by a mask, and so fade towards their edges."""

from dataclasses import dataclass, field

import numpy as np

from bilc.core.maps import ChannelMap
from bilc.sphere.grid import Grid
from bilc.sphere.masks import chords_to_edge, unmasked, unmasked_on
from bilc.sphere.resolution import regrade
from bilc.support.errors import UntrustworthyError
from bilc.support.types import Array, Ints, Reals

_NSIDE, _SAMPLE, _FEWEST = 128, 20_000, 50
# Of the typical power inside. Noise and the Galaxy both make the edges of a plain map brighter.
_FADED, _GONE = 0.2, 1e-2


@dataclass(eq=False)
class EdgeWatch:
    """Compares the power at the edge of `mask` with that inside, as each channel is loaded."""

    mask: Array | None
    ratios: dict[str, float] = field(default_factory=dict)
    _pixels: dict[Grid, tuple[Ints, Ints]] = field(default_factory=dict)

    def load(self, item: ChannelMap) -> Reals:
        maps = item.load()
        if item.spectrum is None:  # a lensing template is tapered by design
            if item.grid not in self._pixels:
                self._pixels[item.grid] = self._samples(item.grid)
            edge, inside = (
                np.sum(maps[0][:, pixels].astype(float) ** 2, axis=0) + 1e-300
                for pixels in self._pixels[item.grid]
            )
            ratio = np.median(edge) / np.median(inside) if edge.size >= _FEWEST else 1.0
            # Under a smooth mask that was not declared, part of the sky is all but zero.
            faintest = np.quantile(inside, 0.02) / np.median(inside)
            self.ratios[item.channel.name] = float(min(ratio, 1e4 * faintest))
        return maps

    def require_unweighted(self) -> None:
        faded = [name for name, ratio in self.ratios.items() if ratio < _FADED]
        if 2 * len(faded) > len(self.ratios) or min(self.ratios.values(), default=1) < _GONE:
            every = len(faded) == len(self.ratios)
            raise UntrustworthyError(
                f"the maps of {'every channel' if every else 'channel ' + ', '.join(faded)} fade "
                "towards their edges, so they have already been multiplied by an apodised mask or "
                "by weights. Divide that out, and give it as `mask`"
            )

    def _samples(self, grid: Grid) -> tuple[Ints, Ints]:
        mask = np.ones(12) if self.mask is None else self.mask
        nside = min(grid.nside, _NSIDE)
        kept = unmasked(mask, nside)
        edge = kept & (regrade(mask, nside) < 0.1 * mask.max())
        if not kept.all():
            edge |= kept & np.isfinite(chords_to_edge(kept, 1.25 / nside))
        seen = unmasked_on(mask, grid)
        found = (np.flatnonzero(seen & unmasked_on(edge, grid)), np.flatnonzero(seen))
        first, second = (pixels[:: 1 + pixels.size // _SAMPLE] for pixels in found)
        return first, second
