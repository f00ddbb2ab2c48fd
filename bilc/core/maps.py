"""Multi-channel polarisation maps: what every analysis starts from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from bilc.core.hits import relative_hits
from bilc.core.instrument import Channel
from bilc.sphere.grid import nside_of
from bilc.sphere.resolution import regrade
from bilc.support.errors import InputError
from bilc.support.limits import MAX_CHANNELS
from bilc.support.types import Array

UNSEEN = -1.6375e30
_WEAKEST_TRANSFER = 0.01


@dataclass(frozen=True, eq=False)
class ChannelMap:
    """The maps of one channel.

    Attributes
    ----------
    load
        Returns Q and U as (n_split, 2, n_pixel): RING, uK_CMB, HEALPix sign, finite. Splits have
        equal weight, so their mean is the full map. Large files are read only by this call.
    hits
        Relative hit count at any Nside: the channel's noise power is divided by it.
    source
        How error messages refer to these maps.
    """

    channel: Channel
    load: Callable[[], Array]
    nside: int
    n_splits: int = 1
    pixel_window: bool = True
    hits: Array | None = None
    source: str = ""

    @classmethod
    def from_array(
        cls, channel: Channel, qu: Array, *, pixel_window: bool = True, hits: Array | None = None
    ) -> "ChannelMap":
        """Wrap finite maps of shape (n_split, 2, n_pixel)."""
        source = f"channel {channel.name}"
        return cls(
            channel, partial(np.asarray, qu), nside_of(qu), len(qu), pixel_window, hits, source
        )

    def transfer(self, lmax: int) -> Array:
        return self.channel.transfer(lmax, self.nside if self.pixel_window else None)

    def sky_noise(self, lmax: int) -> Array:
        return self.channel.sky_noise(lmax, self.nside if self.pixel_window else None)

    def require_lmax(self, lmax: int, weakest_transfer: float = _WEAKEST_TRANSFER) -> None:
        """Refuse an `lmax` that the pixels or the beam cannot support."""
        if lmax > 2 * self.nside:
            raise InputError(
                f"{self.source}: lmax {lmax} is above 2 Nside = {2 * self.nside}, "
                "where B modes can no longer be measured accurately"
            )
        erased = np.flatnonzero(self.transfer(lmax)[2:] < weakest_transfer)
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
    mask: Array | None = None
    frame: str | None = None

    def __post_init__(self) -> None:
        require_channel_count(len(self.channel_maps))
        if self.mask is not None and not self.mask.any():
            raise InputError("the mask and the missing pixels leave no sky")

    @property
    def channels(self) -> tuple[Channel, ...]:
        return tuple(channel_map.channel for channel_map in self.channel_maps)

    @classmethod
    def from_arrays(
        cls,
        qu: Array | Sequence[Array],
        channels: Sequence[Channel],
        *,
        mask: Array | None = None,
        hits: Array | None = None,
        pixel_window: bool = True,
    ) -> "Maps":
        """Build an observation from one (2, n_pixel) or (n_split, 2, n_pixel) array a channel.

        UNSEEN pixels count as unobserved. NaN is allowed where `mask` or `hits` is zero.
        """
        require_channel_count(len(channels))
        if len(qu) != len(channels):
            raise InputError(f"there are {len(qu)} maps for {len(channels)} channels")
        mask = combine_masks(mask, None if hits is None else hits > 0)
        relative = None if hits is None else relative_hits(hits)
        channel_maps, observed = [], []
        for channel, values in zip(channels, qu):
            splits = np.array(values, float, ndmin=3)
            if splits.ndim != 3 or splits.shape[1] != 2:
                raise InputError(f"channel {channel.name}: expected Q and U, not {splits.shape}")
            observed.append(clear_missing(splits, mask, f"channel {channel.name}"))
            channel_maps.append(
                ChannelMap.from_array(channel, splits, pixel_window=pixel_window, hits=relative)
            )
        return cls(tuple(channel_maps), combine_masks(mask, *observed))


def require_channel_count(count: int) -> None:
    if not 1 <= count <= MAX_CHANNELS:
        raise InputError(f"{count} channels is outside the limits of 1 to {MAX_CHANNELS}")


def is_missing(values: Array) -> Array:
    """True for NaN, infinite and UNSEEN pixels."""
    largest = 0.1 * -UNSEEN
    if -largest < values.min() and values.max() < largest:  # the usual case, without temporaries
        return np.zeros(values.shape, bool)
    return ~(np.abs(values) < largest)


def clear_missing(values: Array, mask: Array | None, source: object) -> Array:
    """Zero the missing pixels of (..., n_pixel) maps in place, and return which were observed.

    UNSEEN says "not observed" on purpose. NaN may be an accident, so the mask must cover it.
    """
    fields = values.reshape(-1, values.shape[-1])
    missing = is_missing(fields).any(axis=0)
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
    return np.asarray(~missing)


def unmasked(mask: Array, nside: int) -> Array:
    """The pixels at `nside` of which the mask hides no part."""
    kept = regrade(mask > 0, nside)
    return kept if kept.dtype == bool else kept == 1


def combine_masks(*masks: Array | None) -> Array | None:
    """The product of masks at their finest Nside, or None if they hide nothing."""
    given = [mask for mask in masks if mask is not None and np.any(mask != 1)]
    if not given:
        return None
    nside = max(nside_of(mask) for mask in given)
    product = np.ones(12 * nside**2, np.float32)
    for mask in given:
        product *= regrade(mask, nside)
    return product
