"""Map units, as headers spell them."""

import re

from bilc.core.seds import Bandpass
from bilc.support.errors import InputError

_PREFIXES = {"": 1e6, "m": 1e3, "milli": 1e3, "u": 1.0, "mu": 1.0, "micro": 1.0, "n": 1e-3}
_TEMPERATURE = re.compile(
    rf"({'|'.join(_PREFIXES)})k(?:elvin)?"
    r"(?:(cmb|thermo(?:dynamic)?|td)|(rj|rayleighjeans|ant(?:enna)?|b(?:rightness)?))?"
)
_RADIANCE = re.compile(r"(m|k|)jy(?:sr1?|persr|steradian)")


def _squeezed(unit: str) -> str:
    plain = unit.casefold().replace("\N{GREEK SMALL LETTER MU}", "u")
    return re.sub(r"mathrm|\\rm|[^a-z0-9]", "", plain)


def is_blank(unit: str | None) -> bool:
    return _squeezed(unit or "") in ("", "unknown", "none")


def to_uk_cmb(in_header: str | None, declared: str | None, band: Bandpass | None) -> float:
    """The factor from a map's unit to uK_CMB.

    The header has the last word. `declared` stands in where it is silent, and says whether a
    bare K, mK or uK is CMB or Rayleigh-Jeans temperature.
    """
    unit = declared if is_blank(in_header) else in_header
    if unit is None:
        raise InputError("the header gives no units; add `units: uK_CMB` or the like")
    if temperature := _TEMPERATURE.fullmatch(_squeezed(unit)):
        prefix, is_cmb, is_rj = temperature.groups()
        if not (is_cmb or is_rj):
            hint = _TEMPERATURE.fullmatch(_squeezed(declared or ""))
            if not hint or _PREFIXES[hint[1]] != _PREFIXES[prefix] or not (hint[2] or hint[3]):
                raise InputError(
                    f"the units {unit!r} may be CMB or Rayleigh-Jeans temperature; "
                    f"add `units: {unit}_CMB` or `units: {unit}_RJ`"
                )
            is_cmb = hint[2]
        return _PREFIXES[prefix] * (1 if is_cmb else float(_needed(band, unit).weights.sum()))
    if (radiance := _RADIANCE.fullmatch(_squeezed(unit))) and "mJy" not in unit:
        return {"m": 1, "k": 1e-3, "": 1e-6}[radiance[1]] * _needed(band, unit).uk_cmb_per_mjy_sr
    raise InputError(f"unknown units {unit!r}; use K, mK or uK with _CMB or _RJ, or MJy/sr")


def _needed(band: Bandpass | None, unit: str) -> Bandpass:
    if band is None:
        raise InputError(f"converting from {unit!r} needs a frequency")
    return band
