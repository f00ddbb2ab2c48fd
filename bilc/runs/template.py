"""Lensing templates, from arrays, files or a simulation."""

from pathlib import Path
from typing import Any

from bilc.core.lensing_cuts import TemplateOptions
from bilc.core.maps import ChannelMap, Maps
from bilc.core.template_spectrum import LocalSpectrum, TemplateSpectrum
from bilc.core.tracers import NO_TRACERS, TracerSpectra
from bilc.delensing.chain import Template, b_mode_map, estimate_template
from bilc.io.cache import cached
from bilc.io.fits import read_hits
from bilc.io.template_inputs import TemplateSettings, read_template_maps, read_tracer_spectra
from bilc.io.yaml_file import read_settings
from bilc.simulation.lensing import LensedSky
from bilc.simulation.lensing_survey import LensingSurvey
from bilc.simulation.settings import DelensingSettings
from bilc.support.errors import InputError, naming
from bilc.support.settings import parse
from bilc.support.types import Array, Reals


def make_template(
    source: Maps | str | Path,
    tracer_spectra: TracerSpectra = NO_TRACERS,
    field_hits: Reals | None = None,
    **options: Any,
) -> Template:
    """Estimate the lensing B modes.

    Parameters
    ----------
    source
        High-resolution bands, with any temperature channels and tracers. Or the settings file of
        `bilc template`, which then gives everything else as well.
    tracer_spectra
        Of the tracers among the maps, in their order.
    field_hits
        HEALPix pixel weights of the B-mode survey, for whose depth the filters are made.
    options
        `lmax`, `cuts`, `apodisation_deg` and `cosmology`, as in that file.
    """
    if isinstance(source, Maps):
        settings = parse(TemplateOptions, options, "make_template")
        return estimate_template(source, tracer_spectra, field_hits, settings)
    if options or field_hits is not None or tracer_spectra.names:
        raise InputError(f"{source}: a settings file takes no further arguments")
    given = read_settings(TemplateSettings, Path(source))
    spectra = read_tracer_spectra(given.tracers, min(given.cuts.kappa[1], given.lmax))
    maps = read_template_maps(given)
    field_hits = read_hits(given.field_hits, maps.frame) if given.field_hits else None
    with naming(source):
        return estimate_template(maps, spectra, field_hits, given)


def simulated_template(settings: DelensingSettings, sky: LensedSky) -> ChannelMap:
    """The template of a simulated sky. It is cached, as every Galaxy and every r can share it."""

    def compute() -> dict[str, Array]:
        survey = LensingSurvey(settings)
        given = (survey.maps(sky), survey.tracer_spectra(), survey.field_hits())
        template = make_template(*given, **survey.settings.options)
        return {"b_modes": template.b_modes, "cl": template.cl} | vars(template.spectrum.variation)

    arrays = cached("lensing-template", (settings, sky.streams), compute)
    qu, cl = b_mode_map(arrays.pop("b_modes")), arrays.pop("cl")
    return ChannelMap.from_template(qu, TemplateSpectrum(cl, LocalSpectrum(**arrays)), "template")
