"""Bandpasses, beams and spectra, from tables."""

import re

import numpy as np

from bilc.core.cmb import BModeSpectra, fiducial_spectra
from bilc.core.seds import Bandpass, cmb_sed, dust_sed, sync_sed
from bilc.io.tables import Table, read_table
from bilc.support.errors import InputError, reading
from bilc.support.paths import Source, as_file, offer, picked
from bilc.support.types import Reals

_ELL = r"^\W*(l|ell|multipoles?)\W*$"
_FREQUENCY = r"freq|ghz|wavenumber|wavelength|^\W*nu\b"
_D_ELL = r"\bd_?(l|ell)(\b|_)|l\s*\*?\s*\((l|ell)\s*\+\s*1\)"
_ERROR = r"err|unc|sig|std|flag|eigen"
# What is wanted among several columns, for spin 0 and 2. The first pattern to match decides.
_BEAM = {0: ("temp", r"(^|[^a-z])tt?\W*$"), 2: (r"(^|[^a-z])bb?\W*$|curl", r"pol")}
_NOISE = {0: (r"tt|temp",), 2: (r"bb",)}
_LOWEST_GHZ, _HIGHEST_GHZ = 1, 5000
_GHZ_PER_WAVENUMBER = 29.9792458
_NEGLIGIBLE_TAIL = 1e-6
_LAST_ELL = 100_000
_LATEST_BEAM, _LATEST_NOISE = 10, 100  # the multipoles by which their tables must start
_POWER = "uK2 sr"


def read_spectrum(source: Source) -> Reals:
    """A C_l in uK^2 from l = 0, which is positive at l = 2 and nowhere negative."""
    with reading(source):
        ell, cl = _from_two(*_multipole_curve(source, _POWER, r"^c_?(l|ell)\b"), 2)
        _require_positive(ell[:1], cl[:1], "C_l")
        _require_positive(ell, cl + 1e-6 * cl.max(), "C_l")
    return np.interp(np.arange(ell[-1] + 1), ell, cl)


def read_binned_spectrum(source: Source, lmax: int) -> Reals:
    """A C_l of any sign and unit from l = 0 to `lmax`, with NaN outside the table."""
    with reading(source):
        ell, cl = _multipole_curve(source, None, r"^c_?(l|ell)\b")
    return np.interp(np.arange(lmax + 1), ell, cl, left=np.nan, right=np.nan)


def read_noise(source: Source, spin: int = 2) -> Reals:
    """N_l in uK^2 sr from l = 0. Below the table it goes on as the power law that starts it."""
    with reading(source):
        ell, noise = _multipole_curve(source, _POWER, *_NOISE[spin], r"^(n_?(l|ell)|noise)\b")
        given = np.flatnonzero((noise != 0) & (ell >= 2))  # zeros pad a table at its ends
        kept = slice(None)
        if given.size:
            kept = slice(given[0] if np.any(noise[: given[0]] <= 0) else 0, given[-1] + 1)
        ell, noise = _from_two(ell[kept], noise[kept], _LATEST_NOISE)
        _require_positive(ell, noise, "N_l")
    every = np.maximum(np.arange(ell[-1] + 1), 2)
    slope = np.log(np.interp(1.5 * ell[0], ell, noise) / noise[0]) / np.log(1.5)
    return np.interp(every, ell, noise) * np.minimum(every / ell[0], 1) ** min(slope, 0)


def read_beam(source: Source, spin: int = 2) -> Reals:
    """b_l from l = 0, as it stands: it is 1 wherever the maps were calibrated."""
    with reading(source):
        curve = _multipole_curve(source, "", *_BEAM[spin], r"^(b_?(l|ell)|beam|nominal)$")
        ell, beam = _from_two(*curve, _LATEST_BEAM)
        if not 0.5 < beam[0] < 2:
            raise InputError(
                f"b_l is {beam[0]:g} at l = {ell[0]:g}; normalise the beam to 1 where the maps "
                "were calibrated"
            )
    return np.interp(np.arange(ell[-1] + 1), ell, beam)


