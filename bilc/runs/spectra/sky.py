"""The pure B modes of a simulated observation.

Purification is linear, so scalars, tensors, foregrounds and noise are purified apart and kept for
a while: the cases of a campaign then share all that they have in common.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from bilc.core.lensing_cuts import DEFAULT_LMAX
from bilc.core.maps import ChannelMap, Maps
from bilc.runs.spectra.covariance import Measurement, measure
from bilc.runs.spectra.settings import CrossSpectraSettings
from bilc.runs.spectra.survey import TEMPLATE, Survey, plan_survey
from bilc.runs.template.lensed_sky import lensed_cmb
from bilc.runs.template.simulated import (
    simulated_template,
    template_footprint,
    template_spectrum,
)
from bilc.simulation.foregrounds import sky_stamps
from bilc.simulation.observe import noise_maps, signal_map
from bilc.simulation.survey import Simulation
from bilc.sphere.grid import healpix_grid
from bilc.sphere.harmonics import alm_size, resize
from bilc.sphere.resolution import regrade
from bilc.support.fingerprint import fingerprint
from bilc.support.memory import remembered
from bilc.support.progress import progress
from bilc.support.types import Array

_FIGURE_LMAX, _FIGURE_NSIDE = 128, 128
_KEPT_NOISE_PIXELS = 20_000_000


@dataclass(frozen=True, eq=False)
class SimulatedSky:
    """The simulation of `settings`, with a lensing template if they ask for delensing."""

    settings: CrossSpectraSettings

    @cached_property
    def simulation(self) -> Simulation:
        assert self.settings.simulation is not None
        return Simulation(self.settings.simulation)

    def _with(self, **changes: Any) -> Simulation:
        return Simulation(self.simulation.settings.model_copy(update=changes))

    @cached_property
    def _instrument_key(self) -> str:
        return fingerprint(self._with(r=0.0, A_lens=1.0, seed=0, realisation=0, sky=()).settings)

    @cached_property
    def _survey_key(self) -> str:
        return fingerprint(self._instrument_key, self.settings.delensing, self.settings.estimation)

    @cached_property
    def _planned(self) -> tuple[Survey, Array | None]:
        def plan() -> tuple[Survey, Array | None]:
            hits, delensing = self.simulation.hits(), self.settings.delensing
            layout = self._observe(self._with(sky=()), np.zeros((2, alm_size(2))), hits)
            spectrum = self._template_spectrum if delensing else None
            return plan_survey(layout, self.settings.estimation, spectrum), hits

        return remembered("survey", 8, self._survey_key, plan)

    @property
    def survey(self) -> Survey:
        return self._planned[0]

    def maps(self) -> Maps:
        """The maps whose pure B modes `modes` gives."""
        cmb = self._scalars() + self.simulation.tensor()
        return self._observe(self.simulation, cmb, self.simulation.hits())

    def measured(self) -> Measurement:
        def compute() -> Measurement:
            return measure(self.survey, self.modes(), self.settings.estimation)

        return remembered("measurement", 8, self.settings.maps_fingerprint(), compute)

    def modes(self) -> list[Array]:
        """Each channel's pure B coefficients, as (n_split, n_alm)."""
        settings, streams = self.simulation.settings, self.simulation.streams

        def part(kind: str, count: int, key: Any, compute: Callable[[], Array]) -> Array:
            return remembered(kind, count, (self._survey_key, key), compute)

        galaxy = (settings.sky, sky_stamps(settings.sky), "gaussian" in settings.sky and streams)
        lensing = (streams, settings.A_lens, self.settings.lensing)
        signal = part("galaxy", 64, galaxy, lambda: self._seen(self.simulation.foregrounds()))
        signal = signal + part("scalars", 6, lensing, lambda: self._seen(self._scalars()))
        if settings.r:
            tensor = part("tensor", 6, streams, lambda: self._seen(self._with(r=1.0).tensor()))
            signal += settings.r**0.5 * tensor
        modes = list(signal[:, None] + part("noise", 6, streams, self._noise))
        if self.settings.delensing:
            pure_b = self.survey.estimator.pure_b
            modes.append(part("template", 6, streams, lambda: pure_b(self._template())))
        return modes

    def lensing_and_template(self) -> tuple[Array, Array]:
        """For figures: both sets of B coefficients, and the weights where both surveys observe."""
        assert self.settings.delensing is not None
        template = simulated_template(self.settings.delensing, self.simulation.streams)
        b_modes = [resize(alm, _FIGURE_LMAX) for alm in (self._scalars()[1], template)]
        covered = regrade(template_footprint(self.settings.delensing), _FIGURE_NSIDE) > 0.5
        return np.array(b_modes), self.survey.estimator.weights.at(_FIGURE_NSIDE) * covered

    def _observe(self, simulation: Simulation, cmb: Array, hits: Array | None) -> Maps:
        maps = simulation.observe(cmb, hits)
        if not self.settings.delensing:
            return maps
        template = ChannelMap(
            TEMPLATE,
            self._template,
            simulation.settings.nside,
            pixel_window=False,
            source="template",
        )
        return replace(maps, channel_maps=(*maps.channel_maps, template))

    def _scalars(self) -> Array:
        if self.settings.lensing == "gaussian":
            return self._with(r=0.0).cmb()
        delensing, simulation = self.settings.delensing, self.simulation
        eb = lensed_cmb(simulation.streams, delensing.lmax if delensing else DEFAULT_LMAX)
        return resize(eb, simulation.lmax) * np.sqrt([[1.0], [simulation.settings.A_lens]])

    def _template(self) -> Array:
        assert self.settings.delensing is not None
        b_modes = simulated_template(self.settings.delensing, self.simulation.streams)
        eb = resize(np.array([[0 * b_modes, b_modes]]), self._template_lmax)
        return healpix_grid(self.simulation.settings.nside).synthesis(eb, 2)

    def _template_spectrum(self, weights: Array) -> Array:
        assert self.settings.delensing is not None
        cl = template_spectrum(self.settings.delensing, weights)
        return cl * (np.arange(cl.size) <= self._template_lmax)

    @property
    def _template_lmax(self) -> int:
        """Beyond it the lensing estimators use the very B modes that the template would remove."""
        assert self.settings.delensing is not None
        return self.settings.delensing.cuts.polarisation[0] - 1

    def _seen(self, sky: Array) -> Array:
        """Pure modes (n_band, n_alm) of one sky (2, n_alm), or of one for each band."""
        (survey, hits), channels = self._planned, self.simulation.channels
        nside = self.simulation.settings.nside
        skies = np.broadcast_to(sky.astype(np.complex64), (len(channels), *sky.shape[-2:]))
        maps = (signal_map(channel, alm, nside, hits) for channel, alm in zip(channels, skies))
        return np.array([survey.estimator.pure_b(qu) for qu in maps])

    def _noise(self) -> Array:
        (survey, hits), simulation = self._planned, self.simulation
        settings, streams, modes = simulation.settings, simulation.streams, []
        # Coarse maps are kept for other weights; fine ones would fill the memory.
        kept = _KEPT_NOISE_PIXELS // (12 * settings.nside**2 * settings.splits)
        for channel in progress(simulation.channels, "simulated maps"):
            inputs = channel, settings.nside, simulation.lmax, hits, settings.splits, streams
            key, count = (
                (self._instrument_key, channel, streams),
                min(kept, len(simulation.channels)),
            )
            maps = remembered("noise maps", count, key, partial(noise_maps, *inputs))
            modes.append(survey.estimator.pure_b(maps))
        return np.array(modes)
