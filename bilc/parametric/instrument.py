"""The errors of the instrument as part of the bandpowers' model."""

from dataclasses import replace

import numpy as np
import scipy.linalg

from bilc.calibration.measure import NOISE_ERROR, Calibration, beam_slopes
from bilc.calibration.report import Report
from bilc.core.bandpowers import Bandpowers
from bilc.core.components import BandResponse, Values, default_sky
from bilc.parametric.model import BandpowerModel
from bilc.support.types import Reals

_QUANTITIES = ("gain", "beam", "frequency", "noise")
_STEP = 0.01  # of the frequency


class InstrumentModel:
    """Each channel's gain, beam width, centre and stated noise, as `size` unit Gaussians z.

    The gains and beams have the posterior that the E modes left them.
    """

    def __init__(self, data: Bandpowers, sky: BandpowerModel, calibration: Calibration) -> None:
        self._sky, self._calibration, self._sides = sky, calibration, data.sides
        channels = calibration.channels
        stated = np.zeros((len(channels), 1)) if data.stated_noise is None else data.stated_noise
        centres = [one.frequency_error * bool(one.band) for one in channels]
        others = np.diag(np.append(centres, NOISE_ERROR * stated.any(axis=1)))
        root = scipy.linalg.block_diag(calibration.root, others)
        self._root = root[:, root.any(axis=0)].T
        self._mean = np.pad(calibration.mean, (0, len(others)))
        self.components, self.size = sky.components, len(self._root)
        self._beam_slopes = beam_slopes(channels, data.ell).T
        self._noise = stated[data.sides[0]] * np.equal(*data.sides)[:, None]
        usual = default_sky(sky.components)

        def log_seds(shift: float) -> Reals:
            moved = [replace(one, band=one.band and one.band.shifted(shift)) for one in channels]
            return np.log(
                [np.abs(BandResponse(one, moved)(usual)[0]) + 1e-300 for one in sky.components]
            )

        self._sed_slopes = (log_seds(_STEP) - log_seds(-_STEP)) / (2 * _STEP)

    def offsets(self, z: Reals) -> Reals:
        """(4, n, n_channel): ln(gain) and the fractional errors, for (n, size) values of z."""
        return (self._mean + z @ self._root).reshape(len(z), len(_QUANTITIES), -1).swapaxes(0, 1)

    def tilts(self, z: Reals) -> Reals:
        """(n, n_component, n_channel): the factors on the SEDs."""
        return np.exp(self.offsets(z)[2][:, None] * self._sed_slopes)

    def responses(self, z: Reals, beam_slopes: Reals | None = None) -> Reals:
        """(n, n_channel, n_bin): the factors on the whole sky."""
        gain, beam = self.offsets(z)[:2, ..., None]
        return np.exp(gain + beam * (self._beam_slopes if beam_slopes is None else beam_slopes))

    def __call__(self, values: Values, cmb_bb: Reals, z: Reals) -> Reals:
        """As `BandpowerModel`."""
        first, second = self._sides
        bandpowers, responses = self._sky(values, cmb_bb, self.tilts(z)), self.responses(z)
        bandpowers *= responses.take(first, axis=1) * responses.take(second, axis=1)
        if self._noise.any():
            bandpowers += self.offsets(z)[3][:, first, None] * self._noise
        return bandpowers

    def report(self, z: Reals, covariance: Reals) -> Report:
        """For z with this mean and covariance."""
        errors = np.sqrt(np.abs(np.einsum("ki,kl,li->i", self._root, covariance, self._root)))
        both = np.stack([self.offsets(z[None])[:, 0], errors.reshape(len(_QUANTITIES), -1)], axis=1)
        return self._calibration.report().with_offsets(**dict(zip(_QUANTITIES, both)))
