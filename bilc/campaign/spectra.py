"""One realisation of a cross-spectrum campaign."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bilc.campaign.outcome import Outcome
from bilc.inference.fit import Problem
from bilc.inference.importance import WeightedSamples, sample_posterior
from bilc.parametric.goodness import require_good_fit
from bilc.runs.spectra.likelihood import likelihood_of, run_problem
from bilc.runs.spectra.settings import CrossSpectraSettings, run_settings
from bilc.runs.spectra.sky import SimulatedSky
from bilc.support.errors import InputError, UntrustworthyError
from bilc.support.fingerprint import fingerprint
from bilc.support.random import Streams
from bilc.support.types import Array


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
    likelihood = likelihood_of(SimulatedSky(settings).measured(), settings)
    problem = run_problem(run, likelihood)
    try:
        if settings.check_fit:
            require_good_fit(likelihood)
        samples = sample_posterior(problem, rng=Streams(simulation.seed, number)("posterior"))
    except UntrustworthyError as error:
        return Outcome(simulation.r, None, str(error))
    means = dict(zip(problem.names, (samples.weights @ samples.points).tolist()))
    extras = {"chi2": float(samples.chi2.min()), "n_data": float(likelihood.data.values.size)}
    extras |= {name: means[name] for name in ("A_lens", "A_dust", "A_sync") if name in means}
    arrays = _for_figures(settings, problem, samples) if realisation == 0 else {}
    return Outcome(simulation.r, samples.summary(), extras=extras, arrays=arrays)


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
