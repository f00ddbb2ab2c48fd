"""Each cell's weights, and its estimate of the CMB's power.

The ILC's weights leave some foreground, since nulling it would cost more in noise. Other weights
null it outright. The cross-power of the two maps holds no foreground, and little more noise than
the ILC's.
"""

from dataclasses import dataclass

import numpy as np

from bilc.ilc.local.cells import Cells
from bilc.ilc.local.mixing import Mixing
from bilc.support.types import Reals


@dataclass(frozen=True, eq=False)
class Cleaning:
    """Every array runs over the cells first. Weights are over the channels, and sum to 1.

    Attributes
    ----------
    fitted, weights
        The ILC's, as fitted to the cell, and as the foregrounds' power alone predicts them.
    nulling
        Those that null the foregrounds.
    cmb
        The estimate of the CMB's power, without noise.
    noise, leftover
        The power of the noise and of the foregrounds under `weights`.
    foreground
        Their power in the least noisy CMB map.
    nulling_cost
        The power of the difference between the two maps.
    sed_changes
        (n_cell, n_component): what one sigma of `Mixing.errors` adds to `cmb`.
    """

    fitted: Reals
    weights: Reals
    nulling: Reals
    cmb: Reals
    noise: Reals
    leftover: Reals
    foreground: Reals
    nulling_cost: Reals
    sed_changes: Reals


def clean_cells(cells: Cells, mixing: Mixing) -> Cleaning:
    sigma, size = np.sqrt(cells.noise)[..., None], mixing.errors.size
    basis, seen = np.linalg.qr(np.insert(mixing.seds, 0, 1, axis=1) / sigma)
    rows = (basis / sigma).mT
    # The least noisy CMB map, and CMB-free ones with unit noise. Each is a column of weights.
    quiet, free = rows[:, :1].mT / seen[:, :1, :1], rows[:, 1:].mT
    amounts = np.linalg.solve(seen[:, 1:, 1:].mT, seen[:, :1, 1:].mT) / seen[:, :1, :1]
    power = free.mT @ cells.power @ free
    fitted = quiet - free @ np.linalg.solve(power, free.mT @ cells.power @ quiet)
    nulling = quiet - free @ amounts
    unfitted = np.maximum(1 - size / cells.own_count, 0.3)
    cmb = (fitted.mT @ cells.power @ fitted)[:, 0, 0] / unfitted
    cmb -= np.sum(nulling * fitted * sigma**2, axis=(1, 2))

    values, vectors = np.linalg.eigh(power)
    values = np.maximum(values / unfitted[:, None], 1)[..., None]
    along = vectors.mT @ amounts / values
    spared = vectors @ along  # what the ILC leaves of each row
    weights = (nulling + free @ spared)[..., 0]
    return Cleaning(
        fitted[..., 0],
        weights,
        nulling[..., 0],
        cmb,
        np.sum(weights**2 * cells.noise, axis=1),
        np.sum(along**2 * (values - 1), axis=(1, 2)),
        np.sum((along * values) ** 2 * (values - 1), axis=(1, 2)),
        np.sum(along**2 * values, axis=(1, 2)),
        np.linalg.solve(seen[:, 1:, 1:], amounts - spared)[..., 0] * mixing.errors,
    )
