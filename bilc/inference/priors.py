"""The `params` block of a run file, for posteriors computed without a sampler."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

from bilc.support.errors import InputError


@dataclass(frozen=True, eq=False)
class Priors:
    """`sampled` holds frozen scipy distributions, with `logpdf`, `ppf` and `support`."""

    sampled: dict[str, Any]
    fixed: dict[str, float]


def read_priors(run: Mapping[str, Any]) -> Priors:
    from cobaya.tools import get_scipy_1d_pdf

    if run.get("prior"):
        raise InputError("a `prior:` block needs cobaya-run; campaigns take priors from `params`")
    sampled, fixed = {}, {}
    for name, entry in (run.get("params") or {}).items():
        value = entry.get("value") if isinstance(entry, Mapping) else entry
        if isinstance(value, Real):
            fixed[name] = float(value)
        elif value is not None:
            raise InputError(f"params: {name} is a function, which only cobaya-run can evaluate")
        elif entry and entry.get("prior"):
            sampled[name] = get_scipy_1d_pdf(entry["prior"])
    return Priors(sampled, fixed)
