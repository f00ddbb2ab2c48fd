"""The blind route from maps or settings to Gibbs samples."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from bilc.core.cmb import fiducial_spectra
from bilc.core.maps import Maps
from bilc.ilc.bayesian import bayesian_ilc
from bilc.ilc.checks import check_combinations
from bilc.ilc.denoise_by_scale import denoise
from bilc.ilc.recombine import combine
from bilc.ilc.reduce import reduce_maps
from bilc.ilc.samples import GibbsSamples
from bilc.io.cache import cached
from bilc.runs.blind.settings import METHODS, BlindSettings, MethodSettings
from bilc.runs.blind.stored import from_arrays, to_arrays
from bilc.sphere.grid import healpix_grid, nside_for
from bilc.sphere.harmonics import from_modes
from bilc.support.errors import InputError
from bilc.support.random import Streams
from bilc.support.settings import parse
from bilc.support.types import Array


def clean(
    maps: Maps,
    *,
    rng: np.random.Generator,
    lmax: int = 32,
    method: str = "bayesian",
    chains: int | None = None,
    steps: int | None = None,
) -> GibbsSamples:
    """Separate the CMB from `maps` and sample its B modes. The result has a `likelihood`.

    Parameters
    ----------
    method
        "bayesian"; "paper"; "precleaned" for one map that is already free of foregrounds; or
        "package:function", called as `function(maps, lmax)`, which returns such a map as `Maps`.
    chains, steps
        The number and length of the Gibbs chains, if not the method's own.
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
    with threadpool_limits(1):
        return bayesian_ilc(maps, lmax, rng=rng, **lengths)


def cleaned_b_map(maps: Maps, lmax: int, nside: int | None = None) -> Array:
    """A full-sky map of the CMB's B modes in uK_CMB, with no beam and without sampling.

    The weights vary with l but not over the sky, so the Galactic plane keeps some residual.
    """
    data = reduce_maps(maps, lmax, lmax)
    if data.mask is not None or len(data.names) < 2:
        raise InputError("cleaned_b_map needs several channels over the full sky")
    denoised = denoise(combine(data))
    check_combinations(denoised.combinations)
    modes = denoised.cleaned(denoised.fit_amplitudes(fiducial_spectra().bb(0.003)))[1:]
    return healpix_grid(nside or nside_for(lmax)).synthesis(from_modes(modes), 0)[0]


def _imported(method: str) -> Callable[..., Any]:
    module, _, name = method.partition(":")
    try:
        return getattr(import_module(module), name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"method {method!r} cannot be imported: {error}") from error


def sample(settings: BlindSettings, maps: Maps) -> GibbsSamples:
    realisation = settings.simulation.realisation if settings.simulation else 0
    rng = Streams(settings.seed, realisation)("gibbs")
    try:
        return clean(maps, rng=rng, **settings.model_dump(include=set(MethodSettings.model_fields)))
    except InputError as error:
        if settings.observation is None:
            raise
        raise type(error)(f"{settings.observation}: {error}") from None


def gibbs_samples(settings: BlindSettings) -> GibbsSamples:
    """The samples of a run, from the cache if it has been run before."""
    if settings.method not in METHODS:  # other people's code may change unseen
        return sample(settings, settings.maps())
    return recorded_samples(settings.fingerprint(), lambda: settings)


def recorded_samples(recorded: str, read_settings: Callable[[], BlindSettings]) -> GibbsSamples:
    """The samples of the run with this fingerprint. Its maps are needed only if not cached."""

    def compute() -> dict[str, Array]:
        settings = read_settings()
        if settings.fingerprint() != recorded:
            raise InputError("the input maps have changed since this chain was run")
        return to_arrays(sample(settings, settings.maps()))

    return from_arrays(cached("samples", recorded, compute))
