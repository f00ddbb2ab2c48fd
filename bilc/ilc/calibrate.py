"""The blind route's modes, corrected for what they show of the instrument and of the maps."""

from dataclasses import dataclass, replace

import numpy as np

from bilc.calibration.description import redescribed
from bilc.calibration.measure import Calibration, calibrate, exact, from_priors
from bilc.calibration.noise_levels import noise_excess
from bilc.calibration.report import Report
from bilc.calibration.weighting import EdgeWatch
from bilc.core.channel_spectra import rotation
from bilc.core.maps import Maps
from bilc.holes.sources import MOST_SEARCHES, Source, find_sources, without_sources
from bilc.ilc.e_spectra import channel_spectra
from bilc.ilc.recombine import combine
from bilc.ilc.reduce import HarmonicData, reduce_maps
from bilc.ilc.tuning import TUNING
from bilc.sphere.grid import nside_for, nside_of
from bilc.sphere.harmonics import (
    mode_multipoles,
    span,
)
from bilc.sphere.masks import chords_to_edge
from bilc.sphere.resolution import regrade
from bilc.support.types import Reals


@dataclass(frozen=True, eq=False)
class Calibrated:
    """`data` are corrected by `found`, and `maps` are not."""

    maps: Maps
    data: HarmonicData
    report: Report
    found: Calibration

    @property
    def gain_root(self) -> Reals:
        """(n_channel, k): ln(gain) is still uncertain by it times k unit Gaussians."""
        return self.found.root[: len(self.data.names)]


def without_bright_sources(
    maps: Maps, lmax: int, reach: int
) -> tuple[Maps, HarmonicData, EdgeWatch]:
    edges = EdgeWatch(maps.mask)
    sources: list[Source] = []
    for searches_left in range(MOST_SEARCHES, -1, -1):
        data = reduce_maps(maps, lmax, reach, edges.load)
        inner = np.ones(12)
        if data.mask is not None:  # the edges are full of leaked E modes
            kept = regrade(data.mask, min(nside_of(data.mask), 64)) == 1
            inner = 1.0 * np.isinf(chords_to_edge(kept, 8 / data.reach))
        unit = np.ones(data.noise.shape) * data.measured
        found = (
            find_sources(maps.channel_maps, data.modes[:, 1], unit, inner) if inner.any() else []
        )
        if not (found and searches_left):
            break
        sources += found
        maps = without_sources(
            maps, found, min(maps.channel_maps[0].grid.nside, 4 * nside_for(reach))
        )
    return maps, replace(data, notes=(*map(str, sources), *data.notes)), edges


def calibrated_modes(
    maps: Maps, data: HarmonicData, edges: EdgeWatch | None, calibration: bool, check: bool = True
) -> Calibrated:
    """With `check`, maps that are not as described raise `UntrustworthyError`."""
    if check and edges:
        edges.require_unweighted()
    spectra = channel_spectra(data)
    described, changes = redescribed(maps, spectra, spectra.noise, check)
    if not calibration:
        as_stated = from_priors(list(map(exact, maps.channels)))
        return Calibrated(maps, data, Report(notes=data.notes), as_stated)
    if changes:
        notes = (*data.notes, *changes)
        maps, data = described, replace(reduce_maps(described, data.lmax, data.reach), notes=notes)
    found = calibrate(channel_spectra(data), maps.channels, check=False)
    data = corrected(data, found)
    noise = _noise_errors(data, np.array([one.has_noise_model for one in maps.channels], float))
    data = replace(data, noise=data.noise * (1 + noise[0, :, None]))
    report = found.report().with_offsets(noise=noise).with_notes(*data.notes)
    return Calibrated(maps, data, report, found)


def corrected(data: HarmonicData, found: Calibration) -> HarmonicData:
    responses = found.responses(data.reach)
    turned = rotation(-found.angles[0]) @ data.modes
    return replace(
        data,
        modes=turned / responses[:, None, mode_multipoles(data.reach)],
        faint_modes=data.faint_modes / responses[:, :1, None],
        noise=data.noise / responses**2,
        angle_errors=found.angles[1],
    )


def _noise_errors(data: HarmonicData, is_stated: Reals) -> Reals:
    """(2, n): each stated noise power's fractional excess and its error, from the null rows."""
    combinations, ell = combine(data), np.arange(data.reach // 2, data.reach + 1)
    rows = combinations.weights[: combinations.n_null]
    modes = [data.modes[:, 1, span(one, one)] for one in ell.tolist()]
    spectra = np.array([one @ one.T for one in modes]) / ((2 * ell + 1) * data.fsky)[:, None, None]
    count = (2 * ell + 1) * data.independent_fraction * data.measured[ell]
    excess, covariance = noise_excess(rows, spectra, data.noise[:, ell].T, count, is_stated)
    if np.abs(np.log(np.maximum(1 + excess, 1e-3))).max() > np.log(TUNING.largest_noise_error):
        excess[:] = 0  # more than an error of calibration, which the checks will name
    return np.array([excess, np.sqrt(np.abs(np.diag(covariance)))])
