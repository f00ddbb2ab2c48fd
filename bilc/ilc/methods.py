"""The methods of the blind route, each from maps to Gibbs samples and their likelihood."""

from dataclasses import replace
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator
from threadpoolctl import threadpool_limits

from bilc.calibration.aliasing import suspecting_aliasing
from bilc.core.galactic_mask import faintest_sky, galactic_brightness
from bilc.core.maps import Maps, distinct_hits
from bilc.ilc.coupled import coupled_samples, prepare
from bilc.ilc.gibbs import MOST_STEPS
from bilc.ilc.local.bandpowers import cell_model
from bilc.ilc.local.calibrate import local_data
from bilc.ilc.local.footprint import used_sky
from bilc.ilc.local.pure_modes import require_reach
from bilc.ilc.local.sampling import local_samples
from bilc.ilc.samples import GibbsSamples
from bilc.ilc.tuning import TUNING
from bilc.sphere.grid import nside_of
from bilc.sphere.masks import unmasked
from bilc.sphere.resolution import regrade
from bilc.support.errors import InputError, UntrustworthyError
from bilc.support.imports import imported
from bilc.support.limits import MAX_ILC_LMAX, MAX_SAMPLES
from bilc.support.settings import Settings, parse
from bilc.support.types import Reals

METHODS = ("bayesian", "paper", "precleaned")
_FADING, _LOCAL_STEPS, _AREA_NSIDE = 8, 64, 32
_PATCH_ADVICE = (
    "Or the cause may be the lmax: on a small or filtered patch the lowest multipoles are hard to "
    "model and say little about r. Raise lmax to 100 or more, which leaves them out"
)


class MethodSettings(Settings):
    lmax: Annotated[int, Field(ge=8, le=MAX_ILC_LMAX)] = 32
    method: str = "bayesian"
    chains: Annotated[int, Field(ge=2)] | None = None
    steps: Annotated[int, Field(ge=8)] | None = None

    @model_validator(mode="after")
    def _within_limits(self) -> Self:
        chains, steps = (10, 10_000) if self.method == "paper" else (32, MOST_STEPS)
        if (self.chains or chains) * (self.steps or steps) > MAX_SAMPLES:
            raise ValueError(f"chains times steps is above the limit of {MAX_SAMPLES}")
        if self.method not in METHODS and ":" not in self.method:
            raise ValueError(
                f"unknown method {self.method!r}; use {', '.join(METHODS)} or package:function"
            )
        return self


def clean(
    maps: Maps,
    *,
    rng: np.random.Generator,
    lmax: int = 32,
    method: str = "bayesian",
    chains: int | None = None,
    steps: int | None = None,
    calibration: bool = True,
) -> GibbsSamples:
    """Separate the CMB from `maps` and sample its B modes. The result has a `likelihood`.

    Parameters
    ----------
    method
        "bayesian"; "paper"; "precleaned" for one map that is already free of foregrounds; or
        "package:function", called as `function(maps, lmax)`, which returns such a map as `Maps`.
    chains, steps
        The number and length of the Gibbs chains, if not the method's own.
    calibration
        Correct and marginalise the instrument's errors. False takes it to be as stated.
    """
    lengths = {name: value for name, value in (("chains", chains), ("steps", steps)) if value}
    parse(MethodSettings, {"lmax": lmax, "method": method, **lengths}, "clean")
    if ":" in method:
        maps, method = imported(method, "method")(maps, lmax), "precleaned"
        if not isinstance(maps, Maps):
            raise InputError(
                f"a component separation must return bilc.Maps, not {type(maps).__name__}"
            )
    if (method == "precleaned") != (len(maps.channel_maps) == 1):
        raise InputError(
            f"`method: {method}` cannot take {len(maps.channel_maps)} channel(s): "
            "`precleaned` takes exactly one, and the others need several"
        )
    if method == "paper":
        from bilc.ilc.paper import noise_subtracted_ilc  # numba is slow to import

        return noise_subtracted_ilc(maps, lmax, rng=rng, **lengths)
    # These matrices are too small to gain from threads, which stall badly on a busy machine.
    with threadpool_limits(1), suspecting_aliasing(maps, lmax):
        return bayesian_ilc(maps.held(), lmax, calibration, rng=rng, **lengths)


def require_limits(maps: Maps, lmax: int) -> None:
    """Refuse an `lmax` that the maps cannot support, before any is read."""
    if lmax > TUNING.wholly_coupled_lmax:
        return require_reach(maps, lmax)
    for item in maps.channel_maps:
        item.require_lmax(lmax)


def bayesian_ilc(
    maps: Maps,
    lmax: int,
    calibration: bool,
    *,
    rng: np.random.Generator,
    chains: int = 32,
    steps: int | None = None,
) -> GibbsSamples:
    require_limits(maps, lmax)
    if lmax <= TUNING.wholly_coupled_lmax:
        try:
            return coupled_samples(prepare(maps, lmax, calibration), chains, steps, rng=rng)
        except UntrustworthyError as error:
            if _has_large_scales(maps):
                raise
            raise UntrustworthyError(f"{error}. {_PATCH_ADVICE}") from None
    local = local_data(maps, lmax, calibration, fading=_FADING, galaxy=bright_galaxy(maps))
    is_coupled = _has_large_scales(local.maps)
    first = TUNING.coupled_lmax + 1 if is_coupled else TUNING.first_on_patch
    model, report, diagnostics = cell_model(local, first)
    if not is_coupled:
        samples = local_samples(local, model, chains, steps or _LOCAL_STEPS, rng=rng)
        return replace(samples, diagnostics=diagnostics, report=report)
    prepared = prepare(local.maps, TUNING.coupled_lmax, calibration)
    low = coupled_samples(prepared, chains, steps, rng=rng)
    samples = low.joined(local_samples(local, model, chains, low.cl.shape[1], rng=rng))
    notes = tuple(dict.fromkeys((*report.notes, *low.report.notes)))
    return replace(
        samples, diagnostics=low.diagnostics | diagnostics, report=replace(report, notes=notes)
    )


def bright_galaxy(maps: Maps) -> Reals | None:
    """A mask of what would bleed into the needlets of the faint sky, if there is any."""
    if sum(bool(one.band) for one in maps.channels) < 3:
        return None
    brightness = galactic_brightness(maps)
    seen = np.isfinite(brightness) & unmasked(used_sky(maps), nside_of(brightness))
    if np.mean(brightness[seen] > TUNING.brightest_unmasked) < 0.005 or not seen.any():
        return None
    return 1.0 * faintest_sky(brightness, TUNING.widest_sky, maps.mask, TUNING.brightest_unmasked)


def _has_large_scales(maps: Maps) -> bool:
    """Whether the multipoles up to 32 are worth their joint treatment."""
    mask, hits = used_sky(maps), distinct_hits(maps.channel_maps)[0][0]
    depth = regrade(mask, _AREA_NSIDE) * regrade(hits, _AREA_NSIDE)
    kept = min(one.filtering(TUNING.first_on_patch)[-1] for one in maps.channels)
    is_wide = depth.mean() ** 2 / np.mean(depth**2) > TUNING.smallest_coupled_sky
    return is_wide and kept >= TUNING.weakest_filter[int(not mask.all())]
