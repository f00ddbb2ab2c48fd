"""Gibbs samples on disk."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bilc.ilc.blackwell_rao import BlackwellRao, Coupling, Marginals, TheorySampleAverage
from bilc.ilc.samples import GibbsSamples, Likelihood
from bilc.io.store import load_arrays, save_arrays
from bilc.support.types import Array

_KIND = "Gibbs samples"
_PLAIN = ("cl", "sky_cl", "mean_sky", "sky_deviations", "weights")


def to_arrays(samples: GibbsSamples) -> dict[str, Array]:
    groups = {"diagnostics": samples.diagnostics}
    if isinstance(samples.likelihood, BlackwellRao):
        groups |= {name: vars(part) for name, part in vars(samples.likelihood).items()}
    nested = {
        f"{group}.{name}": array
        for group, arrays in groups.items()
        for name, array in arrays.items()
    }
    return {name: getattr(samples, name) for name in _PLAIN} | nested


def from_arrays(arrays: Mapping[str, Array]) -> GibbsSamples:
    def group(prefix: str) -> dict[str, Array]:
        return {
            name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)
        }

    likelihood: Likelihood
    if marginals := group("marginals."):
        likelihood = BlackwellRao(Marginals(**marginals), Coupling(**group("coupling.")))
    else:
        likelihood = TheorySampleAverage(arrays["cl"].reshape(-1, arrays["cl"].shape[-1])[:, 2:])
    plain: dict[str, Any] = {name: arrays[name] for name in _PLAIN}
    return GibbsSamples(likelihood, diagnostics=group("diagnostics."), **plain)


def save_samples(
    path: str | Path, samples: GibbsSamples, settings: Mapping[str, Any] | None = None
) -> None:
    """Write an .npz file that `load_samples` and `BlackwellRao` read."""
    save_arrays(Path(path), _KIND, to_arrays(samples), settings or {})


def load_samples(path: str | Path) -> GibbsSamples:
    return from_arrays(load_arrays(Path(path), _KIND)[0])
