"""BB bandpowers of all pairs of channels, with their windows and covariance."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bilc.core.instrument import Channel
from bilc.support.errors import InputError
from bilc.support.types import Array


def pairs(n_channel: int) -> tuple[Array, Array]:
    """The first and second channel of every pair: (0, 0), (0, 1), ..., (1, 1), ..."""
    first, second = np.triu_indices(n_channel)
    return first, second


def pair_places(n_channel: int) -> Array:
    """The symmetric (n_channel, n_channel) table of each pair's place in that order."""
    first, second = pairs(n_channel)
    places = np.empty((n_channel, n_channel), int)
    places[first, second] = places[second, first] = np.arange(first.size)
    return places


@dataclass(frozen=True, eq=False)
class Bandpowers:
    """Spectra with the beams removed.

    Attributes
    ----------
    ell
        The label of each bin.
    values
        (n_pair, n_bin), usually D_l in uK_CMB^2.
    windows
        (n_pair, n_bin, lmax + 1). `windows @ C_l` predicts `values`.
    covariance
        Of `values.ravel()`.
    template_cl
        The predicted C_l of the channel without a band, if there is one: a lensing template.
    source
        How error messages refer to these spectra.
    """

    channels: tuple[Channel, ...]
    ell: Array
    values: Array
    windows: Array
    covariance: Array | None = None
    template_cl: Array | None = None
    source: str = "the spectra"

    @property
    def names(self) -> list[str]:
        return [channel.name for channel in self.channels]

    @property
    def lmax(self) -> int:
        """The last multipole that any window sees."""
        return int(np.flatnonzero(self.windows.any(axis=(0, 1)))[-1])

    def select(
        self,
        bands: Sequence[str] | None = None,
        lmin: float | None = None,
        lmax: float | None = None,
    ) -> "Bandpowers":
        """Keep the named channels, and the bins whose label is in the range. Windows stay whole."""
        kept = band_places(self.names, bands, self.source)
        rows = pair_places(len(self.channels))[np.ix_(kept, kept)][pairs(len(kept))]
        inside = (self.ell >= (lmin or 0)) & (self.ell <= (np.inf if lmax is None else lmax))
        if not inside.any():
            raise InputError(
                f"{self.source}: the scale cuts leave none of the bins, "
                f"which lie from l = {self.ell[0]:g} to {self.ell[-1]:g}"
            )
        if bands is None and inside.all():
            return self
        cells = np.ix_(rows, np.flatnonzero(inside))
        flat = np.arange(self.values.size).reshape(self.values.shape)[cells].ravel()
        return replace(
            self,
            channels=tuple(self.channels[place] for place in kept),
            ell=self.ell[inside],
            values=self.values[cells],
            windows=self.windows[cells],
            covariance=None if self.covariance is None else self.covariance[np.ix_(flat, flat)],
        )


def band_places(names: list[str], bands: Sequence[str] | None, source: object) -> list[int]:
    """Where each of `bands` stands in `names`. None asks for all."""
    if bands is None:
        return list(range(len(names)))
    if not bands or len(set(bands)) < len(bands):
        raise InputError(f"{source}: bands must name at least one channel, and none twice")
    for band in bands:
        if band not in names:
            raise InputError(f"{source}: there is no band {band!r}, only {', '.join(names)}")
    return [names.index(band) for band in bands]
