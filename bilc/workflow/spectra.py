"""Bandpowers and their covariance, from maps or from a simulation."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bilc.core.bandpowers import Bandpowers
from bilc.core.errors import InputError
from bilc.core.grid import nside_of
from bilc.core.instrument import Channel
from bilc.core.maps import ChannelMap, Maps, clear_missing
from bilc.core.progress import progress
from bilc.core.seds import Bandpass
from bilc.core.settings import parse, paths_relative_to
from bilc.core.types import Array
from bilc.io.fits import read_polarisation
from bilc.io.observation import read_observation
from bilc.io.sacc_file import require_replaceable, write_sacc
from bilc.io.store import cached
from bilc.io.tables import read_spectrum
from bilc.io.yaml_file import read_yaml
from bilc.workflow.covariance import Measurement, measure
from bilc.workflow.cross_spectra_settings import (
    CrossSpectraSettings,
    SpectraSettings,
    TemplateFiles,
)
from bilc.workflow.cross_spectra_sky import SimulatedSky
from bilc.workflow.cross_spectra_survey import TEMPLATE, plan_survey
from bilc.workflow.run_file import require_plugin

_STORED = ("ell", "values", "windows", "covariance", "template_cl")


def estimate_spectra(
    maps: Maps, settings: SpectraSettings | None = None, template_cl: Array | None = None
) -> Measurement:
    """All pairs' purified bandpowers. A channel without a band needs its `template_cl`."""
    settings = settings or SpectraSettings()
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
    maps = read_observation(settings.observation)
    if settings.template is None:
        return estimate_spectra(maps, settings.estimation)
    template_cl = read_spectrum(settings.template.spectrum)
    return estimate_spectra(
        _with_template(maps, settings.template), settings.estimation, template_cl
    )


def _with_template(maps: Maps, files: TemplateFiles) -> Maps:
    found = read_polarisation(files.map, None)
    if None not in (found.frame, maps.frame) and found.frame != maps.frame:
        raise InputError(f"{files.map}: its frame is {found.frame}, but the maps have {maps.frame}")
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


def spectra_command(source: Path, output: Path) -> str:
    """Write the spectra of a run file or an observation file, with their noise and fiducial."""
    content = read_yaml(source)
    with paths_relative_to(Path(), source.parent):
        options = (
            {"observation": source.absolute()}
            if "channels" in content
            else require_plugin(content, "CrossSpectra")
        )
        settings = parse(CrossSpectraSettings, options, source)
    if settings.data:
        raise InputError(f"{source}: its spectra are already in {settings.data}")
    if output.suffix != ".fits" or output.is_dir():
        raise InputError(f"{output}: the output must be a file name ending in .fits")
    paths = [output.with_stem(output.stem + part) for part in ("", "_noise", "_fiducial")]
    for path in paths:
        require_replaceable(path)
    measured = measured_spectra(settings)
    data = measured.data
    for path, values in zip(paths[1:], (measured.noise, measured.fiducial)):
        write_sacc(path, replace(data, values=values, covariance=None))
    write_sacc(output, data)
    return (
        f"Wrote {len(data.values)} spectra in {data.ell.size} bins to {output}, "
        f"and for `form: hl` {paths[1].name} and {paths[2].name} beside it."
    )
