"""The components that a `foregrounds:` list can name, a user's own among them."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from bilc.core.components import (
    DUST,
    SYNC,
    Component,
    Decorrelation,
    Parameter,
    Values,
    default_sky,
    flat,
    normal,
)
from bilc.core.seds import dust_sed, sync_sed
from bilc.support.errors import InputError
from bilc.support.imports import imported
from bilc.support.types import Reals

DEFAULT_FOREGROUNDS = ("dust", "sync")
_USUAL_PIVOT_GHZ = 150.0


def _power_law(name: str, amplitude: float) -> dict[str, Parameter]:
    label = r"\mathrm{" + name.replace("_", r"\ ") + "}"
    return {
        f"A_{name}": Parameter(
            amplitude, flat(0, 1000 * amplitude), f"A_{label}", (0, 1e6 * amplitude)
        ),
        f"alpha_{name}": Parameter(-0.4, flat(-2, 1), rf"\alpha_{label}"),
    }


def _spinning_dust(ghz: Reals, values: Values) -> Reals:
    """A spectral radiance that is a Gaussian in ln(frequency)."""
    peak, width = values["peak_spinning_dust"], values["width_spinning_dust"]
    here, there = (np.log(one / peak) / width for one in (ghz, SYNC.pivot_ghz))
    return np.exp((there**2 - here**2) / 2) * (SYNC.pivot_ghz / ghz) ** 2


_COMPONENTS = (
    DUST,
    SYNC,
    Component(
        "cold_dust",
        DUST.pivot_ghz,
        lambda ghz, values: dust_sed(ghz, values["beta_cold_dust"], values["T_cold_dust"]),
        _power_law("cold_dust", 5.0)
        | {
            "beta_cold_dust": Parameter(1.8, normal(1.8, 0.2), r"\beta_\mathrm{cd}"),
            "T_cold_dust": Parameter(14.0, None, r"T_\mathrm{cd}", (5, 50), spread=1.5),
        },
    ),
    Component(
        "spinning_dust",
        SYNC.pivot_ghz,
        _spinning_dust,
        _power_law("spinning_dust", 0.05)
        | {
            "peak_spinning_dust": Parameter(25.0, flat(15, 40), r"\nu_\mathrm{sd}", (5, 100), 2.0),
            "width_spinning_dust": Parameter(0.6, None, r"W_\mathrm{sd}", (0.1, 2)),
        },
    ),
)


def _curved(sync: Component) -> Component:
    def sed(ghz: Reals, values: Values) -> Reals:
        running = values["curvature_sync"] * np.log(ghz / sync.pivot_ghz)
        return sync_sed(ghz, values["beta_sync"] + running)

    added = {"curvature_sync": Parameter(0.0, normal(0, 0.1), r"c_\mathrm{s}")}
    return replace(sync, sed=sed, parameters={**sync.parameters, **added})


def _decorrelated(form: Decorrelation, one: Component) -> Component:
    if one.decorrelation:
        raise InputError(f"foregrounds: {one.name} can have only one form of decorrelation")
    label = rf"\Delta_\mathrm{{{one.name[0]}}}"
    added = {f"Delta_{one.name}": Parameter(1.0, flat(0.5, 1.1), label, (0.01, 1.99))}
    if not form.within_bands:
        added[f"n_Delta_{one.name}"] = Parameter(0.0, None, f"n_{{{label}}}")
    return replace(one, parameters={**one.parameters, **added}, decorrelation=form)


# These change the component whose name they start with.
_CHANGES: dict[str, Callable[[Component], Component]] = {"sync_curvature": _curved} | {
    f"{name}{form}_decorrelation": partial(_decorrelated, Decorrelation(pivots, bool(form)))
    for name, pivots in (("dust", (217.0, 353.0)), ("sync", (22.0, 33.0)))
    for form in ("", "_band")
}


def is_listed(name: str) -> bool:
    """Whether a `foregrounds:` list may hold this name."""
    return ":" in name or name in _CHANGES or any(name == one.name for one in _COMPONENTS)


def components_of(names: Sequence[str]) -> tuple[Component, ...]:
    """The components of a `foregrounds:` list, in its order."""
    shipped = {one.name: one for one in _COMPONENTS}
    if isinstance(names, str):
        raise InputError(f"foregrounds must be a list, such as [{names}]")
    if unknown := [name for name in names if not is_listed(name)]:
        known = ", ".join([*shipped, *_CHANGES])
        raise InputError(
            f"foregrounds: there is no {unknown[0]!r}; use {known} or package:function"
        )
    found = [shipped.get(name) or _own(name) for name in names if name not in _CHANGES]
    for name in filter(_CHANGES.__contains__, names):
        changed = name.partition("_")[0]
        if changed not in names:
            raise InputError(f"foregrounds: {name} needs {changed} in the list too")
        found = [_CHANGES[name](one) if one.name == changed else one for one in found]
    taken = [*default_sky([]), *(name for one in found for name in one.parameters)]
    if twice := [name for name in taken if taken.count(name) > 1]:
        raise InputError(f"foregrounds: the parameter {twice[0]} would be defined twice")
    if not found:
        raise InputError("foregrounds: name at least one component")
    return tuple(found)


def sky_with(components: Sequence[Component], values: Mapping[str, float]) -> dict[str, float]:
    """Every parameter at its default, but for `values`."""
    sky = default_sky(components)
    if unknown := [name for name in values if name not in list(sky)[2:]]:
        raise InputError(f"values: no listed component has a parameter {unknown[0]!r}")
    for name, one in (pair for part in components for pair in part.parameters.items()):
        if one.limits and not one.limits[0] <= values.get(name, one.default) <= one.limits[1]:
            raise InputError(
                f"values: {name} must lie between {one.limits[0]:g} and {one.limits[1]:g}"
            )
    return sky | dict(values)


def own_code(names: Sequence[str]) -> list[Any]:
    """What users' components give, for a fingerprint that changes when they are edited."""
    ghz = np.geomspace(10, 1000, 200)
    return [
        (one.sed(ghz, default_sky([one])), default_sky([one]), one.pivot_ghz)
        for one in map(_own, [name for name in names if ":" in name])
    ]


def _own(path: str) -> Component:
    """A function of GHz and of keywords with numbers as defaults. docs/foregrounds.md has more."""
    function, name = imported(path, "component"), path.partition(":")[2]
    keywords = list(inspect.signature(function).parameters.values())[1:]
    if lacking := [one.name for one in keywords if not isinstance(one.default, Real)]:
        raise InputError(f"component {path!r}: its {lacking[0]} needs a number as its default")
    pivot = float(getattr(function, "pivot_ghz", _USUAL_PIVOT_GHZ))

    def sed(ghz: Reals, values: Values) -> Reals:
        given = {one.name: values[one.name] for one in keywords}
        return function(ghz, **given) / function(np.array([pivot]), **given)

    own = {one.name: Parameter(one.default, None, one.name.replace("_", r"\_")) for one in keywords}
    amplitude = float(getattr(function, "amplitude", 0.01))
    found = Component(name, pivot, sed, _power_law(name, amplitude) | own, is_smooth=False)
    with np.errstate(all="ignore"):
        if not np.isfinite(sed(np.array([pivot]), default_sky([found]))).all():
            raise InputError(f"component {path!r} is 0 or infinite at its pivot_ghz, {pivot:g}")
    return found
