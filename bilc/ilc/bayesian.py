"""The default method, from maps to Gibbs samples and their likelihood."""

import numpy as np

from bilc.core.cmb import fiducial_spectra
from bilc.core.maps import Maps
from bilc.ilc.blackwell_rao import BlackwellRao, fit_marginals
from bilc.ilc.checks import check_combinations, check_model
from bilc.ilc.correlate_multipoles import measure_coupling
from bilc.ilc.denoise_by_scale import Denoised, denoise
from bilc.ilc.fit import Model, fit_model
from bilc.ilc.gibbs import sample_coupled, sample_independent
from bilc.ilc.marginalise import coupled_modes, independent_modes
from bilc.ilc.mask_response import geometry_of
from bilc.ilc.recombine import combine
from bilc.ilc.reduce import reduce_maps
from bilc.ilc.residual import FIELD_LMAX
from bilc.ilc.samples import GibbsSamples
from bilc.support.types import Array

_COUPLED_LMAX = 32  # the cost of treating modes jointly grows as its sixth power


def build_model(maps: Maps, lmax: int) -> tuple[Model, Denoised, dict[str, Array]]:
    """Fit the model, and test it. Raises `UntrustworthyError` if the data contradict it."""
    data = reduce_maps(maps, lmax, max(lmax, FIELD_LMAX))
    spectra = fiducial_spectra()
    denoised = denoise(combine(data))
    diagnostics = check_combinations(denoised.combinations)
    joint = min(lmax, _COUPLED_LMAX) if data.mask is None else lmax
    model = fit_model(denoised, geometry_of(data, joint, spectra.lensed_ee), spectra)
    return model, denoised, diagnostics | check_model(model, denoised, spectra)


def bayesian_ilc(
    maps: Maps, lmax: int, *, rng: np.random.Generator, chains: int = 32, steps: int | None = None
) -> GibbsSamples:
    model, denoised, diagnostics = build_model(maps, lmax)
    spectra = fiducial_spectra()
    coupled = coupled_modes(model, spectra)
    independent = independent_modes(model, denoised, spectra)
    draws = sample_coupled(coupled, chains, steps, rng=rng)
    if lmax > coupled.lmax:
        draws = draws.joined(
            sample_independent(independent, chains, draws.cl.shape[1], len(draws.skies), rng=rng)
        )
    marginals = fit_marginals(draws.cl, draws.sky_cl, draws.noise)
    coupling = measure_coupling(model, independent, marginals, spectra)
    combinations = denoised.combinations
    return GibbsSamples(
        BlackwellRao(marginals, coupling),
        np.pad(draws.cl, ((0, 0), (0, 0), (2, 0))),
        np.pad(draws.sky_cl, ((0, 0), (0, 0), (2, 0))),
        np.pad(draws.mean_sky, (4, 0)),
        np.pad(draws.skies - draws.mean_sky, ((0, 0), (4, 0))) / np.sqrt(len(draws.skies)),
        combinations.cleaning_weights(model.amounts) @ combinations.weights,
        diagnostics,
    )
