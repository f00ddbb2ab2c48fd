"""Bandpowers and their covariance, from maps or from a simulation."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bilc.core.bandpowers import Bandpowers
from bilc.core.instrument import Channel
from bilc.core.maps import ChannelMap, Maps, clear_missing
from bilc.core.seds import Bandpass
from bilc.io.cache import cached
from bilc.io.curves import read_spectrum
from bilc.io.fits import common_frame, read_polarisation
from bilc.io.observation import read_observation
from bilc.runs.spectra.covariance import Measurement, measure
from bilc.runs.spectra.settings import CrossSpectraSettings, SpectraSettings, TemplateFiles
from bilc.runs.spectra.sky import SimulatedSky
from bilc.runs.spectra.survey import TEMPLATE, plan_survey, require_resolution
from bilc.sphere.grid import nside_of
from bilc.support.progress import progress
from bilc.support.settings import parse
from bilc.support.types import Array

_STORED = ("ell", "values", "windows", "covariance", "template_cl")


def estimate_spectra(maps: Maps, template_cl: Array | None = None, **options: Any) -> Measurement:
    """All pairs' purified bandpowers. `options` are the keys of a `spectra:` block.

    A channel without a band is a lensing template, and needs its `template_cl`.
    """
    return _estimate(maps, parse(SpectraSettings, options, "spectra"), template_cl)


def _estimate(maps: Maps, settings: SpectraSettings, template_cl: Array | None) -> Measurement:
    survey = plan_survey(maps, settings, None if template_cl is None else lambda _: template_cl)
    channel_maps = progress(maps.channel_maps, "purifying maps")
    return measure(
        survey, [survey.estimator.pure_b(item.load()) for item in channel_maps], settings
    )


def measured_spectra(settings: CrossSpectraSettings) -> Measurement:
    """The spectra of the settings' observation or simulation, cached."""

    def compute() -> dict[str, Array]:
        return _to_arrays(
            SimulatedSky(settings).measured() if settings.simulation else _observed(settings)
        )

    return _from_arrays(cached("cross-spectra", settings.maps_fingerprint(), compute))


def _observed(settings: CrossSpectraSettings) -> Measurement:
    assert settings.observation is not None
    maps = read_observation(
        settings.observation, partial(require_resolution, bins=settings.estimation.bins)
    )
    if settings.template is None:
        return _estimate(maps, settings.estimation, None)
    template_cl = read_spectrum(settings.template.spectrum)
    return _estimate(_with_template(maps, settings.template), settings.estimation, template_cl)


def _with_template(maps: Maps, files: TemplateFiles) -> Maps:
    found = read_polarisation(files.map, None)
    common_frame(maps.frame, found.frame, files.map)
    qu = found.values[None]
    clear_missing(qu, maps.mask, files.map)
    template = ChannelMap(TEMPLATE, lambda: qu, nside_of(qu), 1, False, source=str(files.map))
    return replace(maps, channel_maps=(*maps.channel_maps, template))


def _to_arrays(measured: Measurement) -> dict[str, Array]:
    data = measured.data
    arrays = {name: getattr(data, name) for name in _STORED if getattr(data, name) is not None}
    arrays |= {
        "names": np.array(data.names),
        "noise": measured.noise,
        "fiducial": measured.fiducial,
    }
    for place, channel in enumerate(data.channels):
        if channel.band:
            arrays[f"band {place}"] = np.array([channel.band.ghz, channel.band.transmission])
    return arrays


def _from_arrays(arrays: dict[str, Array]) -> Measurement:
    channels = tuple(
        Channel(name, Bandpass(*arrays[f"band {place}"]) if f"band {place}" in arrays else None)
        for place, name in enumerate(arrays["names"].tolist())
    )
    fields: dict[str, Any] = {name: arrays.get(name) for name in _STORED}
    data = Bandpowers(channels, **fields)
    return Measurement(data, arrays["noise"], arrays["fiducial"])
