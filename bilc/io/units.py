"""Units, as headers and titles spell them."""

import re
from typing import Any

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


def is_blank(unit: object) -> bool:
    return _squeezed(str(unit)) in ("", "unknown", "none", "na")


def agree(in_header: str | None, declared: str) -> bool:
    """Whether both can be true. A bare K, mK or uK suits either kind of temperature."""
    if is_blank(in_header):
        return True
    one, other = (_TEMPERATURE.fullmatch(_squeezed(str(unit))) for unit in (in_header, declared))
    if one and other:
        opposed = (one[2] and other[3]) or (one[3] and other[2])
        return _PREFIXES[one[1]] == _PREFIXES[other[1]] and not opposed
    one, other = (_RADIANCE.fullmatch(_squeezed(str(unit))) for unit in (in_header, declared))
    return bool(one and other and one[1] == other[1])


def to_uk_cmb(in_header: str | None, declared: str | None, band: Bandpass | None) -> float:
    """The factor from a map's unit to uK_CMB.

    The header has the last word. `declared` stands in where it is silent, and says whether a
    bare K, mK or uK is CMB or Rayleigh-Jeans temperature.
    """
    unit = declared if is_blank(in_header) else str(in_header)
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


_WORDS = {
    **{f"{prefix.lower()}hz": f"{prefix}Hz" for prefix in ("k", "M", "G", "T", "")},
    **{f"{prefix}k": f"{factor:g} uK" for prefix, factor in _PREFIXES.items()},
    **dict.fromkeys(("arcminutes", "arcmin", "amin"), "arcmin"),
    **dict.fromkeys(("arcseconds", "arcsec"), "arcsec"),
    **dict.fromkeys(("degrees", "degree", "deg"), "deg"),
    **dict.fromkeys(("radians", "rad"), "rad"),
    **dict.fromkeys(("invcm", "icm"), "1/cm"),
    **dict.fromkeys(("um", "microns", "micron"), "um"),
    # These convert to nothing that bilc wants, and must not pass for remarks.
    **dict.fromkeys(("rj", "jy", "mjy", "kjy"), "Jy"),
    **dict.fromkeys(("sqrt", "rts"), "s(1/2)"),
    **{"db": "dB", "mm": "mm", "sr": "sr", "cmb": ""},
}
_FACTOR = re.compile(rf"({'|'.join(sorted(_WORDS, key=len, reverse=True))})(2?)")


def unit_in_words(title: str) -> Any:
    """The astropy unit that a title such as `depth_nK_deg` or `FWHM [arcsec]` states, or None."""
    import astropy.units as u

    text = title.casefold().replace("\N{GREEK SMALL LETTER MU}", "u").replace("'", " arcmin")
    text = re.sub(r"\^|\*\*|[{}$\\]", "", text).replace("\N{SUPERSCRIPT TWO}", "2")
    text = re.sub(r"cm-1|1/cm", " invcm ", text.replace("\N{DEGREE SIGN}", " deg"))
    unit: Any = None
    for word in re.findall(r"[a-z0-9]+", text):
        if not _FACTOR.sub("", word):
            for name, squared in _FACTOR.findall(word):
                unit = (u.one if unit is None else unit) * u.Unit(_WORDS[name]) ** (
                    2 if squared else 1
                )
    if re.search(r"\)2", text) and unit is not None:
        unit = unit**2
    if unit is None and "wavenumber" in text:
        return u.Unit("1/cm")
    return None if unit == u.one else unit
