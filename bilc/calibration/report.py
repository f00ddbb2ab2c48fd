"""What the data say about each band."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from bilc.support.text import aligned
from bilc.support.types import Array, Reals

# Each quantity's title, and the factor to the title's unit.
_COLUMNS = {
    "gain": ("gain [%]", 100),
    "frequency": ("centre [%]", 100),
    "beam": ("beam width [%]", 100),
    "angle": ("angle [deg]", 180 / np.pi),
    "noise": ("noise power [%]", 100),
}


@dataclass(frozen=True, eq=False)
class Report:
    """How far each channel is from its description.

    Attributes
    ----------
    offsets
        For "gain", "frequency", "beam", "angle" and "noise", where they were fitted: the posterior
        mean and error, as (2, n_channel). Angles are in radians, and the others fractions.
    notes
        Sentences on anything else that was found, corrected or left out.
    """

    names: tuple[str, ...] = ()
    offsets: Mapping[str, Reals] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def with_offsets(self, **offsets: Reals) -> "Report":
        return replace(self, offsets={**self.offsets, **offsets})

    def with_notes(self, *notes: str) -> "Report":
        return replace(self, notes=(*self.notes, *notes))

    def __str__(self) -> str:
        shown = [key for key in _COLUMNS if key in self.offsets and self.offsets[key][1].any()]
        rows = [["channel", *(_COLUMNS[key][0] for key in shown)]]
        for place, name in enumerate(self.names):
            cells = [self.offsets[key][:, place] * _COLUMNS[key][1] for key in shown]
            rows.append([name, *(f"{a:+.2f} +- {b:.2f}" if b else "-" for a, b in cells)])
        table = ["The instrument, as measured less as stated:", aligned(rows)]
        return "\n".join([*(table if shown else []), *self.notes])

    def to_arrays(self) -> dict[str, Array]:
        return {
            "names": np.array(self.names, str),
            "notes": np.array(self.notes, str),
            **self.offsets,
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> "Report":
        names, notes = (tuple(map(str, arrays.get(key, ()))) for key in ("names", "notes"))
        return cls(names, {key: arrays[key] for key in _COLUMNS if key in arrays}, notes)
