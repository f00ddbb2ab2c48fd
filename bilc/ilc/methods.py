"""The methods of the blind route, each from maps to Gibbs samples and their likelihood."""

from collections.abc import Callable
from importlib import import_module
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator
from threadpoolctl import threadpool_limits

from bilc.calibration.aliasing import suspecting_aliasing
from bilc.core.cmb import fiducial_spectra
from bilc.core.maps import Maps
from bilc.ilc.blackwell_rao import BlackwellRao, fit_marginals
from bilc.ilc.calibrate import Calibrated, calibrated_modes, without_bright_sources
from bilc.ilc.check_aliasing import check_aliasing
from bilc.ilc.checks import check_combinations, check_model
from bilc.ilc.correlate_multipoles import measure_coupling
from bilc.ilc.denoise_by_scale import Denoised, denoise
from bilc.ilc.fit import Model, fit_model
from bilc.ilc.gibbs import MOST_STEPS, sample_coupled, sample_independent
from bilc.ilc.marginalise import coupled_modes, independent_modes
from bilc.ilc.mask_response import geometry_of
from bilc.ilc.recombine import combine
from bilc.ilc.reduce import reduce_maps
from bilc.ilc.samples import GibbsSamples
from bilc.ilc.tuning import TUNING
from bilc.sphere.grid import healpix_grid, nside_for
from bilc.sphere.harmonics import from_modes
from bilc.support.errors import InputError, UntrustworthyError
from bilc.support.limits import MAX_ILC_LMAX, MAX_SAMPLES
from bilc.support.settings import Settings, parse
from bilc.support.types import Reals

METHODS = ("bayesian", "paper", "precleaned")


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
        maps, method = _imported(method)(maps, lmax), "precleaned"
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
        return bayesian_ilc(maps, lmax, calibration, rng=rng, **lengths)


def cleaned_b_map(maps: Maps, lmax: int, nside: int | None = None) -> Reals:
    """A full-sky map of the CMB's B modes in uK_CMB, with no beam and without sampling.

    The weights vary with l but not over the sky, so the Galactic plane keeps some residual.
    """
    data = reduce_maps(maps, lmax, lmax)
    if data.mask is not None or len(data.names) < 2:
        raise InputError("cleaned_b_map needs several channels over the full sky")
    denoised = denoise(combine(calibrated_modes(maps, data, None, calibration=True).data))
    check_combinations(denoised.combinations)
    modes = denoised.cleaned(denoised.fit_amplitudes(fiducial_spectra().bb(TUNING.starting_r)))[1:]
    return healpix_grid(nside or nside_for(lmax)).synthesis(from_modes(modes), 0)[0]


def _imported(method: str) -> Callable[..., Any]:
    module, _, name = method.partition(":")
    try:
        return getattr(import_module(module), name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"method {method!r} cannot be imported: {error}") from error


def prepare(maps: Maps, lmax: int, calibration: bool = True) -> Calibrated:
    """From maps to calibrated modes. Raises `UntrustworthyError` if they are not as described."""
    reduced = without_bright_sources(maps, lmax, max(lmax, TUNING.field_lmax))
    try:
        return calibrated_modes(*reduced, calibration)
    except UntrustworthyError as symptom:
        try:  # aliased foregrounds can upset the E modes
            check_aliasing(calibrated_modes(*reduced, calibration=False, check=False), most=3)
        except UntrustworthyError as cause:
            raise UntrustworthyError(f"{cause}. Besides, {symptom}") from None
        raise


def build_model(prepared: Calibrated) -> tuple[Model, Denoised, dict[str, Reals]]:
    """Fit the model, and test it. Raises `UntrustworthyError` if the data contradict it."""
    data, lmax, spectra = prepared.data, prepared.data.lmax, fiducial_spectra()
    check_aliasing(prepared)
    denoised = denoise(combine(data))
    diagnostics = check_combinations(denoised.combinations)
    joint = min(lmax, TUNING.coupled_lmax) if data.mask is None else lmax
    model = fit_model(denoised, geometry_of(data, joint, spectra.lensed_ee), spectra)
    return model, denoised, diagnostics | check_model(model, denoised, spectra)


def bayesian_ilc(
    maps: Maps,
    lmax: int,
    calibration: bool,
    *,
    rng: np.random.Generator,
    chains: int = 32,
    steps: int | None = None,
) -> GibbsSamples:
    prepared = prepare(maps, lmax, calibration)
    model, denoised, diagnostics = build_model(prepared)
    spectra = fiducial_spectra()
    coupled = coupled_modes(model, denoised, spectra)
    independent = independent_modes(model, denoised, spectra)
    draws = sample_coupled(coupled, chains, steps, rng=rng)
    if lmax > coupled.lmax:
        draws = draws.joined(
            sample_independent(independent, chains, draws.cl.shape[1], len(draws.skies), rng=rng)
        )
    marginals = fit_marginals(draws.cl, draws.sky_cl, draws.noise)
    coupling = measure_coupling(model, independent, marginals, spectra)
    combinations = denoised.combinations
    weights = combinations.cleaning_weights(model.amounts) @ combinations.weights
    return GibbsSamples(
        BlackwellRao(marginals, coupling, 2 * float(np.linalg.norm(weights @ prepared.gain_root))),
        np.pad(draws.cl, ((0, 0), (0, 0), (2, 0))),
        np.pad(draws.sky_cl, ((0, 0), (0, 0), (2, 0))),
        np.pad(draws.mean_sky, (4, 0)),
        np.pad(draws.skies - draws.mean_sky, ((0, 0), (4, 0))) / np.sqrt(len(draws.skies)),
        weights,
        diagnostics,
        prepared.report,
    )
