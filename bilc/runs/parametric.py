"""From the options of `CrossSpectra` to a likelihood and its priors."""

from typing import Any

import numpy as np

from bilc.core.bandpowers import Measurement
from bilc.core.components import foreground_parameters
from bilc.inference.fit import Problem
from bilc.inference.importance import WeightedSamples, sample_posterior
from bilc.io.sacc_file import read_matching, read_sacc
from bilc.parametric.goodness import require_good_fit
from bilc.parametric.likelihood import GaussianLikelihood, HamimecheLewisLikelihood
from bilc.runs.run_file import Run
from bilc.runs.spectra import measured_spectra
from bilc.runs.spectra_settings import CrossSpectraSettings
from bilc.runs.theory import TheorySettings, load_templates
from bilc.support.memory import remembered


def default_parameters(moments: bool) -> dict[str, Any]:
    """The `params` block that a run file's own overrides."""
    return {
        name: {"prior": dict(one.prior), "latex": one.label} if one.prior else one.default
        for name, one in foreground_parameters(moments).items()
    }


def build_likelihood(settings: CrossSpectraSettings) -> GaussianLikelihood:
    """Raises `UntrustworthyError` if the model does not fit."""

    def compute() -> GaussianLikelihood:
        measured = _stored(settings) if settings.data else measured_spectra(settings)
        return likelihood_of(measured, settings)

    return remembered("likelihood", 1, settings.fingerprint(), compute)  # cobaya asks repeatedly


def _stored(settings: CrossSpectraSettings) -> Measurement:
    data = read_sacc(str(settings.data), settings.bands).select(None, settings.lmin, settings.lmax)
    noise, fiducial = (
        read_matching(path, data) if path and settings.form == "hl" else 0 * data.values
        for path in (settings.noise, settings.fiducial)
    )
    return Measurement(data, noise, fiducial)


def likelihood_of(measured: Measurement, settings: CrossSpectraSettings) -> GaussianLikelihood:
    cut = measured.select(settings.bands, settings.lmin, settings.lmax)
    if settings.form == "gaussian":
        likelihood = GaussianLikelihood(cut.data, settings.moments)
    else:
        likelihood = HamimecheLewisLikelihood(cut.data, cut.noise, cut.fiducial, settings.moments)
    if settings.check_fit:
        require_good_fit(likelihood)
    return likelihood


def run_problem(run: Run, likelihood: GaussianLikelihood) -> Problem:
    """The posterior that cobaya would sample for `run`."""
    priors = run.priors(default_parameters(likelihood.model.moments))
    cmb = load_templates(run.settings(TheorySettings))
    return Problem(likelihood, cmb, priors.sampled, priors.fixed)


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
    run = Run({"theory": {TheorySettings.plugin: None}, "params": params})
    return sample_posterior(run_problem(run, likelihood), rng=rng)
