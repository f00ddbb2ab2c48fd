"""What people take from a component separation, besides a likelihood."""

import numpy as np

from bilc.core.bandpowers import Bandpowers, b_fields, pair_keys
from bilc.core.instrument import Channel
from bilc.core.maps import Maps
from bilc.ilc.local.weights import LocalWeights, fit_weights
from bilc.ilc.samples import GibbsSamples
from bilc.sphere.grid import healpix_grid, nside_for
from bilc.support.errors import InputError
from bilc.support.types import Reals


def local_weights(maps: Maps, lmax: int, calibration: bool = True) -> LocalWeights:
    """Weights that vary with scale and position. Their `apply` makes cleaned Q and U maps.

    Parameters
    ----------
    maps
        Several channels, with any mask.
    lmax
        The last multipole of the cleaned maps, up to twice the maps' Nside.
    calibration
        Measure and undo the instrument's errors. False takes it to be as stated.
    """
    return fit_weights(maps, lmax, calibration, check=True)[0]


def cleaned_b_map(maps: Maps, lmax: int, nside: int | None = None) -> Reals:
    """A HEALPix map of the CMB's B modes up to `lmax`, in uK_CMB and with no beam.

    With a mask it holds the pure B modes, and fades to 0 over the last seven degrees.
    """
    weights, modes = fit_weights(maps, lmax, calibration=True, check=True)
    alm = weights.cells.combined(modes.pure[:, 1], modes.footprint.bands)
    return healpix_grid(nside or nside_for(lmax)).synthesis(alm[None].astype(complex), 0)[0]


def cmb_bandpowers(samples: GibbsSamples) -> tuple[Bandpowers, Reals]:
    """The CMB's BB with the foregrounds marginalised, and the residual that was taken off it.

    Returns
    -------
    Bandpowers of D_l in uK^2, which may be negative, with the covariance that the best-fitting
    spectrum gives them; and (n_bin,) of the foregrounds' D_l.
    """
    if (estimates := samples.estimates) is None:
        raise InputError("samples of `method: paper`, or in format 1, hold no bandpowers")
    ell = np.arange(2, samples.lmax + 1)
    flat = 2 * np.pi / (ell * (ell + 1))
    units = 1 / (estimates.windows @ flat)
    windows = np.pad(estimates.windows * units[:, None], ((0, 0), (2, 0)))
    found = Bandpowers(
        (Channel("cmb", None),),
        pair_keys(b_fields(["cmb"])),
        windows[:, 2:] @ (flat * ell),
        (estimates.values * units)[None],
        windows[None],
        estimates.covariance * np.outer(units, units),
    )
    return found, estimates.residual * units
