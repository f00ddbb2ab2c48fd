"""From multi-frequency CMB polarisation maps to a posterior on r.

The names below are imported when first used, so `import bilc` itself loads nothing heavy.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "Bandpass": "core.seds",
    "Channel": "core.instrument",
    "GibbsSamples": "ilc.samples",
    "InputError": "core.errors",
    "Maps": "core.maps",
    "UntrustworthyError": "core.errors",
    "clean": "workflow.blind",
    "cleaned_b_map": "workflow.blind",
    "fiducial_spectra": "core.cmb",
    "load_instrument": "io.channels",
    "load_samples": "workflow.stored_samples",
    "r_posterior": "workflow.blind_posterior",
    "read_observation": "io.observation",
    "save_samples": "workflow.stored_samples",
    "simulate_maps": "workflow.simulation",
    "write_observation": "io.observation",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'bilc' has no attribute {name!r}")
    return getattr(import_module(f"bilc.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
