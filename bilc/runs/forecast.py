"""A Fisher forecast of sigma(r) for the cross-spectrum likelihood."""

import numpy as np

from bilc.core.components import FIDUCIAL
from bilc.core.presets import DEPTH_FSKY
from bilc.io.channels import load_instrument
from bilc.parametric.fisher import sigma_r
from bilc.support.errors import InputError

_RECOMBINATION_EDGES = np.arange(32, 303, 10)
_REIONISATION_EDGES = np.arange(2, 32, 2)


def forecast(
    instrument: str,
    *,
    fsky: float,
    r: float = 0.0,
    residual_lensing: float = 1.0,
    moments: bool = True,
    free_lensing: bool = True,
    reionisation: bool = False,
) -> float:
    """sigma(r) over l = 32-301, or over 2-301 with `reionisation`."""
    if not 0 < fsky <= 1:
        raise InputError(f"fsky must be above 0 and at most 1, not {fsky:g}")
    if not 0 <= r <= 1:
        raise InputError(f"r must lie between 0 and 1, not {r:g}")
    if not 0 <= residual_lensing <= 1:
        raise InputError(f"the residual lensing must lie between 0 and 1, not {residual_lensing:g}")
    edges = np.concatenate(
        [_REIONISATION_EDGES[: None if reionisation else 0], _RECOMBINATION_EDGES]
    )
    return sigma_r(
        load_instrument(instrument),
        FIDUCIAL | {"r": r, "A_lens": residual_lensing},
        edges,
        fsky,
        # A ground-based preset has a fixed observing time, so a wider survey is shallower.
        noise_factor=fsky / DEPTH_FSKY.get(instrument.lower(), fsky),
        moments=moments,
        fixed=() if free_lensing else ("A_lens",),
    )