def read_transfer(source: Source) -> tuple[Reals, Reals]:
    """Multipoles, which may be the centres of bins, and the share of the power kept at each."""
    with reading(source):
        ell, kept = _multipole_curve(source, "", *_BEAM[2], "bb", "transfer|kept")
        if ell.size < 2 or ell[0] < 0 or kept.min() < -0.05 or not 0.01 < kept.max() < 1.5:
            raise InputError("expected rows of l and the share of the power kept, from 0 to 1")
    return ell, kept


def read_bandpass(source: Source, channel_ghz: float | None = None) -> Bandpass:
    """Without the tails that add nothing to the CMB, dust or synchrotron."""
    with reading(source):
        table = _curves(source, "trans|resp|weight")
        first = (table.named(_FREQUENCY) or [0])[0]
        others = _others(table, first)
        if len(others) == 2 and not any(table.titles) and _holds_errors(table):
            others = [1]
        place = _value_column(source, table, first, others, "trans|resp|weight")
        ghz, transmission = _sorted(table.numbers(first, "GHz"), table.numbers(place, ""))
        ghz, transmission = _distinct(ghz, transmission, "the frequency")
        usable = (ghz != 0) & np.isfinite(ghz)
        band = Bandpass(ghz[usable], transmission[usable]) if usable.any() else Bandpass(ghz, ghz)
        if channel_ghz and _is_near(band.centre_ghz * _GHZ_PER_WAVENUMBER, channel_ghz):
            band = Bandpass(band.ghz * _GHZ_PER_WAVENUMBER, band.transmission)
        if not _LOWEST_GHZ <= band.centre_ghz <= _HIGHEST_GHZ:
            raise InputError(f"the frequencies run from {ghz[0]:g} to {ghz[-1]:g}: not GHz")
        band = _without_tails(band)
        if channel_ghz and not _is_near(band.centre_ghz, channel_ghz):
            raise InputError(f"centred on {band.centre_ghz:.4g} GHz, not near {channel_ghz:g}")
    return band


def read_b_mode_spectra(source: Source) -> BModeSpectra:
    """A table of l, tensors at r = 1 and lensing, in uK^2. Lensing's shape tells D_l from C_l."""
    with reading(source):
        as_file(source).allow("hdu")
        table = read_table(as_file(source), "tens")
        named = [table.named(pattern) for pattern in (_ELL, "tens", "lens")]
        places = [found[0] for found in named if len(found) == 1]
        if len(set(places)) < 3:
            if len(table.titles) != 3 or any(f and f != [i] for i, f in enumerate(named)):
                raise InputError("expected three columns: l, tensor C_l and lensing C_l")
            places = [0, 1, 2]
        ell, *spectra = _sorted(*map(table.numbers, places, (None, _POWER, _POWER)))
        if ell[0] not in (0, 1, 2) or np.any(np.diff(ell) != 1) or ell[-1] < 8:
            raise InputError("l must rise in steps of 1 from 0, 1 or 2, to 8 or more")
        cl = np.pad(spectra, ((0, 0), (int(ell[0]), 0)))
        _require_positive(np.arange(2.0, cl.shape[1]), cl[:, 2:].min(axis=0) + 1e-12, "C_l")
        return BModeSpectra(*_as_cl(cl))


def _as_cl(spectra: Reals) -> Reals:
    ell = np.arange(2, min(spectra.shape[1], 60))
    row = int(spectra[1, ell].all())  # tensors will do if the table has no lensing
    usual = (fiducial_spectra().tensor_bb, fiducial_spectra().lensing_bb)[row][ell]
    every = np.arange(spectra.shape[1])
    for factor in (1, 2 * np.pi / np.maximum(every * (every + 1), 1)):
        ratio = (spectra * factor)[row, ell] / usual
        if ratio.min() > 0.003 and ratio.max() < min(10, 8 * ratio.min()):
            return spectra * factor
    raise InputError(
        f"the {('tensor', 'lensing')[row]} spectrum is {spectra[row, 8]:.3g} at l = 8, which suits "
        "neither C_l nor D_l in uK^2; the columns are l, tensors at r = 1 and lensing"
    )


def _curves(source: Source, suits: str) -> Table:
    as_file(source).allow("column", "hdu")
    return read_table(as_file(source), suits)


