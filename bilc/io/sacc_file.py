"""Spectra in SACC files, in BBPower's conventions.

Bands are `NuMap` tracers. A lensing template is a `Map` tracer whose extra column `template_cl`
holds its predicted C_l.
"""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bilc.core.bandpowers import Bandpowers, b_fields, band_places, pair_keys, pairs
from bilc.core.cmb import fiducial_spectra
from bilc.core.instrument import CalibrationErrors, Channel, Kind
from bilc.core.seds import Bandpass
from bilc.io.sacc_e_modes import STATED_TAG, covariance_of, read_e_modes, tag_values
from bilc.support.errors import InputError, reading
from bilc.support.settings import parse
from bilc.support.types import Ints, Reals

TEMPLATE_COLUMN, BEAM_COLUMN = "template_cl", "removed_beam"
_GHZ_PER_UNIT = {"ghz": 1.0, "mhz": 1e-3, "hz": 1e-9}
_MAP_UNITS = {"ukcmb", "mukcmb", "uk", "muk", "none"}  # SACC's default is none
_LAST_WHOLE_ELL = 1024
_NEGLIGIBLE_TAIL = 1e-5
_pair_name = " x ".join


def read_sacc(path: str | Path, bands: Sequence[str] | None = None) -> Bandpowers:
    """The BB spectra of all bands or of those named, with any EE and EB, in any order."""
    path = Path(path)
    with reading(path):
        file = _load(path)
        names, places = _layout(file, bands, path)
        windows = _windows([file.data[place] for place in places.ravel()])
        tracers = [file.tracers[name] for name in names]
        covariance = None
        if file.covariance is not None:
            covariance = covariance_of(file, places)
        spectra = Bandpowers(
            channels=tuple(map(_channel, tracers)),
            keys=pair_keys(b_fields(names)),
            ell=_labels(file, places).mean(axis=0),
            values=_values(file, places),
            windows=windows.reshape(*places.shape, -1),
            covariance=covariance,
            template_cl=_template_cl(tracers, windows.shape[-1] - 1),
            source=str(path),
        )
        if any(str(getattr(one, "map_unit", None)).lower() == "none" for one in tracers):
            _require_microkelvin(spectra)
        autos = places[np.diag(spectra.rows(b_fields(names)))]
        with_e, stated = read_e_modes(file, spectra, places), tag_values(file, autos, STATED_TAG)
        return replace(spectra, with_e=with_e, stated_noise=stated)


def _require_microkelvin(spectra: Bandpowers) -> None:
    """In mK or K, even the brightest band and its errors would lie far below the lensing BB."""
    variance = 0 if spectra.covariance is None else spectra.covariance.diagonal().max()
    cl = fiducial_spectra().lensing_bb[: spectra.windows.shape[-1]]
    lensing = np.abs(spectra.windows[..., : cl.size] @ cl).max()
    if 0 < max(np.abs(spectra.values).max(), variance**0.5) < 0.02 * lensing:
        raise InputError("it states no map_unit, and is too faint for uK_CMB; convert it to that")


def read_matching(path: Path, data: Bandpowers) -> Reals:
    """The values in `path` for the pairs and bins of `data`. Windows are not needed."""
    with reading(path):
        file = _load(path)
        places = _layout(file, data.names, path)[1]
        offsets = np.abs(_labels(file, places).mean(axis=0) - data.ell[:, None])
        if offsets.min(axis=1).max() > 0.5:
            absent = data.ell[offsets.min(axis=1).argmax()]
            raise InputError(f"there is no bin at l = {absent:g}, as there is in {data.source}")
        return _values(file, places[:, offsets.argmin(axis=1)])


def _load(path: Path) -> Any:
    import h5py
    import sacc

    path.open("rb").close()
    try:
        with warnings.catch_warnings(action="ignore"):
            load = sacc.Sacc.load_hdf5 if h5py.is_hdf5(path) else sacc.Sacc.load_fits
            return load(str(path))
    except Exception as error:  # sacc passes on whatever a damaged table raises
        raise InputError(f"cannot be read as a SACC file: {error}") from error


def _layout(file: Any, bands: Sequence[str] | None, path: Path) -> tuple[list[str], Ints]:
    """The channels, and the (n_pair, n_bin) places of their BB points in the file."""
    found = defaultdict(list)
    for place, point in enumerate(file.data):
        if point.data_type == "cl_bb":
            if "ell" not in point.tags:
                raise InputError(f"the spectrum {_pair_name(point.tracers)} has no ell")
            found[tuple(point.tracers)].append(place)
    if not found:
        raise InputError("there are no cl_bb spectra")
    present = [name for name in file.tracers if any(name in pair for pair in found)]
    present.sort(key=lambda name: not hasattr(file.tracers[name], "nu"))  # templates go last
    names = [present[place] for place in band_places(present, bands, path)]
    rows: list[list[int]] = []
    for a, b in zip(*pairs(len(names))):
        pair = names[a], names[b]
        row = found.get(pair) or found.get(pair[::-1])
        if not row:
            raise InputError(f"the BB spectrum {_pair_name(pair)} is missing")
        if rows and len(row) != len(rows[0]):
            raise InputError(
                f"{_pair_name(pair)} has {len(row)} bins, but {_pair_name(names[:1] * 2)} has "
                f"{len(rows[0])}; all pairs must share their bins"
            )
        rows.append(sorted(row, key=lambda place: file.data[place].tags["ell"]))
    return names, np.array(rows)


