"""A chain's triangle plot."""

from pathlib import Path
from typing import Any

from bilc.plots.style import COLOURS, house_style, save_figure


def draw_triangle(chain: Any, names: list[str], folder: Path) -> None:
    from getdist import plots

    with house_style():
        plotter = plots.get_subplot_plotter(subplot_size=2.4 if len(names) < 4 else 1.0)
        plotter.settings.scaling = False  # GetDist would shrink the text with the panels
        plotter.settings.axis_tick_x_rotation = 0 if len(names) < 4 else 45
        plotter.triangle_plot(chain, names, filled=True, contour_colors=COLOURS[:1])
        plotter.gridspec.update(wspace=0, hspace=0)
        plotter.fig.align_labels()
        save_figure(plotter.fig, folder / "triangle.png")
