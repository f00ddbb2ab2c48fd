"""From multi-frequency CMB polarisation maps to a posterior on r.

The names below are imported when first used, so `import bilc` itself loads nothing heavy.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "Bandpass": "core.seds",
    "Channel": "core.instrument",
    "GaussianLikelihood": "parametric.likelihood",
    "GibbsSamples": "ilc.samples",
    "HamimecheLewisLikelihood": "parametric.likelihood",
    "InputError": "core.errors",
    "Maps": "core.maps",
    "UntrustworthyError": "core.errors",
    "clean": "workflow.blind.sampling",
    "cleaned_b_map": "workflow.blind.sampling",
    "estimate_spectra": "workflow.spectra.measurement",
    "fiducial_spectra": "core.cmb",
    "forecast": "workflow.spectra.forecast",
    "load_instrument": "io.channels",
    "load_samples": "workflow.blind.stored",
    "make_template": "workflow.template.from_maps",
    "r_posterior": "workflow.blind.posterior",
    "read_observation": "io.observation",
    "read_sacc": "io.sacc_file",
    "save_samples": "workflow.blind.stored",
    "simulate_maps": "workflow.simulation",
    "spectra_posterior": "workflow.spectra.likelihood",
    "write_observation": "io.observation_writer",
    "write_sacc": "io.sacc_writer",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'bilc' has no attribute {name!r}")
    return getattr(import_module(f"bilc.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
