"""The Gaussian sky for which a covariance is computed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from bilc.core.bandpowers import Bandpowers
from bilc.core.cmb import fiducial_spectra
from bilc.core.components import (
    COMPONENTS,
    CORRELATION,
    FIDUCIAL,
    BandResponse,
    Values,
    foreground_parameters,
)
from bilc.core.instrument import Channel, Kind
from bilc.inference.fit import Problem
from bilc.parametric.likelihood import GaussianLikelihood
from bilc.support.types import Reals

_MOST_FITS = 4


def field_amplitudes(
    channels: Sequence[Channel], sky: Values, template_cl: Reals | None, lmax: int
) -> Reals:
    """The model without moments as independent fields of unit power.

    Returns (n_field, n_channel, lmax + 1) amplitudes, whose products sum to the spectra. A lensing
    template is the part of the CMB that it traces, plus noise of its own.
    """
    is_template = np.array([[channel.kind == Kind.TEMPLATE] for channel in channels])
    cmb_rms = np.sqrt(fiducial_spectra().bb(sky["r"], sky["A_lens"], lmax))
    first, second = (
        BandResponse(one, channels)(sky).T * np.sqrt(one.spectrum(sky, lmax)) for one in COMPONENTS
    )
    shared = sky[CORRELATION]
    fields = [~is_template * cmb_rms, first + shared * second, np.sqrt(1 - shared**2) * second]
    if template_cl is not None:
        auto = template_cl[: lmax + 1].clip(0)
        traced = np.sqrt(sky["A_lens"]) * auto / np.where(cmb_rms > 0, cmb_rms, np.inf)
        fields[0] = fields[0] + is_template * traced
        fields.append(is_template * np.sqrt((auto - traced**2).clip(0)))
    return np.array(fields)


def gentle_problem(likelihood: GaussianLikelihood, everything: bool = False) -> Problem:
    """Priors that only matter where the data say nothing, and the usual ones on the indices.

    The moments' slopes and the parameters without a prior are fixed, unless `everything` is free.
    """
    from scipy.stats import norm, uniform

    priors = {"r": norm(0, 1), "A_lens": uniform(0, 3)}
    for name, one in foreground_parameters(likelihood.model.moments).items():
        if not everything and (one.prior is None or name in likelihood.funnels):
            continue
        if one.limits:
            priors[name] = uniform(one.limits[0], np.ptp(one.limits))
        elif one.prior:
            width = one.prior.get("scale") or (one.prior["max"] - one.prior["min"]) / 12**0.5
            priors[name] = norm(one.default, width)
    return Problem(likelihood, fiducial_spectra(), priors, FIDUCIAL)


def fitted_sky(data: Bandpowers, covariance: Callable[[Reals], Reals]) -> Mapping[str, float]:
    """The sky that fits `data`, whose `covariance` depends on that sky's `field_amplitudes`.

    Moments are fitted so that they are not taken for tensors. The fit is repeated with the new
    covariance while the sky's brightness changes much.
    """
    sky, lmax = FIDUCIAL, data.windows.shape[-1] - 1
    for _ in range(_MOST_FITS):
        amplitudes = field_amplitudes(data.channels, sky, data.template_cl, lmax)
        previous, sky = sky, _best_sky(replace(data, covariance=covariance(amplitudes)), sky)
        if all(sky[one.amplitude] < 3 * previous[one.amplitude] for one in COMPONENTS):
            break
    return sky


def _best_sky(data: Bandpowers, start: Mapping[str, float]) -> dict[str, float]:
    problem = gentle_problem(GaussianLikelihood(data, moments=True))
    sky = FIDUCIAL | dict(zip(problem.names, problem.best_fit(start).tolist()))
    return sky | {"r": max(sky["r"], 0.0)} | {one.moments[0]: 0.0 for one in COMPONENTS}