def _multipole_curve(source: Source, unit: str | None, *wanted: str) -> tuple[Reals, Reals]:
    table = _curves(source, r"nominal|temp|beam|\b(l|ell|b)\b")
    # HEALPix's FITS tables have a row for every multipole from 0, and no column of them.
    first = next(iter(table.named(_ELL)), None if table.is_fits else 0)
    if first is not None and len(table.titles) == 1:
        raise InputError(f"{table.places[0]} has 1 values; give l in a column of its own")
    place = _value_column(source, table, first, _others(table, first), *wanted)
    if re.search(_D_ELL, table.titles[place].lower()):
        raise InputError(
            f"the column {table.titles[place]!r} holds D_l; multiply it by 2 pi / (l (l + 1))"
        )
    values = table.numbers(place, unit)
    ell = np.arange(values.size, dtype=float) if first is None else table.numbers(first)
    ell, values = _sorted(ell, values)
    return _distinct(ell, values, "l =")


def _others(table: Table, first: int | None) -> list[int]:
    others = [place for place in range(len(table.titles)) if place != first]
    return [place for place in others if place not in table.named(_ERROR)] or others


def _value_column(
    source: Source, table: Table, first: int | None, others: list[int], *wanted: str
) -> int:
    if (choice := as_file(source).column) is not None:
        if (place := picked(choice, table.titles, "column")) == first:
            raise InputError(f"column {choice!r} holds the multipoles or the frequencies")
        return place
    if not others:
        raise InputError(f"{table.places[0]} has 1 values, not 2")
    found = table.named(*wanted, among=others) or others
    if len(found) > 1:
        names = {place: table.titles[place] for place in others}
        raise InputError(f"holds several curves; {offer('column', names)}")
    return found[0]


def _holds_errors(table: Table) -> bool:
    """A third column is small and never negative if it holds errors. Another band lies apart."""
    transmission, third = table.numbers(1), table.numbers(2)
    inside = transmission > 0.3 * transmission.max()
    small = inside.any() and third.min() >= 0 and third.max() < 0.3 * transmission.max()
    return bool(small and third.max() <= 3 * third[inside].max())


def _sorted(*columns: Reals) -> Reals:
    """By the first column, without rows that are repeated whole."""
    return np.unique(np.array(columns), axis=1)


def _distinct(x: Reals, y: Reals, name: str) -> tuple[Reals, Reals]:
    if np.any(np.diff(x) == 0):
        raise InputError(f"{name} {x[np.diff(x).argmin()]:g} is given twice")
    return x, y


def _from_two(ell: Reals, values: Reals, latest: int) -> tuple[Reals, Reals]:
    """The curve from l = 2 on, where polarisation starts."""
    if not 0 <= ell[0] <= latest or np.any(ell % 1) or not 2 <= ell[-1] <= _LAST_ELL:
        raise InputError(
            f"the multipoles must be whole, start by l = {latest} and end by {_LAST_ELL}, "
            f"but run from {ell[0]:g} to {ell[-1]:g}"
        )
    kept = np.union1d(ell[ell >= 2], max(ell[0], 2))
    return kept, np.interp(kept, ell, values)


def _require_positive(ell: Reals, values: Reals, name: str) -> None:
    if np.any(values <= 0):
        raise InputError(f"{name} must be positive, but is not at l = {ell[values <= 0][0]:g}")


def _is_near(ghz: float, channel_ghz: float) -> bool:
    return 0.7 < ghz / channel_ghz < 1.4


def _without_tails(band: Bandpass) -> Bandpass:
    inside = band.ghz <= 4 * _HIGHEST_GHZ
    ghz, transmission = band.ghz[inside], band.transmission[inside]
    seds = np.array([cmb_sed(ghz), dust_sed(ghz, 1.6, 20), sync_sed(ghz, -3)])
    shares = np.cumsum(np.abs(Bandpass(ghz, transmission).weights * seds), axis=1)
    shares /= shares[:, -1:]
    first = np.argmax(shares.max(axis=0) > _NEGLIGIBLE_TAIL)
    last = np.argmax(shares.min(axis=0) > 1 - _NEGLIGIBLE_TAIL)
    kept = slice(max(first - 1, 0), last + 2)
    return Bandpass(ghz[kept], transmission[kept])
