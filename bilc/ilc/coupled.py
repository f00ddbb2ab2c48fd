"""The lowest multipoles, whose modes are all treated jointly."""

from dataclasses import replace

import numpy as np

from bilc.core.cmb import fiducial_spectra
from bilc.core.maps import Maps
from bilc.ilc.calibrate import Calibrated, calibrated_modes, without_bright_sources
from bilc.ilc.check_aliasing import check_aliasing
from bilc.ilc.checks import check_combinations, check_model
from bilc.ilc.coupled_likelihood import coupled_likelihood
from bilc.ilc.denoise_by_scale import Denoised, denoise
from bilc.ilc.fit import Model, fit_model
from bilc.ilc.gibbs import Sampler
from bilc.ilc.marginalise import band_edges, coupled_modes, expansion_point
from bilc.ilc.mask_response import geometry_of
from bilc.ilc.recombine import combine
from bilc.ilc.samples import GibbsSamples
from bilc.ilc.tuning import TUNING
from bilc.support.errors import UntrustworthyError
from bilc.support.types import Reals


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
    model = fit_model(denoised, geometry_of(data, lmax, spectra.lensed_ee), spectra)
    return model, denoised, diagnostics | check_model(model, denoised, spectra)


def coupled_samples(
    prepared: Calibrated, chains: int, steps: int | None, *, rng: np.random.Generator
) -> GibbsSamples:
    model, denoised, diagnostics = build_model(prepared)
    model = expansion_point(model)
    sky = coupled_modes(model, denoised, fiducial_spectra())
    sampler = Sampler(sky, rng)
    weights = denoised.combinations.cleaning_weights(model.amounts) @ denoised.combinations.weights
    power_error = 2 * float(np.linalg.norm(weights @ prepared.gain_root))
    likelihood, estimates = coupled_likelihood(
        model, sampler, prepared.data.measured[2 : sky.lmax + 1], power_error
    )
    if (edges := band_edges(prepared.data)).size < sky.edges.size:
        sky = replace(sky, edges=edges)
        sampler = Sampler(sky, rng)
    draws = sampler.posterior(chains, steps)
    shapes = np.pad(sky.members * sky.reference[2:], ((0, 0), (2, 0))).astype(np.float32)
    return GibbsSamples(
        likelihood,
        draws.power @ shapes,
        draws.sky_power @ shapes,
        np.pad(draws.mean_sky, (4, 0)),
        np.pad(draws.skies - draws.mean_sky, ((0, 0), (4, 0))) / np.sqrt(len(draws.skies)),
        weights,
        diagnostics,
        prepared.report,
        estimates,
    )
