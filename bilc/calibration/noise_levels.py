"""Each channel's noise level, from the combinations of channels that hold no sky."""

import numpy as np

from bilc.calibration.measure import NOISE_ERROR
from bilc.support.types import Reals


def noise_excess(
    rows: Reals, spectra: Reals, stated: Reals, count: Reals, is_stated: Reals
) -> tuple[Reals, Reals]:
    """The fractional excess of each channel's noise power, and its covariance.

    Parameters
    ----------
    rows
        (n_null, n_channel): the combinations.
    spectra, stated, count
        For each bin: the channels' (n, n) power, their stated noise, and the number of modes.
    is_stated
        1 for the channels whose noise is uncertain, and 0 for the others.
    """
    prior = NOISE_ERROR**2 * (np.diag(is_stated) + np.outer(is_stated, is_stated)) / 2
    excess = np.zeros(is_stated.size)
    for _ in range(3):
        noise = stated * np.maximum(1 + excess, 0.3)
        precision = rows.T @ np.linalg.inv(rows * noise[:, None] @ rows.T) @ rows
        surplus = np.einsum("lii->li", precision @ spectra @ precision - precision) * stated
        information = np.tensordot(count / 2, precision**2 * stated[:, None] * stated[..., None], 1)
        covariance = prior @ np.linalg.inv(np.eye(len(prior)) + information @ prior)
        excess = covariance @ (count / 2 @ surplus + information @ excess)
    return excess, covariance
