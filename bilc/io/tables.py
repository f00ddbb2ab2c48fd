"""Tables of numbers, as people and their programs write them."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bilc.core.errors import InputError, reading
from bilc.core.types import Array

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?])")  # but not a spreadsheet's #DIV/0!
# How headers name the columns, the most specific first.
_TITLES = {
    "knee_slope": "slope|alpha",
    "knee": "^(?!.*hz).*knee",
    "depth_uk_arcmin": "depth|noise|sens|k.?arcmin",
    "fwhm_arcmin": "fwhm|beam",
    "frequency_ghz": "freq|ghz",
    "GHz": "freq|ghz",
    "l": r"^\W*(l|ell|multipole)\W*$",
    "lensing C_l": "lens",
    "tensor C_l": "tens",
}
# Those that need a name only in a table with further columns, such as T, E and B.
_WANTED_TITLES = {
    "b_l": r"(^|[^a-z])bb?\W*$|pol",
    "N_l": "bb",
    "transmission": r"^(?!.*(err|unc|sig)).*(trans|resp|weight)",
}
# Headers that announce another quantity than the one that is needed.
_WRONG_TITLES = {
    "[CN]_l$": (
        r"\bd_?(l|ell)(\b|_)|l\)?\s*\*?\s*\((l|ell)\s*\+\s*1\)",
        "D_l; multiply it by 2 pi / (l (l + 1))",
    ),
    "^GHz": (r"wavenumber|cm\^?-1|1/cm|invcm", "wavenumbers; convert them to GHz"),
}


def read_table(path: Path, columns: Sequence[str], optional: int = 0) -> Array:
    """The numbers below any titles, as (n_column, n_row), sorted by the first column.

    `columns` names what the file holds, in that order unless its header gives another. The last
    `optional` of them may be absent. Commas, semicolons, tabs or spaces separate values. Further
    columns are skipped if the header names all those that are needed.
    """
    with reading(path):
        text = path.read_text("utf-8-sig").splitlines()
        _require_quantities(text, columns)
        if (chosen := _named_among_more(text, columns, optional)) is not None:
            return chosen
        lines = [(number, cells) for number, line in enumerate(text, 1) if (cells := _cells(line))]
        start = next((i for i, (_, cells) in enumerate(lines) if not _words(cells)), None)
        if start is None:
            raise InputError("holds no rows that are all numbers")
        width = len(lines[start][1])
        width = len(columns) if width == len(columns) else len(columns) - optional
        while start and _is_damaged_row(lines[start - 1][1], width):
            start -= 1
        for number, cells in lines[start:]:
            _require_numbers(number, cells)
            if len(cells) != width:
                names = ", ".join(columns[:width])
                raise InputError(f"line {number} has {len(cells)} values, not {width} ({names})")
        above, first = (
            [line for line in text[: lines[start][0] - 1] if line.strip()],
            lines[start][0],
        )
        order = _order(above[-1] if above else "", text[first - 1], columns[:width])
    return _sorted([[cells[place] for place in order] for _, cells in lines[start:]])


def _sorted(rows: list[list[str]]) -> Array:
    return np.unique(np.array(rows, float), axis=0).T


def _require_numbers(number: int, cells: list[str]) -> None:
    if _words(cells):
        raise InputError(f"line {number}: {_words(cells)[0]!r} is not a number")


def _header(text: list[str]) -> tuple[int, list[str]]:
    """The place of the first row that is mostly numbers, and the titles just above it."""
    above = ""
    for place, line in enumerate(text):
        if 2 * len(_words(cells := _cells(line))) < len(cells):
            return place, _titles(above, line)
        above = line if line.strip(",; \t") else above
    return 0, []


def _titles(header: str, row: str) -> list[str]:
    separator = next((mark for mark in ";\t," if mark in _COMMENT.split(row)[0]), None)
    return [title.strip('" ') for title in header.strip("#%!,; \t").lower().split(separator)]


def _require_quantities(text: list[str], columns: Sequence[str]) -> None:
    start, titles = _header(text)
    if not titles or len(titles) != len(_cells(text[start])):
        return
    for needed, (pattern, advice) in _WRONG_TITLES.items():
        wrong = [title for title in titles if re.search(pattern, title)]
        if wrong and any(re.search(needed, name) for name in columns):
            raise InputError(f"the column {wrong[0]!r} holds {advice}")


def _named_among_more(text: list[str], columns: Sequence[str], optional: int) -> Array | None:
    """The wanted columns of a wider table, or None unless its header leaves no doubt."""
    start, titles = _header(text)
    patterns, found = _TITLES | _WANTED_TITLES, {}
    free = list(range(len(titles)))
    for name in (name for name in patterns if name in columns):
        if len(matches := [i for i in free if re.search(patterns[name], titles[i])]) > 1:
            return None
        if matches:
            found[name] = free.pop(free.index(matches[0]))
    wanted = columns[: max(len(found), len(columns) - optional)]
    if not free or set(found) != set(wanted) or len(titles) != len(_cells(text[start])):
        return None
    rows = []
    for number, line in enumerate(text[start:], start + 1):
        if cells := _cells(line):
            if len(cells) != len(titles):
                raise InputError(f"line {number} has {len(cells)} values, not {len(titles)}")
            rows.append([cells[found[name]] for name in wanted])
            _require_numbers(number, rows[-1])
    return _sorted(rows)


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
    titles = _titles(header, row)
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
