"""From the options of `CrossSpectra` to a likelihood and its priors."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from bilc.inference.fit import Problem
from bilc.inference.importance import WeightedSamples, sample_posterior
from bilc.inference.priors import read_priors
from bilc.io.sacc_file import read_matching, read_sacc
from bilc.parametric.foregrounds import FIDUCIAL, MOMENT_PARAMETERS
from bilc.parametric.goodness import require_good_fit
from bilc.parametric.likelihood import GaussianLikelihood, HamimecheLewisLikelihood
from bilc.runs.spectra.covariance import Measurement
from bilc.runs.spectra.measurement import measured_spectra
from bilc.runs.spectra.settings import CrossSpectraSettings
from bilc.runs.theory import run_templates
from bilc.support.memory import remembered

# Priors wide enough for any survey, and labels.
_DEFAULT_PARAMETERS = {
    "A_dust": ({"min": 0, "max": 10_000}, r"A_\mathrm{dust}"),
    "alpha_dust": ({"min": -2, "max": 1}, r"\alpha_\mathrm{d}"),
    "beta_dust": ({"dist": "norm", "loc": 1.54, "scale": 0.11}, r"\beta_\mathrm{d}"),
    "A_sync": ({"min": 0, "max": 1000}, r"A_\mathrm{sync}"),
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


def build_likelihood(settings: CrossSpectraSettings) -> GaussianLikelihood:
    """Raises `UntrustworthyError` if the model does not fit."""

    def compute() -> GaussianLikelihood:
        likelihood = _unchecked(settings)
        if settings.check_fit:
            require_good_fit(likelihood)
        return likelihood

    return remembered("likelihood", 1, settings.fingerprint(), compute)  # cobaya asks repeatedly


def _unchecked(settings: CrossSpectraSettings) -> GaussianLikelihood:
    if settings.data is None:
        return likelihood_of(measured_spectra(settings), settings)
    data = read_sacc(settings.data, settings.bands).select(None, settings.lmin, settings.lmax)
    if settings.form == "gaussian":
        return GaussianLikelihood(data, settings.moments)
    assert settings.noise is not None and settings.fiducial is not None
    noise, fiducial = (read_matching(path, data) for path in (settings.noise, settings.fiducial))
    return HamimecheLewisLikelihood(data, noise, fiducial, settings.moments)


def likelihood_of(measured: Measurement, settings: CrossSpectraSettings) -> GaussianLikelihood:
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


def spectra_posterior(
    likelihood: GaussianLikelihood,
    *,
    rng: np.random.Generator,
    check_fit: bool = True,
    **priors: Any,
) -> WeightedSamples:
    """The posterior without a chain, for the fiducial cosmology and the plugin's default priors.

    Each keyword is an entry of cobaya's `params`: a number, or such as `{"prior": [0, 1]}`.
    Unless they say otherwise, r is flat from -1 to 1 and A_lens from 0 to 2.
    """
    if check_fit:
        require_good_fit(likelihood)
    params = {"r": {"prior": [-1, 1]}, "A_lens": {"prior": [0, 2]}} | priors
    run = {"theory": {"BModeTemplates": None}, "params": params}
    return sample_posterior(run_problem(run, likelihood), rng=rng)
