"""What a campaign keeps of each realisation, and the table that sums them up."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, astuple, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from bilc.inference.posterior import Summary
from bilc.io.store import load_arrays, save_arrays
from bilc.support.text import aligned
from bilc.support.types import Array


@dataclass(frozen=True, eq=False)
class Outcome:
    """The posterior on r, or else the `refusal` that stopped the analysis.

    Attributes
    ----------
    extras
        Numbers whose means join the campaign's table, such as a chi-square.
    arrays
        Small arrays for the route's own figures.
    """

    true_r: float
    summary: Summary | None
    refusal: str = ""
    extras: dict[str, float] = field(default_factory=dict)
    arrays: dict[str, Array] = field(default_factory=dict)


Outcomes = Mapping[str, Sequence[Outcome]]  # by the name of their case


def save_outcome(path: Path, outcome: Outcome) -> None:
    numbers = {name: value for name, value in asdict(outcome).items() if name != "arrays"}
    save_arrays(path, "realisation", outcome.arrays, numbers)


def load_outcome(path: Path) -> Outcome:
    arrays, numbers = load_arrays(path, "realisation")
    summary = numbers.pop("summary")
    return Outcome(summary=summary and Summary(**summary), arrays=arrays, **numbers)


def summary_row(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """docs/campaigns.md defines the columns. Refused realisations are only counted."""
    kept = [outcome for outcome in outcomes if outcome.summary]
    count, true_r = len(kept), outcomes[0].true_r
    row: dict[str, Any] = {
        "true_r": true_r,
        "realisations": len(outcomes),
        "refused": len(outcomes) - count,
    }
    if not kept:
        return row
    peak, mean, sigma, lower, upper, limit = np.transpose(
        [astuple(o.summary) for o in kept if o.summary]
    )
    pulls = (peak - true_r) / sigma
    coverage = np.mean((lower <= true_r) & (true_r <= upper))
    of_mean = (count - 1) ** -0.5 if count > 1 else np.nan
    around_median = np.quantile(limit, 0.5 + np.array([-0.5, 0.5]) / np.sqrt(count))
    measured = {
        "mean_peak": (peak.mean(), peak.std() * of_mean),
        "mean_mean": (mean.mean(), mean.std() * of_mean),
        "sigma": (sigma.mean(), sigma.std() * of_mean),
        "half_interval": (np.mean(upper - lower) / 2, np.std(upper - lower) / 2 * of_mean),
        "bias_sigmas": ((peak.mean() - true_r) / sigma.mean(), peak.std() / sigma.mean() * of_mean),
        "scatter_sigmas": np.array([1, of_mean / 2**0.5]) * peak.std() / sigma.mean(),
        "coverage_68": (coverage, np.sqrt(coverage * (1 - coverage)) * of_mean),
        "pull_mean": (pulls.mean(), pulls.std() * of_mean),
        "pull_width": (pulls.std(), pulls.std() * of_mean / 2**0.5),
        "median_limit_95": (np.median(limit), np.ptp(around_median) / 2),
    }
    for name, (value, error) in measured.items():
        row |= {name: float(value), f"{name}_error": float(error)}
    return row | {name: float(np.mean([o.extras[name] for o in kept])) for name in kept[0].extras}


def as_text_table(rows: Sequence[Mapping[str, Any]]) -> str:
    """The main columns, for the terminal."""
    formats = {
        "case": "", "true_r": "g", "realisations": "", "refused": "", "mean_peak": ".3g",
        "sigma": ".3g", "bias_sigmas": "+.2f", "scatter_sigmas": ".2f", "coverage_68": ".2f",
        "median_limit_95": ".3g",
    }  # fmt: skip

    def cell(row: Mapping[str, Any], name: str) -> str:
        text = format(row[name], formats[name]) if name in row else "-"
        has_error = name in row and name in ("bias_sigmas", "coverage_68")
        return f"{text} +- {row[name + '_error']:.2f}" if has_error else text

    return aligned([list(formats), *([cell(row, name) for name in formats] for row in rows)])
