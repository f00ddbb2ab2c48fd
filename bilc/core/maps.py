"""Multi-channel maps: what every analysis starts from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from bilc.core.hits import relative_hits
from bilc.core.instrument import Channel, Kind
from bilc.core.template_spectrum import TemplateSpectrum
from bilc.sphere.beams import grid_window
from bilc.sphere.car import to_healpix
from bilc.sphere.grid import Grid, healpix_grid, nside_of
from bilc.sphere.masks import combine_masks, unmasked
from bilc.support.errors import InputError
from bilc.support.limits import MAX_CHANNELS
from bilc.support.types import Array, Bools, Ints, Reals

UNSEEN = -1.6375e30
_WEAKEST_TRANSFER = 0.01
_MOST_HELD = 2**30  # bytes


@dataclass(frozen=True, eq=False)
class ChannelMap:
    """The maps of one channel.

    Attributes
    ----------
    load
        Returns (n_split, 2, n_pixel) for Q and U, in uK_CMB with the HEALPix sign, or
        (n_split, 1, n_pixel) for a scalar. All are finite. Splits have equal weight, so their
        mean is the full map. Large files are read only by this call.
    grid
        The pixels: HEALPix's in RING order, or any other rings.
    hits
        Relative hit count, as a HEALPix map: the channel's noise power is divided by it.
    source
        How error messages refer to these maps.
    spectrum
        Of a lensing template.
    """

    channel: Channel
    load: Callable[[], Reals]
    grid: Grid
    n_splits: int = 1
    pixel_window: bool = True
    hits: Reals | None = None
    source: str = ""
    spectrum: TemplateSpectrum | None = None

    @classmethod
    def from_array(cls, channel: Channel, values: Reals, **fields: Any) -> "ChannelMap":
        """Wrap finite HEALPix maps of the shape that `load` returns."""
        load, grid = partial(np.asarray, values), healpix_grid(nside_of(values))
        return replace(
            cls(channel, load, grid, len(values), source=f"channel {channel.name}"), **fields
        )

    @classmethod
    def from_template(
        cls, qu: Reals, spectrum: TemplateSpectrum, source: str, grid: Grid | None = None
    ) -> "ChannelMap":
        """A lensing template, whose (2, n_pixel) map has no beam and no pixel window."""
        channel = Channel("template", None, kind=Kind.TEMPLATE)
        grid, load = grid or healpix_grid(nside_of(qu)), partial(np.asarray, qu[None])
        return cls(channel, load, grid, pixel_window=False, source=source, spectrum=spectrum)

    def window(self, lmax: int) -> Reals | float:
        return grid_window(self.grid, lmax) if self.pixel_window else 1.0

    def smoothing(self, lmax: int) -> Reals:
        return self.channel.smoothing(lmax, self.window(lmax))

    def transfer(self, lmax: int) -> Reals:
        """All that multiplies the sky's coefficients."""
        return self.smoothing(lmax) * self.channel.filtering(lmax)

    def padded_transfer(self, lmax: int) -> Reals:
        """The same, with zeros beyond the end of a tabulated beam."""
        table = self.channel.beam_table
        last = lmax if table is None else min(lmax, table.size - 1)
        return np.pad(self.transfer(last), (0, lmax - last))

    def window_change(self, ell: Reals) -> Reals:
        """ln of the factor on the sky at the multipoles `ell`, if `pixel_window` is misstated."""
        window = grid_window(self.grid, int(ell.max()) + 1)
        return np.log(np.interp(ell, np.arange(window.size), window)) * (1 - 2 * self.pixel_window)

    def sky_noise(self, lmax: int) -> Reals:
        return self.channel.sky_noise(lmax, self.window(lmax))

    def require_lmax(
        self, lmax: int, weakest_transfer: float = _WEAKEST_TRANSFER, guard: int = 0
    ) -> None:
        """Refuse an `lmax` that the pixels, the beam or the filter's table cannot support.

        The last `guard` multipoles are not fitted, so that table need not reach them.
        """
        if lmax > self.grid.lmax:
            raise InputError(
                f"{self.source}: lmax {lmax} is above 2 Nside = {self.grid.lmax}, "
                "where B modes can no longer be measured accurately"
            )
        if self.channel.filter:
            self.channel.filter.require_reach(lmax - guard, self.source)
        erased = np.flatnonzero(self.smoothing(lmax)[2:] < weakest_transfer)
        if erased.size:
            raise InputError(
                f"{self.source}: the beam is below {weakest_transfer:g} from l = {erased[0] + 2}, "
                f"so it cannot support lmax {lmax}"
            )


