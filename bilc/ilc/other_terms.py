"""How the amplitudes of the noise, the leakage and each residual trade against the bandpowers."""

import numpy as np

from bilc.ilc.fit import LENSING, TENSOR, Model
from bilc.ilc.marginalise import CoupledModes
from bilc.ilc.variance import Precision, times
from bilc.support.types import Reals

_DETECTED = 0.5  # sigma; a smaller amplitude is held by its bound at zero
_RIDGE = 1e-3


def free_moves(model: Model) -> Reals:
    """(n_move, n_term), each about one sigma. The residual's common power, if any, is the first."""
    errors, mixture = model.errors(), model.residual_mixture()
    is_free = np.isfinite(model.widths) | (model.fit.amplitudes > _DETECTED * errors)
    moves = np.diag(errors)[is_free & (mixture == 0) & ~model.among(TENSOR, LENSING)]
    if not mixture.any():
        return moves
    return np.vstack([mixture / np.sqrt(mixture @ model.fit.information @ mixture), moves])


def other_terms(model: Model, sky: CoupledModes) -> tuple[Reals, Reals]:
    """Independent moves of the amplitudes that leave the residual's common power alone.

    Each move has an error of 1 at fixed bandpowers. To second order, summing over them takes
    `couplings.T @ couplings` off the bandpowers' information, and `pulls @ couplings` off their
    slopes.

    Returns
    -------
    couplings
        (n_move, n_band): the information that each move shares with each bandpower.
    pulls
        (n_move,): the slope of ln L along it.
    """
    cmb, moves = model.geometry.sky_covariance(sky.reference), free_moves(model)
    amplitudes = model.fit.amplitudes
    others = amplitudes * ~model.among(TENSOR, LENSING)
    precision = Precision.of(model.covariance(others, cmb), model.regressors)
    inverse, weighted = precision.matrix().astype(np.float32), precision.times(model.data)
    response = model.geometry.response
    seen = inverse if response is None else inverse @ response.astype(np.float32)
    products, shared, slopes = [], [], []
    for move in moves:
        term = model.covariance(move)
        product = times(term.astype(np.float32), inverse)
        shown = product if response is None else response.T.astype(np.float32) @ product
        products.append(product)
        shared.append(sky.sums(np.einsum("md,dm->m", shown, seen) * sky.reference[sky.ell]) / 2)
        slopes.append((weighted @ term @ weighted - np.trace(product)) / 2)
    flat, turned = (
        np.reshape(one, (len(moves), -1)) for one in (products, [p.T for p in products])
    )
    information = flat @ turned.T / 2 + moves / model.widths**2 @ moves.T
    pulls = slopes + moves @ ((1 - amplitudes) / model.widths**2)
    root = np.linalg.cholesky(information + _RIDGE * np.eye(len(moves)))
    whitened = np.linalg.solve(root, np.column_stack([shared, pulls]))[bool(model.residual_rows) :]
    return whitened[:, :-1], whitened[:, -1]
