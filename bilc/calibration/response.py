"""Each channel's response to the CMB's E modes, which is 1 if its gain and beam are as stated.

The response is the cross-spectrum of a channel with the cleaned mean of all. Noise drops out, as it
is the same in E and B, and foregrounds count as one more kind of noise.
"""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from bilc.calibration.groups import REIONISATION_LMAX, Groups
from bilc.support.types import Reals

COSMOLOGY_ERROR = 0.015  # of the level of EE, in LCDM
TAU_ERROR = 0.25  # of the same, at the reionisation bump


@dataclass(frozen=True, eq=False)
class Response:
    """The logarithms of the measured responses, and their covariance with the instrument as stated.

    Attributes
    ----------
    excess
        (n_group, n_channel).
    """

    groups: Groups
    excess: Reals
    covariance: Reals

    def change(self, log_factor: Reals) -> Reals:
        """What multiplying the channels by exp(`log_factor`), (n_bin, n), adds to `excess`."""
        own = self.groups.mean(log_factor)
        return (own + np.sum(self.groups.weights * own, axis=1, keepdims=True)).ravel()

    def changes(self, shapes: Reals) -> Reals:
        """(n, n_group * n): the `change` for each channel's own column of `shapes` alone."""
        return np.array([self.change(shapes * one) for one in np.eye(shapes.shape[1])])


def reionised_share(ell: Reals) -> Reals:
    """Roughly, the share of EE that depends on tau."""
    return np.clip(2 - 2 * ell / REIONISATION_LMAX, 0, 1)


def measure_response(groups: Groups) -> Response:
    spectra, weights = groups.spectra, groups.weights[..., None]
    with_e, with_b = (groups.ee @ weights)[..., 0], (groups.bb @ weights)[..., 0]
    with_b *= groups.overfit[:, None]
    lensing = groups.relative(spectra.cmb[1])[:, None]
    # B beyond noise and lensing. Tensors and foregrounds come with more E, a mask's leak with less.
    beyond = with_b - groups.relative(spectra.noise) * groups.weights - lensing
    common = np.sum(groups.weights * beyond, axis=1, keepdims=True) * np.ones(beyond.shape)
    own = beyond - common
    excess = with_e - with_b + lensing - 1 - own - (0.5 if spectra.is_pure else -2) * common

    # The mean's own scatter is common to all channels. Given the measured direction in its place,
    # a fit would use the other channels to cancel some of the CMB.
    blocks = []
    for matrix in (groups.ee, groups.bb):
        cross, power = matrix @ weights, groups.cleaned(matrix)[:, None, None]
        blocks.append(
            (matrix * power - cross * cross.mT + 2 * power**2) / groups.count[:, None, None]
        )
    # As a logarithm, the cleaned mean's level has an error that does not depend on itself.
    level = np.maximum(1 + np.sum(groups.weights * excess, axis=1, keepdims=True), 0.2)
    excess = np.log(level) + 1 / groups.count[:, None] + (1 + excess) / level - 1
    own, common, blocks = (
        own / level,
        common / level,
        [one / level[..., None] ** 2 for one in blocks],
    )
    low = groups.mean(reionised_share(spectra.ell))[:, None]
    loose = [own / 2, common / 2, *np.broadcast_arrays(COSMOLOGY_ERROR, TAU_ERROR * low, own)[:2]]
    shared = np.reshape(loose, (len(loose), -1))
    # Each group's foregrounds may have their own ratio of E to B.
    local = own[:, None] * own[..., None] / 8 + common[:, None] * common[..., None] / 8
    covariance = scipy.linalg.block_diag(*(sum(blocks) + local)) + shared.T @ shared
    return Response(groups, excess, covariance)
