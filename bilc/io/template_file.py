"""The settings file of `bilc template`, and the tracer spectra that it names."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from bilc.core.lensing_cuts import APODISATION_DEG, DEFAULT_LMAX, Cuts
from bilc.core.tracers import TracerSpectra
from bilc.io.channels import ChannelEntry
from bilc.io.tables import read_table
from bilc.io.yaml_file import read_yaml
from bilc.support.errors import InputError
from bilc.support.limits import MAX_CHANNELS, MAX_LMAX
from bilc.support.settings import InputPath, Settings, parse, paths_relative_to
from bilc.support.types import Array


class TemperatureEntry(ChannelEntry):
    """A channel whose noise keys describe its temperature."""

    map: InputPath
    units: str | None = None

    @model_validator(mode="after")
    def _has_noise(self) -> Self:
        if not (self.depth_uk_arcmin or self.noise):
            raise ValueError("give the noise as depth_uk_arcmin or noise")
        return self


class TracerEntry(Settings):
    map: InputPath
    mask: InputPath | None = None
    lmin: Annotated[int, Field(ge=2)] = 2
    spectra: dict[str, InputPath | Literal[0]]


class TemplateSettings(Settings):
    """docs/delensing.md defines the keys."""

    observation: InputPath
    temperature: list[TemperatureEntry] = Field(default_factory=list, max_length=MAX_CHANNELS)
    tracers: dict[str, TracerEntry] = Field(default_factory=dict, max_length=MAX_CHANNELS)
    field_hits: InputPath | None = None
    lmax: Annotated[int, Field(ge=512, le=MAX_LMAX)] = DEFAULT_LMAX
    cuts: Cuts = Cuts()
    apodisation_deg: Annotated[float, Field(ge=1, le=30)] = APODISATION_DEG
    cosmology: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _every_pair_has_one_spectrum(self) -> Self:
        if "kappa" in self.tracers:
            raise ValueError("tracers: the name kappa stands for the CMB's convergence")
        for name, entry in self.tracers.items():
            for other in entry.spectra.keys() - {"kappa", *self.tracers}:
                raise ValueError(f"tracers: {name}: spectra: there is no tracer {other!r}")
            for other in ("kappa", name):
                if not entry.spectra.get(other):
                    raise ValueError(f"tracers: {name}: spectra: give a file for {other}")
            for other in self.tracers.keys() - {name}:
                if (other in entry.spectra) == (name in self.tracers[other].spectra):
                    raise ValueError(
                        f"tracers: give the spectrum of {name} with {other} once; 0 if it vanishes"
                    )
        return self


def read_template_settings(path: Path) -> TemplateSettings:
    with paths_relative_to(path.parent):
        return parse(TemplateSettings, read_yaml(path), path)


def read_tracer_spectra(tracers: dict[str, TracerEntry], kappa: Array) -> TracerSpectra:
    """The spectra at the multipoles of `kappa`. A tracer is used where all its tables reach."""
    rows = {name: row for row, name in enumerate(["kappa", *tracers])}
    joint = np.zeros((len(rows), len(rows), kappa.size))
    joint[0, 0] = kappa
    usable = np.arange(kappa.size) >= np.array([[2], *([t.lmin] for t in tracers.values())])
    for name, entry in tracers.items():
        for other, path in entry.spectra.items():
            if path:
                cl = _interpolated(path, kappa.size - 1)
                joint[rows[name], rows[other]] = joint[rows[other], rows[name]] = np.nan_to_num(cl)
                usable[rows[name]] &= ~np.isnan(cl)
    for name, entry in tracers.items():
        used, auto = usable[rows[name]], joint[rows[name], rows[name]]
        if not used.any() or not np.all(auto[used] > 0):
            raise InputError(f"{entry.spectra[name]}: needs positive C_l from l = {entry.lmin} on")
    joint *= usable * usable[:, None]
    _require_consistent(joint, tracers)
    return TracerSpectra(tuple(tracers), joint[1:, 1:], joint[0, 1:])


def _interpolated(path: Path, lmax: int) -> Array:
    """Binned tables are welcome. NaN outside the table."""
    ell, cl = read_table(path, ("l", "C_l"))
    return np.interp(np.arange(lmax + 1), ell, cl, left=np.nan, right=np.nan)


def _require_consistent(joint: Array, tracers: dict[str, TracerEntry]) -> None:
    sigma = np.sqrt(np.einsum("iil->li", joint))
    sigma[sigma == 0] = 1
    correlation = np.moveaxis(joint, -1, 0) / sigma[:, None] / sigma[:, :, None]
    for count, (name, entry) in enumerate(tracers.items(), 2):
        impossible = np.linalg.eigvalsh(correlation[:, :count, :count])[:, 0] < -1e-6
        if impossible.any():
            raise InputError(
                f"{entry.spectra['kappa']}: the spectra of tracer {name} imply a correlation above "
                f"1 at l = {impossible.argmax()}; they must be C_l, with kappa and not phi, and "
                "its own spectrum must include its noise"
            )
