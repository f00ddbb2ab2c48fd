"""The Gaussian sky for which a covariance is computed."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bilc.core.bandpowers import Bandpowers
from bilc.core.cmb import fiducial_spectra
from bilc.core.instrument import Channel
from bilc.inference.fit import Problem
from bilc.parametric.foregrounds import FIDUCIAL, BandResponse, PowerLaw
from bilc.parametric.likelihood import GaussianLikelihood
from bilc.support.types import Array


def field_amplitudes(
    channels: Sequence[Channel], sky: Mapping[str, float], template_cl: Array | None, lmax: int
) -> Array:
    """The model without moments as independent fields of unit power.

    Returns (n_field, n_channel, lmax + 1) amplitudes, whose products sum to the spectra. A lensing
    template is the part of the CMB that it traces, plus noise of its own.
    """
    response, power_law = BandResponse(channels), PowerLaw(lmax)
    has_band = np.array([[channel.band is not None] for channel in channels])
    cmb_rms = np.sqrt(fiducial_spectra().bb(sky["r"], sky["A_lens"])[: lmax + 1])
    dust = response.dust(sky["beta_dust"], sky["T_dust"]).T * np.sqrt(
        power_law(sky["A_dust"], sky["alpha_dust"])
    )
    sync = response.sync(sky["beta_sync"]).T * np.sqrt(power_law(sky["A_sync"], sky["alpha_sync"]))
    epsilon = sky["epsilon"]
    fields = [has_band * cmb_rms, dust + epsilon * sync, np.sqrt(1 - epsilon**2) * sync]
    if template_cl is not None:
        auto = template_cl[: lmax + 1].clip(0)
        traced = np.sqrt(sky["A_lens"]) * auto / np.where(cmb_rms > 0, cmb_rms, np.inf)
        fields[0] = fields[0] + ~has_band * traced
        fields.append(~has_band * np.sqrt((auto - traced**2).clip(0)))
    return np.array(fields)


def fiducial_problem(
    likelihood: GaussianLikelihood, priors: Mapping[str, Any], fixed: Mapping[str, float]
) -> Problem:
    """Parameters that the model lacks are dropped. Those in neither mapping are fiducial."""
    used = {name: priors[name] for name in ("r", *likelihood.model.parameters) if name in priors}
    cmb = fiducial_spectra()
    return Problem(likelihood, cmb.tensor_bb, cmb.lensing_bb, used, {**FIDUCIAL, **fixed})


def gentle_problem(likelihood: GaussianLikelihood) -> Problem:
    """Priors that only matter where the data say nothing, and the usual ones on the indices."""
    from scipy.stats import norm, uniform

    priors = {
        "r": norm(0, 1),
        "A_lens": uniform(0, 3),
        "A_dust": uniform(0, 1e6),
        "alpha_dust": norm(FIDUCIAL["alpha_dust"], 1),
        "beta_dust": norm(FIDUCIAL["beta_dust"], 0.11),
        "A_sync": uniform(0, 1e5),
        "alpha_sync": norm(FIDUCIAL["alpha_sync"], 1),
        "beta_sync": norm(FIDUCIAL["beta_sync"], 0.3),
        "epsilon": uniform(-1, 2),
        "B_dust": norm(0, 3),
        "B_sync": norm(0, 6),
    }
    return fiducial_problem(likelihood, priors, {})


def fitted_sky(data: Bandpowers, start: Mapping[str, float]) -> dict[str, float]:
    """The sky that fits `data`. Moments are fitted so that they are not taken for tensors."""
    problem = gentle_problem(GaussianLikelihood(data, moments=True))
    sky = FIDUCIAL | dict(zip(problem.names, problem.best_fit(start).tolist()))
    return sky | {"r": max(sky["r"], 0.0), "B_dust": 0.0, "B_sync": 0.0}
