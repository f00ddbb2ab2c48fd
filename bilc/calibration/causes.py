"""Recognising, from their E modes, maps that are not what they are said to be."""

from collections.abc import Sequence

import numpy as np
import scipy.linalg

from bilc.calibration.groups import Groups, inverse
from bilc.calibration.response import TAU_ERROR, Response, reionised_share
from bilc.core.channel_spectra import ChannelSpectra
from bilc.support.errors import UntrustworthyError
from bilc.support.types import Reals

# Thresholds in chi-square. All tests together stop fewer than 1 in 1000 sound observations.
_GROSS, _ONE_BAND, _FILTERED = 36, 25, 14
_GROSS_FACTOR, _ORDINARY = 1.3, 0.03
_LENIENCY = 1.5  # errors this much larger than stated are no cause to stop
FILTER_ADVICE = "state the filter with `transfer:`, which `bilc transfer` can measure"


def _small_scales(spectra: ChannelSpectra) -> Groups:
    """The upper half of the modes, which filters spare."""
    above = np.cumsum(spectra.count[::-1])[::-1] - spectra.count
    return Groups(spectra, (above < spectra.count.sum() / 2)[None])


def holds_e_modes(spectra: ChannelSpectra, names: Sequence[str]) -> bool:
    """False if the CMB's E modes are plainly absent. Raises if they are grossly wrong."""
    group = _small_scales(spectra)
    (ee,), (bb,), (count,) = group.ee, group.bb, group.count
    sigma = np.sqrt(np.diag(bb))
    ratios, vectors = scipy.linalg.eigh(*np.array([ee, bb]) / np.outer(sigma, sigma))
    crowding = min(np.sqrt(len(names) / count), 0.7)
    if ratios[-1] > 5 * ((1 + crowding) / (1 - crowding)) ** 2:  # foregrounds have up to 3 or so
        _require_units(ee, bb, vectors[:, -1] / sigma, count, names)
        return True
    noise = float(group.relative(spectra.noise)[0] @ group.weights[0] ** 2)
    e, b = (float(group.cleaned(power)[0]) - noise for power in (group.ee, group.bb))
    error = 5 * (noise + max(b, 0)) * np.sqrt(4 / count)
    if b > 0.25 + error and 0.25 < e < 0.8:
        raise UntrustworthyError(
            f"{b / (e + b):.0%} of the CMB's E power is in B, as with the wrong sign of U. "
            "Check the polarisation convention (POLCCONV)"
        )
    return e - 2 * b + error > 0.5 or e > 0.5


def _require_units(ee: Reals, bb: Reals, mean: Reals, count: float, names: Sequence[str]) -> None:
    """`mean` is the combination with the most E for its B, which no rescaling of a band changes."""
    power = mean @ (ee - bb) @ mean
    gains = (ee - bb) @ mean / np.sqrt(power)
    # Chance alignments with foregrounds and noise, and errors of an ordinary size.
    covariance = 2 * ee / count + np.diag(np.full(gains.size, _ORDINARY**2))
    precision = inverse(covariance)
    excess = np.array([gains, -gains]) - 1  # a spectrum does not tell the common sign
    suspects = np.vstack([np.eye(gains.size), np.ones(gains.size)])
    information = np.einsum("ki,ij,kj->k", suspects, precision, suspects)
    sizes = excess @ precision @ suspects.T / information
    left = np.sum(excess @ precision * excess, axis=1, keepdims=True) - sizes**2 * information
    left[sizes[:, -1] < -1, -1] = np.inf
    sign, best = np.unravel_index(np.argmin(left), left.shape)
    evidence, factor = sizes[sign, best] ** 2 * information[best], 1 + sizes[sign, best]
    if evidence > _GROSS and not 1 / _GROSS_FACTOR < factor < _GROSS_FACTOR:
        others = left[sign, best] > gains.size + _GROSS
        which = f"channel {names[int(best)]}" if best < gains.size else "every channel"
        # The estimate is linear, so it cannot tell a tiny factor from 0.
        factor = np.median(np.abs(gains)[suspects[best] > 0]) if abs(factor) < 0.1 else factor
        raise UntrustworthyError(
            f"the CMB's E modes have {factor:.2g} times their known amplitude in {which}"
            f"{', and are wrong in others too' * bool(others)}. Check the "
            + ("sign of Q and U" if factor < -0.5 else "units and the beam")
        )


