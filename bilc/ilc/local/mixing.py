"""The SEDs of the foregrounds: the principal components of all cells together.

Bright sky and large scales measure components that are lost in the noise elsewhere, and that would
there be taken for tensors.
"""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from bilc.ilc.local.cells import Cells
from bilc.ilc.tuning import TUNING
from bilc.support.types import Reals


@dataclass(frozen=True, eq=False)
class Mixing:
    """
    Attributes
    ----------
    seds
        (n_channel, n_component), in units in which the CMB's is 1 in every channel.
    errors
        (n_component,): how much of the CMB's SED each may wrongly hold.
    null_rows
        (n_null, n_channel): combinations of the channels that see none of these, nor the CMB.
    power
        (n_channel - 1,): of the CMB-free components over their noise, from the faintest.
    brightness
        (n_cell,): the power of the brightest.
    """

    seds: Reals
    errors: Reals
    null_rows: Reals
    power: Reals
    brightness: Reals


def fit_mixing(cells: Cells, first_band: int = 0) -> Mixing:
    """From the cells of `first_band` and above."""
    noisiness = np.mean(cells.noise / np.median(cells.noise, axis=0), axis=1)
    if cells.noise.shape[1] == 1:
        return Mixing(np.zeros((1, 0)), np.zeros(0), np.zeros((0, 1)), np.zeros(0), 0 * noisiness)
    brightest = _components(cells, cells.count / noisiness)[0][-2]
    noise = cells.noise @ brightest**2
    brightness = np.maximum(brightest @ cells.power @ brightest - noise, 0.1 * noise)
    weights = cells.count * brightness / noisiness**2 * (cells.band >= first_band)
    rows, power = _components(cells, weights)
    shares = weights * noisiness
    count = shares.sum() ** 2 / np.sum(shares**2 / cells.count)

    # Sampling raises a component's power and turns its direction (Paul 2007).
    found, crowding = power.diagonal()[:-1], (len(rows) - 1) / count
    edge = (1 + np.sqrt(crowding) + TUNING.component_margin / np.sqrt(count)) ** 2
    kept = np.flatnonzero(found > edge)
    half = (found[kept] - 1 - crowding) / 2
    signal = half + np.sqrt(half**2 - crowding)
    seen = signal * (1 - crowding / signal**2) / (1 + crowding / signal)
    cross = power[-1, kept]
    left = power[-1, -1] - np.sum(cross**2 / found[kept])
    seds = np.linalg.inv(rows)[:, kept] + cross / seen
    errors = np.sqrt(left * found[kept] / count) / seen
    return Mixing(seds, errors, rows[:-1][found <= edge], found, brightness)


def noise_floor(cells: Cells) -> tuple[float, float]:
    """The faintest CMB-free component over its stated noise, and its error, on small scales."""
    power = _components(cells, cells.count / cells.noise.mean(axis=1))[1].diagonal()[:-1]
    return float(power.min() if power.size else 1), float(2 / cells.count.sum()) ** 0.5


def _components(cells: Cells, weights: Reals) -> tuple[Reals, Reals]:
    """The CMB-free rows from the faintest, then the least noisy CMB row, and their pooled power."""
    weights = weights / weights.sum()
    power, response = np.tensordot(weights, cells.power, 1), (weights @ cells.noise) ** -0.5
    free = scipy.linalg.null_space(response[None]).T * response
    directions = np.linalg.eigh(free @ power @ free.T)[1]
    rows = np.vstack([directions.T @ free, response**2 / (response @ response)])
    return rows, rows @ power @ rows.T
