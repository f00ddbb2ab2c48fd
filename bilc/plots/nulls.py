"""The p-values of all null tests, in one figure."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bilc.calibration.nulls import NullTest
from bilc.plots.style import as_text, figure

_FLOOR = 1e-6


def draw_nulls(tests: Sequence[NullTest], path: Path) -> None:
    channels, titles = (
        list(dict.fromkeys(getattr(one, key) for one in tests)) for key in ("channel", "test")
    )
    p_values = np.full((len(channels), len(titles)), np.nan)
    for one in tests:
        p_values[channels.index(one.channel), titles.index(one.test)] = one.p_value
    with figure(path, 2 + 1.1 * len(titles), 1 + 0.32 * len(channels)) as canvas:
        axes = canvas.subplots()
        surprise = -np.log10(np.maximum(p_values, _FLOOR))
        image = axes.imshow(surprise, "Oranges", vmin=0, vmax=-np.log10(_FLOOR), aspect="auto")
        for (row, column), p in np.ndenumerate(p_values):
            text = "" if np.isnan(p) else f"{p:.2g}" if p > _FLOOR else f"< {_FLOOR:g}"
            axes.text(
                column, row, text, ha="center", va="center", color="white" if p < 1e-4 else "black"
            )
        axes.set_xticks(range(len(titles)), titles)
        axes.set_yticks(range(len(channels)), list(map(as_text, channels)))
        axes.set(ylabel="Channel", title="Probability of a larger chi-square")
        axes.tick_params(length=0)
        canvas.colorbar(image, label=r"$-\log_{10} p$")
