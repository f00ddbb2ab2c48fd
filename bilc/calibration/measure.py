"""From the spectra of E and B to each channel's angle, gain and beam."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bilc.calibration.angles import fit_angles
from bilc.calibration.causes import holds_e_modes, require_no_filter, require_response
from bilc.calibration.groups import grouped, inverse
from bilc.calibration.report import Report
from bilc.calibration.response import measure_response
from bilc.core.channel_spectra import ChannelSpectra
from bilc.core.instrument import Channel, Kind
from bilc.support.errors import UntrustworthyError
from bilc.support.types import Reals

NOISE_ERROR = 0.1  # of a stated noise power
_OTHER_WINDOW = 4  # in chi-square: odds of 7 to 1 that `pixel_window` is stated rightly


@dataclass(frozen=True, eq=False)
class Calibration:
    """The posterior of the channels' errors. It is their prior where the data say nothing.

    Attributes
    ----------
    angles
        (2, n): the mean and the error, in radians.
    mean, root
        (2 n,) and (2 n, 2 n): ln(gain) of each channel and then its beam's excess width are
        `mean + root @ z`, for independent z of unit variance.
    other_window
        Whether all this is for the opposite of the stated `pixel_window`.
    """

    channels: tuple[Channel, ...]
    angles: Reals
    mean: Reals
    root: Reals
    other_window: bool = False
    notes: tuple[str, ...] = ()

    def responses(self, lmax: int) -> Reals:
        """(n, lmax + 1): each channel's response to the sky, over the stated one."""
        gains, beams = np.split(self.mean, 2)
        return np.exp(gains + beams * beam_slopes(self.channels, np.arange(lmax + 1.0))).T

    def report(self) -> Report:
        gain, beam = np.split(np.array([self.mean, np.linalg.norm(self.root, axis=1)]), 2, axis=1)
        names = tuple(channel.name for channel in self.channels)
        return Report(names, {"gain": gain, "beam": beam, "angle": self.angles}, self.notes)


def beam_slopes(channels: Sequence[Channel], ell: Reals) -> Reals:
    """(n_ell, n_channel)."""
    return np.transpose([channel.beam_slope(ell) for channel in channels])


def exact(channel: Channel) -> Channel:
    return replace(channel, **{name: 0 * value for name, value in channel.errors.items()})


def from_priors(channels: Sequence[Channel], *notes: str) -> Calibration:
    """With no E modes to go by. A lensing template has no errors of these kinds."""
    stated = tuple(exact(one) if one.kind == Kind.TEMPLATE else one for one in channels)
    errors = [one.gain_error for one in stated]
    errors += [one.beam_error * one.beam_slope(np.array([50.0])).any() for one in stated]
    zeros = np.zeros((2, len(stated)))
    return Calibration(stated, zeros, zeros.ravel(), np.diag(errors), notes=notes)


def calibrate(
    spectra: ChannelSpectra,
    channels: Sequence[Channel],
    window_change: Reals | None = None,
    check: bool = True,
) -> Calibration:
    """Fit the channels' errors. With `check`, raise `UntrustworthyError` if those cannot do.

    `window_change` is (n_bin, n_channel), from `ChannelMap.window_change`.
    """
    prior = from_priors(channels)
    places = np.flatnonzero([one.kind != Kind.TEMPLATE for one in channels])
    bands = [one for one in channels if one.kind != Kind.TEMPLATE]
    names = [one.name for one in bands]
    spectra = spectra.select(places)
    if spectra.count.sum() < 4 * places.size + 20:
        return from_priors(channels, "There are too few E modes to test the instrument with.")
    angles = np.zeros((2, len(channels)))
    if window_change is None:
        window_change = np.zeros((spectra.ell.size, len(channels)))
    e_power, b_power = np.einsum("bxixi->x", spectra.total / spectra.noise.mean(axis=0))
    if spectra.has_eb and e_power > 1e-3 * b_power:
        errors = np.radians([one.angle_error_deg for one in bands])
        angles[:, places] = fit_angles(grouped(spectra), errors)
    groups = grouped(spectra.turned_back(angles[0, places]))
    try:
        if not holds_e_modes(groups.spectra, names):
            return from_priors(
                channels,
                "The maps hold no E modes of the CMB, so these do not test the instrument.",
            )
        response, slopes = measure_response(groups), beam_slopes(bands, spectra.ell)
        free = np.concatenate([places, places + len(channels)])
        widths = np.diag(prior.root)[free]
        shapes = (np.ones(slopes.shape), slopes)
        priors = np.vstack(list(map(response.changes, shapes))) * widths[:, None]
        precision = inverse(response.covariance + priors.T @ priors)
        excess, other_window = response.excess.ravel(), False
        other = excess - response.change(window_change[:, places])
        if excess @ precision @ excess > other @ precision @ other + _OTHER_WINDOW:
            excess, other_window = other, True
        if check:
            require_no_filter(groups, window_change[:, places].mean(axis=1) * other_window)
            require_response(replace(response, excess=excess), priors, slopes, names)
    except UntrustworthyError:
        if check:
            raise
        return replace(prior, angles=angles)
    values, vectors = np.linalg.eigh(np.eye(free.size) - priors @ precision @ priors.T)
    mean, root = prior.mean.copy(), np.zeros(prior.root.shape)
    mean[free] = widths * (priors @ precision @ excess)
    root[np.ix_(free, free)] = widths[:, None] * vectors * np.sqrt(np.maximum(values, 0))
    notes = () if spectra.has_eb else ("There is no EB, so the angles are taken to be exact.",)
    return Calibration(prior.channels, angles, mean, root, bool(other_window), notes)
