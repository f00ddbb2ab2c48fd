"""How far real foregrounds may depart from the model, as more covariance for the bandpowers.

Where an SED varies over the sky or along the line of sight, the emission is a sum of a few modes:
the mean SED, and the principal components of its variation. Every pair of modes has a spectrum
that the model lacks. Each such spectrum gets a Gaussian prior and is marginalised. The priors have
the width of the usual Galaxy, and grow where the data show more.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bilc.core.bandpowers import Bandpowers, pair_places, pairs
from bilc.core.components import PIVOT_ELL, BandResponse, Component, Values
from bilc.support.types import Ints, Reals

# The priors' widths are in units of the geometric mean of the two modes' powers.
_SCATTER = 0.3  # from bin to bin
_BENDING, _BENDING_SCALE = 0.3, 1.0  # along ln l
_WHITE = 0.5  # at l = 80, of the flat C_l that variation on small scales gives
_BETWEEN_COMPONENTS = 0.3
_HEADROOM = 4.5  # of a prior over the power that the data show
_SIGNIFICANCE = 0.8  # sigma, below which that power counts as noise
_CURVATURE_SPREAD = 0.33  # over that of the index; less leaves a second dust to bias a satellite
_ROUNDING = 1e-12  # of a variance, which keeps very bright bands invertible
_INDEX = 0.5  # between a mean SED and its first mode. Any more would vie with the fitted index.
_DRIFT = 1e-3  # of a channel's response in each bin; no few modes describe an SED better than this
_SETTLED = 0.25  # in ln(width)
_DRAWS, _MOST_MODES, _FAINTEST_MODE = 512, 5, 1e-4


@dataclass(frozen=True, eq=False)
class Modes:
    """
    Attributes
    ----------
    seds
        (n_mode, n_channel). Each component's mean SED, and then its modes with their usual rms.
    owner, order
        (n_mode,): the component of each, and its place among that one's modes.
    """

    seds: Reals
    owner: Ints
    order: Ints


def sed_modes(components: Sequence[Component], data: Bandpowers, sky: Values) -> Modes:
    """From SEDs whose index, curvature and other parameters are drawn about those of `sky`."""
    autos = np.equal(*data.sides)
    size = np.abs(data.values[autos]).mean(axis=1) ** 0.5 + 1e-100
    found = []
    for place, one in enumerate(components):
        response = BandResponse(one, data.channels)
        # A fixed sample in place of a quadrature, which would need many more points.
        draws = np.random.default_rng(0).standard_normal((2 + len(one.parameters), _DRAWS // 2, 1))
        index, curvature, *others = np.hstack([draws, -draws]) / draws.std(axis=1, keepdims=True)
        moved = {
            name: sky[name] * np.exp(entry.spread / entry.default * draw)
            for (name, entry), draw in zip(one.parameters.items(), others)
            if entry.spread
        }
        x = np.log(response.ghz / one.pivot_ghz)
        tilts = np.exp(one.index_spread * x * (index + _CURVATURE_SPREAD * curvature * x))
        mean = response(sky)[0]
        changes = (one.sed(response.ghz, {**sky, **moved}) * tilts) @ response.weights - mean
        _, rms, modes = np.linalg.svd(changes / size / _DRAWS**0.5, full_matrices=False)
        count = min(np.sum(rms > _FAINTEST_MODE * np.linalg.norm(mean / size)), _MOST_MODES)
        seds = [mean, *(rms[:, None] * modes * size)[:count]]
        found += [(sed, place, order) for order, sed in enumerate(seds)]
    return Modes(*map(np.array, zip(*found)))


@dataclass(frozen=True, eq=False)
class Departures:
    """The priors of all pairs of modes, in the order of `pairs`.

    Attributes
    ----------
    cl
        (n_mode, n_ell): the spectrum of each mode's component.
    responses
        (n_channel, n_bin or 1): the instrument's factors on the whole sky.
    allowed
        (n_mode, n_bin): each mode's power, over the usual one, that its priors allow for.
    """

    data: Bandpowers
    modes: Modes
    cl: Reals
    responses: Reals
    allowed: Reals

    @cached_property
    def _shapes(self) -> Reals:
        """(n_mode_pair, n_pair, n_bin): the bandpowers of a unit of each pair of modes."""
        (i, j), (a, b), seds = pairs(len(self.cl)), self.data.sides, self.modes.seds
        patterns = (seds[i][:, a] * seds[j][:, b] + seds[i][:, b] * seds[j][:, a]).T / (
            1 + (i == j)
        )
        binned = self.data.windows @ np.sqrt(self.cl[i] * self.cl[j]).T
        return (
            np.moveaxis(binned * patterns[:, None], -1, 0) * self.responses[a] * self.responses[b]
        )

    @cached_property
    def _priors(self) -> tuple[Reals, Reals]:
        """Each pair's (n_bin, n_bin) covariance: its smooth part, and the whole."""
        (i, j), ell, order = pairs(len(self.cl)), self.data.ell, self.modes.order
        is_own = self.modes.owner[i] == self.modes.owner[j]
        widths = np.sqrt(self.allowed[i] * self.allowed[j] / np.where(i == j, 1, 2)[:, None])
        x = np.log(np.maximum(ell, 1)) / _BENDING_SCALE
        bending = 1 + _BENDING**2 * np.exp(-0.5 * (x[:, None] - x) ** 2)
        # The mean SEDs' smooth spectra are the model's own.
        smooth = (
            widths * ((order[i] + order[j] > 0) * np.where(is_own, 1, _BETWEEN_COMPONENTS))[:, None]
        )
        smooth[is_own & (order[i] + order[j] == 1)] = _INDEX
        places = np.clip(ell.astype(int), 2, self.cl.shape[1] - 1)
        flat = self.cl[i, min(PIVOT_ELL, places[-1]), None] / self.cl[i][:, places]
        white = _WHITE * flat * (is_own & (order[i] * order[j] > 0))[:, None]
        parts = smooth[:, :, None] * smooth[:, None] * bending + white[:, :, None] * white[:, None]
        return parts, parts + (_SCATTER * widths[:, None]) ** 2 * np.eye(ell.size)

    def added_to(self, covariance: Reals) -> Reals:
        """A new matrix: that of the flattened bandpowers, with these priors."""
        shapes, total = self._shapes, np.array(covariance, float)
        rows = total.reshape(*shapes.shape[1:], -1)
        in_pair = np.eye(len(self.responses))[self.data.sides].sum(axis=0)
        for place, values in enumerate(self.data.values.T):
            drifts = _DRIFT * values[:, None] * in_pair
            rows[:, place, place :: shapes.shape[2]] += drifts @ drifts.T
            spread = shapes * self._priors[1][:, None, place]
            rows[:, place] += shapes[:, :, place].T @ spread.reshape(len(shapes), -1)
        total[np.diag_indices_from(total)] *= 1 + _ROUNDING
        return total

    def fitted(self, residuals: Reals, whitener: Reals) -> tuple[Reals, Reals]:
        """The smooth spectra that the data suggest, and what of each mode's power they really show.

        `residuals` are the data less the model, times the `whitener` of the whole covariance.
        The results are (n_mode, n_mode, n_bin) and (n_mode, n_bin), in units of `cl`.
        """
        (i, j), priors = pairs(len(self.cl)), self._priors[0]
        along = np.einsum(
            "qpb,pb->qb", self._shapes, (residuals @ whitener).reshape(self._shapes.shape[1:])
        )
        means, found = (
            np.einsum("qbc,qc->qb", priors, along),
            np.empty((len(self.cl), *self.allowed.shape)),
        )
        found[i, j] = found[j, i] = means
        shown = np.zeros(self.allowed.shape)
        for mode in np.flatnonzero(self.modes.order):
            place = pair_places(len(self.cl))[mode, mode]
            seen = np.einsum(
                "dpb,pb->db", whitener.reshape(-1, *self._shapes.shape[1:]), self._shapes[place]
            )
            variance = priors[place].diagonal() - np.sum((seen @ priors[place]) ** 2, axis=0)
            shown[mode] = np.sqrt(
                np.maximum(means[place].clip(0) ** 2 - _SIGNIFICANCE**2 * variance, 0)
            )
        return found, shown

    def is_like(self, other: "Departures") -> bool:
        """Whether a fit with these priors would hardly differ from one with the `other` ones."""
        mine, theirs = (
            np.einsum("qpb,qbb->pb", one._shapes**2, one._priors[1]) + 1e-300
            for one in (self, other)
        )
        is_same = self.allowed.shape == other.allowed.shape
        return bool(
            is_same
            and np.abs(np.log(mine / theirs)).max() < 2 * _SETTLED
            and np.abs(np.log(self.allowed / other.allowed).mean(axis=1)).max() < _SETTLED
        )


def allowance(modes: Modes, earlier: Modes, shown: Reals) -> Reals:
    """`Departures.allowed` for `modes`, from the power that the data showed in `earlier` ones."""
    same = (modes.owner[:, None] == earlier.owner) & (modes.order[:, None] == earlier.order)
    needed = np.maximum(_HEADROOM * same @ shown, 1)
    # Where the first mode is strong, so may the others be, which the data show less well.
    first = np.minimum(np.arange(len(needed)) - modes.order + 1, len(needed) - 1)
    return np.where(modes.order[:, None] > 1, np.maximum(needed, needed[first]), needed)
