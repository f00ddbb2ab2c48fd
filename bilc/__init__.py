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
    "InputError": "support.errors",
    "Maps": "core.maps",
    "TracerSpectra": "core.tracers",
    "UntrustworthyError": "support.errors",
    "clean": "ilc.methods",
    "cleaned_b_map": "ilc.products",
    "cmb_bandpowers": "ilc.products",
    "cmb_only_bandpowers": "parametric.cmb_only",
    "estimate_spectra": "runs.spectra",
    "fiducial_spectra": "core.cmb",
    "forecast": "runs.forecast",
    "galactic_mask": "core.galactic_mask",
    "load_instrument": "io.channels",
    "load_samples": "runs.blind",
    "load_weights": "runs.weights_file",
    "local_weights": "ilc.products",
    "make_template": "runs.template",
    "r_posterior": "runs.blind",
    "read_observation": "io.observation",
    "read_sacc": "io.sacc_file",
    "save_samples": "runs.blind",
    "save_weights": "runs.weights_file",
    "simulate_maps": "simulation.survey",
    "spectra_posterior": "runs.parametric",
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
