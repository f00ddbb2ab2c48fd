"""Fisher errors for an instrument that sees a fraction of the sky evenly."""

from collections.abc import Mapping, Sequence

import numpy as np

from bilc.core.bandpowers import Bandpowers, pair_places, pairs
from bilc.core.cmb import fiducial_spectra
from bilc.core.instrument import Channel
from bilc.parametric.fiducial import gentle_problem
from bilc.parametric.foregrounds import Parameters
from bilc.parametric.likelihood import GaussianLikelihood
from bilc.parametric.model import BandpowerModel
from bilc.support.types import Array

_BLIND = 1e30  # the noise power of a channel whose beam has erased the sky


class _ModeCounting(GaussianLikelihood):
    """Knox's covariance, applied bin by bin so that many channels need no large matrix."""

    def __init__(
        self, layout: Bandpowers, noise: Array, n_modes: Array, sky: Parameters, moments: bool
    ) -> None:
        self.data, self.model = layout, BandpowerModel(layout, moments)
        self._places = pair_places(len(layout.channels))
        (self._signal,) = self.model(sky, fiducial_spectra().bb(sky["r"], sky["A_lens"])[None])
        total = self._signal.T[:, self._places] + noise.T[:, None] * np.eye(len(noise))
        self._whitener = (
            np.linalg.inv(np.linalg.cholesky(total)) * (n_modes[:, None, None] / 2) ** 0.25
        )

    def residuals(self, parameters: Parameters, cmb_bb: Array) -> Array:
        offsets = (self._signal - self.model(parameters, cmb_bb)).mT[..., self._places]
        return (self._whitener @ offsets @ self._whitener.mT).reshape(len(cmb_bb), -1)


def sigma_r(
    channels: Sequence[Channel],
    sky: Mapping[str, float],
    edges: Array,
    fsky: float,
    *,
    noise_factor: float = 1.0,
    moments: bool = True,
    fixed: Sequence[str] = (),
) -> float:
    """The error on r from the bins that start at `edges`, with the foregrounds marginalised."""
    ell = np.arange(edges[-1])
    modes = (2 * ell + 1) * ((ell >= edges[:-1, None]) & (ell < edges[1:, None]))
    window = modes / modes.sum(axis=1, keepdims=True)
    n_pair = pairs(len(channels))[0].size
    layout = Bandpowers(
        tuple(channels),
        window @ ell,
        np.zeros((n_pair, len(window))),
        np.broadcast_to(window, (n_pair, *window.shape)),
    )
    with np.errstate(divide="ignore", over="ignore"):
        noise = np.minimum([channel.sky_noise(ell[-1]) for channel in channels], _BLIND)
    likelihood = _ModeCounting(
        layout, noise_factor * noise @ window.T, fsky * modes.sum(axis=1), sky, moments
    )
    problem = gentle_problem(likelihood).with_fixed({name: sky[name] for name in fixed})
    covariance = problem.covariance(np.array([sky[name] for name in problem.names]))
    return float(np.sqrt(np.diag(covariance)[problem.names.index("r")]))
