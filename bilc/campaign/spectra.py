"""One realisation of a cross-spectrum campaign."""

import numpy as np

from bilc.campaign.outcome import Outcome
from bilc.core.instrument import Kind
from bilc.inference.fit import Problem
from bilc.inference.importance import WeightedSamples, sample_posterior
from bilc.runs.measure import measure_maps, survey_of
from bilc.runs.parametric import likelihood_of, run_problem
from bilc.runs.run_file import Run
from bilc.runs.spectra_settings import CrossSpectraSettings
from bilc.sphere.resolution import analyse, regrade
from bilc.support.errors import InputError
from bilc.support.fingerprint import fingerprint
from bilc.support.memory import remembered
from bilc.support.types import Array

SETTINGS = CrossSpectraSettings
_FIGURE_LMAX, _FIGURE_NSIDE = 128, 128


def realise(run: Run, settings: CrossSpectraSettings, first: bool) -> Outcome:
    """Simulate and analyse one realisation of a run file, without a chain."""
    simulation, estimation = settings.simulator(), settings.estimation
    if estimation.covariance == "simulations" and estimation.fiducial is None:
        raise InputError(
            "a campaign with `covariance: simulations` needs a `fiducial:` sky, "
            "or every realisation would run its own simulations"
        )
    key = settings.maps_fingerprint()  # cases that differ in their model share their spectra
    measured = remembered(
        "spectra",
        16,
        key,
        lambda: measure_maps(
            settings.maps(), estimation, *settings.treatment, with_e_covariance=False
        ),
    )
    likelihood = likelihood_of(measured, settings)
    problem = run_problem(run, likelihood, settings.check_fit)
    samples = sample_posterior(problem, rng=simulation.streams("posterior"))
    extras = {"chi2": float(samples.chi2.min()), "n_data": float(likelihood.data.values.size)}
    averaged = ("A_lens", *(one.amplitude for one in likelihood.model.components))
    extras |= {name: samples.mean(name) for name in averaged if name in samples.names}
    arrays = _for_figures(settings, problem, samples) if first else {}
    return Outcome(simulation.settings.r, samples.summary(), extras=extras, arrays=arrays)


def _for_figures(
    settings: CrossSpectraSettings, problem: Problem, samples: WeightedSamples
) -> dict[str, Array]:
    """The posterior, the maps, and keys shared by cases that differ in one respect only."""
    model = (
        settings.form,
        settings.moments,
        settings.departures,
        settings.foregrounds,
        settings.bands,
        settings.lmin,
        settings.lmax,
    )
    priors = dict(zip(problem.names, zip(problem.centres.tolist(), problem.widths.tolist())))
    common = (settings.simulation, model, priors, problem.fixed)
    weights = settings.estimation.weights
    unweighted = settings.estimation.model_copy(update={"weights": None})
    arrays = {
        "r": samples.r,
        "density": samples.r_density,
        "weights": np.array(weights if isinstance(weights, str) else weights.file.name),
        "but for weights": np.array(fingerprint(common, settings.delensing, unweighted)),
        "but for delensing": np.array(fingerprint(common, settings.estimation)),
    }
    if settings.delensing:
        maps = settings.maps()
        (template,) = maps.of_kind(Kind.TEMPLATE)
        assert template.spectrum and template.spectrum.variation
        true = settings.simulator().lensed_sky.polarisation(_FIGURE_LMAX)[1]
        arrays["b modes"] = np.array([true, analyse(template.load()[0], 2, _FIGURE_LMAX)[1]])
        covered = regrade(template.spectrum.variation.mask, _FIGURE_NSIDE) > 0.5
        seen = survey_of(maps, settings.estimation).estimator.weights.at(_FIGURE_NSIDE)
        arrays["overlap"] = seen * covered
    return arrays
