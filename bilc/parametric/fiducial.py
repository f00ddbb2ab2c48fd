"""The sky that fits the spectra, as the Gaussian fields for which a covariance is computed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bilc.calibration.measure import beam_slopes
from bilc.core.bandpowers import Bandpowers
from bilc.core.cmb import fiducial_spectra
from bilc.core.components import (
    COMPONENTS,
    CORRELATION,
    BandResponse,
    Component,
    Values,
    correlated,
    default_sky,
)
from bilc.core.instrument import Channel, Kind
from bilc.parametric.departures import Departures, allowance, sed_modes
from bilc.parametric.marginal import Marginal
from bilc.support.types import Reals

_FIRST_ALLOWANCE = 30.0  # the priors narrow down from this, so that the first fit is not forced
_FAINTEST = 0.1  # of the usual amplitude
_FAINTEST_FIELD = 0.02  # of the noise's power


def field_amplitudes(
    channels: Sequence[Channel],
    sky: Values,
    template_cl: Reals | None,
    lmax: int,
    components: Sequence[Component] = COMPONENTS,
) -> Reals:
    """The model without moments as independent fields of unit power.

    Returns (n_field, n_channel, lmax + 1) amplitudes, whose products sum to the spectra.
    """
    seds = [BandResponse(one, channels)(sky)[0] for one in components]
    rms = np.sqrt([one.spectrum(sky, lmax) for one in components])
    mixing = np.linalg.cholesky(_correlations(components, sky) + 1e-14 * np.eye(len(seds)))
    foregrounds = np.einsum("ck,ci,cl->kil", mixing, seds, rms)
    return np.concatenate([_cmb_fields(channels, sky, template_cl, lmax), foregrounds])


def _correlations(components: Sequence[Component], sky: Values) -> Reals:
    found = np.eye(len(components))
    if both := correlated(components):
        found[both] = found[both[::-1]] = sky[CORRELATION]
    return found


def _cmb_fields(
    channels: Sequence[Channel], sky: Values, template_cl: Reals | None, lmax: int
) -> Reals:
    """A lensing template is the part of the CMB that it traces, plus noise of its own."""
    is_template = np.array([[channel.kind == Kind.TEMPLATE] for channel in channels])
    rms = np.sqrt(fiducial_spectra().bb(max(sky["r"], 0), sky["A_lens"], lmax))
    if template_cl is None:
        return (~is_template * rms)[None]
    auto = template_cl[: lmax + 1].clip(0)
    traced = np.sqrt(sky["A_lens"]) * auto / np.where(rms > 0, rms, np.inf)
    own = np.sqrt((auto - traced**2).clip(0))
    return np.array([np.where(is_template, traced, rms), is_template * own])


@dataclass(frozen=True, eq=False)
class Fiducial:
    """A sky, and the instrument through which it is seen if that is not the stated one.

    Attributes
    ----------
    departed
        The priors of the fit, and what their `fitted` gave.
    """

    sky: Mapping[str, float]
    components: tuple[Component, ...] = COMPONENTS
    marginal: Marginal | None = None
    departed: tuple[Departures, Reals, Reals] | None = None

    def amplitudes(self, data: Bandpowers, mode: str = "B") -> Reals:
        """As `field_amplitudes`. In E, the foregrounds have twice their power in B."""
        lmax = data.windows.shape[-1] - 1
        cmb = _cmb_fields(data.channels, self.sky, data.template_cl, lmax)
        if self.departed:
            foregrounds = self._departed_fields(data, *self.departed[:2])
        else:
            foregrounds = field_amplitudes(data.channels, self.sky, None, lmax, self.components)[1:]
        if mode == "E":
            is_band = np.array([[channel.kind != Kind.TEMPLATE] for channel in data.channels])
            cmb = (is_band * np.sqrt(fiducial_spectra().lensed_ee[: lmax + 1]))[None]
            foregrounds = 2**0.5 * foregrounds
        return np.concatenate([cmb, foregrounds]) * self.responses(data, np.arange(lmax + 1.0))

    def responses(self, data: Bandpowers, ell: Reals) -> Reals:
        """(n_channel, n_ell or 1): the instrument's factors on the whole sky."""
        if self.marginal is None:
            return np.ones((len(data.channels), 1))
        slopes = beam_slopes(data.channels, ell).T
        return self.marginal.instrument.responses(self.marginal.z[None], slopes)[0]

    def tilts(self, data: Bandpowers) -> Reals:
        """(n_component, n_channel): the instrument's factors on the SEDs."""
        if self.marginal is None:
            return np.ones((len(self.components), len(data.channels)))
        return self.marginal.instrument.tilts(self.marginal.z[None])[0]

    def spectra(self, lmax: int) -> Reals:
        """(n_component, lmax + 1)."""
        return np.array([one.spectrum(self.sky, lmax) for one in self.components])

    def _departed_fields(self, data: Bandpowers, departures: Departures, fitted: Reals) -> Reals:
        """The roots of the fitted power, along the few directions that the noise leaves visible."""
        assert data.with_e
        ell, count = np.arange(data.windows.shape[-1]), len(self.components)
        power = np.zeros((ell.size, *(count + len(fitted),) * 2))
        power[:, :count, :count] = _correlations(self.components, self.sky)
        spreading = np.array([np.interp(ell, data.ell, row) for row in np.eye(data.ell.size)])
        power[:, count:, count:] = (fitted @ spreading).T
        own = [BandResponse(one, data.channels)(self.sky)[0] for one in self.components]
        size = np.sqrt(
            np.maximum(data.with_e.noise / data.with_e.cmb[1, :, None], 1e-2).min(axis=0)
        )
        rms = np.sqrt(np.vstack([self.spectra(ell[-1]), departures.cl]))
        seds = np.vstack([own * self.tilts(data), departures.modes.seds]) / size * rms.T[..., None]
        seen = seds.mT @ power @ seds
        used = data.ell.astype(int)
        levels, axes = np.linalg.eigh(
            np.mean(seen[used].T / fiducial_spectra().lensing_bb[used], axis=-1)
        )
        axes = axes[:, levels > min(_FAINTEST_FIELD, levels[-1] / 2)]
        values, vectors = np.linalg.eigh(axes.T @ seen @ axes)
        return (size[:, None] * axes @ (vectors * np.sqrt(values.clip(0))[:, None] @ vectors.mT)).T

    @property
    def noise_factors(self) -> Reals:
        """(n_channel, 1): on the power of the stated noise."""
        if self.marginal is None:
            return np.ones((1, 1))
        return np.maximum(1 + self.marginal.instrument.offsets(self.marginal.z[None])[3].T, 0.1)


def departures_about(fit: Fiducial, data: Bandpowers, kept: Departures | None = None) -> Departures:
    """The priors that suit a fit, with the modes of `kept` if that is given."""
    if kept:
        modes, responses = kept.modes, kept.responses
    else:
        modes, responses = sed_modes(fit.components, data, fit.sky), fit.responses(data, data.ell)
        modes = replace(modes, seds=modes.seds * fit.tilts(data)[modes.owner])
    usual = default_sky(fit.components)  # a component that seems absent may yet be there faintly
    floors = {
        one.amplitude: max(fit.sky[one.amplitude], _FAINTEST * usual[one.amplitude])
        for one in fit.components
    }
    cl = replace(fit, sky={**fit.sky, **floors}).spectra(data.windows.shape[-1] - 1)[modes.owner]
    allowed: Reals = np.where(modes.order > 0, _FIRST_ALLOWANCE, 1)[:, None] * np.ones(
        data.ell.size
    )
    if fit.departed:
        allowed = allowance(modes, fit.departed[0].modes, fit.departed[2])
    return Departures(data, modes, cl, responses, allowed)
