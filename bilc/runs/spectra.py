"""The spectra of a run's maps, or of maps in memory."""

from dataclasses import replace
from typing import Any

import numpy as np

from bilc.core.bandpowers import Bandpowers, Measurement, SkyField
from bilc.core.channel_spectra import ChannelSpectra
from bilc.core.instrument import CalibrationErrors, Channel, Kind
from bilc.core.maps import ChannelMap, Maps
from bilc.core.seds import Bandpass
from bilc.core.template_spectrum import TemplateSpectrum
from bilc.io.cache import cached
from bilc.power.settings import SpectraSettings
from bilc.runs.measure import measure_maps
from bilc.runs.spectra_settings import CrossSpectraSettings
from bilc.support.errors import InputError
from bilc.support.settings import parse
from bilc.support.types import Array, Reals

_STORED = ("ell", "values", "windows", "covariance", "template_cl", "stated_noise", "e_covariance")
_WITH_E = ("ell", "count", "signal", "noise", "cmb")


def estimate_spectra(
    maps: Maps,
    template_cl: Reals | None = None,
    *,
    calibration: bool = True,
    check: bool = True,
    **options: Any,
) -> Measurement:
    """All pairs' purified bandpowers. `options` are the keys of a `spectra:` block.

    With `template_cl`, the channel without a band is a lensing template with that spectrum.
    `calibration` and `check` are as in `GaussianLikelihood`.
    """

    def marked(item: ChannelMap) -> ChannelMap:
        if template_cl is None or item.channel.kind == Kind.BAND:
            return item
        channel = replace(item.channel, kind=Kind.TEMPLATE)
        return replace(item, channel=channel, spectrum=TemplateSpectrum(template_cl))

    maps = maps.each(marked)
    if template_cl is not None and not maps.of_kind(Kind.TEMPLATE):
        raise InputError("template_cl needs a channel without a band, for the lensing template")
    settings = parse(SpectraSettings, options, "spectra").suited_to(len(maps.channels))
    return measure_maps(maps, settings, calibration, check)


def measured_spectra(settings: CrossSpectraSettings) -> Measurement:
    """The spectra of the settings' observation or simulation, cached."""

    def compute() -> dict[str, Array]:
        return _to_arrays(measure_maps(settings.maps(), settings.estimation, *settings.treatment))

    return _from_arrays(cached("cross-spectra", settings.maps_fingerprint(), compute))


def _to_arrays(measured: Measurement) -> dict[str, Array]:
    data = measured.data
    arrays = {name: getattr(data, name) for name in _STORED if getattr(data, name) is not None}
    arrays |= {"noise": measured.noise, "fiducial": measured.fiducial, "keys": np.array(data.keys)}
    arrays |= {f"with_e {name}": getattr(data.with_e, name) for name in _WITH_E}
    arrays["notes"] = np.array(data.notes, str)
    arrays["channels"] = np.array([(channel.name, channel.kind) for channel in data.channels])
    arrays["errors"] = np.array([list(channel.errors.values()) for channel in data.channels])
    arrays["beams"] = np.array(
        [channel.beam(data.windows.shape[-1] - 1) for channel in data.channels]
    )
    for place, channel in enumerate(data.channels):
        if channel.band:
            arrays[f"band {place}"] = np.array([channel.band.ghz, channel.band.transmission])
    return arrays


def _from_arrays(arrays: dict[str, Array]) -> Measurement:
    channels = tuple(
        Channel(
            name,
            Bandpass(*arrays[f"band {place}"]) if kind == Kind.BAND else None,
            beam_table=arrays["beams"][place],
            kind=kind,
            **dict(zip(CalibrationErrors.model_fields, arrays["errors"][place].tolist())),
        )
        for place, (name, kind) in enumerate(arrays["channels"].tolist())
    )
    keys = tuple((SkyField(*a), SkyField(*b)) for a, b in arrays["keys"].tolist())
    fields: dict[str, Any] = {name: arrays.get(name) for name in _STORED}
    with_e: dict[str, Any] = {name: arrays[f"with_e {name}"] for name in _WITH_E}
    fields |= {"with_e": ChannelSpectra(**with_e), "notes": tuple(arrays["notes"].tolist())}
    return Measurement(Bandpowers(channels, keys, **fields), arrays["noise"], arrays["fiducial"])
