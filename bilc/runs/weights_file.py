"""Stored weights of the blind route."""

from pathlib import Path

import numpy as np

from bilc.ilc.local.weights import CellValues, LocalWeights
from bilc.io.store import load_arrays, save_arrays

_KIND = "local weights"


def save_weights(path: str | Path, weights: LocalWeights) -> None:
    """Write an .npz file that `load_weights` reads."""
    arrays = {"names": np.array(weights.names), "mask": weights.mask > 0, **vars(weights.cells)}
    save_arrays(
        Path(path), _KIND, arrays | {"angles": weights.angles, "responses": weights.responses}, {}
    )


def load_weights(path: str | Path) -> LocalWeights:
    """Those that `save_weights` or `bilc clean` wrote."""
    arrays = load_arrays(Path(path), _KIND)[0]
    names, mask = tuple(map(str, arrays.pop("names"))), 1.0 * arrays.pop("mask")
    angles, responses = arrays.pop("angles"), arrays.pop("responses")
    return LocalWeights(names, mask, CellValues(**arrays), angles, responses)
