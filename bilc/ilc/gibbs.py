"""Gibbs samplers of the sky's B modes and their spectrum, with a flat prior on each bandpower.

The textbook pair of steps, sky given C_l and C_l given sky, crawls wherever noise or a residual
hides the CMB. So each sweep also moves C_l with its own modes summed over.
"""

from collections import deque
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import scipy.linalg

from bilc.ilc.marginalise import CoupledModes
from bilc.ilc.samples import convergence
from bilc.support.progress import progress
from bilc.support.types import Reals

MOST_STEPS = 640
_BURN_IN, _ROUND = 10, 32
_CONVERGED = 0.05  # R - 1
_SKIES_KEPT = 256
_TRIALS, _TRIAL_BURN_IN = 192, 3
# The more a mask blends the bands that measure r, the noisier their slopes, and the more steps.
_BUMP_BANDS, _TRIAL_STEPS = 6, ((0, 0.5, 0.7), (4, 24, 180))
_OWN_SPREAD, _SMOOTH_SPREAD = 0.8, 0.75  # of the trial bandpowers, in their own errors
_SMOOTHNESS = 0.8  # in ln l
_USUAL_MODES = 1000  # with fewer, steps are cheap, and so there are more
_LEAST_TRIAL = 0.2


@dataclass(frozen=True, eq=False)
class Draws:
    """Samples of bandpowers, in units of the reference spectrum, and of the sky.

    Attributes
    ----------
    power, sky_power
        (n_chain, n_step, n_band): the bandpowers, and those of the sky samples.
    mean_sky, skies
        The posterior mean modes in uK, and (n_kept, n_mode) of the samples.
    """

    power: Reals
    sky_power: Reals
    mean_sky: Reals
    skies: Reals


