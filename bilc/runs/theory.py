"""The two B-mode templates, for the fiducial cosmology or another."""

from dataclasses import asdict
from typing import Any

import numpy as np

from bilc.core.cmb import CAMB_MIN_LMAX, BModeSpectra, camb_spectra, fiducial_spectra
from bilc.io.cache import cached
from bilc.io.store import package_versions
from bilc.io.tables import read_table
from bilc.runs.run_file import PluginSettings
from bilc.support.errors import InputError
from bilc.support.settings import InputPath


class TheorySettings(PluginSettings):
    plugin = "BModeTemplates"
    cosmology: dict[str, Any] | None = None
    spectra: InputPath | None = None


def load_templates(settings: TheorySettings) -> BModeSpectra:
    if settings.spectra and settings.cosmology:
        raise InputError("BModeTemplates: give cosmology or spectra, not both")
    if settings.spectra:
        ell, *spectra = read_table(settings.spectra, ("l", "tensor C_l", "lensing C_l"))
        if ell[0] not in (0, 1, 2) or np.any(np.diff(ell) != 1):
            raise InputError(f"{settings.spectra}: l must rise in steps of 1 from 0, 1 or 2")
        return BModeSpectra(*(np.pad(cl, (int(ell[0]), 0)) for cl in spectra))
    if cosmology := settings.cosmology:
        key = (cosmology, package_versions()["camb"])
        arrays = cached("spectra", key, lambda: asdict(camb_spectra(cosmology, CAMB_MIN_LMAX)))
        return BModeSpectra(arrays["tensor_bb"], arrays["lensing_bb"])
    return fiducial_spectra()
