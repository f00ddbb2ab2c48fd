"""HEALPix FITS maps, converted to bilc's conventions as they are read."""

import re
import warnings
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ducc0
import numpy as np

from bilc.core.maps import UNSEEN, is_missing
from bilc.core.seds import Bandpass
from bilc.io.units import is_blank, to_uk_cmb
from bilc.sphere.grid import nside_from_size
from bilc.sphere.resolution import nested_index, rotate_pixels
from bilc.support.errors import InputError, reading
from bilc.support.types import Reals

_FRAMES = {
    **dict.fromkeys(("G", "GAL", "GALACTIC"), "G"),
    **dict.fromkeys(("C", "Q", "EQU", "EQUATORIAL", "CELESTIAL", "ICRS", "FK5"), "C"),
    **dict.fromkeys(("E", "ECL", "ECLIPTIC"), "E"),
}


@dataclass(frozen=True, eq=False)
class FitsMap:
    """Columns in RING order and the file's precision. Missing pixels are still UNSEEN or NaN."""

    values: Reals
    frame: str | None
    units: tuple[str | None, ...]
    convention: str | None


def frame_code(name: str) -> str:
    """ "G", "C" or "E" from any usual name of the frame."""
    if name.strip().upper() not in _FRAMES:
        raise InputError(f"unknown frame {name!r}; use galactic, equatorial or ecliptic")
    return _FRAMES[name.strip().upper()]


def common_frame(known: str | None, found: str | None, path: Path) -> str | None:
    """A file that names no frame is taken to share that of the others."""
    if known and found and known != found:
        raise InputError(f"{path}: its frame is {found}, but the other maps have {known}")
    return known or found


def read_polarisation(
    path: Path, band: Bandpass | None, units: str | None = None, convention: str | None = None
) -> FitsMap:
    """Q and U in uK_CMB with the HEALPix sign. The arguments stand in for a silent header."""
    with reading(path):
        found = _in_uk_cmb(_read(path, _stokes_columns), band, units)
        if not all(map(_has_negative, found.values)):
            raise InputError("the columns taken for Q and U must both hold negative values")
        convention = (found.convention or convention or "COSMO").strip().upper()
        if convention not in ("COSMO", "HEALPIX", "IAU"):
            raise InputError(f"unknown polarisation convention {convention!r}; use COSMO or IAU")
    if convention == "IAU":
        _rescale(found.values[1], -1)
    return found


def _has_negative(values: Reals) -> bool:
    """A sample nearly always settles it."""
    return any(np.any((part < 0) & ~is_missing(part)) for part in (values[::997], values))


def _rescale(values: Reals, factor: float) -> None:
    np.multiply(values, factor, out=values, where=~is_missing(values))


def read_temperature(path: Path, band: Bandpass | None, units: str | None = None) -> FitsMap:
    """The first column in uK_CMB, as (1, n_pixel)."""
    with reading(path):
        return _in_uk_cmb(_read(path, _temperature_column), band, units)


def read_scalar(path: Path) -> FitsMap:
    """The first column as it stands, as (1, n_pixel)."""
    with reading(path):
        return _read(path, lambda names: names[:1])


def read_weights(path: Path, frame: str | None, found: FitsMap | None = None) -> Reals:
    """A mask or a hit map, with missing pixels at 0, turned into `frame` if both are known."""
    found = found or read_scalar(path)
    values = found.values[0]
    values[is_missing(values)] = 0
    if values.min() < -1e-6 * values.max() or not values.any():
        raise InputError(f"{path}: a mask or hit map must be positive somewhere, never negative")
    np.maximum(values, 0, out=values)
    if found.frame and frame:
        values = rotate_pixels(values, found.frame, frame)
    return values


