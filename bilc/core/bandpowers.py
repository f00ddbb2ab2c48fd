"""Bandpowers of pairs of channels, with their windows and covariance."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from bilc.core.channel_spectra import ChannelSpectra
from bilc.core.cmb import fiducial_spectra
from bilc.core.instrument import Channel, Kind
from bilc.support.errors import InputError
from bilc.support.types import Ints, Reals


class SkyField(NamedTuple):
    """The "E" or the "B" modes of the channel with this name."""

    channel: str
    mode: str = "B"

    def __str__(self) -> str:
        return self.channel if self.mode == "B" else f"{self.channel} {self.mode}"


Key = tuple[SkyField, SkyField]


def b_fields(names: Sequence[str]) -> list[SkyField]:
    return [SkyField(name) for name in names]


def pair_keys(fields: Sequence[SkyField]) -> tuple[Key, ...]:
    """Every pair of the fields, in the order of `pairs`."""
    return tuple((fields[a], fields[b]) for a, b in zip(*pairs(len(fields))))


def pairs(n_channel: int) -> tuple[Ints, Ints]:
    """The first and second channel of every pair: (0, 0), (0, 1), ..., (1, 1), ..."""
    first, second = np.triu_indices(n_channel)
    return first, second


def pair_places(n_channel: int) -> Ints:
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
    keys
        The two fields of each spectrum.
    ell
        The label of each bin.
    values
        (n_pair, n_bin), usually D_l in uK_CMB^2.
    windows
        (n_pair, n_bin, lmax + 1). `windows @ C_l` predicts `values`.
    covariance
        Of `values.ravel()`.
    template_cl
        The predicted C_l of the lensing template, if one channel is that.
    source
        How error messages refer to these spectra.
    with_e
        The same channels and bins with their EE and EB, if those are known.
    stated_noise
        (n_channel, n_bin): what was taken off the auto-spectra on the user's word alone.
    e_covariance
        Of the spectra of `e_keys`, flattened as `values` is.
    notes
        What was done to the maps, in sentences.
    """

    channels: tuple[Channel, ...]
    keys: tuple[Key, ...]
    ell: Reals
    values: Reals
    windows: Reals
    covariance: Reals | None = None
    template_cl: Reals | None = None
    source: str = "the spectra"
    with_e: ChannelSpectra | None = None
    stated_noise: Reals | None = None
    e_covariance: Reals | None = None
    notes: tuple[str, ...] = ()

    @property
    def names(self) -> list[str]:
        return [channel.name for channel in self.channels]

    @property
    def lmax(self) -> int:
        """The last multipole that any window sees."""
        return int(np.flatnonzero(self.windows.any(axis=(0, 1)))[-1])

    @cached_property
    def _rows(self) -> dict[Key, int]:
        return {key: row for row, (a, b) in enumerate(self.keys) for key in ((a, b), (b, a))}

    def rows(self, fields: Sequence[SkyField]) -> Ints:
        """The symmetric table of the row that holds each pair of these fields."""
        return np.array([[self._rows[a, b] for b in fields] for a in fields])

    @cached_property
    def sides(self) -> Ints:
        """The place in `channels` of each row's first and second field, as (2, n_pair)."""
        return np.transpose([[self.names.index(side.channel) for side in key] for key in self.keys])

    def select(
        self,
        bands: Sequence[str] | None = None,
        lmin: float | None = None,
        lmax: float | None = None,
    ) -> "Bandpowers":
        """Keep the named channels, and the bins whose label is in the range. Windows stay whole."""
        inside = (self.ell >= (lmin or 0)) & (self.ell <= (np.inf if lmax is None else lmax))
        if not inside.any():
            raise InputError(
                f"{self.source}: the scale cuts leave none of the bins, "
                f"which lie from l = {self.ell[0]:g} to {self.ell[-1]:g}"
            )
        if bands is None and inside.all():
            return self
        places = np.array(band_places(self.names, bands, self.source))
        channels = [self.channels[place] for place in places]
        keys = pair_keys(b_fields([channel.name for channel in channels]))
        cells = np.ix_(np.array([self._rows[key] for key in keys]), np.flatnonzero(inside))
        flat = np.arange(self.values.size).reshape(self.values.shape)[cells].ravel()
        return replace(
            self,
            channels=tuple(channels),
            keys=keys,
            ell=self.ell[inside],
            values=self.values[cells],
            windows=self.windows[cells],
            covariance=None if self.covariance is None else self.covariance[np.ix_(flat, flat)],
            with_e=self.with_e and self.with_e.select(places, inside),
            stated_noise=None
            if self.stated_noise is None
            else self.stated_noise[places][:, inside],
            e_covariance=None,
        )

    @property
    def e_keys(self) -> list[Key]:
        """The EE and EB spectra. A lensing template has no E modes."""
        bands = [SkyField(one.name, "E") for one in self.channels if one.kind != Kind.TEMPLATE]
        return [*pair_keys(bands), *product(bands, b_fields(self.names))]

    def places(self, keys: Sequence[Key]) -> Ints:
        """(4, n_key): the mode and the channel of each side, as they index `with_e.signal`."""
        sides = [
            ("EB".index(one.mode), self.names.index(one.channel)) for key in keys for one in key
        ]
        return np.reshape(sides, (-1, 4)).T

    def turned_back(self, angles: Reals) -> "Bandpowers":
        """Without these errors of the channels' angles, in radians."""
        if self.with_e is None or not angles.any():
            return self
        turned = self.with_e.turned_back(angles)
        return replace(self, values=turned.signal[:, *self.places(self.keys)].T, with_e=turned)


@dataclass(frozen=True, eq=False)
class Measurement:
    """The data, their noise, and the signal for which their covariance was computed."""

    data: Bandpowers
    noise: Reals
    fiducial: Reals

    def select(self, *cuts: Any) -> "Measurement":
        """As `Bandpowers.select`."""
        noise, fiducial = (
            replace(self.data, values=values, covariance=None).select(*cuts).values
            for values in (self.noise, self.fiducial)
        )
        return Measurement(self.data.select(*cuts), noise, fiducial)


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


def cmb_levels(windows: Reals) -> Reals:
    """(2, n_bin): the lensed CMB's EE and BB in the bins of (n_pair, n_bin, n_ell) `windows`."""
    cmb, size = fiducial_spectra(), min(windows.shape[-1], fiducial_spectra().kappa.size)
    return np.median(windows[..., :size] @ np.array([cmb.lensed_ee, cmb.lensing_bb]).T[:size], 0).T
