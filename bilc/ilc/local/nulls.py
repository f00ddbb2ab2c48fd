"""Null tests on the pure modes, which hold on a patch too."""

from dataclasses import replace

import numpy as np

from bilc.calibration.nulls import NullTest, e_mode_tests, residual_tests, split_test
from bilc.calibration.report import Report
from bilc.core.maps import Maps
from bilc.ilc.local.calibrate import LocalData, channel_spectra, local_data
from bilc.ilc.local.cells import measure_cells
from bilc.ilc.local.mixing import fit_mixing
from bilc.ilc.tuning import TUNING
from bilc.sphere.harmonics import to_modes
from bilc.support.types import Reals

_SPLIT_BINS = 3
_OVERLAP = 4 / 3  # a cosine band's power scatters as that of this many times its share of the modes
_FIRST_BAND = 2  # in the lower ones, the taper's edges outweigh the sky


def local_nulls(
    maps: Maps, lmax: int, calibration: bool, galaxy: Reals | None
) -> tuple[list[NullTest], Report]:
    stated, found = (
        local_data(maps, lmax, one, check=False, galaxy=galaxy) for one in (False, calibration)
    )
    spectra = channel_spectra(stated.modes, stated.brightness)
    tests = e_mode_tests(replace(spectra, count=_OVERLAP * spectra.count), maps.channels)
    report = found.found.report().with_notes(*found.notes)
    return [*_splits(stated), *tests, *_residuals(found)], report


def _splits(local: LocalData) -> list[NullTest]:
    modes, footprint = local.modes, local.modes.footprint
    place = min(_FIRST_BAND, len(footprint.bands) - 1)
    gains, shares = footprint.gains[place], footprint.bands[place].shares
    independent = (gains @ shares) ** 2 / (gains**2 @ shares)
    edges = np.linspace(TUNING.first_on_patch, footprint.lmax + 1, _SPLIT_BINS + 1).astype(int)
    return [
        split_test(channel.name, to_modes(splits), edges, (independent[0], independent[row]))
        for channel, splits, row in zip(local.maps.channels, modes.splits, modes.noise_map)
        if len(splits) > 1
    ]


def _residuals(local: LocalData) -> list[NullTest]:
    """What the combinations without any sky show of each band's B modes, against its noise."""
    cells = measure_cells(local.modes, local.brightness, TUNING.fewest_for_maps)
    if not len(rows := fit_mixing(cells).null_rows):
        return []
    cells = cells.where(
        (cells.band >= min(_FIRST_BAND, cells.band.max()))
        & cells.is_faint
        & local.modes.is_measured[cells.band]
    )
    precision = rows.T @ np.linalg.inv(rows * cells.noise[:, None] @ rows.T) @ rows
    found, expected = (
        np.einsum("cii->ci", one) for one in (precision @ cells.power @ precision, precision)
    )
    weights = (np.unique(cells.band)[:, None] == cells.band) * cells.count
    modes, names = weights.sum(axis=1), [one.name for one in local.maps.channels]
    return residual_tests(names, weights @ (found / expected) / modes[:, None], _OVERLAP * modes)