def _stokes_columns(names: list[str]) -> list[str]:
    named = [
        [
            name
            for name in names
            if re.fullmatch(rf"(?i)(stokes.?)?{stokes}([-_ ].*|.?pol.*)?", name)
        ]
        for stokes in "QU"
    ]
    if all(named):
        return [named[0][0], named[1][0]]
    if len(names) < 2:
        raise InputError(f"no Q and U columns, only {names}")
    return names if len(names) == 2 else names[1:3]


def _temperature_column(names: list[str]) -> list[str]:
    if len(names) > 1 and names[0] in _stokes_columns(names):
        raise InputError(f"no temperature column, only {names}")
    return names[:1]


def _in_uk_cmb(found: FitsMap, band: Bandpass | None, declared: str | None) -> FitsMap:
    for values, unit in zip(found.values, found.units):
        if (factor := to_uk_cmb(unit, declared, band)) != 1:
            _rescale(values, factor)
    return found


def _read(path: Path, choose: Callable[[list[str]], list[str]]) -> FitsMap:
    from astropy.io import fits

    try:
        with warnings.catch_warnings(action="ignore"), fits.open(path) as hdus:
            tables = [hdu for hdu in hdus if isinstance(hdu, fits.BinTableHDU)]
            if not tables:
                raise InputError("holds no HEALPix table")
            return _from_table(tables[0], {**hdus[0].header, **tables[0].header}, choose)
    except (TypeError, zlib.error) as error:  # how astropy meets a truncated file
        raise InputError(f"the file is damaged or cut short: {error}") from error


def _from_table(
    table: Any, header: Mapping[str, Any], choose: Callable[[list[str]], list[str]]
) -> FitsMap:
    ordering = str(header.get("ORDERING", "")).strip().upper()
    if ordering not in ("RING", "NESTED", "NEST"):
        raise InputError("the header's ORDERING must say RING or NESTED")
    if "NSIDE" in header:
        nside_from_size(12 * header["NSIDE"] ** 2)  # refuses a huge map before it is unpacked
    # Asking for `table.columns` would make astropy copy every column as it closes the file.
    names = table.data.names
    partial = header.get("INDXSCHM") == "EXPLICIT" or names[0].upper() == "PIXEL"
    if partial and "NSIDE" not in header:
        raise InputError("a partial-sky map needs NSIDE in its header")
    n_pixel = 12 * header["NSIDE"] ** 2 if "NSIDE" in header else table.data[names[0]].size
    nside = nside_from_size(n_pixel)
    if ordering != "RING" and nside & (nside - 1):
        raise InputError(f"a NESTED map cannot have NSIDE {nside}")
    chosen = choose(names[1:] if partial else names)
    if not partial and table.data[chosen[0]].size != n_pixel:
        raise InputError(f"NSIDE is {nside}, but there are {table.data[chosen[0]].size} pixels")
    columns = [table.data[name].reshape(-1) for name in chosen]
    values = np.empty((len(chosen), n_pixel), np.result_type(np.float32, *columns))
    if partial:
        pixels = table.data[names[0]].ravel().astype(np.int64)
        if not 0 <= pixels.min() <= pixels.max() < n_pixel:
            raise InputError(f"pixel numbers lie outside a map of NSIDE {nside}")
        if ordering != "RING":
            pixels = ducc0.healpix.Healpix_Base(nside, "NEST").nest2ring(pixels)
        values.fill(UNSEEN)
        values[:, pixels] = columns
    else:
        for row, column in zip(values, columns):
            row[:] = column if ordering == "RING" else column[nested_index(nside)]
    # Many writers label only the first column, or the whole file.
    general = [table.data.columns[int(partial)].unit, header.get("BUNIT"), header.get("UNITS")]
    units = tuple(
        next(
            (unit for unit in (table.data.columns[name].unit, *general) if not is_blank(unit)), None
        )
        for name in chosen
    )
    frame = header.get("COORDSYS")
    return FitsMap(
        values,
        None if is_blank(frame) else frame_code(str(frame)),
        units,
        header.get("POLCCONV") or header.get("POL_CONV"),
    )
