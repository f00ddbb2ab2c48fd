"""From the options of `CrossSpectra` to a likelihood and its priors."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bilc.core.bandpowers import Measurement
from bilc.core.components import Parameter
from bilc.inference.fit import Problem
from bilc.inference.importance import WeightedSamples, sample_posterior
from bilc.io.sacc_file import read_matching, read_sacc
from bilc.parametric.e_modes import WithEE
from bilc.parametric.goodness import require_good_fit
from bilc.parametric.likelihood import GaussianLikelihood, HamimecheLewisLikelihood
from bilc.runs.run_file import Run
from bilc.runs.sources import stated_errors
from bilc.runs.spectra import measured_spectra
from bilc.runs.spectra_settings import CrossSpectraSettings
from bilc.runs.theory import TheorySettings, load_templates
from bilc.support.memory import remembered


def default_parameters(parameters: Mapping[str, Parameter]) -> dict[str, Any]:
    """The `params` block that a run file's own overrides."""
    return {
        name: {"prior": dict(one.prior), "latex": one.label} if one.prior else one.default
        for name, one in parameters.items()
    }


def build_likelihood(settings: CrossSpectraSettings) -> GaussianLikelihood:
    """Raises `UntrustworthyError` if the data are not as described."""

    def compute() -> GaussianLikelihood:
        measured = _stored(settings) if settings.data else measured_spectra(settings)
        return likelihood_of(measured, settings)

    return remembered("likelihood", 1, settings.fingerprint(), compute)  # cobaya asks repeatedly


def _stored(settings: CrossSpectraSettings) -> Measurement:
    if release := settings.release:
        return release.spectra(settings.bands, settings.form)
    data = read_sacc(str(settings.data), settings.bands).select(None, settings.lmin, settings.lmax)
    noise, fiducial = (
        read_matching(path, data) if path and settings.form == "hl" else 0 * data.values
        for path in (settings.noise, settings.fiducial)
    )
    return Measurement(data, noise, fiducial)


def likelihood_of(measured: Measurement, settings: CrossSpectraSettings) -> GaussianLikelihood:
    cut = measured.select(settings.bands, settings.lmin, settings.lmax)
    errors, options = stated_errors(settings.calibration), (settings.moments, *settings.treatment)
    data = replace(cut.data, channels=tuple(replace(one, **errors) for one in cut.data.channels))
    model: dict[str, Any] = {"foregrounds": settings.foregrounds, "departures": settings.departures}
    found = (
        GaussianLikelihood(data, *options, **model)
        if settings.likelihood_form == "gaussian"
        else HamimecheLewisLikelihood(data, cut.noise, cut.fiducial, *options, **model)
    )
    return WithEE(found, settings.treatment[0]) if settings.fit_ee else found


def run_problem(run: Run, likelihood: GaussianLikelihood, check_fit: bool = True) -> Problem:
    """The posterior that cobaya would sample for `run`, unless `check_fit` refuses it."""
    priors = run.priors(default_parameters(likelihood.parameters))
    cmb = load_templates(run.settings(TheorySettings), likelihood.lmax)
    problem = Problem(likelihood, cmb, priors.sampled, priors.fixed)
    if check_fit:
        require_good_fit(likelihood, problem)
    return problem


def with_default_cmb(run: Run, likelihood: GaussianLikelihood) -> Run:
    """The run's own sky, with the templates and wide priors on the CMB where it lacks them."""
    given = run.blocks.get("params") or {}
    params = {"r": {"prior": [-1, 1]}, "A_lens": {"prior": [0, 2]}}
    params |= {
        n: entry
        for n, entry in given.items()
        if n in likelihood.defaults or not run.uses("CrossSpectra")
    }
    theory = {TheorySettings.plugin: run.entry(TheorySettings.plugin)}
    return replace(run, blocks={"theory": theory, "params": params})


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
    run = with_default_cmb(Run({"params": priors}), likelihood)
    return sample_posterior(run_problem(run, likelihood, check_fit), rng=rng)
