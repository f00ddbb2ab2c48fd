"""`bilc forecast`."""

from functools import partial
from typing import Any

from bilc.runs.forecast import forecast

_PATCH = 0.1


def forecast_command(instrument: str, *, fsky: float | None, **options: Any) -> str:
    """`options` are those of `forecast`."""
    footprint = [f"{name} {options[name]}" for name in ("mask", "hits") if options.get(name)]
    fsky = _PATCH if fsky is None and not footprint else fsky
    sigma = partial(forecast, instrument, fsky=fsky, **options)
    title = (
        f"{instrument}: {', '.join(footprint or [f'fsky {fsky:g}'])}, r {options['r']:g}, "
        f"residual lensing {options['residual_lensing']:g}"
    )
    fixed = sigma(free_lensing=False)
    if options.get("route") == "blind":
        return f"{title}, blind\nl <= 200: sigma(r) = {fixed:.2g} with A_lens fixed"
    return (
        f"{title}, {'with' if options['moments'] else 'without'} moments\n"
        f"l = 32-301: sigma(r) = {sigma():.2g} with A_lens free, {fixed:.2g} with it fixed"
    )
