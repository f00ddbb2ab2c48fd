"""cobaya adapters over the plain objects of `bilc`."""

from importlib import import_module
from typing import Any

_MODULES = {
    "BayesianILC": "bayesian_ilc",
    "BlackwellRao": "blackwell_rao",
    "BModeTemplates": "b_mode_templates",
    "CrossSpectra": "cross_spectra",
    "ImportanceSampler": "importance_sampler",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    """Import a plugin when it is asked for, so that one route does not load the other."""
    import_module(f"{__name__}.earlier_chain").protect_earlier_chain()
    if name not in _MODULES:
        raise AttributeError(f"cobaya_plugins has {', '.join(_MODULES)}, but no {name}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
