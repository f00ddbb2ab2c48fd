"""Gibbs samplers of the sky's B modes and their spectrum, with a flat prior on each C_l.

The textbook pair of steps, sky given C_l and C_l given sky, crawls wherever noise or a residual
hides the CMB. So each sweep also moves C_l with its own modes summed over.
"""

from collections import deque
from dataclasses import dataclass

import numpy as np
import scipy.linalg
from scipy.special import gammainc, gammaincinv

from bilc.ilc.marginalise import CoupledModes, IndependentModes
from bilc.ilc.samples import convergence
from bilc.sphere.harmonics import ell_of, mode_power
from bilc.support.progress import progress
from bilc.support.types import Ints, Reals

MOST_STEPS = 320
_BURN_IN, _ROUND = 10, 32
_CONVERGED = 0.05  # R - 1
_SKIES_KEPT = 256


@dataclass(frozen=True, eq=False)
class Draws:
    """Samples over a range of multipoles.

    Attributes
    ----------
    cl, sky_cl
        (n_chain, n_step, n_l): theory spectra, and the spectra of the sky samples.
    noise
        (n_l,): the noise level below which the data no longer tell C_l from zero.
    mean_sky, skies
        The posterior mean modes, and (n_kept, n_mode) of the samples.
    """

    cl: Reals
    sky_cl: Reals
    noise: Reals
    mean_sky: Reals
    skies: Reals

    def joined(self, other: "Draws") -> "Draws":
        pairs = zip(vars(self).values(), vars(other).values())
        return Draws(*(np.concatenate(pair, axis=-1) for pair in pairs))


