"""Instrument tables, which have a row for each band."""

import numpy as np

from bilc.io.tables import Table, read_table
from bilc.io.text_table import NUMBER
from bilc.support.errors import InputError, reading
from bilc.support.paths import InputFile, offer, picked

_DEPTH = "depth_uk_arcmin"
# Each key's unit, and how titles name it. The first pattern to match decides.
_COLUMNS: dict[str, tuple] = {
    "frequency_ghz": ("GHz", r"^(?!.*(width|min|max|low|high|err|knee)).*(freq|ghz|\bnu(\b|_))"),
    "fwhm_arcmin": ("arcmin", "fwhm", "beam|resol|theta"),
    _DEPTH: ("uK arcmin", r"^(?!.*knee).*(depth|noise|sens|k.?arcmin)", "sigma|delta|rms"),
    "knee": (None, r"^(?!.*(hz|slope|alpha|f_?knee)).*knee"),
    "knee_slope": (None, "slope|alpha"),
}
_TEMPERATURE = r"^(?!.*pol).*((^|[^a-z])(t|tt|i)($|[^a-z])|temp|intens)"


def read_instrument_table(source: InputFile) -> list[dict[str, float]]:
    """The keys of each band's channel entry, in order of frequency."""
    with reading(source):
        source.allow("column", "hdu", "rows")
        table = read_table(source, "fwhm|beam")
        places = _places(source, table)
        table = _chosen_rows(source, table)
        columns = {key: table.numbers(place, _COLUMNS[key][0]) for key, place in places.items()}
        if np.any(empty := columns[_DEPTH] <= 0):
            raise InputError(f"{table.places[empty][0]} has no positive depth{_offer_rows(table)}")
    order = np.argsort(columns["frequency_ghz"], kind="stable")
    return [{key: float(values[row]) for key, values in columns.items()} for row in order]


def _places(source: InputFile, table: Table) -> dict[str, int]:
    titles, keys = table.titles, list(_COLUMNS)
    found: dict[str, list[int]] = {}
    for key in reversed(keys):  # the later ones are the more specific
        free = set(range(len(titles))).difference(*found.values())
        found[key] = table.named(*_COLUMNS[key][1:], among=sorted(free))
    if not any(found.values()):
        if source.column is not None:
            return dict(zip(keys, (0, 1, picked(source.column, titles, "column"))))
        if len(titles) not in (3, 5):
            raise InputError(
                f"{table.places[0]} has {len(titles)} values, not 3 or 5 ({', '.join(keys)})"
            )
        return dict(zip(keys, range(len(titles))))
    if not found[keys[0]]:
        found[keys[0]] = table.named(r"^(band|channel)$") if found[keys[1]] == [1] else []
    if len(titles) == 5 and [found[key] for key in keys] == [[0], [1], [2], [], []]:
        unnamed = all(NUMBER.fullmatch(str(cell)) and float(cell) < 0 for cell in table.columns[4])
        found |= {"knee": [3], "knee_slope": [4]} if unnamed else {}
    if source.column is not None:
        if len(found[_DEPTH]) > 1 and source.rows is None and _offer_rows(table):
            raise InputError(f"describes several instruments{_offer_rows(table)}")
        found[_DEPTH] = [picked(source.column, titles, "column")]
    places = {}
    for key in keys:
        ours = found[key]
        if key != _DEPTH or source.column is None:
            ours = [place for place in ours if place not in table.named(_TEMPERATURE)]
        if len(ours) == 1:
            places[key] = ours[0]
        elif ours or key in keys[:3]:
            raise _unclear(key, table, ours)
    return places


def _unclear(key: str, table: Table, found: list[int]) -> InputError:
    count = "several columns" if found else "no column"
    names = {place: table.titles[place] for place in found or range(len(table.titles))}
    if key == _DEPTH:
        choices = offer("column", names) + _offer_rows(table)
        return InputError(f"has {count} of polarisation depths; {choices}")
    return InputError(f"has {count} for {key} among {', '.join(names.values())}")


def _chosen_rows(source: InputFile, table: Table) -> Table:
    for name, wanted in (source.rows or {}).items():
        cells = table.columns[picked(name, table.titles, "column")].astype(str)
        kept = np.zeros(cells.size, bool)
        for value in map(str, wanted if isinstance(wanted, list) else [wanted]):
            matches = np.array([_comparable(cell) == _comparable(value) for cell in cells])
            if not matches.any():
                raise InputError(f"no row has {name} {value}, only {', '.join(np.unique(cells))}")
            kept |= matches
        table = table.where(kept)
    return table


def _comparable(cell: str) -> str | float:
    return float(cell) if NUMBER.fullmatch(cell) else cell.strip().lower()


def _offer_rows(table: Table) -> str:
    """Columns of a few repeated words, such as telescopes' names, sort the rows into groups."""
    groups = [
        f"{title}: {' or '.join(np.unique(cells))}"
        for title, cells in zip(table.titles, table.columns)
        if cells.dtype.kind == "U" and not NUMBER.fullmatch(cells[0])
        if 1 < np.unique(cells).size <= cells.size // 2
    ]
    return (
        f"; pick rows with rows: {{{', '.join(groups)}}}, or all with rows: {{}}" if groups else ""
    )