def _labels(file: Any, places: Ints) -> Reals:
    return np.array([[file.data[place].tags["ell"] for place in row] for row in places], float)


def _values(file: Any, places: Ints) -> Reals:
    with warnings.catch_warnings(action="ignore"):  # astropy masks NaN
        values = np.array([[file.data[place].value for place in row] for row in places], float)
    if not np.isfinite(values).all():
        point = file.data[places[~np.isfinite(values)][0]]
        raise InputError(f"{_pair_name(point.tracers)} is not finite at l = {point.tags['ell']:g}")
    return values


def _windows(points: list[Any]) -> Reals:
    """One row for each point, from l = 0."""
    for point in points:
        if not hasattr(point.tags.get("window"), "weight") or "window_ind" not in point.tags:
            raise InputError(f"the spectrum {_pair_name(point.tracers)} has no bandpower window")
    rows = np.zeros((len(points), int(max(p.tags["window"].values.max() for p in points)) + 1))
    for row, point in zip(rows, points):
        window = point.tags["window"]
        weight = window.weight[:, point.tags["window_ind"]]
        if np.any(np.diff(window.values) != 1) or window.values[0] < 0:
            raise InputError(f"the window of {_pair_name(point.tracers)} skips multipoles")
        if not (np.isfinite(weight).all() and weight.any()):
            raise InputError(f"a window of {_pair_name(point.tracers)} is empty or not finite")
        row[window.values.astype(int)] = weight
    return _without_far_tails(rows)


def _without_far_tails(windows: Reals) -> Reals:
    """Windows often run to 3 Nside - 1, far beyond any multipole that counts in them."""
    ell = np.maximum(np.arange(windows.shape[-1]), 1)
    shares = np.abs(windows) * np.minimum(300 / ell, 1) ** 2  # no BB falls more slowly
    beyond = 1 - np.cumsum(shares, axis=-1) / shares.sum(axis=-1, keepdims=True)
    last = int(np.argmax(beyond.max(axis=0) < _NEGLIGIBLE_TAIL))
    return windows[:, : max(last, _LAST_WHOLE_ELL) + 1]


def _channel(tracer: Any) -> Channel:
    unit = str(getattr(tracer, "map_unit", None) or "uK_CMB")
    if unit.lower().replace("_", "").replace(" ", "") not in _MAP_UNITS:
        raise InputError(f"tracer {tracer.name} is in {unit}; convert the spectra to uK_CMB")
    if not hasattr(tracer, "nu"):
        if TEMPLATE_COLUMN not in (getattr(tracer, "beam_extra", None) or {}):
            raise InputError(
                f"tracer {tracer.name} has neither a bandpass nor a `{TEMPLATE_COLUMN}` column; "
                "leave it out with `bands`"
            )
        return Channel(tracer.name, None, kind=Kind.TEMPLATE)
    if str(tracer.nu_unit).lower() not in _GHZ_PER_UNIT:
        raise InputError(f"tracer {tracer.name} has frequencies in {tracer.nu_unit}, not GHz")
    ghz = np.asarray(tracer.nu, float) * _GHZ_PER_UNIT[str(tracer.nu_unit).lower()]
    order = np.argsort(ghz)
    try:
        band = Bandpass(ghz[order], np.asarray(tracer.bandpass, float)[order])
        given = {key.lower(): value for key, value in tracer.metadata.items()}
        errors = {key: given[key] for key in CalibrationErrors.model_fields if key in given}
        stated: dict[str, Any] = parse(CalibrationErrors, errors, "its errors").stated_errors()
        return Channel(tracer.name, band, beam_table=_beam(tracer), **stated)
    except InputError as error:
        raise InputError(f"tracer {tracer.name}: {error}") from error


def _beam(tracer: Any) -> Reals | None:
    """The beam that was divided out, if the file says. Many files give ones in its place."""
    beam, ell = (tracer.beam_extra or {}).get(BEAM_COLUMN, tracer.beam), np.asarray(tracer.ell)
    if ell.size < 3 or np.any(np.diff(ell) <= 0) or not np.all(beam[:3] > 0) or np.ptp(beam) == 0:
        return None
    return np.interp(np.arange(int(ell[-1]) + 1), ell, beam)


def _template_cl(tracers: list[Any], lmax: int) -> Reals | None:
    templates = [tracer for tracer in tracers if not hasattr(tracer, "nu")]
    if not templates:
        return None
    if len(templates) > 1:
        raise InputError("there are several lensing templates; choose one with `bands`")
    (template,) = templates
    if template.ell.max() < lmax:
        raise InputError(f"the spectrum of {template.name} ends before its windows, at l = {lmax}")
    return np.interp(np.arange(lmax + 1), template.ell, template.beam_extra[TEMPLATE_COLUMN])