def sample_coupled(
    sky: CoupledModes, chains: int, steps: int | None, *, rng: np.random.Generator
) -> Draws:
    """Without `steps`, the chains grow until they agree, within a limit."""
    ell = np.arange(2, sky.lmax + 1)
    blocks = [slice(degree**2 - 4, (degree + 1) ** 2 - 4) for degree in ell]
    # The prior is isotropic, so each multipole's modes may be turned to be independent.
    turns = [np.linalg.eigh(sky.precision[block, block])[1] for block in blocks]
    precision = _turned(_turned(sky.precision, blocks, turns).T, blocks, turns).astype(np.float32)
    linear = _turned(sky.linear, blocks, turns).astype(np.float32)
    strengths, directions = scipy.linalg.eigh(precision, driver="evd", check_finite=False)
    strengths = np.maximum(strengths, 0)

    def normal() -> Reals:
        return rng.standard_normal((chains, linear.size), np.float32)

    def redraw_all(modes: Reals, power: Reals) -> Reals:
        """An auxiliary field makes the prior white, and so diagonal along with the data."""
        inverse = (1 / power)[:, sky.ell - 2]
        white = inverse.max(axis=1, keepdims=True)
        pulled = linear + (white - inverse) * modes + np.sqrt(white - inverse) * normal()
        variance = 1 / (white + strengths)
        return (pulled @ directions * variance + np.sqrt(variance) * normal()) @ directions.T

    power = np.ones((chains, ell.size), np.float32)
    modes = redraw_all(normal(), power)
    power *= rng.lognormal(0, 0.5, power.shape)
    history: list[tuple[Reals, Reals]] = []
    kept: deque[Reals] = deque(maxlen=-(-_SKIES_KEPT // chains))
    summed = np.zeros(linear.size)
    for step in progress(range(-_BURN_IN, steps or MOST_STEPS), "Gibbs sampling"):
        _sweep_multipoles(modes, power, precision, linear, blocks, normal(), rng)
        modes = redraw_all(modes, power)
        sky_power = mode_power(modes, 2)
        power = _draw_power(sky_power, 2 * ell + 1, rng).astype(np.float32)
        if step < 0:
            continue
        history.append((power.copy(), sky_power))
        summed += modes.mean(axis=0)
        if step % 4 == 0:
            kept.append(modes.copy())
        if not steps and len(history) % _ROUND == 0:
            r_minus_1, _ = convergence(np.swapaxes([cl for cl, _ in history], 0, 1))
            if r_minus_1 < _CONVERGED:
                break
    skies = _turned(np.vstack([summed / len(history), *kept]), blocks, [turn.T for turn in turns])
    skies *= np.sqrt(sky.reference[sky.ell])
    cl, sky_cl = np.transpose(history, (1, 2, 0, 3)) * sky.reference[2:]
    noise = sky.reference[2:] * _typical_noise(strengths, directions, blocks)
    return Draws(cl, sky_cl, noise, skies[0], skies[1:][:_SKIES_KEPT])


def _turned(modes: Reals, blocks: list[slice], turns: list[Reals]) -> Reals:
    return np.concatenate([modes[..., block] @ turn for block, turn in zip(blocks, turns)], axis=-1)


def _draw_power(sky_power: Reals, count: Ints, rng: np.random.Generator) -> Reals:
    return count * sky_power / rng.chisquare(count - 2, sky_power.shape)


def _sweep_multipoles(
    modes: Reals,
    power: Reals,
    precision: Reals,
    linear: Reals,
    blocks: list[slice],
    normal: Reals,
    rng: np.random.Generator,
) -> None:
    """In place, redraw each multipole's C_l and modes given the modes of all the others."""
    jumps, thresholds = rng.standard_normal(power.T.shape), -rng.exponential(size=power.T.shape)
    for i, block in enumerate(blocks):
        own = precision.diagonal()[block]
        pull = linear[block] - modes @ precision[block].T + own * modes[:, block]
        offset = 1 / own.mean()
        jump = 2.4 * np.sqrt(2 / own.size) * jumps[i]
        proposed = (power[:, i] + offset) * np.exp(jump) - offset
        both = np.array([power[:, i], np.where(proposed > 0, proposed, power[:, i])])[..., None]
        inflation = 1 + both * own
        # Written so that it stays accurate at any signal-to-noise ratio.
        misfit = (np.log(inflation) + pull**2 / (own * inflation)).sum(axis=-1)
        accepted = jump + (misfit[0] - misfit[1]) / 2 > thresholds[i]
        power[:, i] = np.where(accepted, both[1, :, 0], power[:, i])
        variance = 1 / (own + 1 / power[:, i, None])
        modes[:, block] = pull * variance + np.sqrt(variance) * normal[:, block]


def _typical_noise(strengths: Reals, directions: Reals, blocks: list[slice]) -> Reals:
    """Of each multipole, weighted towards its best-measured modes, in units of the reference."""
    hidden = 1 / (1 + strengths.astype(float))
    noise = []
    for block in blocks:
        unknown = (directions[block] * hidden) @ directions[block].T
        known = np.eye(len(unknown)) - unknown
        noise.append(np.vdot(known, unknown) / np.vdot(known, known))
    return np.array(noise)


def sample_independent(
    sky: IndependentModes, chains: int, steps: int, kept: int, *, rng: np.random.Generator
) -> Draws:
    """Without coupling, C_l can be drawn at once with the sky summed over, and the sky after it."""
    shape = np.maximum(sky.count / 2 - 1, 0.5)
    rate = sky.count * sky.power / 2
    fractions = (np.arange(512) + 0.5) / 512
    quantiles = gammaincinv(shape, fractions[:, None] * gammainc(shape, rate / sky.noise))
    table = np.maximum(rate / quantiles - sky.noise, 1e-6 * sky.noise)
    cl = np.take_along_axis(table, rng.integers(512, size=(chains * steps, shape.size)), axis=0)
    gain = cl / (cl + sky.noise)
    ell = sky.first + np.arange(shape.size)
    count, variance = 2 * ell + 1, gain * sky.noise
    sky_cl = (
        variance / count * rng.noncentral_chisquare(count, count * gain**2 * sky.power / variance)
    )
    index = ell_of(sky.first, ell[-1]) - sky.first
    skies = gain[:kept, index] * sky.modes
    skies += np.sqrt(variance[:kept, index]) * rng.standard_normal(skies.shape)
    mean = gain.mean(axis=0)[index] * sky.modes
    return Draws(
        cl.reshape(chains, steps, -1), sky_cl.reshape(chains, steps, -1), sky.noise, mean, skies
    )
