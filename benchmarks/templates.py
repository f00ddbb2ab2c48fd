"""Simulated lensing templates, as the validation and the tests look at them."""

import numpy as np

from bilc.core.lensing_cuts import TemplateOptions
from bilc.delensing.filters import TemplateFilters
from bilc.delensing.plan import TemplatePlan, plan_template
from bilc.delensing.template import predict_spectra
from bilc.runs.template import simulated_template
from bilc.simulation.lensing import LensedSky
from bilc.simulation.lensing_survey import LensingSurvey
from bilc.simulation.settings import DelensingSettings
from bilc.sphere.resolution import analyse
from bilc.support.random import Streams
from bilc.support.types import Complexes, Reals


def planned(settings: DelensingSettings) -> TemplatePlan:
    """The footprint and the filters that `make_template` uses for a simulated survey."""
    survey = LensingSurvey(settings)
    maps, options = survey.maps(LensedSky(Streams(0), settings.lmax)), survey.settings.options
    return plan_template(
        maps, survey.tracer_spectra(), survey.field_hits(), TemplateOptions(**options)
    )


def true_and_template(settings: DelensingSettings, streams: Streams, lmax: int) -> Complexes:
    """B coefficients of a lensed sky and of its template, as (2, n_alm)."""
    sky = LensedSky(streams, settings.lmax)
    template = simulated_template(settings, sky)
    return np.array([sky.polarisation(lmax)[1], analyse(template.load()[0], 2, lmax)[1]])


def expected(plan: TemplatePlan, weights: Reals, filters: TemplateFilters | None = None) -> Reals:
    """The template's auto-spectrum and its cross with the sky, under these pixel weights."""
    terms = plan.predicted if filters is None else predict_spectra(filters, 300)
    return np.array([plan.coverage.average(part, weights) for part in terms])
