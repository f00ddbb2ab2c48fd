"""One realisation of a blind campaign."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bilc.campaign.outcome import Outcome
from bilc.ilc.samples import GibbsSamples
from bilc.inference.posterior import summarise
from bilc.inference.priors import read_priors
from bilc.runs.blind.posterior import run_posterior
from bilc.runs.blind.sampling import sample
from bilc.runs.blind.settings import run_settings
from bilc.runs.theory import run_templates
from bilc.simulation.survey import Simulation
from bilc.sphere.beams import gaussian_beam
from bilc.sphere.grid import healpix_grid
from bilc.sphere.harmonics import cross_spectra, from_modes, resize, scale
from bilc.support.errors import InputError, UntrustworthyError
from bilc.support.types import Array

_MAP_NSIDE, _MAP_FWHM_ARCMIN = 16, 540


def realise(run: Mapping[str, Any], realisation: int) -> Outcome:
    """Simulate and analyse one realisation of a run file, without a chain."""
    settings, templates, priors = run_settings(run), run_templates(run), read_priors(run)
    if settings.simulation is None:
        raise InputError("a campaign needs BayesianILC to have a simulation")
    number = settings.simulation.realisation + realisation
    sky = settings.simulation.model_copy(update={"realisation": number})
    settings = settings.model_copy(update={"simulation": sky})
    try:
        samples = sample(settings, settings.maps())
    except UntrustworthyError as error:
        return Outcome(sky.r, None, refusal=str(error))
    posterior = run_posterior(samples.likelihood, templates, priors)
    extras = {"A_lens": posterior.mean_a_lens()}
    if "has_layer" in samples.diagnostics:
        extras["second_layer"] = float(samples.diagnostics["has_layer"])
    if settings.method == "paper":
        sliced = summarise(posterior.r, posterior.sliced_r())
        covered = float(sliced.lower <= sky.r <= sliced.upper)
        extras |= {
            "sliced_peak": sliced.peak,
            "sliced_sigma": sliced.sigma,
            "sliced_coverage": covered,
        }
    arrays = {"r": posterior.r, "density": posterior.marginal_r(), "sliced": posterior.sliced_r()}
    arrays |= _against_truth(samples, Simulation(sky))
    if realisation == 0:
        cl = samples.pooled_cl
        arrays |= {
            "a_lens": posterior.a_lens,
            "joint": posterior.density,
            "cl": cl[:: 1 + len(cl) // 20_000],
        }
        arrays |= {"noise": np.array([c.sky_noise(samples.lmax) for c in Simulation(sky).channels])}
    return Outcome(sky.r, posterior.summary(), extras=extras, arrays=arrays)


def _against_truth(samples: GibbsSamples, simulation: Simulation) -> dict[str, Array]:
    """Spectra and smoothed maps for the figures, made after the analysis is over."""
    true_alm = resize(simulation.cmb()[1:], samples.lmax)
    beam = gaussian_beam(_MAP_FWHM_ARCMIN, samples.lmax)
    error = scale(from_modes(samples.mean_sky[None]) - true_alm, beam)
    return {
        "input_cl": cross_spectra(true_alm)[0, 0],
        "best_cl": samples.best_cl(),
        "error_map": healpix_grid(_MAP_NSIDE).synthesis(error, 0)[0].astype(np.float32),
        "deviation_map": samples.b_maps(_MAP_NSIDE, beam)[1].astype(np.float32),
    }
