"""Transfer functions: tables of the power that is kept, and SOOPERCOOL's matrices."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import model_validator

from bilc.core.filtering import Filter
from bilc.io.curves import read_transfer
from bilc.io.store import save_arrays
from bilc.support.errors import InputError, reading
from bilc.support.paths import InputFile, InputPath, locate
from bilc.support.types import Array, Reals

_POLARISATION = slice(5, 9)  # EE, EB, BE and BB, after the spectra with T
_CENTRES = ("ell", "ells", "lb", "bin_center", "ell_eff")


class TransferFile(InputFile):
    """SOOPERCOOL keeps its bins in another file, which `binning` names."""

    binning: InputPath | None = None

    @model_validator(mode="before")
    @classmethod
    def _binning_beside(cls, data: Any) -> Any:
        """It may be left out where SOOPERCOOL's folders hold only one that fits."""
        given = data if isinstance(data, dict) else {"file": data}
        if isinstance(data, InputFile) or "binning" in given or "file" not in given:
            return data
        path = locate(given["file"])
        if path.suffix != ".npz" or _centres(arrays := _arrays(path)) is not None:
            return data
        nearby = [*path.parent.glob("*bin*.npz"), *path.parent.parent.glob("binning/*.npz")]
        count = np.shape(arrays.get("full_tf", ()))[-1:]
        fitting = {
            one.resolve() for one in nearby if np.asarray(_centres(_arrays(one))).shape == count
        }
        return given | {"binning": fitting.pop()} if len(fitting) == 1 else data


def read_filter(source: TransferFile) -> Filter:
    if source.file.suffix != ".npz":
        return Filter.isotropic(*read_transfer(source))
    with reading(source):
        source.allow("binning")
        arrays = _arrays(source.file)
        matrix = np.asarray(arrays.get("full_tf", ()), float)
        if matrix.ndim != 3 or matrix.shape[:2] != (9, 9) or matrix.shape[2] < 2:
            raise InputError("expected the array full_tf, of shape (9, 9, n_bin)")
        ell = _centres(_arrays(source.binning) if source.binning else arrays)
        if ell is None:
            raise InputError(
                "it does not say where its bins lie; name SOOPERCOOL's file of them with "
                "{file: ..., binning: ...}"
            )
        if ell.shape != matrix.shape[2:] or np.any(np.diff(ell) <= 0):
            raise InputError(
                f"it has {matrix.shape[2]} bins, but {ell.size} increasing ones are listed"
            )
        matrix = np.moveaxis(matrix[_POLARISATION, _POLARISATION], -1, 0)
        known = np.isfinite(matrix).all(axis=(1, 2))  # bins below l = 2 hold no power
        if known.sum() < 2 or not 0.01 < matrix[known, 3, 3].max() < 1.5:
            raise InputError("its BB to BB entries must be shares of the power, from 0 to 1")
    return Filter(ell[known], matrix[known])


def write_filter(path: Path, found: Filter) -> None:
    """In SOOPERCOOL's layout, with the bins' centres as `ell`."""
    full = np.zeros((9, 9, found.ell.size))
    full[_POLARISATION, _POLARISATION] = np.moveaxis(found.matrix, 0, -1)
    save_arrays(path, "transfer function", {"full_tf": full, "ell": found.ell}, {})


def _arrays(path: Path) -> dict[str, Array]:
    with reading(path):
        try:
            with path.open("rb") as stream, np.lib.npyio.NpzFile(stream) as file:
                return {
                    name: file[name]
                    for name in file
                    if name in ("full_tf", "bin_low", "bin_high", *_CENTRES)
                }
        except zipfile.BadZipFile as error:
            raise InputError(f"not an .npz file: {error}") from error


def _centres(arrays: dict[str, Array]) -> Reals | None:
    if "bin_low" in arrays and "bin_high" in arrays:
        return (arrays["bin_low"] + arrays["bin_high"]) / 2
    return next((np.asarray(arrays[name], float) for name in _CENTRES if name in arrays), None)
