"""Opening FITS files, and choosing among their extensions."""

import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bilc.support.errors import InputError
from bilc.support.paths import InputFile, offer, picked


def is_fits(path: Path) -> bool:
    return bool({".fits", ".fit", ".fts"} & {suffix.lower() for suffix in path.suffixes[-2:]})


@contextmanager
def opened(source: InputFile) -> Iterator[Any]:
    """Yield astropy's list of extensions."""
    from astropy.io import fits

    try:
        with warnings.catch_warnings(action="ignore"), fits.open(source.file) as hdus:
            yield hdus
    # These are how astropy meets a damaged file.
    except (
        TypeError,
        LookupError,
        AttributeError,
        AssertionError,
        zlib.error,
        fits.VerifyError,
    ) as error:
        raise InputError(f"the file is damaged or cut short: {error}") from error


def chosen_hdu(source: InputFile, hdus: Any, candidates: list[int], what: str) -> Any:
    """The user's choice, or the only candidate."""
    names = [hdu.name for hdu in hdus]
    if source.hdu is not None:
        return hdus[picked(source.hdu, names, "hdu")]
    if not candidates:
        raise InputError(f"holds no {what}")
    if len(candidates) > 1:
        raise InputError(
            f"holds several {what}s; {offer('hdu', {i: names[i] for i in candidates})}"
        )
    return hdus[candidates[0]]
