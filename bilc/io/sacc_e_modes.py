"""The EE and EB spectra of a SACC file, with the noise and the mode counts that weight them."""

from collections import defaultdict
from typing import Any

import numpy as np

from bilc.core.bandpowers import Bandpowers, b_fields, cmb_levels
from bilc.core.channel_spectra import ChannelSpectra
from bilc.support.types import Ints, Reals

# Tags of the BB points that bilc writes.
NOISE_TAG, STATED_TAG, MODES_TAG = "noise", "stated_noise", "modes"


def tag_values(file: Any, places: Ints, tag: str) -> Reals | None:
    """A tag of the points at `places`, or None unless all have it."""
    found = [file.data[place].tags.get(tag) for place in places.ravel()]
    return None if None in found else np.reshape(np.array(found, float), places.shape)


def covariance_of(file: Any, places: Ints) -> Reals:
    order = np.argsort(np.argsort(places.ravel()))
    return file.covariance.keeping_indices(np.sort(places.ravel())).dense[np.ix_(order, order)]


def read_e_modes(file: Any, data: Bandpowers, bb_places: Ints) -> ChannelSpectra | None:
    """None unless every EE spectrum is there, in the bins of BB."""
    found = defaultdict(list)
    for place, point in enumerate(file.data):
        if point.data_type in ("cl_ee", "cl_eb", "cl_be") and "ell" in point.tags:
            sides = frozenset(zip(point.tracers, point.data_type[3:].upper()))
            found[sides].append((point.tags["ell"], place))
    n, rows = len(data.names), data.rows(b_fields(data.names))
    signal, ee_places, has_eb = np.zeros((data.ell.size, 2, n, 2, n)), [], True
    signal[:, 1, :, 1] = data.values.T[:, rows]
    for key, (x, i, y, j) in zip(data.e_keys, data.places(data.e_keys).T):
        points = dict(found[frozenset(key)])  # a channel's own EB may be listed as BE too
        places = [points[ell] for ell in sorted(points)]
        values = np.array([file.data[place].value for place in places], float)
        if values.size != data.ell.size or not np.isfinite(values).all():
            if y == 0:
                return None
            has_eb = False
            continue
        signal[:, x, i, y, j] = signal[:, y, j, x, i] = values
        ee_places += [places] * int(y == 0)
    if not has_eb:
        signal[:, 0, :, 1] = signal[:, 1, :, 0] = 0
    noise, count = (
        tag_values(file, bb_places[np.diag(rows)], tag) for tag in (NOISE_TAG, MODES_TAG)
    )
    if noise is None or count is None:
        if data.covariance is None or not ee_places:
            return None
        noise, count = _from_covariance(file, data, np.array(ee_places))
    return ChannelSpectra(data.ell, count[0], signal, noise.T, cmb_levels(data.windows), has_eb)


def _from_covariance(file: Any, data: Bandpowers, ee_places: Ints) -> tuple[Reals, Reals]:
    """Each channel's noise and each bin's modes, as a Gaussian covariance implies them.

    A well measured spectrum has a relative variance of 2 / modes. What the other spectra of its bin
    cannot tell of an auto-spectrum has the variance 2 noise^2 / modes.
    """
    assert data.covariance is not None
    ee = np.array([[file.data[place].value for place in row] for row in ee_places])
    variance = np.diag(covariance_of(file, ee_places)).reshape(ee.shape)
    available = data.ell * np.gradient(data.ell) if data.ell.size > 1 else data.ell
    count = available * np.median(2 * ee**2 / variance / available, axis=1).max()
    blocks = np.einsum("pbqb->bpq", data.covariance.reshape(*data.values.shape * 2))
    sigma = np.sqrt(np.abs(np.einsum("bpp->bp", blocks))) + 1e-100
    precision = np.einsum(
        "bpp->bp", np.linalg.pinv(blocks / sigma[:, None] / sigma[..., None], 1e-14)
    )
    unexplained = (sigma**2 / np.abs(precision)).T[np.diag(data.rows(b_fields(data.names)))]
    return np.sqrt(count * unexplained / 2), count[None]