class Sampler:
    """Works on modes that are turned, within each band, to be independent.

    Attributes
    ----------
    fisher
        (n_band, n_band): the information on the bandpowers, at the reference.
    noise
        (n_band,): the level below which the data no longer tell a bandpower from zero.
    """

    def __init__(self, sky: CoupledModes, rng: np.random.Generator) -> None:
        self.sky, self._rng, self._counts = sky, rng, np.diff(sky.edges**2)
        self._blocks = [slice(first**2 - 4, end**2 - 4) for first, end in pairwise(sky.edges)]
        self._band = np.repeat(np.arange(self._counts.size), self._counts)
        turns = [np.linalg.eigh(sky.precision[block, block])[1] for block in self._blocks]
        self._back = [turn.T for turn in turns]
        self._precision = self._turned(self._turned(sky.precision, turns).T, turns).astype(
            np.float32
        )
        self._linear = self._turned(sky.linear, turns).astype(np.float32)
        strengths, self._directions = scipy.linalg.eigh(
            self._precision, driver="evd", check_finite=False
        )
        self._strengths = np.maximum(strengths, 0)

        unknown = (self._directions / (1 + self._strengths)) @ self._directions.T
        shown = np.eye(len(unknown)) - unknown
        self.fisher, hidden = (sky.sums(sky.sums(shown * one).T) / 2 for one in (shown, unknown))
        self.noise = hidden.sum(axis=1) / self.fisher.sum(axis=1)

    def posterior(self, chains: int, steps: int | None) -> Draws:
        """Without `steps`, the chains grow until they agree, within a limit."""
        counts, rng = self._counts, self._rng
        power = rng.lognormal(0, 0.5, (chains, counts.size)).astype(np.float32)
        modes = self._start(chains)
        history: list[tuple[Reals, Reals]] = []
        kept: deque[Reals] = deque(maxlen=-(-_SKIES_KEPT // chains))
        summed = np.zeros(self._linear.size)
        for step in progress(range(-_BURN_IN, steps or MOST_STEPS), "Gibbs sampling"):
            self._sweep_bands(modes, power, moving=True)
            modes = self._redraw_all(modes, power)
            sky_power = self.sky.sums(modes**2) / counts
            power = (counts * sky_power / rng.chisquare(counts - 2, power.shape)).astype(np.float32)
            if step < 0:
                continue
            history.append((power.copy(), sky_power))
            summed += modes.mean(axis=0)
            if step % 4 == 0:
                kept.append(modes.copy())
            if not steps and len(history) % _ROUND == 0:
                r_minus_1, _ = convergence(np.swapaxes([one[0] for one in history], 0, 1))
                if r_minus_1 < _CONVERGED:
                    break
        skies = self._turned(np.vstack([summed / len(history), *kept]), self._back)
        skies *= np.sqrt(self.sky.reference[self.sky.ell])
        drawn, sky_power = np.transpose(history, (1, 2, 0, 3)).astype(np.float32)
        return Draws(drawn, sky_power, skies[0], skies[1:][:_SKIES_KEPT])

    def trials(self, spread: float) -> tuple[Reals, Reals]:
        """(n_trial, n_band) bandpowers near the reference, and the slopes of ln L at them.

        A flat prior puts nearly all samples far above any spectrum that fits, where ln L has quite
        another shape. So these chains hold their spectra, and sample the sky alone. `spread` scales
        their distance from the reference.
        """
        centres = np.log(self.sky.edges[:-1] + self.sky.edges[1:])
        smooth = np.exp(-0.5 * ((centres[:, None] - centres) / _SMOOTHNESS) ** 2)
        root = np.linalg.cholesky(
            _OWN_SPREAD**2 * np.eye(centres.size) + _SMOOTH_SPREAD**2 * smooth
        )
        pulls = spread * self._rng.standard_normal((_TRIALS // 2, centres.size)) @ root.T
        errors = np.minimum(self.fisher.sum(axis=1) ** -0.5 / (1 + self.noise), 1)
        power = (1 + self.noise) * np.exp(np.vstack([pulls, -pulls]) * errors) - self.noise
        power = np.maximum(power, _LEAST_TRIAL).astype(np.float32)
        modes, own, slopes = self._start(_TRIALS), self._precision.diagonal(), []
        inflation = 1 + power[:, self._band] * own
        blending = 1 - np.mean((self.fisher.diagonal() / self.fisher.sum(axis=1))[:_BUMP_BANDS])
        steps = round(np.interp(blending, *_TRIAL_STEPS) * max(_USUAL_MODES / own.size, 1))
        for _ in range(_TRIAL_BURN_IN + steps):
            modes = self._redraw_all(modes, power)
            # Each band's Blackwell-Rao term, with its own modes summed over.
            pulls = self._sweep_bands(modes, power, moving=False) / inflation
            slopes.append(self.sky.sums(pulls**2 - own / inflation) / 2)
        return power.astype(float), np.mean(slopes[_TRIAL_BURN_IN:], axis=0, dtype=float)

    def _turned(self, modes: Reals, turns: list[Reals]) -> Reals:
        return np.concatenate(
            [modes[..., block] @ turn for block, turn in zip(self._blocks, turns)], axis=-1
        )

    def _normal(self, chains: int) -> Reals:
        return self._rng.standard_normal((chains, self._linear.size), np.float32)

    def _start(self, chains: int) -> Reals:
        """Exact samples of the sky, for the reference spectrum."""
        return self._redraw_all(
            self._normal(chains), np.ones((chains, self._counts.size), np.float32)
        )

    def _redraw_all(self, modes: Reals, power: Reals) -> Reals:
        """An auxiliary field makes the prior white, and so diagonal along with the data."""
        inverse = (1 / power)[:, self._band]
        white = inverse.max(axis=1, keepdims=True)
        pulled = self._linear + (white - inverse) * modes
        pulled += np.sqrt(white - inverse) * self._normal(len(modes))
        variance = 1 / (white + self._strengths)
        drawn = pulled @ self._directions * variance + np.sqrt(variance) * self._normal(len(modes))
        return drawn @ self._directions.T

    def _sweep_bands(self, modes: Reals, power: Reals, moving: bool) -> Reals:
        """In place, redraw each band's modes given all others, and its power too if `moving`.

        Returns what the data, less the other bands, said about each mode.
        """
        normal, pulls = self._normal(len(modes)), np.empty(modes.shape, np.float32)
        for i, block in enumerate(self._blocks):
            own = self._precision.diagonal()[block]
            pull = self._linear[block] - modes @ self._precision[block].T + own * modes[:, block]
            if moving:
                power[:, i] = self._moved(power[:, i], own, pull)
            variance = 1 / (own + 1 / power[:, i, None])
            modes[:, block] = pull * variance + np.sqrt(variance) * normal[:, block]
            pulls[:, block] = pull
        return pulls

    def _moved(self, power: Reals, own: Reals, pull: Reals) -> Reals:
        """A Metropolis step of one band's power, with its modes summed over."""
        offset = 1 / own.mean()
        jump = 2.4 * np.sqrt(2 / own.size) * self._rng.standard_normal(power.size)
        proposed = (power + offset) * np.exp(jump) - offset
        both = np.array([power, np.where(proposed > 0, proposed, power)])
        inflation = 1 + both[..., None] * own
        # Written so that it stays accurate at any signal-to-noise ratio.
        misfit = (np.log(inflation) + pull**2 / (own * inflation)).sum(axis=-1)
        accepted = jump + (misfit[0] - misfit[1]) / 2 > -self._rng.exponential(size=power.size)
        return np.where(accepted, both[1], power)
