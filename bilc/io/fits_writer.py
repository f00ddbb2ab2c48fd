"""HEALPix FITS maps out."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from bilc.io.store import FORMAT_VERSION, atomic_path, package_versions
from bilc.sphere.grid import nside_from_size
from bilc.support.types import Array, Reals


def write_map(
    path: Path,
    columns: Mapping[str, Array],
    *,
    frame: str | None,
    unit: str | None = "uK_CMB",
    keywords: Mapping[str, Any] | None = None,
    images: Mapping[str, Reals] | None = None,
) -> None:
    """Write full-sky RING maps, one named column each, and any named `images` after them."""
    from astropy.io import fits

    table = fits.BinTableHDU.from_columns(
        [
            fits.Column(name, "E" if values.dtype == np.float32 else "D", unit, array=values)
            for name, values in columns.items()
        ]
    )
    table.header.update(
        PIXTYPE="HEALPIX",
        ORDERING="RING",
        NSIDE=nside_from_size(len(table.data)),
        INDXSCHM="IMPLICIT",
        POLCCONV="COSMO",
        CREATOR=f"bilc {package_versions()['bilc']}",
        BILCFMT=FORMAT_VERSION,
        **({"COORDSYS": frame} if frame else {}),
        **(keywords or {}),
    )
    with atomic_path(path) as temporary:
        extra = [fits.ImageHDU(values, name=name) for name, values in (images or {}).items()]
        fits.HDUList([fits.PrimaryHDU(), table, *extra]).writeto(temporary)