@dataclass(frozen=True, eq=False)
class Maps:
    """An observation.

    Attributes
    ----------
    mask
        At any Nside; 0 where any channel is masked or unobserved. None for the full sky.
    frame
        "G", "C", "E", or None if the files do not say.
    """

    channel_maps: tuple[ChannelMap, ...]
    mask: Reals | None = None
    frame: str | None = None

    def __post_init__(self) -> None:
        require_channel_count(len(self.channel_maps))
        if self.mask is not None and not self.mask.any():
            raise InputError("the mask and the missing pixels leave no sky")

    @property
    def channels(self) -> tuple[Channel, ...]:
        return tuple(channel_map.channel for channel_map in self.channel_maps)

    def of_kind(self, *kinds: Kind) -> list[ChannelMap]:
        return [item for item in self.channel_maps if item.channel.kind in kinds]

    def description(self) -> list:
        """All but the pixel values, as the key of work that several realisations can share."""
        items = [vars(item) | {"load": None, "hits": None} for item in self.channel_maps]
        return [self.mask, self.frame, distinct_hits(self.channel_maps), items]

    def each(self, change: Callable[[ChannelMap], ChannelMap]) -> "Maps":
        return replace(self, channel_maps=tuple(map(change, self.channel_maps)))

    def held(self) -> "Maps":
        """The same maps, which are read only once if all of them fit in a gigabyte."""
        size = sum(16 * item.n_splits * item.grid.n_pixel for item in self.channel_maps)
        if size > _MOST_HELD:
            return self
        return self.each(lambda item: replace(item, load=cache(item.load)))

    def with_channels(self, *items: ChannelMap) -> "Maps":
        return replace(self, channel_maps=(*self.channel_maps, *items))

    @classmethod
    def from_arrays(
        cls,
        qu: Reals | Sequence[Reals],
        channels: Sequence[Channel],
        *,
        mask: Array | None = None,
        hits: Reals | None = None,
        pixel_window: bool = True,
    ) -> "Maps":
        """Build an observation from one (2, n_pixel) or (n_split, 2, n_pixel) array a channel.

        Temperature and tracers are plain maps. UNSEEN pixels count as unobserved. NaN is allowed
        where `mask` or `hits` is zero.
        """
        require_channel_count(len(channels))
        if len(qu) != len(channels):
            raise InputError(f"there are {len(qu)} maps for {len(channels)} channels")
        mask = combine_masks(mask, None if hits is None else hits > 0)
        relative = None if hits is None else relative_hits(hits)
        channel_maps, observed = [], []
        for channel, values in zip(channels, qu):
            splits = np.array(values, float, ndmin=3)
            if splits.ndim != 3 or splits.shape[1] != (channel.kind.spin or 1):
                wanted = "Q and U" if channel.kind.spin else "one map"
                raise InputError(f"channel {channel.name}: expected {wanted}, not {splits.shape}")
            observed.append(clear_missing(splits, mask, f"channel {channel.name}"))
            channel_maps.append(
                ChannelMap.from_array(channel, splits, pixel_window=pixel_window, hits=relative)
            )
        return cls(tuple(channel_maps), combine_masks(mask, *observed))


def distinct_hits(items: Sequence[ChannelMap]) -> tuple[list[Reals], Ints]:
    """The channels' hit maps without repeats, and which of them each channel has."""
    found = {id(item.hits): np.ones(12) if item.hits is None else item.hits for item in items}
    return list(found.values()), np.array([list(found).index(id(item.hits)) for item in items])


def require_channel_count(count: int) -> None:
    if not 1 <= count <= MAX_CHANNELS:
        raise InputError(f"{count} channels is outside the limits of 1 to {MAX_CHANNELS}")


def is_missing(values: Reals) -> Bools:
    """True for NaN, infinite and UNSEEN pixels."""
    largest = 0.1 * -UNSEEN
    if -largest < values.min() and values.max() < largest:  # the usual case, without temporaries
        return np.zeros(values.shape, bool)
    return ~(np.abs(values) < largest)


def clear_missing(
    values: Reals, mask: Array | None, source: object, grid: Grid | None = None
) -> Bools:
    """Zero the missing pixels of (..., n_pixel) maps in place, and return which were observed.

    UNSEEN says "not observed" on purpose. NaN may be an accident, so the mask must cover it.
    Exact zeros in both Q and U say it too, and so does NaN in CAR maps, which have no UNSEEN.
    The result is a HEALPix map.
    """
    fields = values.reshape(-1, values.shape[-1])
    missing = is_missing(fields).any(axis=0)
    if grid is not None and not grid.is_healpix:
        values[..., missing] = 0
        return to_healpix(~(missing | _is_blank(values)), grid, cautious=True)
    if missing.any():
        exposed = ~np.isfinite(fields).all(axis=0)
        if mask is not None:
            exposed &= unmasked(mask, nside_of(values))
        if exposed.any():
            raise InputError(
                f"{source}: {exposed.sum()} unmasked pixels are NaN or infinite, the first being "
                f"RING pixel {exposed.argmax()}; cover them with a mask or set them to UNSEEN"
            )
        values[..., missing] = 0
    return np.asarray(~(missing | _is_blank(values)))


def _is_blank(values: Reals) -> Bools:
    if values.shape[-2] != 2 or not values.any():
        return np.zeros(values.shape[-1], bool)
    blank = (values[..., 0, :] == 0) & (values[..., 1, :] == 0)
    return np.asarray(blank.reshape(-1, values.shape[-1]).any(axis=0))
