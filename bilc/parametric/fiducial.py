"""The Gaussian sky for which a covariance is computed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bilc.calibration.measure import Calibration, beam_slopes
from bilc.core.bandpowers import Bandpowers
from bilc.core.cmb import fiducial_spectra
from bilc.core.components import (
    COMPONENTS,
    CORRELATION,
    FIDUCIAL,
    BandResponse,
    Values,
)
from bilc.core.instrument import Channel, Kind
from bilc.parametric.instrument import InstrumentModel
from bilc.parametric.likelihood import GaussianLikelihood
from bilc.parametric.marginal import Marginal, marginalise
from bilc.parametric.priors import gentle_problem
from bilc.support.types import Reals

_MOST_FITS = 4


def field_amplitudes(
    channels: Sequence[Channel],
    sky: Values,
    template_cl: Reals | None,
    lmax: int,
    tilts: Reals | None = None,
    mode: str = "B",
) -> Reals:
    """The model without moments as independent fields of unit power.

    Returns (n_field, n_channel, lmax + 1) amplitudes, whose products sum to the spectra. A lensing
    template is the part of the CMB that it traces, plus noise of its own. `tilts` multiply the
    components' SEDs, as (n_component, n_channel). In E, foregrounds have twice their power in B.
    """
    is_template = np.array([[channel.kind == Kind.TEMPLATE] for channel in channels])
    cmb_rms = np.sqrt(fiducial_spectra().bb(sky["r"], sky["A_lens"], lmax))
    seds = np.array([BandResponse(one, channels)(sky)[0] for one in COMPONENTS])
    if tilts is not None:
        seds = seds * tilts
    if mode == "E":
        cmb_rms, seds, template_cl = (
            np.sqrt(fiducial_spectra().lensed_ee[: lmax + 1]),
            2**0.5 * seds,
            None,
        )
    first, second = (
        np.outer(sed, np.sqrt(one.spectrum(sky, lmax))) for sed, one in zip(seds, COMPONENTS)
    )
    shared = sky[CORRELATION]
    fields = [~is_template * cmb_rms, first + shared * second, np.sqrt(1 - shared**2) * second]
    if template_cl is not None:
        auto = template_cl[: lmax + 1].clip(0)
        traced = np.sqrt(sky["A_lens"]) * auto / np.where(cmb_rms > 0, cmb_rms, np.inf)
        fields[0] = fields[0] + is_template * traced
        fields.append(is_template * np.sqrt((auto - traced**2).clip(0)))
    return np.array(fields)


@dataclass(frozen=True, eq=False)
class Fiducial:
    """A sky, and the instrument through which it is seen if that is not the stated one."""

    sky: Mapping[str, float]
    marginal: Marginal | None = None

    def amplitudes(self, data: Bandpowers, mode: str = "B") -> Reals:
        """As `field_amplitudes`, for the channels and the windows of `data`."""
        lmax = data.windows.shape[-1] - 1
        if self.marginal is None:
            return field_amplitudes(data.channels, self.sky, data.template_cl, lmax, mode=mode)
        instrument, z = self.marginal.instrument, self.marginal.z[None]
        (response,) = instrument.responses(z, beam_slopes(data.channels, np.arange(lmax + 1.0)).T)
        given = (data.channels, self.sky, data.template_cl, lmax, instrument.tilts(z)[0])
        return field_amplitudes(*given, mode) * response

    @property
    def noise_factors(self) -> Reals:
        """(n_channel, 1): on the power of the stated noise."""
        if self.marginal is None:
            return np.ones((1, 1))
        return np.maximum(1 + self.marginal.instrument.offsets(self.marginal.z[None])[3].T, 0.1)


def fitted_sky(
    data: Bandpowers, covariance: Callable[[Fiducial], Reals], calibration: Calibration | None
) -> Fiducial:
    """The sky that fits `data`, whose `covariance` depends on that sky.

    Moments are fitted so that they are not taken for tensors. The fit is repeated with the new
    covariance while the sky's brightness changes much.
    """
    found = Fiducial(FIDUCIAL)
    if calibration:
        data = data.turned_back(calibration.angles[0])
    for _ in range(_MOST_FITS):
        previous = found.sky
        found = _best_fit(replace(data, covariance=covariance(found)), previous, calibration)
        if all(found.sky[one.amplitude] < 3 * previous[one.amplitude] for one in COMPONENTS):
            break
    return found


def _best_fit(data: Bandpowers, start: Values, calibration: Calibration | None) -> Fiducial:
    exact, marginal = GaussianLikelihood(data, calibration=False), None
    if calibration and (instrument := InstrumentModel(data, exact.model, calibration)).size:
        marginal = marginalise(exact, instrument, exact.misfit, start)
        sky = marginal.sky
    else:
        problem = gentle_problem(exact)
        sky = FIDUCIAL | dict(zip(problem.names, problem.best_fit(start).tolist()))
    plain = {"r": max(sky["r"], 0.0)} | {one.moments[0]: 0.0 for one in COMPONENTS}
    return Fiducial(sky | plain, marginal)
