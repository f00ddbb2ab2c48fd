"""What a table's header says about its columns. Titles are in lower case."""

import re
from collections.abc import Mapping, Sequence

from bilc.support.errors import InputError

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
# These need a name only in a table with further columns, such as T, E and B.
_AMONG_MORE = {
    "b_l": r"(^|[^a-z])bb?\W*$|pol|^(b_?(l|ell)|beam)$",
    "N_l": r"bb|^(n_?(l|ell)|noise)$",
    "C_l": r"^c_?(l|ell)$",
    "transmission": r"^(?!.*(err|unc|sig)).*(trans|resp|weight)",
}
_D_ELL = (
    r"\bd_?(l|ell)(\b|_)|l\s*\*?\s*\((l|ell)\s*\+\s*1\)",
    "D_l; multiply it by 2 pi / (l (l + 1))",
)
# Titles that announce another quantity than the one that is needed.
_WRONG_TITLES = {
    **dict.fromkeys(("C_l", "N_l", "tensor C_l"), _D_ELL),
    "GHz": (r"wavenumber|cm\^?-1|1/cm|invcm", "wavenumbers; convert them to GHz"),
}


def require_quantities(titles: Sequence[str], columns: Sequence[str]) -> None:
    for pattern, advice in (_WRONG_TITLES[name] for name in columns if name in _WRONG_TITLES):
        for title in titles:
            if re.search(pattern, title):
                raise InputError(f"the column {title!r} holds {advice}")


def column_order(titles: Sequence[str], columns: Sequence[str]) -> list[int]:
    """Where each column is. Those that the titles do not name keep their order."""
    found = _places(titles, columns, _TITLES)
    free = [place for place in range(len(titles)) if place not in found.values()]
    order = [found[name] if name in found else free.pop(0) for name in columns]
    if order != sorted(order) and len(found) < len(_TITLES.keys() & set(columns)):
        raise InputError(
            f"the header is unclear; put the columns in the order {', '.join(columns)}"
        )
    return order


def named_among_more(titles: Sequence[str], columns: Sequence[str], optional: int) -> list[int]:
    """Where each column is, if there are further ones and the titles leave no doubt."""
    found = _places(titles, columns, _TITLES | _AMONG_MORE)
    wanted = columns[: max(len(found), len(columns) - optional)]
    if len(titles) == len(found) or set(found) != set(wanted):
        return []
    if any(re.search(_TITLES[name], title) for name in columns[len(wanted) :] for title in titles):
        return []  # an optional column that is named twice must not be dropped
    return [found[name] for name in wanted]


def _places(
    titles: Sequence[str], columns: Sequence[str], patterns: Mapping[str, str]
) -> dict[str, int]:
    """The columns that exactly one title names."""
    found: dict[str, int] = {}
    for name in (name for name in patterns if name in columns):
        free = (place for place in range(len(titles)) if place not in found.values())
        if len(matches := [i for i in free if re.search(patterns[name], titles[i])]) == 1:
            found[name] = matches[0]
    return found
