"""The BB spectra of a release in CosmoMC's `.dataset` format, such as BICEP/Keck's."""

import re
import warnings
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from bilc.core.bandpowers import Bandpowers, Measurement, b_fields, band_places, pair_keys, pairs
from bilc.core.instrument import Channel
from bilc.io.curves import read_bandpass
from bilc.support.errors import InputError, reading
from bilc.support.paths import note_input
from bilc.support.types import Ints, Reals

_UNSUPPORTED = ("linear_correction_fiducial_file", "bin_window_fix_cl_file")


def is_dataset(path: Path) -> bool:
    return path.suffix.lower() == ".dataset"


class Release:
    """The keys of a `.dataset` file. Its tables are read only by `spectra`."""

    def __init__(self, path: Path) -> None:
        from getdist.inifile import IniError, IniFile

        self.path = path
        with reading(path):
            try:
                self._keys = IniFile(str(note_input(path))).params
            except IniError as error:
                raise InputError(str(error)) from error
            form = self._text("like_approx", "gaussian")
            if form.lower() not in ("hl", "gaussian") or not self._flag("binned", True):
                raise InputError("bilc reads binned releases whose like_approx is HL or gaussian")
            for key in self._keys.keys() & set(_UNSUPPORTED):
                raise InputError(f"bilc cannot apply its {key}")
            self.form = form.lower()
            self._n_bin = int(self._text("nbins"))
            first, last = int(self._text("use_min", "1")), int(self._text("use_max", "nbins"))
            if not 1 <= first <= last <= self._n_bin <= 10_000:
                raise InputError(f"bins {first} to {last} are not among its {self._n_bin}")
            self._bins = np.arange(first - 1, last)

    def _text(self, key: str, default: str | None = None) -> str:
        """A `default` that names a key stands for its value."""
        if value := self._keys.get(key) or self._keys.get(default, default):
            return str(value)
        raise InputError(f"the key {key} is missing")

    def _flag(self, key: str, default: bool = False) -> bool:
        value = self._text(key, "T" if default else "F")
        if value[0].upper() not in "TF":
            raise InputError(f"{key} must be T or F, not {value!r}")
        return value[0].upper() == "T"

    def _file(self, key: str) -> Path:
        return note_input(self.path.parent / self._text(key))

    def _window_file(self, place: Any) -> Path:
        return Path(re.sub("%[udi]", str(place + 1), str(self._file("bin_window_files"))))

    def content(self) -> list:
        """All that `spectra` depends on, for a fingerprint."""
        with reading(self.path):
            named = [self.path.parent / value for value in self._keys.values() if len(value) < 200]
            return [self._keys, *filter(Path.is_file, named), *map(self._window_file, self._bins)]

    def spectra(self, bands: Sequence[str] | None = None, form: str | None = None) -> Measurement:
        """Of the named `bands`, or of those that the release itself uses."""
        with reading(self.path):
            maps = self._b_maps(bands)
            names = list(maps.values())
            wanted = [(names[a], names[b]) for a, b in zip(*pairs(len(names)))]
            values = self._table("cl_hat", wanted)
            noise, fiducial = np.zeros((2, *values.shape))
            if (form or self.form) == "hl" or self._flag("cl_hat_includes_noise"):
                noise = self._table("cl_noise", wanted)
            if (form or self.form) == "hl":
                fiducial = self._table("cl_fiducial", wanted)
                fiducial -= noise * self._flag("cl_fiducial_includes_noise")
            values -= noise * self._flag("cl_hat_includes_noise")
            windows, ell = self._windows(wanted)
            channels = tuple(
                Channel(band, read_bandpass(self._file(f"bandpass[{name}]")))
                for band, name in maps.items()
            )
            keys, covariance = pair_keys(b_fields(list(maps))), self._covariance(wanted)
        data = Bandpowers(channels, keys, ell, values, windows, covariance, source=str(self.path))
        return Measurement(data, noise, fiducial)

    def _b_maps(self, bands: Sequence[str] | None) -> dict[str, str]:
        """Each band's name, and that of its B map."""
        names, fields = self._text("map_names").split(), self._text("map_fields").split()
        if len(names) != len(fields):
            raise InputError(f"there are {len(names)} map_names, but {len(fields)} map_fields")
        maps = {name.removesuffix("_B"): name for name, f in zip(names, fields) if f == "B"}
        if bands is None:
            used = self._text("maps_use", "map_names").split()
            for name in set(used) - set(names):
                raise InputError(f"maps_use names {name}, which is not among map_names")
            bands = [band for band, name in maps.items() if name in used]
        if not bands:
            raise InputError("it uses no B map")
        return dict(
            list(maps.items())[place] for place in band_places(list(maps), bands, self.path)
        )

    def _table(self, stem: str, wanted: list[tuple[str, str]]) -> Reals:
        """(n_pair, n_bin)."""
        path = self._file(f"{stem}_file")
        with reading(path):
            order = self._keys.get(f"{stem}_order", "").split()
            if not order:
                lines = filter(str.strip, path.read_text("utf-8-sig").splitlines())
                comments = ["", *takewhile(lambda line: line.startswith("#"), lines)]
                order = comments[-1].lstrip("#").split()[1:]
            table = _numbers(path, 1 + len(order))
            rows = [np.flatnonzero(table[:, 0] == place + 1) for place in self._bins]
            for place, found in zip(self._bins, rows):
                if found.size != 1:
                    raise InputError(f"it has {found.size} rows for bin {place + 1}")
            return table[np.concatenate(rows)][:, 1 + _places(order, wanted)].T

    def _windows(self, wanted: list[tuple[str, str]]) -> tuple[Reals, Reals]:
        """Windows that act on C_l, where the files' act on D_l, and the bins' mean multipoles."""
        into = self._text("bin_window_out_order", "bin_window_in_order").split()
        order = self._text("bin_window_in_order").split()
        lmin, lmax = int(self._text("cl_lmin")), int(self._text("cl_lmax"))
        if len(into) != len(order) or not 0 <= lmin < lmax <= 100_000:
            raise InputError("its windows' orders differ in length, or cl_lmax is out of range")
        places = _places(order, wanted, among=into)
        fed = [i for i, name in enumerate(into) if name in {f"{a}x{b}" for a, b in wanted}]
        windows = np.zeros((len(wanted), self._bins.size, lmax + 1))
        for column, path in enumerate(map(self._window_file, self._bins)):
            with reading(path):
                table = _numbers(path, 1 + len(order))
                table = table[(table[:, 0] >= lmin) & (table[:, 0] <= lmax)]
                if np.any(np.diff(table[:, 0]) != 1) or not table[:, 1 + places].any(axis=0).all():
                    raise InputError("a window skips multipoles, or is empty")
                if table[:, 1:][:, np.setdiff1d(fed, places).astype(int)].any():
                    raise InputError("its windows mix other spectra into BB, which bilc cannot")
                windows[:, column, table[:, 0].astype(int)] = table[:, 1 + places].T
        ell = np.arange(lmax + 1)
        labels = (windows @ ell).sum(axis=0) / windows.sum(axis=(0, 2))
        return windows * ell * (ell + 1) / (2 * np.pi), labels

    def _covariance(self, wanted: list[tuple[str, str]]) -> Reals:
        order, path = self._text("covmat_cl").split(), self._file("covmat_fiducial")
        places = (_places(order, wanted)[:, None] + len(order) * self._bins).ravel()
        with reading(path):
            matrix = _numbers(path, len(order) * self._n_bin)
            if len(matrix) != matrix.shape[1]:
                raise InputError(f"it has {len(matrix)} rows, not {matrix.shape[1]}")
        return float(self._text("covmat_scale", "1")) * matrix[np.ix_(places, places)]


def _places(
    order: list[str], wanted: list[tuple[str, str]], among: list[str] | None = None
) -> Ints:
    """Where each pair of maps stands in `order`, and also in `among`."""
    known = {name: i for i, name in enumerate(order) if among is None or among[i] == name}
    found = [known.get(f"{a}x{b}", known.get(f"{b}x{a}")) for a, b in wanted]
    if None in found:
        raise InputError(f"the spectrum {'x'.join(wanted[found.index(None)])} is missing")
    return np.array(found)


def _numbers(path: Path, columns: int) -> Reals:
    with warnings.catch_warnings(action="ignore"):  # of an empty file
        table = np.loadtxt(path, ndmin=2, encoding="utf-8-sig")
    if table.shape[1] != columns or not np.isfinite(table).all():
        raise InputError(f"expected {columns} columns of finite numbers, not {table.shape[1]}")
    return table
