"""What a campaign keeps of one realisation."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from bilc.inference.posterior import Summary
from bilc.io.store import load_arrays, save_arrays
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
