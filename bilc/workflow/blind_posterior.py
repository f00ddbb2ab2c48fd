"""The posterior on r from the blind route, by quadrature, and its use in campaigns."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bilc.core.beams import gaussian_beam
from bilc.core.errors import InputError, UntrustworthyError
from bilc.core.grid import healpix_grid
from bilc.core.harmonics import cross_spectra, from_modes, resize, scale
from bilc.core.posterior import summarise
from bilc.core.settings import parse
from bilc.core.types import Array
from bilc.ilc.quadrature import GridPosterior, grid_posterior
from bilc.ilc.samples import GibbsSamples, Likelihood
from bilc.workflow.blind import BlindSettings, sample
from bilc.workflow.outcome import Outcome
from bilc.workflow.priors import Priors, read_priors
from bilc.workflow.run_file import require_plugin
from bilc.workflow.simulation import Simulation
from bilc.workflow.theory import Templates, TemplateSettings, load_templates, run_templates

_MAP_NSIDE, _MAP_FWHM_ARCMIN = 16, 540


def r_posterior(
    likelihood: Likelihood,
    *,
    r: tuple[float, float] = (0.0, 1.0),
    a_lens: tuple[float, float] = (0.0, 2.0),
) -> GridPosterior:
    """The posterior for flat priors over the given ranges. Equal ends fix A_lens."""
    templates = load_templates(TemplateSettings())
    return grid_posterior(
        lambda *point: likelihood(_bb(templates, likelihood.lmax, *point)), r, a_lens
    )


def _bb(templates: Templates, lmax: int, r: Array, a_lens: Array) -> Array:
    return (
        r[..., None] * templates.tensor[: lmax + 1]
        + a_lens[..., None] * templates.lensing[: lmax + 1]
    )


def _run_posterior(likelihood: Likelihood, templates: Templates, priors: Priors) -> GridPosterior:
    if not {"r"} <= set(priors.sampled) <= {"r", "A_lens"}:
        raise InputError("a campaign of the blind route samples r, and at most A_lens besides")

    def log_posterior(r: Array, a_lens: Array) -> Array:
        point = {"r": r, "A_lens": a_lens}
        log_prior = sum(prior.logpdf(point[name]) for name, prior in priors.sampled.items())
        return likelihood(_bb(templates, likelihood.lmax, r, a_lens)) + log_prior

    ranges = {"A_lens": (priors.fixed.get("A_lens", 1.0),) * 2}
    ranges |= {name: _range(prior) for name, prior in priors.sampled.items()}
    return grid_posterior(log_posterior, ranges["r"], ranges["A_lens"])


def _range(prior: Any) -> tuple[float, float]:
    low, high = np.where(np.isfinite(prior.support()), prior.support(), prior.ppf([1e-9, 1 - 1e-9]))
    return low, high


def run_settings(run: Mapping[str, Any]) -> BlindSettings:
    return parse(BlindSettings, require_plugin(run, "BayesianILC"), "BayesianILC")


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
    posterior = _run_posterior(samples.likelihood, templates, priors)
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
