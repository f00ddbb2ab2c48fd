"""A channel's noise spectrum, measured from its splits."""

from dataclasses import replace

import numpy as np
from scipy.optimize import nnls

from bilc.core.maps import ChannelMap
from bilc.sphere.harmonics import cross_spectra
from bilc.support.errors import InputError
from bilc.support.types import Complexes, Reals


def split_noise(item: ChannelMap, alm: Complexes) -> Reals:
    """A smooth N_l, white plus falling powers of l, fitted to the differences between splits."""
    count = len(alm)
    if count < 2:
        raise InputError(f"{item.source}: give a depth, a noise spectrum or splits")
    differences = (alm - alm.mean(axis=0)).reshape(2 * count, -1)
    measured = np.trace(cross_spectra(differences))[2:] / (2 * count * (count - 1))
    if not np.all(measured > 0):
        raise InputError(f"{item.source}: the splits are identical, so they show no noise")
    ell = np.maximum(np.arange(measured.size + 2.0), 2)
    white = replace(item, channel=replace(item.channel, depth_uk_arcmin=1.0, knee=0.0))
    shapes = white.sky_noise(ell.size - 1)[:, None] * ell[:, None] ** -np.arange(4.0)
    shapes *= measured[-1] / shapes[-1, 0]
    fitted = shapes[:, 0] * np.mean(measured / shapes[2:, 0])
    errors = np.sqrt(1 / ((2 * ell[2:] + 1) * (count - 1)))
    level = np.average(measured / fitted[2:], weights=errors**-2)
    flat = level * fitted
    for _ in range(4):
        weights = 1 / (errors * fitted[2:])
        fitted = shapes @ nnls(shapes[2:] * weights[:, None], measured * weights)[0]
    # White noise is the simpler account, unless 1/f noise lowers chi-square by more than 9.
    deviance = [2 * (measured / n[2:] + np.log(n[2:])) @ errors**-2 for n in (flat, fitted)]
    return fitted if deviance[0] - deviance[1] > 9 else flat
