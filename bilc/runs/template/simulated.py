"""A simulated realisation, from the lensed sky to its B-mode template."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bilc.core.cmb import fiducial_spectra
from bilc.core.presets import LENSING_INSTRUMENTS, PRESET_FSKY
from bilc.core.tracers import TracerSpectra
from bilc.delensing.chain import (
    build_template,
    expected_spectra,
    masked_harmonics,
    reconstruct_kappa,
)
from bilc.delensing.coverage import COVERAGE_NSIDE, Coverage, survey_coverage
from bilc.delensing.filters import TemplateFilters, design_reconstruction, design_template
from bilc.delensing.prediction import TemplateSpectra
from bilc.io.cache import cached
from bilc.io.fits import read_weights
from bilc.runs.template.lensed_sky import LensedSky, sky_grid
from bilc.runs.template.settings import DelensingSettings
from bilc.simulation.footprint import lat_hits, sat_hits
from bilc.simulation.lat_maps import noise_maps
from bilc.simulation.tracers import TRACER_NAMES, limber_spectra, simulate_tracers
from bilc.sphere.grid import Grid
from bilc.sphere.rings import interpolate, observed_band
from bilc.support.limits import MAX_LMAX
from bilc.support.memory import remembered
from bilc.support.random import Streams
from bilc.support.types import Array


@dataclass(frozen=True, eq=False)
class SimulatedSurvey:
    """What all realisations share."""

    settings: DelensingSettings

    @cached_property
    def field_hits(self) -> Array:
        path = self.settings.field_hits
        return read_weights(path, "C") if path else sat_hits(COVERAGE_NSIDE)

    @cached_property
    def coverage(self) -> Coverage:
        path = self.settings.hits
        hits = read_weights(path, "C") if path else lat_hits(COVERAGE_NSIDE)
        # The observing time is fixed, so a wider survey is shallower.
        return survey_coverage(hits * PRESET_FSKY / hits.mean())

    @cached_property
    def noise(self) -> Array:
        return LENSING_INSTRUMENTS[self.settings.instrument]().noise(self.settings.lmax)

    @cached_property
    def noise_level(self) -> float:
        return self.coverage.mean_noise_level(self.field_hits)

    @cached_property
    def filters(self) -> TemplateFilters:
        cuts = self.settings.cuts
        design = (fiducial_spectra(), self.noise, cuts, self.noise_level)
        tracers = tracer_spectra(min(cuts.kappa[1], self.settings.lmax))
        chosen = [name for name in TRACER_NAMES if name in self.settings.tracers]
        return design_template(
            design_reconstruction("MV", *design), tracers.select(chosen), *design
        )

    @cached_property
    def _pixels(self) -> tuple[Grid, slice, Array, Array]:
        full = sky_grid(self.settings.lmax)
        grid, band = observed_band(full, self.coverage.mask)
        amplitude = np.sqrt(interpolate(self.coverage.noise_level, grid))
        return grid, band, interpolate(self.coverage.mask, grid), amplitude

    def observe(self, sky: LensedSky) -> Array:
        """T, E and B of the masked, noisy maps."""
        grid, band, mask, amplitude = self._pixels
        tqu = noise_maps(self.noise, amplitude, grid, rng=sky.streams("high-resolution noise"))
        tqu[:1] += sky.temperature(band)
        tqu[1:] += sky.polarisation[:, band]
        return masked_harmonics(tqu, mask, grid, self.settings.lmax)

    def tracers(self, sky: LensedSky) -> Array:
        spectra, kappa = self.filters.tracers, self.filters.kappa
        return simulate_tracers(sky.unlensed[2], kappa, spectra, rng=sky.streams("mass tracers"))

    def template(self, sky: LensedSky) -> Array:
        teb, filters = self.observe(sky), self.filters
        kappa = reconstruct_kappa(teb, filters.reconstruction, self.coverage)
        return build_template(teb, kappa, self.tracers(sky), filters, self.coverage)

    def predict(self, weights: Array | None = None) -> TemplateSpectra:
        """The template's spectra as a survey with these pixel weights measures them."""
        weights = self.field_hits if weights is None else weights
        return expected_spectra(self.filters, self.coverage, weights)


def tracer_spectra(lmax: int) -> TracerSpectra:
    def compute() -> dict[str, Array]:
        spectra = limber_spectra(fiducial_spectra().kappa[: MAX_LMAX + 1])
        return {"total": spectra.total, "with_kappa": spectra.with_kappa}

    return TracerSpectra(TRACER_NAMES, **cached("tracer-spectra", (), compute)).up_to(lmax)


def simulated_survey(settings: DelensingSettings) -> SimulatedSurvey:
    return remembered("lensing survey", 2, settings, lambda: SimulatedSurvey(settings))


def simulated_template(settings: DelensingSettings, streams: Streams) -> Array:
    """B coefficients of the template for the sky of `lensed_cmb(streams, settings.lmax)`."""

    def compute() -> dict[str, Array]:
        sky = LensedSky(streams, settings.lmax)
        sky.large_scales()  # cached now, so that the sky is lensed once
        return {"b": simulated_survey(settings).template(sky)}

    return cached("lensing-template", (settings, streams), compute)["b"]


def template_spectrum(settings: DelensingSettings, weights: Array | None = None) -> Array:
    """The template's C_l for the likelihood, under the B-mode survey's pixel `weights`."""
    return simulated_survey(settings).predict(weights).removed


def template_footprint(settings: DelensingSettings) -> Array:
    return simulated_survey(settings).coverage.mask
