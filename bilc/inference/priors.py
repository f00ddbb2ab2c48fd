"""The `params` block of a run file, for posteriors computed without a sampler."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from bilc.support.errors import InputError


@dataclass(frozen=True, eq=False)
class Priors:
    """`sampled` holds frozen scipy distributions, with `logpdf`, `ppf` and `support`."""

    sampled: dict[str, Any]
    fixed: dict[str, float]

    def extent(self, name: str) -> tuple[float, float]:
        """Finite ends that hold all of a parameter's prior."""
        if name not in self.sampled:
            return self.fixed[name], self.fixed[name]
        prior = self.sampled[name]
        ends = np.where(np.isfinite(prior.support()), prior.support(), prior.ppf([1e-9, 1 - 1e-9]))
        return ends[0], ends[1]


def read_priors(params: Mapping[str, Any]) -> Priors:
    """A_lens is 1 unless `params` has it."""
    from cobaya.tools import get_scipy_1d_pdf

    sampled, fixed = {}, {"A_lens": 1.0}
    for name, entry in params.items():
        value = entry.get("value") if isinstance(entry, Mapping) else entry
        if isinstance(value, Real):
            fixed[name] = float(value)
        elif value is not None:
            raise InputError(f"params: {name} is a function, which only cobaya-run can evaluate")
        elif entry and entry.get("prior"):
            sampled[name] = get_scipy_1d_pdf(entry["prior"])
    return Priors(sampled, fixed)