def filter_evidence(groups: Groups, log_window: Reals) -> tuple[float, float]:
    """The gain in chi-square from the best high-pass filter, and where it halves the power."""
    spectra = groups.spectra
    weights = groups.members.T @ groups.weights
    e, b = np.einsum("bi,bxixj,bj->xb", weights, spectra.total, weights)
    noise = np.sum(weights**2 * spectra.noise, axis=1)
    found, floor = (
        (e, np.minimum(noise, b)) if spectra.is_pure else (e + b, np.minimum(2 * noise, b))
    )
    ell, used = spectra.ell, spectra.count > 0
    halves = np.geomspace(max(ell[0] / 4, 1), ell[-1] / 2, 40)
    filters = 1 / (1 + (halves[:, None] / ell) ** np.array([2, 4, 8, 30])[:, None, None])
    filters = np.vstack([np.ones(ell.size), filters.reshape(-1, ell.size)])
    pulls = np.linspace(-4, 4, 17)
    bump = np.exp(TAU_ERROR * pulls[:, None] * reionised_share(ell))
    overall = np.exp(0.1 * pulls)[:, None, None, None]  # gains, beams and the pixel window
    overall = overall * np.clip(
        np.average(found / spectra.cmb[0], weights=spectra.count * ell), 0.3, 1
    )
    model = overall * bump[:, None] * filters * spectra.cmb[0] * np.exp(2 * log_window) + np.abs(
        floor
    )
    misfit = (np.log(model) + np.maximum(found, 0) / model)[..., used] @ spectra.count[used]
    least = (misfit + pulls[:, None] ** 2 + pulls[:, None, None] ** 2).min(axis=(0, 1))
    return float(least[0] - least.min()), float(halves[(least[1:].argmin()) % halves.size])


def require_no_filter(groups: Groups, log_window: Reals) -> None:
    evidence, half = filter_evidence(groups, log_window)
    if evidence > _FILTERED:
        raise UntrustworthyError(
            f"the CMB's E modes lack power on large scales, about half of it at l = {half:.0f}, "
            f"as in filtered maps: {FILTER_ADVICE}"
        )


def require_response(
    response: Response, priors: Reals, beam_slopes: Reals, names: Sequence[str]
) -> None:
    """Refuse responses that one error, far beyond its prior, explains much better than all do.

    `priors` are the changes that one sigma of each uncertain quantity makes.
    """
    ell = response.groups.spectra.ell[:, None]
    shapes: dict[str, Reals] = {
        "a gain that is off by {:+.0%}. Check its units and calibration": np.ones(
            beam_slopes.shape
        ),
        "a beam whose width is off by {:+.0%}. Check its beam and any smoothing": beam_slopes,
    }
    for factor in (1, 2):
        shape: Reals = -np.ones(beam_slopes.shape) / (
            1 + (ell / (factor * max(ell.min(), 10))) ** 3
        )
        shapes[f"a loss of large scales. If it was filtered, {FILTER_ADVICE}" + " " * factor] = (
            shape
        )
    precision = inverse(response.covariance + _LENIENCY**2 * priors.T @ priors)
    trials = []
    for cause, shape in shapes.items():
        changes = response.changes(shape)
        for name, change in zip([*names, None], [*changes, changes.sum(axis=0)]):
            information = change @ precision @ change + 1e-30
            size = change @ precision @ response.excess.ravel() / information
            if size > 0 or "filtered" not in cause:
                trials.append(
                    (size**2 * information, cause.format(np.expm1(min(size, 20))).strip(), name)
                )
    evidence, cause, name = max(trials, key=lambda trial: trial[0])
    if evidence > _ONE_BAND:
        which = f"channel {name}" if name else "every channel"
        raise UntrustworthyError(f"the CMB's E modes in {which} show {cause}")
