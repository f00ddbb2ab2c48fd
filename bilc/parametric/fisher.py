"""Fisher errors for an instrument that sees a fraction of the sky evenly."""

from collections.abc import Mapping, Sequence

import numpy as np

from bilc.core.bandpowers import Bandpowers, b_fields, pair_keys
from bilc.core.cmb import fiducial_spectra
from bilc.core.components import Values
from bilc.core.instrument import Channel
from bilc.parametric.likelihood import GaussianLikelihood
from bilc.parametric.priors import gentle_problem
from bilc.support.types import Ints, Reals

_BLIND = 1e30  # the noise power of a channel whose beam has erased the sky


class _ModeCounting(GaussianLikelihood):
    """Knox's covariance, applied bin by bin so that many channels need no large matrix."""

    def __init__(
        self, layout: Bandpowers, noise: Reals, n_modes: Reals, sky: Values, moments: bool
    ) -> None:
        self._noise, self._n_modes, self._sky = noise, n_modes, sky
        self._places = layout.rows(b_fields(layout.names))
        super().__init__(layout, moments, calibration=False)

    def _whitening(self) -> Reals:
        cmb_bb = fiducial_spectra().bb(self._sky["r"], self._sky["A_lens"])
        (self._signal,) = self.model(self._sky, cmb_bb[None])
        noise = self._noise.T[:, None] * np.eye(len(self._noise))
        root = np.linalg.cholesky(self._signal.T[:, self._places] + noise)
        return np.linalg.inv(root) * (self._n_modes[:, None, None] / 2) ** 0.25

    def residuals(self, parameters: Values, cmb_bb: Reals) -> Reals:
        offsets = (self._signal - self.model(parameters, cmb_bb)).mT[..., self._places]
        return (self._whitener @ offsets @ self._whitener.mT).reshape(len(cmb_bb), -1)


def sigma_r(
    channels: Sequence[Channel],
    sky: Mapping[str, float],
    edges: Ints,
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
    keys = pair_keys(b_fields([channel.name for channel in channels]))
    layout = Bandpowers(
        tuple(channels),
        keys,
        window @ ell,
        np.zeros((len(keys), len(window))),
        np.broadcast_to(window, (len(keys), *window.shape)),
    )
    with np.errstate(divide="ignore", over="ignore"):
        noise = np.minimum([channel.sky_noise(ell[-1]) for channel in channels], _BLIND)
    likelihood = _ModeCounting(
        layout, noise_factor * noise @ window.T, fsky * modes.sum(axis=1), sky, moments
    )
    problem = gentle_problem(likelihood).with_fixed({name: sky[name] for name in fixed})
    covariance = problem.covariance(np.array([sky[name] for name in problem.names]))
    return float(np.sqrt(np.diag(covariance)[problem.names.index("r")]))
