"""HEALPix and CAR maps in FITS files, converted to bilc's conventions as they are read."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Literal

import numpy as np

from bilc.core.maps import UNSEEN, is_missing
from bilc.core.seds import Bandpass
from bilc.io.fits_file import chosen_hdu, opened
from bilc.io.fits_layouts import car_pixels, header_number, healpix_pixels, map_columns
from bilc.io.units import agree, is_blank, to_uk_cmb
from bilc.sphere.car import to_healpix
from bilc.sphere.grid import Grid
from bilc.sphere.resolution import rotate_pixels
from bilc.support.errors import InputError, reading
from bilc.support.paths import InputFile, Source, as_file, offer, picked
from bilc.support.types import Array, Reals

_FRAMES = {
    **dict.fromkeys(("G", "GAL", "GALACTIC"), "G"),
    **dict.fromkeys(("C", "Q", "EQU", "EQUATORIAL", "CELESTIAL", "ICRS", "FK5"), "C"),
    **dict.fromkeys(("E", "ECL", "ECLIPTIC"), "E"),
}

_CAR_FRAMES = {"RA--": "C", "GLON": "G", "ELON": "E"}
_CONVENTION_KEYS = ("POLCCONV", "POLCONV", "POL_CONV", "POLCONVE")
_Wanted = Literal["polarisation", "temperature", "first", "only"]


@dataclass(frozen=True, eq=False)
class FitsMap:
    """Maps in their grid's order and the file's precision. Missing pixels are UNSEEN or NaN."""

    values: Reals
    grid: Grid
    frame: str | None
    units: tuple[str | None, ...]
    convention: str | None


def frame_code(name: str) -> str:
    """ "G", "C" or "E" from any usual name of the frame."""
    if name.strip().upper() not in _FRAMES:
        raise InputError(f"unknown frame {name!r}; use galactic, equatorial or ecliptic")
    return _FRAMES[name.strip().upper()]


def common_frame(known: str | None, found: str | None, path: object) -> str | None:
    """A file that names no frame is taken to share that of the others."""
    if known and found and known != found:
        raise InputError(f"{path}: its frame is {found}, but the other maps have {known}")
    return known or found


def convention_code(name: str) -> str:
    """ "COSMO" or "IAU" from any usual name of the convention for the sign of U."""
    code = name.strip().upper().replace("HEALPIX", "COSMO")
    if code not in ("COSMO", "IAU"):
        raise InputError(f"unknown polarisation convention {name!r}; use COSMO or IAU")
    return code


def read_polarisation(
    source: Source,
    band: Bandpass | None,
    units: str | None = None,
    convention: str | None = None,
    own_units: bool = True,
) -> FitsMap:
    """Q and U in uK_CMB with the HEALPix sign.

    `units` and `convention` stand in for a silent header. With `own_units` the units were given
    for this very map, so the header must not contradict them.
    """
    with reading(source):
        found = _in_uk_cmb(_read(source, "polarisation"), band, units, own_units)
        if not all(map(_has_negative, found.values)):
            raise InputError("the columns taken for Q and U must both hold negative values")
        stated = found.convention and convention_code(found.convention)
    if (stated or convention) == "IAU":
        _rescale(found.values[1], -1)
    return replace(found, convention=stated)


def _has_negative(values: Reals) -> bool:
    """A sample nearly always settles it."""
    return any(np.any((part < 0) & ~is_missing(part)) for part in (values[::997], values))


def _rescale(values: Reals, factor: float) -> None:
    np.multiply(values, factor, out=values, where=~is_missing(values))


def read_temperature(source: Source, band: Bandpass | None, units: str | None = None) -> FitsMap:
    """In uK_CMB, as (1, n_pixel). It is the first column unless another is chosen."""
    with reading(source):
        return _in_uk_cmb(_read(source, "temperature"), band, units, own_units=True)


def read_scalar(source: Source, first_column: bool = False) -> FitsMap:
    """One map as it stands, as (1, n_pixel). Among several it must be chosen, or the first."""
    with reading(source):
        return _read(source, "first" if first_column else "only")


def read_weights(
    source: Source, frame: str | None, found: FitsMap | None = None, counts: bool = False
) -> Reals:
    """A mask or a hit map on HEALPix pixels, turned into `frame` if both are known.

    Missing pixels are 0. With `counts` the values are sums over pixels, which may differ in area.
    """
    found = found or read_scalar(source)
    values, grid = found.values[0], found.grid
    values[is_missing(values)] = 0
    if values.min() < -1e-6 * values.max() or not values.any():
        raise InputError(f"{source}: a mask or hit map must be positive somewhere, never negative")
    np.maximum(values, 0, out=values)
    if counts and not grid.is_healpix:
        values = (
            values.reshape(grid.theta.size, -1) * (grid.pixel_area.max() / grid.pixel_area)[:, None]
        )
    values = to_healpix(values, grid)
    if found.frame and frame:
        values = rotate_pixels(values, found.frame, frame)
    return values


def read_hits(source: Source, frame: str | None) -> Reals:
    return read_weights(source, frame, counts=True)


def _in_uk_cmb(
    found: FitsMap, band: Bandpass | None, declared: str | None, own_units: bool
) -> FitsMap:
    for values, unit in zip(found.values, found.units):
        factor = to_uk_cmb(unit, declared, band)
        if own_units and declared and not agree(unit, declared):
            raise InputError(f"the header's units are {unit}, but its entry says {declared}")
        if factor != 1:
            _rescale(values, factor)
    return found


def _read(given: Source, wanted: _Wanted) -> FitsMap:
    source = as_file(given)
    with opened(source) as hdus:
        hdu = chosen_hdu(source, hdus, _candidates(hdus, wanted), "HEALPix or CAR map")
        header = {**hdus[0].header, **hdu.header}
        frame = header.get("COORDSYS")
        general = [header.get("BUNIT"), header.get("UNITS")]
        if hdu.is_image:
            values, grid = car_pixels(_planes(source, hdu, wanted), hdu.header)
            frame = _CAR_FRAMES.get(header["CTYPE1"][:4], header["CTYPE1"])
            own = [None] * len(values)
        else:
            source.allow("column", "hdu")
            names = map_columns(hdu, header)
            chosen = _columns(source, hdu, names, wanted)
            values, grid = healpix_pixels(hdu, header, chosen)
            own = [hdu.data.columns[name].unit for name in chosen]
            general.insert(0, hdu.data.columns[names[0]].unit)  # many writers label only that
    if "BAD_DATA" in header:
        bad = header_number(header, "BAD_DATA")
        if abs(bad) < 0.1 * -UNSEEN:  # larger ones count as missing anyway
            values[np.isclose(values, bad, rtol=1e-7, atol=0)] = UNSEEN
    units = [next((one for one in (unit, *general) if not is_blank(one)), None) for unit in own]
    conventions = {str(header[key]) for key in _CONVENTION_KEYS if not is_blank(header.get(key))}
    if wanted == "polarisation" and len(set(map(convention_code, conventions))) > 1:
        raise InputError(f"the header gives two conventions, {' and '.join(sorted(conventions))}")
    frame = None if is_blank(frame) else frame_code(str(frame))
    return FitsMap(values, grid, frame, tuple(units), min(conventions, default=None))


def _candidates(hdus: Any, wanted: _Wanted) -> list[int]:
    """The extensions between which the user has to choose."""
    tables = [i for i, hdu in enumerate(hdus) if not hdu.is_image]
    images = [i for i, hdu in enumerate(hdus) if hdu.is_image and "CTYPE1" in hdu.header]
    maps = [i for i in tables if "ORDERING" in hdus[i].header] or images or tables[:1]
    if wanted == "polarisation" and maps != images:
        return [i for i in maps if _named_stokes(hdus[i].data.names)] or maps[:1]
    return maps[:1] if wanted == "first" else maps


def _columns(source: InputFile, table: Any, names: list[str], wanted: _Wanted) -> list[str]:
    if not names:
        raise InputError("holds pixel numbers, but no map")
    if source.column is not None:
        choices = source.column if isinstance(source.column, tuple) else [source.column]
        places = [picked(choice, names, "column") for choice in choices]
        if wanted == "polarisation" and len(places) == 1:
            places.append(places[0] + 1)
        chosen = [names[place] for place in places if place < len(names)]
        swapped = wanted == "polarisation" and _named_stokes(names) and not _stokes(chosen, "Q")
        if len(set(chosen)) != 1 + (wanted == "polarisation") or swapped:
            raise InputError("`column` names one map; for polarisation it is Q, or [Q, U]")
        return chosen
    if wanted == "polarisation":
        return _stokes_columns(names)
    if wanted == "temperature" and len(names) > 1 and names[0] in _stokes_columns(names):
        raise InputError(f"no temperature column, only {names}")
    first = table.data[names[0]]
    if wanted == "only" and not all(np.array_equal(table.data[one], first) for one in names[1:]):
        raise InputError(f"holds several maps; {offer('column', dict(enumerate(names)))}")
    return names[:1]


def _stokes(names: Sequence[str], letter: str) -> list[str]:
    """The columns that hold this Stokes parameter. Plain names go before those with a suffix."""
    start = rf"(?i)(stokes.?)?{letter}"
    plain = [name for name in names if re.fullmatch(start + r"(.?stokes|.?pol[a-z]*)?", name)]
    suffixed = [name for name in names if re.fullmatch(start + r"([-_ ].*|.?pol.*)", name)]
    return plain or [name for name in suffixed if not re.search(r"(?i)cov|err|var|sig", name)]


def _named_stokes(names: Sequence[str]) -> bool:
    return bool(_stokes(names, "Q") and _stokes(names, "U"))


def _stokes_columns(names: list[str]) -> list[str]:
    if _named_stokes(names):
        q, u = _stokes(names, "Q"), _stokes(names, "U")
        if len(q) > 1:
            choices = {names.index(name): name for name in q}
            raise InputError(f"holds several Q maps; {offer('column', choices)}")
        return [q[0], u[0]]
    if len(names) < 2:
        raise InputError(f"no Q and U columns, only {names}")
    return names if len(names) == 2 else names[1:3]


def _planes(source: InputFile, image: Any, wanted: _Wanted) -> Array:
    """An image's last extra axis holds I, Q and U, or Q and U. `index` picks along the others."""
    source.allow("hdu", "index")
    if len(image.shape) < 2:
        raise InputError(f"hdu {image.name} holds no map")
    extra = image.shape[:-2]
    stokes = wanted == "polarisation" or (wanted == "temperature" and extra[-1:] == (3,))
    if wanted == "polarisation" and extra[-1:] not in ((2,), (3,)):
        raise InputError(f"no Q and U planes in an image of shape {image.shape}")
    axes = extra[:-1] if stokes else extra
    index = (source.index,) if isinstance(source.index, int) else source.index
    if index is None and (wanted == "first" or all(size == 1 for size in axes)):
        index = (0,) * len(axes)
    if index is None or len(index) != len(axes) or any(np.greater_equal(index, axes)):
        choices = [str(list(one)) for one in islice(np.ndindex(axes), 24)]
        raise InputError(
            f"the image has the shape {image.shape}; choose with {{file: ..., index: ...}} "
            f"among {', '.join(choices)}"
        )
    planes = image.data[index]
    return planes[-2:] if wanted == "polarisation" else planes[:1] if stokes else planes[None]
