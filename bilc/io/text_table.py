"""Tables in plain text, as people and their spreadsheets write them."""

import csv
import re
from collections import Counter

from bilc.support.errors import InputError

NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?])")  # but not a spreadsheet's #DIV/0!
_TOTAL = re.compile(r"total|sum|combined", re.IGNORECASE)
_FIRST_TITLE = re.compile(r"\W*(l|ell|multipole|nu|freq.*|ghz)\W*", re.IGNORECASE)
_WORD = re.compile(r"\S+(?:\s+[\[(][^\])]*[\])])?")  # with the unit that follows it


def split_text(text: list[str]) -> tuple[list[str], dict[int, list[str]]]:
    """The columns' titles, which are empty without a header, and the cells of each line number."""
    lines = {number: line for number, raw in enumerate(text, 1) if (line := _content(raw))}
    counts = {number: _count(_loose(line)) for number, line in lines.items()}
    if not any(counts.values()):
        raise InputError("holds no rows of numbers")
    separator = _separator(lines[max(number for number in lines if counts[number])])
    rows = {number: _cells(line, separator) for number, line in lines.items()}
    width = Counter(len(cells) for cells in rows.values() if _is_data(cells)).most_common(1)
    if not width:
        raise InputError("holds no rows of numbers")
    first = next(n for n, cells in rows.items() if _is_data(cells) and _fits(cells, width[0][0]))
    for number in sorted((number for number in rows if number < first), reverse=True):
        cells = rows[number]
        if not _count(cells) or len(cells) > width[0][0] or _FIRST_TITLE.fullmatch(cells[0]):
            break
        first = number  # a damaged row must not pass for a title
    data = {number: cells for number, cells in rows.items() if number >= first}
    titles = _titles(
        text[: first - 1], separator, {width[0][0], len(_split(lines[first], separator))}
    )
    size = len(titles) or width[0][0]
    for number, cells in data.items():
        if len(cells) < size <= len(whole := _split(lines[number], separator)):
            cells[:] = whole[:size]  # some are empty
        if len(cells) != size:
            raise InputError(f"line {number} has {len(cells)} values, not {size}")
        if any(map(_TOTAL.fullmatch, cells)):
            raise InputError(f"line {number} is a total; remove it")
    return titles or [""] * size, data


def _is_data(cells: list[str]) -> bool:
    return _count(cells) >= min(2, len(cells)) and not _FIRST_TITLE.fullmatch(cells[0])


def _fits(cells: list[str], width: int) -> bool:
    return len(cells) == width or _count(cells) == len(cells) > 1


def _titles(above: list[str], separator: str, widths: set[int]) -> list[str]:
    """The last line above the numbers, unless it is a mere remark, with any row of units."""
    lines = [re.sub(r"(?i)^[#%! ]*(columns?:)?", "", line) for line in above]
    found = []
    for line in [line for line in lines if line.strip('-=,;" \t')][-2:]:
        splits = [_split(line, mark) for mark in (separator, _separator(line)) if mark != " "]
        splits += [_split(line, " "), _WORD.findall(line), re.findall(r"\[([^\]]*)\]", line)]
        splits += [list(filter(None, cells)) for cells in splits]
        found.append(next((cells for cells in splits if len(cells) in widths), []))
    if len(found) == 2 and len(found[0]) == len(found[1]) and _are_units(found[1]):
        return [f"{title} [{unit.strip('[]()')}]" for title, unit in zip(*found)]
    return [re.sub(r"^\[(.*)\]$", r"\1", title) for title in found[-1]] if found else []


def _are_units(cells: list[str]) -> bool:
    unit = r"|-+|[\[(].*[\])]|[kmgt]?hz|.?k([-*. _^\d].*)?|arc(min|sec)|deg\w*|cm\W*1|1/cm"
    return all(re.fullmatch(unit, cell.lower()) for cell in cells)


def _content(line: str) -> str:
    """A line without its comment, and with decimal points. Empty if it holds no value."""
    content = _COMMENT.split(line)[0].replace("\N{MINUS SIGN}", "-").strip(" ")
    if content.lstrip().startswith(("%", "!")) or not content.strip(',;" \t'):
        return ""
    # Where semicolons separate, commas are decimal marks.
    return content.replace(",", ".") if ";" in content else content


def _cells(line: str, separator: str) -> list[str]:
    """Bare numbers may have any spacing. Beside words, only the separator counts."""
    loose = _loose(line)
    if _count(loose) == len(loose):
        return loose
    return _split(line.rstrip(",; \t"), separator)


def _loose(line: str) -> list[str]:
    content = line.replace('"', "").strip().rstrip(",; \t")
    # Between tabs, a comma inside a number stays there and is refused: 1,050 is ambiguous.
    return re.split(r"\s*[,;]?\s+|;" if "\t" in content else r"\s*[,;]\s*|\s+", content)


def _separator(line: str) -> str:
    return next((mark for mark in ";\t," if mark in line.strip()), " ")


def _split(line: str, separator: str) -> list[str]:
    line = line.replace("\t", " ") if separator == " " else line
    reader = csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True)
    return [cell.strip() for cell in next(reader)]


def _count(cells: list[str]) -> int:
    return sum(bool(NUMBER.fullmatch(cell)) for cell in cells)
