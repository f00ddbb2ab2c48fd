"""Tables in FITS, IPAC, ECSV or plain text, and their columns in bilc's units."""

import csv
import re
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bilc.io.fits_file import chosen_hdu, is_fits, opened
from bilc.io.text_table import NUMBER, split_text
from bilc.io.units import unit_in_words
from bilc.support.errors import InputError
from bilc.support.paths import InputFile
from bilc.support.types import Array, Bools, Reals


@dataclass(frozen=True, eq=False)
class Table:
    """Columns as the file has them.

    Attributes
    ----------
    titles
        Empty strings if there is no header.
    units
        astropy's, or None where the format declares none.
    places
        How messages refer to each row.
    """

    titles: list[str]
    units: list[Any]
    columns: list[Array]
    places: Array
    is_fits: bool = False

    def named(self, *patterns: str, among: Any = None) -> list[int]:
        """The columns that match the first pattern to match any. Titles are in lower case."""
        for pattern in patterns:
            places = range(len(self.titles)) if among is None else among
            if found := [i for i in places if re.search(pattern, self.titles[i].lower())]:
                return found
        return []

    def numbers(self, place: int, unit: str | None = None) -> Reals:
        """A column in `unit`, which it is taken to have unless it or its title states another."""
        import astropy.units as u

        column, title = self.columns[place], self.titles[place]
        if column.dtype.kind in "iuf":
            bad = ~np.isfinite(column)
        else:
            bad = np.array([not NUMBER.fullmatch(str(cell)) for cell in column], bool)
        if not bad.any():
            bad = ~np.isfinite(column.astype(float))
        if bad.any():
            cell = str(column[bad.argmax()])
            raise InputError(f"{self.places[bad.argmax()]}: {cell!r} is not a number")
        values, stated = column.astype(float), self.units[place]
        if stated is None or isinstance(stated, u.UnrecognizedUnit) or stated == u.one:
            stated = unit_in_words(f"{title} {stated or ''}")
        if unit is None or stated is None:
            return values
        equivalent = u.spectral() if unit == "GHz" else []
        try:
            with np.errstate(divide="ignore"):
                return stated.to(unit, values, equivalent)
        except u.UnitsError:
            if unit.endswith(" sr") and stated.is_equivalent(unit[:-3]):  # often left unsaid
                return stated.to(unit[:-3], values)
            raise InputError(f"the column {title!r} is in {stated}, not {unit}") from None

    def where(self, kept: Bools) -> "Table":
        columns = [column[kept] for column in self.columns]
        return replace(self, columns=columns, places=self.places[kept])


def read_table(source: InputFile, suits: str = "") -> Table:
    """Of a FITS file's extensions, those with a column that matches `suits` are preferred."""
    from astropy.table import Table as AstropyTable

    if is_fits(source.file):
        with opened(source) as hdus:
            tables = [i for i, hdu in enumerate(hdus) if not hdu.is_image]
            suited = [
                i for i in tables if re.search(suits, " ".join(hdus[i].columns.names).lower())
            ]
            hdu = chosen_hdu(source, hdus, suited or tables, "table")
            if hdu.is_image:
                raise InputError(f"hdu {source.hdu!r} is not a table")
            return _from_astropy(AstropyTable.read(hdu, unit_parse_strict="silent"), is_fits=True)
    source.allow("column", "rows")
    text = source.file.read_text("utf-8-sig").splitlines()
    first = next((line for line in text if line.strip() and not line.startswith("\\")), "")
    try:
        if first.startswith(("# %ECSV", "|")):
            with warnings.catch_warnings(action="ignore"):
                form = "ascii.ipac" if first[0] == "|" else "ascii.ecsv"
                return _from_astropy(AstropyTable.read(text, format=form, guess=False))
        titles, rows = split_text(text)
    except (csv.Error, TypeError, KeyError, IndexError, AttributeError) as error:
        raise InputError(f"the table is damaged: {error}") from error
    places = np.array([f"line {number}" for number in rows])
    return Table(titles, [None] * len(titles), list(np.array(list(rows.values())).T), places)


def _from_astropy(table: Any, is_fits: bool = False) -> Table:
    columns = [
        np.ma.filled(column.astype(float), np.nan)
        if column.dtype.kind in "iuf"
        else column.astype(str)
        for column in table.itercols()
    ]
    columns = [np.asarray(column).ravel() for column in columns]  # FITS may pack a row with many
    if not columns or not columns[0].size or len({column.size for column in columns}) > 1:
        raise InputError("the table is empty, or its columns differ in length")
    places = np.array([f"row {number + 1}" for number in range(columns[0].size)])
    units = [column.unit for column in table.itercols()]
    return Table(table.colnames, units, columns, places, is_fits)
