"""From the options of `CrossSpectra` to a likelihood, and to one realisation's posterior."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from bilc.core.errors import InputError, UntrustworthyError
from bilc.core.random import Streams
from bilc.core.settings import parse
from bilc.core.types import Array
from bilc.io.sacc_file import read_matching, read_sacc
from bilc.io.store import fingerprint
from bilc.parametric.fit import Problem
from bilc.parametric.foregrounds import FIDUCIAL, MOMENT_PARAMETERS
from bilc.parametric.importance import WeightedSamples, sample_posterior
from bilc.parametric.likelihood import GaussianLikelihood, HamimecheLewisLikelihood
from bilc.workflow.covariance import Measurement
from bilc.workflow.cross_spectra_settings import CrossSpectraSettings
from bilc.workflow.cross_spectra_sky import SimulatedSky
from bilc.workflow.outcome import Outcome
from bilc.workflow.priors import read_priors
from bilc.workflow.run_file import require_plugin
from bilc.workflow.spectra import measured_spectra
from bilc.workflow.theory import run_templates

# Priors wide enough for any survey of clean sky, and labels.
_DEFAULT_PARAMETERS = {
    "A_dust": ({"min": 0, "max": 1000}, r"A_\mathrm{d}"),
    "alpha_dust": ({"min": -2, "max": 1}, r"\alpha_\mathrm{d}"),
    "beta_dust": ({"dist": "norm", "loc": 1.54, "scale": 0.11}, r"\beta_\mathrm{d}"),
    "A_sync": ({"min": 0, "max": 100}, r"A_\mathrm{s}"),
    "alpha_sync": ({"min": -3, "max": 1}, r"\alpha_\mathrm{s}"),
    "beta_sync": ({"dist": "norm", "loc": -3, "scale": 0.3}, r"\beta_\mathrm{s}"),
    "epsilon": ({"min": -1, "max": 1}, r"\epsilon"),
    # A power cannot be negative, but a prior that stops at 0 pulls r down by up to 0.9 sigma.
    "B_dust": ({"min": -10, "max": 10}, r"B_\mathrm{d}"),
    "gamma_dust": ({"min": -6, "max": -2}, r"\gamma_\mathrm{d}"),
    "B_sync": ({"min": -10, "max": 10}, r"B_\mathrm{s}"),
    "gamma_sync": ({"min": -6, "max": -2}, r"\gamma_\mathrm{s}"),
}


def default_parameters(moments: bool) -> dict[str, Any]:
    """The `params` block that a run file's own overrides."""
    return {"T_dust": FIDUCIAL["T_dust"]} | {
        name: {"prior": deepcopy(prior), "latex": latex}
        for name, (prior, latex) in _DEFAULT_PARAMETERS.items()
        if moments or name not in MOMENT_PARAMETERS
    }


def run_settings(run: Mapping[str, Any]) -> CrossSpectraSettings:
    return parse(CrossSpectraSettings, require_plugin(run, "CrossSpectra"), "CrossSpectra")


def build_likelihood(settings: CrossSpectraSettings) -> GaussianLikelihood:
    if settings.data is None:
        return _likelihood_of(measured_spectra(settings), settings)
    data = read_sacc(settings.data, settings.bands).select(None, settings.lmin, settings.lmax)
    if settings.form == "gaussian":
        return GaussianLikelihood(data, settings.moments)
    assert settings.noise is not None and settings.fiducial is not None
    noise, fiducial = (read_matching(path, data) for path in (settings.noise, settings.fiducial))
    return HamimecheLewisLikelihood(data, noise, fiducial, settings.moments)


def _likelihood_of(measured: Measurement, settings: CrossSpectraSettings) -> GaussianLikelihood:
    cuts = settings.bands, settings.lmin, settings.lmax
    data = measured.data.select(*cuts)
    if settings.form == "gaussian":
        return GaussianLikelihood(data, settings.moments)
    noise, fiducial = (
        replace(measured.data, values=values, covariance=None).select(*cuts).values
        for values in (measured.noise, measured.fiducial)
    )
    return HamimecheLewisLikelihood(data, noise, fiducial, settings.moments)


def run_problem(run: Mapping[str, Any], likelihood: GaussianLikelihood) -> Problem:
    """The posterior that cobaya would sample for `run`."""
    from cobaya.input import merge_params_info

    defaults = default_parameters(likelihood.model.moments)
    params = merge_params_info([defaults, run.get("params") or {}], default_derived=False)
    priors, templates = read_priors({**run, "params": params}), run_templates(run)
    fixed = {"A_lens": 1.0} | priors.fixed
    return Problem(likelihood, templates.tensor, templates.lensing, priors.sampled, fixed)


def realise(run: Mapping[str, Any], realisation: int) -> Outcome:
    """Simulate and analyse one realisation of a run file, without a chain."""
    settings = run_settings(run)
    if settings.simulation is None:
        raise InputError("a campaign needs CrossSpectra to have a simulation")
    if settings.estimation.covariance == "simulations" and settings.estimation.fiducial is None:
        raise InputError(
            "a campaign with `covariance: simulations` needs a `fiducial:` sky, "
            "or every realisation would run its own simulations"
        )
    number = settings.simulation.realisation + realisation
    simulation = settings.simulation.model_copy(update={"realisation": number})
    settings = settings.model_copy(update={"simulation": simulation})
    likelihood = _likelihood_of(SimulatedSky(settings).measured(), settings)
    problem = run_problem(run, likelihood)
    try:
        samples = sample_posterior(problem, rng=Streams(simulation.seed, number)("posterior"))
    except UntrustworthyError as error:
        return Outcome(simulation.r, None, str(error))
    means = dict(zip(problem.names, (samples.weights @ samples.points).tolist()))
    extras = {"chi2": float(samples.chi2.min()), "n_data": float(likelihood.data.values.size)}
    extras |= {name: means[name] for name in ("A_lens", "A_dust", "A_sync") if name in means}
    arrays = _for_figures(settings, problem, samples) if realisation == 0 else {}
    return Outcome(simulation.r, samples.summary, extras=extras, arrays=arrays)


def _for_figures(
    settings: CrossSpectraSettings, problem: Problem, samples: WeightedSamples
) -> dict[str, Array]:
    """The posterior, the maps, and keys shared by cases that differ in one respect only."""
    model = (settings.form, settings.moments, settings.bands, settings.lmin, settings.lmax)
    priors = dict(zip(problem.names, zip(problem.centres.tolist(), problem.widths.tolist())))
    common = (settings.simulation, model, priors, problem.fixed)
    weights = settings.estimation.weights
    unweighted = settings.estimation.model_copy(update={"weights": None})
    arrays = {
        "r": samples.r,
        "density": samples.r_density,
        "weights": np.array(weights if isinstance(weights, str) else weights.name),
        "but for weights": np.array(fingerprint(common, settings.delensing, unweighted)),
        "but for delensing": np.array(fingerprint(common, settings.estimation)),
    }
    if settings.delensing:
        arrays["b modes"], arrays["overlap"] = SimulatedSky(settings).lensing_and_template()
    return arrays
