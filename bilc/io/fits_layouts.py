"""The pixels of HEALPix tables and of CAR images, in the order of their `Grid`."""

import re
from collections.abc import Mapping
from typing import Any

import ducc0
import numpy as np

from bilc.core.maps import UNSEEN
from bilc.sphere.car import car_grid
from bilc.sphere.grid import Grid, healpix_grid, nside_from_size
from bilc.sphere.resolution import nested_index
from bilc.support.errors import InputError
from bilc.support.limits import MAX_CAR_COLUMNS
from bilc.support.types import Array, Reals

Header = Mapping[str, Any]


def header_number(header: Header, key: str) -> float:
    """Some writers put numbers in quotes."""
    try:
        return float(str(header[key]))
    except ValueError:
        raise InputError(f"the header's {key} is {header[key]!r}, not a number") from None


def map_columns(table: Any, header: Header) -> list[str]:
    """All but the pixel numbers of a partial-sky map."""
    # Asking for `table.columns` would make astropy copy every column as it closes the file.
    names = list(table.data.names)
    explicit = str(header.get("INDXSCHM")).strip().upper() == "EXPLICIT"
    return names[1:] if explicit or names[0].upper() == "PIXEL" else names


def healpix_pixels(table: Any, header: Header, chosen: list[str]) -> tuple[Reals, Grid]:
    """The `chosen` columns in RING order, as (n, n_pixel)."""
    ordering = str(header.get("ORDERING", "")).strip().upper()
    if ordering not in ("RING", "NESTED", "NEST"):
        raise InputError("the header's ORDERING must say RING or NESTED")
    if table.data.dtype.itemsize != header["NAXIS1"]:
        raise InputError("the columns' formats (TFORM) do not add up to a row's length (NAXIS1)")
    partial = len(map_columns(table, header)) < len(table.data.names)
    if partial and "NSIDE" not in header:
        raise InputError("a partial-sky map needs NSIDE in its header")
    size = table.data[chosen[0]].size
    stated = header_number(header, "NSIDE") if "NSIDE" in header else None
    if stated is not None and not (stated > 0 and stated.is_integer()):
        raise InputError(f"NSIDE is {stated:g}, not a positive whole number")
    nside = nside_from_size(size if stated is None else 12 * int(stated) ** 2)
    if ordering != "RING" and nside & (nside - 1):
        raise InputError(f"a NESTED map cannot have NSIDE {nside}")
    if not partial and size != 12 * nside**2:
        raise InputError(f"NSIDE is {nside}, but there are {size} pixels")
    columns = [table.data[name].reshape(-1) for name in chosen]
    if any(column.dtype.kind not in "biuf" for column in columns):
        raise InputError(f"the columns {', '.join(chosen)} must hold numbers")
    values = np.empty((len(chosen), 12 * nside**2), np.result_type(np.float32, *columns))
    if partial:
        pixels = table.data[table.data.names[0]].ravel()
        if np.any(pixels % 1) or not 0 <= pixels.min() <= pixels.max() < values.shape[1]:
            raise InputError(f"pixel numbers lie outside a map of NSIDE {nside}")
        pixels = pixels.astype(np.int64)
        if ordering != "RING":
            pixels = ducc0.healpix.Healpix_Base(nside, "NEST").nest2ring(pixels)
        values.fill(UNSEEN)
        values[:, pixels] = columns
    else:
        for row, column in zip(values, columns):
            row[:] = column if ordering == "RING" else column[nested_index(nside)]
    return values, healpix_grid(nside)


def car_pixels(planes: Array, header: Any) -> tuple[Reals, Grid]:
    """(n, n_row, n_column) planes as whole rings from north to south, UNSEEN beyond the image."""
    from astropy.wcs import WCS

    header = header.copy()
    for key in filter(re.compile(r"(CDELT|CRPIX|CRVAL|PC[12]_|CD[12]_)[12]").fullmatch, header):
        header[key] = header_number(header, key)  # astropy would take its default in silence
    wcs = WCS(header, naxis=2).wcs
    wcs.set()
    matrix = wcs.get_pc() * wcs.get_cdelt()[:, None]
    if not all(name.endswith("-CAR") for name in wcs.ctype):
        raise InputError(f"its projection is {wcs.ctype[0]}, but bilc reads only CAR and HEALPix")
    if wcs.lng != 0 or wcs.crval[1] or matrix[0, 1] or matrix[1, 0]:
        raise InputError("the rows of a CAR map must be lines of latitude, with CRVAL2 = 0")
    (_, n_row, n_column), steps = planes.shape, np.diag(matrix)
    n_phi = 360 / abs(steps[0])
    if n_phi > MAX_CAR_COLUMNS + 0.5:
        raise InputError(
            f"its pixels are finer than the limit of {21600 / MAX_CAR_COLUMNS:g} arcmin"
        )
    if abs(n_phi - round(n_phi)) > 0.01 or n_column > round(n_phi) + 1:
        raise InputError("a whole number of its pixels must go once around the sky")
    # Longitude rises along a ring, and latitude falls from one ring to the next.
    longitude, latitude = (
        wcs.crval[axis] + steps[axis] * (np.arange(count) + 1 - wcs.crpix[axis])
        for axis, count in enumerate((n_column, n_row))
    )
    if np.abs(latitude).max() > 90 + 1e-6 or n_row < 2:
        raise InputError("its rows must be two or more, and lie between the poles")
    planes = planes[:, :: -int(np.sign(steps[1])), :: int(np.sign(steps[0]))][..., : round(n_phi)]
    values = np.full((len(planes), n_row, round(n_phi)), UNSEEN, np.result_type(np.float32, planes))
    values[..., : planes.shape[-1]] = planes
    theta0, step, phi0 = np.radians([90 - latitude.max(), abs(steps[1]), longitude.min() % 360])
    return values.reshape(len(planes), -1), car_grid(theta0, step, n_row, phi0, round(n_phi))
