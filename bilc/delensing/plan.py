"""All that a template needs before a map is read: its footprint, its filters and its spectrum."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bilc.core.cmb import CMBSpectra, camb_spectra, fiducial_spectra
from bilc.core.instrument import Kind
from bilc.core.lensing_cuts import TEMPLATE_LMAX, TemplateOptions
from bilc.core.maps import ChannelMap, Maps
from bilc.core.tracers import TracerSpectra
from bilc.delensing.coverage import COVERAGE_NSIDE, Coverage, survey_coverage
from bilc.delensing.filters import TemplateFilters, design_reconstruction, design_template
from bilc.delensing.template import predict_spectra
from bilc.sphere.masks import unmasked
from bilc.sphere.resolution import regrade
from bilc.support.errors import InputError
from bilc.support.memory import remembered
from bilc.support.types import Reals


@dataclass(frozen=True, eq=False)
class TemplatePlan:
    """`noise` is N_l of the coadded T, E and B, and `field` the B-mode survey's pixel weights."""

    options: TemplateOptions
    cmb: CMBSpectra
    noise: Reals
    coverage: Coverage
    field: Reals
    filters: TemplateFilters

    @property
    def lmax(self) -> int:
        return self.noise.shape[-1] - 1

    @cached_property
    def predicted(self) -> Reals:
        return predict_spectra(self.filters, min(TEMPLATE_LMAX, self.lmax))


def plan_template(
    maps: Maps, spectra: TracerSpectra, field_hits: Reals | None, options: TemplateOptions
) -> TemplatePlan:
    """Refuse maps that cannot give a template. A campaign's realisations share one plan."""
    key = (maps.description(), spectra, field_hits, options)
    return remembered("template plan", 2, key, lambda: _plan(maps, spectra, field_hits, options))


def _plan(
    maps: Maps, spectra: TracerSpectra, field_hits: Reals | None, options: TemplateOptions
) -> TemplatePlan:
    bands, temperature = maps.of_kind(Kind.BAND, Kind.CMB), maps.of_kind(Kind.TEMPERATURE)
    cuts, lmax = options.cuts, _common_lmax(bands, options)
    cmb = camb_spectra(options.cosmology, options.lmax) if options.cosmology else fiducial_spectra()
    tracers = maps.of_kind(Kind.TRACER)
    if spectra.names != tuple(item.channel.name for item in tracers):
        raise InputError("the tracers' spectra must be those of the maps' tracers, in their order")
    spectra = spectra.up_to(min(cuts.kappa[1], lmax), [item.grid.lmax for item in tracers])
    spectra.require_consistent(cmb.kappa)

    observed = unmasked(np.ones(12) if maps.mask is None else maps.mask, COVERAGE_NSIDE)
    coverage = survey_coverage(_hits(bands) * observed, options.apodisation_deg)
    field = coverage.mask if field_hits is None else field_hits
    noise = np.zeros((3, lmax + 1))
    noise[1:] = coadded_noise(bands, lmax)
    if temperature:
        noise[0] = coadded_noise(temperature, lmax)
    design = (cmb, noise, cuts, coverage.mean_noise_level(field))
    reconstruction = design_reconstruction("MV" if temperature else "POL", *design)
    filters = design_template(reconstruction, spectra, *design)
    return TemplatePlan(options, cmb.up_to(lmax), noise, coverage, field, filters)


def usable_lmax(item: ChannelMap, lmax: int) -> int:
    """The highest multipole, up to `lmax`, that a channel's pixels and beam support."""
    return int(np.flatnonzero(item.transfer(min(lmax, item.grid.lmax)) > 0.01)[-1])


def coadded_noise(channel_maps: Sequence[ChannelMap], lmax: int) -> Reals:
    """N_l of the channels' inverse-variance mean, with the beams divided out."""
    weight = np.zeros(lmax + 1)
    for item in channel_maps:
        top = usable_lmax(item, lmax)
        weight[: top + 1] += 1 / item.sky_noise(top)
    # Where no channel reaches, the noise is too large for any filter to let a mode through.
    return 1 / np.maximum(weight, 1e-12 * weight.max())


def _common_lmax(bands: list[ChannelMap], options: TemplateOptions) -> int:
    if not bands:
        raise InputError("a template needs high-resolution maps of Q and U")
    for item in bands:
        if not item.channel.has_noise_model:
            raise InputError(f"{item.source}: the filters need depth_uk_arcmin or noise")
    lmax = max(usable_lmax(item, options.lmax) for item in bands)
    needed = max(512, options.cuts.lowest_lmax)
    if lmax < needed:
        raise InputError(
            f"lmax, the pixels and the beams allow only l <= {lmax}, "
            f"but a template with these cuts needs {needed} or more"
        )
    return lmax


def _hits(bands: list[ChannelMap]) -> Reals:
    """The channels' relative hits, weighted as the channels are at l = 500."""
    hits = [np.ones(12) if item.hits is None else item.hits for item in bands]
    weights = [item.transfer(500)[-1] ** 2 / item.channel.noise(500)[-1] for item in bands]
    return np.average([regrade(values, COVERAGE_NSIDE) for values in hits], 0, weights)
