"""From the options of `CrossSpectra` to a likelihood and its priors, or to a forecast."""

from dataclasses import replace
from typing import Any

import numpy as np

from bilc.core.bandpowers import Measurement
from bilc.core.components import FIDUCIAL, foreground_parameters
from bilc.core.presets import DEPTH_FSKY
from bilc.inference.fit import Problem
from bilc.inference.importance import WeightedSamples, sample_posterior
from bilc.io.channels import load_instrument
from bilc.io.sacc_file import read_matching, read_sacc
from bilc.parametric.fisher import sigma_r
from bilc.parametric.goodness import require_good_fit
from bilc.parametric.likelihood import GaussianLikelihood, HamimecheLewisLikelihood
from bilc.runs.run_file import Run
from bilc.runs.sources import stated_errors
from bilc.runs.spectra import measured_spectra
from bilc.runs.spectra_settings import CrossSpectraSettings
from bilc.runs.theory import TheorySettings, load_templates
from bilc.support.errors import InputError
from bilc.support.memory import remembered

_RECOMBINATION_EDGES = np.arange(32, 303, 10)
_REIONISATION_EDGES = np.arange(2, 32, 2)


def default_parameters(moments: bool) -> dict[str, Any]:
    """The `params` block that a run file's own overrides."""
    return {
        name: {"prior": dict(one.prior), "latex": one.label} if one.prior else one.default
        for name, one in foreground_parameters(moments).items()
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
    if settings.likelihood_form == "gaussian":
        return GaussianLikelihood(data, *options)
    return HamimecheLewisLikelihood(data, cut.noise, cut.fiducial, *options)


def run_problem(run: Run, likelihood: GaussianLikelihood, check_fit: bool = True) -> Problem:
    """The posterior that cobaya would sample for `run`, unless `check_fit` refuses it."""
    priors = run.priors(default_parameters(likelihood.model.moments))
    cmb = load_templates(run.settings(TheorySettings), likelihood.lmax)
    problem = Problem(likelihood, cmb, priors.sampled, priors.fixed)
    if check_fit:
        require_good_fit(likelihood, problem)
    return problem


def with_default_cmb(run: Run) -> Run:
    """The run's own sky, with the templates and wide priors on the CMB where it lacks them."""
    given = run.blocks.get("params") or {}
    params = {"r": {"prior": [-1, 1]}, "A_lens": {"prior": [0, 2]}}
    params |= {
        n: entry for n, entry in given.items() if n in FIDUCIAL or not run.uses("CrossSpectra")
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
    run = with_default_cmb(Run({"params": priors}))
    return sample_posterior(run_problem(run, likelihood, check_fit), rng=rng)


def forecast(
    instrument: str,
    *,
    fsky: float,
    r: float = 0.0,
    residual_lensing: float = 1.0,
    moments: bool = True,
    free_lensing: bool = True,
    reionisation: bool = False,
) -> float:
    """sigma(r) over l = 32-301, or over 2-301 with `reionisation`."""
    if not 0 < fsky <= 1:
        raise InputError(f"fsky must be above 0 and at most 1, not {fsky:g}")
    if not 0 <= r <= 1:
        raise InputError(f"r must lie between 0 and 1, not {r:g}")
    if not 0 <= residual_lensing <= 1:
        raise InputError(f"the residual lensing must lie between 0 and 1, not {residual_lensing:g}")
    edges = np.concatenate(
        [_REIONISATION_EDGES[: None if reionisation else 0], _RECOMBINATION_EDGES]
    )
    return sigma_r(
        load_instrument(instrument),
        FIDUCIAL | {"r": r, "A_lens": residual_lensing},
        edges,
        fsky,
        # A ground-based preset has a fixed observing time, so a wider survey is shallower.
        noise_factor=fsky / DEPTH_FSKY.get(instrument.lower(), fsky),
        moments=moments,
        fixed=() if free_lensing else ("A_lens",),
    )
