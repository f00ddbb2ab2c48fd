"""Null tests that need no model of the foregrounds."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import scipy.linalg
from scipy.special import chdtrc

from bilc.calibration.angles import fit_angles
from bilc.calibration.groups import Groups, grouped, inverse
from bilc.calibration.measure import beam_slopes
from bilc.calibration.response import measure_response
from bilc.core.channel_spectra import ChannelSpectra
from bilc.core.instrument import Channel, Kind
from bilc.support.types import Ints, Reals

SPLITS, EB, TURNED_EB, LEVEL, RESIDUAL = "splits", "EB", "EB after angles", "EE level", "residual"


@dataclass(frozen=True)
class NullTest:
    test: str
    channel: str
    chi2: float
    freedom: int

    @property
    def p_value(self) -> float:
        return float(chdtrc(self.freedom, self.chi2))


def split_test(name: str, modes: Reals, edges: Ints, fractions: tuple[float, float]) -> NullTest:
    """Whether the differences between splits correlate with each other, or with the splits' mean.

    Parameters
    ----------
    modes
        (n_split, 2, n_mode): real E and B modes.
    edges
        The multipoles at which bins start, and where the last has ended.
    fractions
        The share of the modes that are independent, for the sky and for the noise.
    """
    fields = np.tensordot(scipy.linalg.helmert(len(modes), full=True), modes, 1)
    ell = np.arange(edges[0], edges[-1])

    def sums(first: Reals, second: Reals) -> Reals:
        return np.add.reduceat((first * second)[:, : edges[-1] ** 2], ell**2, axis=-1)

    pulls = []
    for a, b in combinations(range(len(fields)), 2):
        fraction = fractions[1] if a else np.sqrt(fractions[0] * fractions[1])
        power = sums(fields[a], fields[a]) * sums(fields[b], fields[b]) + 1e-300
        correlations = sums(fields[a], fields[b]) / np.sqrt(power) * (2 * ell + 1)
        found, count = (
            np.add.reduceat(one, edges[:-1] - edges[0], -1) for one in (correlations, 2 * ell + 1)
        )
        pulls.append(found * np.sqrt(fraction / count))
    return NullTest(SPLITS, name, float(np.sum(np.square(pulls))), np.size(pulls))


def residual_tests(names: Sequence[str], ratios: Reals, modes: Reals) -> list[NullTest]:
    """`ratios` are (n_bin, n_channel) of found over expected power, each bin with `modes` modes."""
    freedom = modes[:, None]
    pulls = (np.cbrt(ratios) - 1 + 2 / (9 * freedom)) * np.sqrt(4.5 * freedom)  # Wilson-Hilferty
    chi2 = np.sum(pulls**2, axis=0)
    return [NullTest(RESIDUAL, name, float(one), modes.size) for name, one in zip(names, chi2)]


def e_mode_tests(spectra: ChannelSpectra, channels: Sequence[Channel]) -> list[NullTest]:
    """EB before and after the angles are fitted, and each band's response to the CMB's E modes."""
    bands = [one for one in channels if one.kind != Kind.TEMPLATE]
    spectra = spectra.select(np.flatnonzero([one.kind != Kind.TEMPLATE for one in channels]))
    angles = fit_angles(grouped(spectra), np.radians([one.angle_error_deg for one in bands]))[0]
    turned = grouped(spectra.turned_back(angles))
    found = _eb_tests(EB, grouped(spectra), bands) + _eb_tests(TURNED_EB, turned, bands)
    response, slopes = measure_response(turned), beam_slopes(bands, spectra.ell)
    gains, beams = (
        np.array([[getattr(one, key)] for one in bands]) for key in ("gain_error", "beam_error")
    )
    priors = np.vstack(
        [gains * response.changes(np.ones(slopes.shape)), beams * response.changes(slopes)]
    )
    precision = inverse(response.covariance + priors.T @ priors)
    pulled = precision @ response.excess.ravel()
    for row, band in enumerate(bands):  # each band, given all the others
        own = slice(row, None, len(bands))
        chi2 = pulled[own] @ np.linalg.solve(precision[own, own], pulled[own])
        found.append(NullTest(LEVEL, band.name, float(chi2), len(response.excess)))
    return found


def _eb_tests(title: str, groups: Groups, bands: Sequence[Channel]) -> list[NullTest]:
    """What the other bands do not predict of a band's B modes, against the E modes of all."""
    per_b = inverse(groups.bb)
    own = groups.eb @ per_b
    explained = np.einsum("gik,gij,gjk->gk", own, inverse(groups.ee), own) / np.einsum(
        "gkk->gk", per_b
    )
    # Bartlett's form, which holds for few modes too.
    chi2 = -(groups.count - 1.5 * len(bands)) @ np.log1p(-np.minimum(explained, 1 - 1e-12))
    freedom = len(bands) * len(own)
    return [NullTest(title, band.name, float(one), freedom) for band, one in zip(bands, chi2)]
