"""From maps to the pure modes of all channels, with holes filled and bright sources cut out."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bilc.calibration.weighting import EdgeWatch
from bilc.core.maps import Maps
from bilc.holes.sources import MOST_SEARCHES, Source, find_sources, without_sources
from bilc.power.survey import Survey
from bilc.sphere.grid import nside_for
from bilc.sphere.harmonics import to_modes
from bilc.support.progress import progress
from bilc.support.types import Complexes


@dataclass(frozen=True, eq=False)
class Purified:
    """`modes` holds (n_split, 2, n_alm) for each channel of `maps`, whose mask hides sources."""

    maps: Maps
    survey: Survey
    modes: list[Complexes]
    edges: EdgeWatch
    notes: tuple[str, ...]


def purify(maps: Maps, survey_of: Callable[[Maps], Survey]) -> Purified:
    edges = EdgeWatch(maps.mask)
    sources: list[Source] = []
    for searches_left in range(MOST_SEARCHES, -1, -1):
        survey = survey_of(maps)
        estimator, items = survey.estimator, maps.channel_maps
        modes = [estimator.pure(edges.load(i), i.grid) for i in progress(items, "purifying maps")]
        b_modes = to_modes(np.array([splits[:, 1].mean(axis=0) for splits in modes]))
        found = find_sources(items, b_modes, estimator.transfers, survey.pixel_weights)
        if not (found and searches_left):
            break
        sources += found
        maps = without_sources(maps, found, nside_for(estimator.bins.lmax))
    notes = [str(source) for source in sources]
    if estimator.filler:
        notes.append(estimator.filler.note)
    return Purified(maps, survey, modes, edges, tuple(notes))
