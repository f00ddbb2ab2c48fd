"""Bandpasses, beams and spectra, from tables of two columns."""

from pathlib import Path

import numpy as np

from bilc.core.seds import Bandpass
from bilc.io.tables import read_table
from bilc.support.errors import InputError, reading
from bilc.support.types import Reals

_LOWEST_GHZ, _HIGHEST_GHZ = 0.1, 5000


def read_spectrum(path: Path, name: str = "C_l") -> Reals:
    """A positive function of l, indexed from 0. Gaps between multipoles are interpolated."""
    ell, values = read_table(path, ("l", name))
    with reading(path):
        if not 0 <= ell[0] <= 2 or np.any(ell % 1):
            raise InputError("the first column must be whole multipoles, from 0, 1 or 2")
        if np.any(np.diff(ell) == 0):
            raise InputError(f"l = {ell[np.diff(ell).argmin()]:g} is given twice")
        if not values[ell >= 2][:1].sum() > 0:
            raise InputError(f"{name} must be positive from l = 2")
    used = ell >= min(2, ell[ell <= 2].max())
    return np.interp(np.arange(int(ell[-1]) + 1), ell[used], values[used])


def read_beam(path: Path) -> Reals:
    beam = read_spectrum(path, "b_l")
    if not 0.9 < beam[2] < 1.1:
        raise InputError(f"{path}: b_l is {beam[2]:g} at l = 2; normalise the beam to 1")
    return beam


def read_bandpass(path: Path, channel_ghz: float | None = None) -> Bandpass:
    ghz, transmission = read_table(path, ("GHz", "transmission"))
    with reading(path):
        if not (ghz[0] >= _LOWEST_GHZ and 10 * _LOWEST_GHZ < ghz[-1] <= _HIGHEST_GHZ):
            raise InputError(f"the first column runs from {ghz[0]:g} to {ghz[-1]:g}: not GHz")
        band = Bandpass(ghz, transmission)
        if channel_ghz and not 0.7 < band.centre_ghz / channel_ghz < 1.4:
            raise InputError(f"centred on {band.centre_ghz:.4g} GHz, not near {channel_ghz:g}")
    return band
