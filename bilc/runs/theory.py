"""The two B-mode templates, for the fiducial cosmology or another."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from bilc.core.cmb import CAMB_MIN_LMAX, camb_spectra, fiducial_spectra
from bilc.io.cache import cached
from bilc.io.store import package_versions
from bilc.io.tables import read_table
from bilc.runs.run_file import plugin_options
from bilc.support.errors import InputError
from bilc.support.settings import InputPath, Settings, parse
from bilc.support.types import Array


class TheorySettings(Settings):
    """The options of `BModeTemplates`."""

    cosmology: dict[str, Any] | None = None
    spectra: InputPath | None = None


@dataclass(frozen=True, eq=False)
class Templates:
    """C_l^BB of tensors at r = 1 and of lensing, from l = 0."""

    tensor: Array
    lensing: Array


def load_templates(settings: TheorySettings) -> Templates:
    if settings.spectra and settings.cosmology:
        raise InputError("BModeTemplates: give cosmology or spectra, not both")
    if settings.spectra:
        ell, *spectra = read_table(settings.spectra, ("l", "tensor C_l", "lensing C_l"))
        if ell[0] not in (0, 1, 2) or np.any(np.diff(ell) != 1):
            raise InputError(f"{settings.spectra}: l must rise in steps of 1 from 0, 1 or 2")
        return Templates(*(np.pad(cl, (int(ell[0]), 0)) for cl in spectra))
    if cosmology := settings.cosmology:
        key = (cosmology, package_versions()["camb"])
        arrays = cached("spectra", key, lambda: asdict(camb_spectra(cosmology, CAMB_MIN_LMAX)))
        return Templates(arrays["tensor_bb"], arrays["lensing_bb"])
    return Templates(fiducial_spectra().tensor_bb, fiducial_spectra().lensing_bb)


def run_templates(run: Mapping[str, Any]) -> Templates:
    """The templates of a run file, for posteriors computed without cobaya."""
    options = plugin_options(run, "BModeTemplates")
    if options is None:
        raise InputError("this needs cobaya_plugins.BModeTemplates as the run file's theory")
    return load_templates(parse(TheorySettings, options, "BModeTemplates"))
