"""The two B-mode templates, for the fiducial cosmology or another."""

from dataclasses import asdict
from typing import Any

from bilc.core.cmb import CAMB_MIN_LMAX, BModeSpectra, camb_spectra, fiducial_spectra
from bilc.io.cache import cached
from bilc.io.curves import read_b_mode_spectra
from bilc.runs.run_file import PluginSettings
from bilc.support.errors import InputError
from bilc.support.paths import InputFile


class TheorySettings(PluginSettings):
    plugin = "BModeTemplates"
    cosmology: dict[str, Any] | None = None
    spectra: InputFile | None = None


def load_templates(settings: TheorySettings, lmax: int = 0) -> BModeSpectra:
    """They reach `lmax` unless they are a table, or the shipped ones, that ends sooner."""
    if settings.spectra and settings.cosmology:
        raise InputError("BModeTemplates: give cosmology or spectra, not both")
    if settings.spectra:
        return read_b_mode_spectra(settings.spectra)
    if cosmology := settings.cosmology:
        key = (cosmology, max(lmax, CAMB_MIN_LMAX))
        arrays = cached("spectra", key, lambda: asdict(camb_spectra(*key)))
        return BModeSpectra(arrays["tensor_bb"], arrays["lensing_bb"])
    return fiducial_spectra()
