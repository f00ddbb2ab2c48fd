"""The figures that every campaign draws."""

from pathlib import Path

import numpy as np

from bilc.campaign.outcome import Outcomes, summary_row
from bilc.plots.style import as_text, figure, panels


def draw_calibration(outcomes: Outcomes, folder: Path) -> None:
    """calibration.png: bias, scatter and coverage of each case. pulls.png: their distributions."""
    rows = {name: summary_row(results) for name, results in outcomes.items()}
    rows = {name: row for name, row in rows.items() if row["realisations"] - row["refused"] > 1}
    if not rows:
        return
    columns = {
        "bias_sigmas": (r"(mean peak $-$ truth) / $\sigma$", 0),
        "scatter_sigmas": (r"scatter of peaks / $\sigma$", 1),
        "coverage_68": ("coverage of the 68% interval", 0.6827),
    }
    with figure(folder / "calibration.png", 9, 1.2 + 0.3 * len(rows)) as canvas:
        axes = canvas.subplots(1, 3, sharey=True)
        for axis, (column, (label, ideal)) in zip(axes, columns.items()):
            values, errors = (
                [row[key] for row in rows.values()] for key in (column, f"{column}_error")
            )
            axis.errorbar(values, range(len(rows)), xerr=errors, fmt="o", markersize=4)
            axis.axvline(ideal, color="grey", linewidth=0.8)
            axis.set_xlabel(label)
        axes[0].set_yticks(range(len(rows)), [as_text(name) for name in rows])
        axes[0].set_ylim(len(rows) - 0.5, -0.5)
    edges = np.linspace(-5, 5, 26)
    with panels(folder / "pulls.png", len(rows), r"(peak $-$ truth) / $\sigma$", "density") as axes:
        for axis, name in zip(axes, rows):
            pulls = [
                (o.summary.peak - o.true_r) / o.summary.sigma for o in outcomes[name] if o.summary
            ]
            axis.hist(np.clip(pulls, -4.9, 4.9), edges, density=True, alpha=0.7)
            fine = np.linspace(-5, 5, 200)
            axis.plot(fine, np.exp(-(fine**2) / 2) / np.sqrt(2 * np.pi), color="black", linewidth=1)
            axis.set_title(as_text(name), fontsize=10)
