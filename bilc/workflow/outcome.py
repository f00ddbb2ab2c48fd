"""What a campaign keeps of one realisation."""

from dataclasses import dataclass, field

from bilc.core.posterior import Summary
from bilc.core.types import Array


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
