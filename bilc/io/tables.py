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


def read_table(path: Path, columns: Sequence[str] | None = None) -> Array:
    """The numbers below any titles, as (n_column, n_row), sorted by the first column.

    `columns` names what the file must hold. Commas, semicolons, tabs or spaces separate values.
    """
    rows: list[list[float]] = []
    with reading(path):
        for number, line in enumerate(path.read_text("utf-8-sig").splitlines(), 1):
            cells = _cells(line)
            numeric = [bool(_NUMBER.fullmatch(cell)) for cell in cells]
            is_title = not rows and not (cells and re.match(r"[-+.]?\d[\d.,eE+-]*$", cells[0]))
            if not cells or is_title:
                continue
            if not all(numeric):
                raise InputError(f"line {number}: {cells[numeric.index(False)]!r} is not a number")
            expected = len(columns) if columns else len(rows[0] if rows else cells)
            if len(cells) != expected:
                names = f" ({', '.join(columns)})" if columns else ""
                raise InputError(f"line {number} has {len(cells)} values, not {expected}{names}")
            rows.append([float(cell) for cell in cells])
        if not rows:
            raise InputError("holds no rows of numbers")
    return np.unique(rows, axis=0).T


def _cells(line: str) -> list[str]:
    content = line.partition("#")[0].replace("\N{MINUS SIGN}", "-").strip()
    if content.startswith(("%", "!")):
        return []
    if ";" in content:  # where semicolons separate, commas are decimal marks
        content = content.replace(",", ".")
    content = content.replace('"', "").rstrip(",; \t")
    return re.split(r"\s*[,;]\s*|\s+", content.strip()) if content else []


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
