"""The CMB's own bandpowers, with the foregrounds and the instrument marginalised."""

from collections.abc import Sequence

import numpy as np

from bilc.core.bandpowers import Bandpowers, b_fields, pair_keys
from bilc.core.instrument import Channel
from bilc.parametric.likelihood import GaussianLikelihood
from bilc.parametric.priors import gentle_problem
from bilc.support.errors import InputError
from bilc.support.types import Ints, Reals

_BATCH = 64
_NUDGE = 1e-3  # of the lensing power


def cmb_only_bandpowers(
    likelihood: GaussianLikelihood, edges: Sequence[float] | None = None
) -> Bandpowers:
    """The CMB's BB, with no assumption about its spectrum.

    Parameters
    ----------
    likelihood
        Its foregrounds are marginalised to first order about their best fit, with default priors.
    edges
        The multipoles between which the data's bins are joined. By default none is.

    Returns
    -------
    Bandpowers of D_l in uK_CMB^2, which may be negative, with their windows and covariance.
    """
    gaussian = likelihood.quadratic()
    problem = gentle_problem(gaussian)
    best = problem.best_fit({**gaussian.defaults, **gaussian.fiducial.sky})
    sky = {**problem.fixed, **dict(zip(problem.names, best))}
    ell = np.arange(gaussian.lmax + 1)
    cmb_bb, steps = (
        problem.cmb.bb(sky["r"], sky["A_lens"], ell[-1]),
        _NUDGE * problem.cmb.lensing_bb[80],
    )
    with gaussian.threads():
        residual, slopes = problem.linearised(best)
        # From each multipole's C_l to the residuals.
        nudged = np.array_split(cmb_bb + steps * np.eye(ell.size), 1 + ell.size // _BATCH)
        seen = (np.vstack([gaussian.residuals(sky, cl) for cl in nudged]) - residual) / steps
    flat = np.where(ell > 1, 2 * np.pi / np.maximum(ell * (ell + 1), 1), 0)
    owner = _bands(gaussian.data, edges)[: ell.size]
    shapes = (np.unique(owner)[:, None] == owner) * flat
    free, count = ~np.isin(problem.names, ("r", "A_lens")), len(shapes)
    design = np.vstack([shapes @ seen, (slopes * problem.widths[:, None])[free]])
    stiffness = np.arange(len(design)) >= count
    covariance = np.linalg.inv(design @ design.T + np.diag(stiffness))[:count]
    pulls = np.append(np.zeros(count), ((best - problem.centres) / problem.widths)[free])
    windows: Reals = covariance @ design @ seen.T
    values = windows @ cmb_bb - covariance @ (design @ residual + pulls)
    labels = [
        gaussian.data.ell[owner[gaussian.data.ell.astype(int)] == one].mean()
        for one in np.unique(owner)
    ]
    layout = (Channel("cmb", None),), pair_keys(b_fields(["cmb"])), np.array(labels)
    return Bandpowers(*layout, values[None], windows[None], covariance[:, :count])


def _bands(data: Bandpowers, edges: Sequence[float] | None) -> Ints:
    """The band of each multipole: that of the data's bin whose label is nearest."""
    nearest = np.abs(np.arange(data.windows.shape[-1])[:, None] - data.ell).argmin(axis=1)
    if edges is None:
        return nearest
    places = np.searchsorted(edges, data.ell, "right") - 1
    if np.any(np.diff(edges) <= 0) or not np.array_equal(np.unique(places), range(len(edges) - 1)):
        raise InputError(
            f"the edges must rise, and enclose all bins, which lie from l = {data.ell[0]:g} to "
            f"{data.ell[-1]:g}, with at least one between each two"
        )
    return places[nearest]
