"""Tables of numbers, as people and their programs write them."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bilc.io.titles import column_order, named_among_more, require_quantities
from bilc.support.errors import InputError, reading
from bilc.support.types import Reals

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?])")  # but not a spreadsheet's #DIV/0!
_TOTAL = re.compile(r"total|sum|combined", re.IGNORECASE)


def read_table(path: Path, columns: Sequence[str], optional: int = 0) -> Reals:
    """The numbers below any titles, as (n_column, n_row), sorted by the first column.

    `columns` names what the file holds, in that order unless its header gives another. The last
    `optional` of them may be absent. Commas, semicolons, tabs or spaces separate values. Further
    columns are skipped if the header names all those that are needed.
    """
    with reading(path):
        text = path.read_text("utf-8-sig").splitlines()
        rows = _wide_rows(text, columns, optional) or _plain_rows(text, columns, optional)
    return np.unique(np.array(rows, float), axis=0).T


def _plain_rows(text: list[str], columns: Sequence[str], optional: int) -> list[list[str]]:
    lines = [(number, cells) for number, line in enumerate(text, 1) if (cells := _cells(line))]
    start = next((i for i, (_, cells) in enumerate(lines) if not _words(cells)), None)
    if start is None:
        raise InputError(
            f"holds no rows that are all numbers, and no header that names {', '.join(columns)}"
        )
    width = len(columns) if len(lines[start][1]) == len(columns) else len(columns) - optional
    while start and _is_damaged_row(lines[start - 1][1], width):
        start -= 1
    for number, cells in lines[start:]:
        _require_numbers(number, cells)
        if len(cells) != width:
            names = ", ".join(columns[:width])
            raise InputError(f"line {number} has {len(cells)} values, not {width} ({names})")
    first = lines[start][0] - 1
    header = next((line for line in reversed(text[:first]) if line.strip()), "")
    titles = _titles(header, _separator(_content(text[first])))
    order = list(range(width))
    if len(titles) == width:  # otherwise the line is a mere remark
        require_quantities(titles, columns)
        order = column_order(titles, columns[:width])
    return [[cells[place] for place in order] for _, cells in lines[start:]]


def _wide_rows(text: list[str], columns: Sequence[str], optional: int) -> list[list[str]]:
    """The wanted cells of a table with further columns, or nothing if no header picks them out."""
    for start, header in enumerate(text, 1):
        if (cells := _cells(header)) and not _words(cells):
            break
        separator = _separator(header)
        titles = _titles(header, separator)
        if not (places := named_among_more(titles, columns, optional)):
            continue
        below = [(n, _content(line)) for n, line in enumerate(text[start:], start + 1)]
        rows = [(number, _split(line, separator)) for number, line in below if line]
        if not rows or len(rows[0][1]) != len(titles):
            continue
        if len(titles) == len(columns) and not _words(rows[0][1]):
            break  # the further ones are the optional columns, under other names
        require_quantities([titles[place] for place in places], columns)
        if _words(rows[0][1]) == rows[0][1]:  # a row of units
            del rows[0]
        for number, cells in rows:
            if len(cells) != len(titles):
                raise InputError(f"line {number} has {len(cells)} values, not {len(titles)}")
            if any(map(_TOTAL.fullmatch, cells)):
                raise InputError(f"line {number} is a total; remove it")
            _require_numbers(number, [cells[place] for place in places])
        return [[cells[place] for place in places] for _, cells in rows]
    return []


def _content(line: str) -> str:
    """A line without its comment, and with decimal points. Empty if it holds no value."""
    content = _COMMENT.split(line)[0].replace("\N{MINUS SIGN}", "-").strip(" ")
    if content.lstrip().startswith(("%", "!")) or not content.strip(',;" \t'):
        return ""
    # Where semicolons separate, commas are decimal marks.
    return content.replace(",", ".") if ";" in content else content


def _cells(line: str) -> list[str]:
    content = _content(line).replace('"', "").strip().rstrip(",; \t")
    # Between tabs, a comma inside a number stays there and is refused: 1,050 is ambiguous.
    separator = r"\s*[,;]?\s+|;" if "\t" in content else r"\s*[,;]\s*|\s+"
    return re.split(separator, content) if content else []


def _separator(line: str) -> str:
    return next((mark for mark in ";\t," if mark in line), " ")


def _split(line: str, separator: str) -> list[str]:
    """Unlike `_cells`, this keeps the spaces in a name, and empty cells."""
    reader = csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True)
    return [cell.strip() for cell in next(reader)]


def _titles(header: str, separator: str) -> list[str]:
    return _split(header.lstrip("#%! ").lower(), separator)


def _words(cells: list[str]) -> list[str]:
    return [cell for cell in cells if not _NUMBER.fullmatch(cell)]


def _require_numbers(number: int, cells: list[str]) -> None:
    if _words(cells):
        raise InputError(f"line {number}: {_words(cells)[0]!r} is not a number")


def _is_damaged_row(cells: list[str], width: int) -> bool:
    """Such a line above the numbers must not pass for a title."""
    numbers = len(cells) - len(_words(cells))
    return numbers >= width or (numbers > 0 and len(cells) <= width)
