"""Text tables: bandpasses, beams and spectra in, summaries out."""

import csv
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bilc.core.errors import InputError
from bilc.core.seds import Bandpass
from bilc.core.types import Array
from bilc.io.store import atomic_path, reading

_LOWEST_GHZ, _HIGHEST_GHZ = 0.1, 5000
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?])")  # but not a spreadsheet's #DIV/0!
# How headers name the columns, the most specific first.
_TITLES = {
    "knee_slope": "slope|alpha",
    "knee": "knee",
    "depth_uk_arcmin": "depth|noise|sens|k.?arcmin",
    "fwhm_arcmin": "fwhm|beam",
    "frequency_ghz": "freq|ghz",
    "GHz": "freq|ghz",
    "l": r"^\W*(l|ell|multipole)\W*$",
    "lensing C_l": "lens",
    "tensor C_l": "tens",
}


def read_table(path: Path, columns: Sequence[str], optional: int = 0) -> Array:
    """The numbers below any titles, as (n_column, n_row), sorted by the first column.

    `columns` names what the file holds, in that order unless its header gives another. The last
    `optional` of them may be absent. Commas, semicolons, tabs or spaces separate values.
    """
    with reading(path):
        text = path.read_text("utf-8-sig").splitlines()
        lines = [(number, cells) for number, line in enumerate(text, 1) if (cells := _cells(line))]
        start = next((i for i, (_, cells) in enumerate(lines) if not _words(cells)), None)
        if start is None:
            raise InputError("holds no rows that are all numbers")
        width = len(lines[start][1])
        width = len(columns) if width == len(columns) else len(columns) - optional
        while start and _is_damaged_row(lines[start - 1][1], width):
            start -= 1
        for number, cells in lines[start:]:
            if _words(cells):
                raise InputError(f"line {number}: {_words(cells)[0]!r} is not a number")
            if len(cells) != width:
                names = ", ".join(columns[:width])
                raise InputError(f"line {number} has {len(cells)} values, not {width} ({names})")
        above, first = (
            [line for line in text[: lines[start][0] - 1] if line.strip()],
            lines[start][0],
        )
        order = _order(above[-1] if above else "", text[first - 1], columns[:width])
    return np.unique(np.array([cells for _, cells in lines[start:]], float)[:, order], axis=0).T


def _cells(line: str) -> list[str]:
    content = _COMMENT.split(line)[0].replace("\N{MINUS SIGN}", "-").replace('"', "").strip()
    if content.startswith(("%", "!")):
        return []
    if ";" in content:  # where semicolons separate, commas are decimal marks
        content = content.replace(",", ".")
    # Between tabs, a comma inside a number stays there and is refused: 1,050 is ambiguous.
    separator = r"\s*[,;]?\s+|;" if "\t" in content else r"\s*[,;]\s*|\s+"
    content = content.rstrip(",; \t")
    return re.split(separator, content) if content else []


def _words(cells: list[str]) -> list[str]:
    return [cell for cell in cells if not _NUMBER.fullmatch(cell)]


def _is_damaged_row(cells: list[str], width: int) -> bool:
    """Such a line above the numbers must not pass for a title."""
    numbers = len(cells) - len(_words(cells))
    return numbers >= width or (numbers > 0 and len(cells) <= width)


def _order(header: str, row: str, columns: Sequence[str]) -> list[int]:
    """Where each column is, if `header` is laid out like `row` and so is no mere remark."""
    separator = next((mark for mark in ";\t," if mark in _COMMENT.split(row)[0]), None)
    titles = header.strip("#%! \t").lower().split(separator)
    free, found = list(range(len(columns))), {}
    named = [name for name in _TITLES if name in columns and len(titles) == len(columns)]
    for name in named:
        if len(matches := [i for i in free if re.search(_TITLES[name], titles[i])]) == 1:
            found[name] = free.pop(free.index(matches[0]))
    order = [found[name] if name in found else free.pop(0) for name in columns]
    if order != sorted(order) and len(found) < len(named):
        raise InputError(
            f"the header is unclear; put the columns in the order {', '.join(columns)}"
        )
    return order


def read_spectrum(path: Path, name: str = "C_l") -> Array:
    """A positive function of l, indexed from 0. Gaps between multipoles are interpolated."""
    ell, values = read_table(path, ("l", name))
    with reading(path):
        if not 0 <= ell[0] <= 2 or np.any(ell % 1):
            raise InputError("the first column must be whole multipoles, from 0, 1 or 2")
        if np.any(np.diff(ell) == 0):
            raise InputError(f"l = {ell[np.diff(ell).argmin()]:g} is given twice")
        if not values[ell >= 2][:1].sum() > 0:
            raise InputError(f"{name} must be positive from l = 2")
    used = ell >= min(2, ell[ell <= 2].max())
    return np.interp(np.arange(int(ell[-1]) + 1), ell[used], values[used])


def read_beam(path: Path) -> Array:
    beam = read_spectrum(path, "b_l")
    if not 0.9 < beam[2] < 1.1:
        raise InputError(f"{path}: b_l is {beam[2]:g} at l = 2; normalise the beam to 1")
    return beam


def read_bandpass(path: Path) -> Bandpass:
    ghz, transmission = read_table(path, ("GHz", "transmission"))
    with reading(path):
        if not (ghz[0] >= _LOWEST_GHZ and 10 * _LOWEST_GHZ < ghz[-1] <= _HIGHEST_GHZ):
            raise InputError(f"the first column runs from {ghz[0]:g} to {ghz[-1]:g}: not GHz")
        return Bandpass(ghz, transmission)


def write_columns(path: Path, columns: Mapping[str, Array]) -> None:
    """Write numbers that `read_table` reads back exactly."""
    with atomic_path(path) as temporary:
        np.savetxt(temporary, np.transpose(list(columns.values())), header=" ".join(columns))


def write_csv(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """Write a summary table."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    with atomic_path(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, names, lineterminator="\n")
        writer.writeheader()
        writer.writerows({name: _csv_cell(value) for name, value in row.items()} for row in rows)


def _csv_cell(value: Any) -> Any:
    if isinstance(value, str) and value.startswith(("=", "+", "-", "@")):
        return "'" + value  # a spreadsheet would run it as a formula
    return f"{value:.4g}" if isinstance(value, float) else value
