"""The look shared by all figures."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bilc.io.store import atomic_path
from bilc.sphere.grid import nside_of
from bilc.support.types import Reals

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
D_ELL_LABEL = r"$\ell(\ell+1)C_\ell^{BB}/2\pi$ [$\mu$K$^2$]"
figure_suffix = ContextVar("figure_suffix", default=".png")


def figure_names(*stems: str) -> list[str]:
    return [stem + figure_suffix.get() for stem in stems]


def as_text(label: str) -> str:
    """A user's text, kept from being read as mathematics or as a hidden legend entry."""
    return label.replace("$", r"\$").replace("_", "\N{ZERO WIDTH SPACE}_", label.startswith("_"))


def house_style() -> AbstractContextManager[None]:
    import matplotlib.rcsetup

    style: Any = {
        "font.family": "STIXGeneral",
        "mathtext.fontset": "stix",
        "font.size": 11,
        "pdf.fonttype": 42,  # journals refuse the default, Type 3
        "xtick.direction": "in",
        "ytick.direction": "in",
        "legend.frameon": False,
        "axes.prop_cycle": matplotlib.rcsetup.cycler(color=COLOURS),
    }
    return matplotlib.rc_context(style)


@contextmanager
def figure(path: Path, width: float = 6.0, height: float = 4.0) -> Iterator[Any]:
    """Yield an empty matplotlib figure, sized in inches, and save it at the end of the block."""
    from matplotlib.figure import Figure

    with house_style():
        canvas = Figure((width, height), layout="constrained")
        yield canvas
        save_figure(canvas, path)


@contextmanager
def panels(
    path: Path,
    count: int,
    x_label: str = "",
    y_label: str = "",
    columns: int = 4,
    height: float = 2.1,
) -> Iterator[list[Any]]:
    """Yield `count` small axes in a grid with common labels, and save the figure afterwards."""
    columns = min(columns, count)
    rows = -(-count // columns)
    with figure(path, 0.5 + 1.3 * height * columns, 0.4 + height * rows) as canvas:
        yield [canvas.add_subplot(rows, columns, i + 1) for i in range(count)]
        canvas.supxlabel(x_label, fontsize="medium")
        canvas.supylabel(y_label, fontsize="medium")


def projected(values: Reals, projection: str, **options: Any) -> Reals:
    """An image of a HEALPix map by one of healpy's projectors, with NaN off the sky."""
    import healpy

    projector = getattr(healpy.projector, projection)(**options)
    image = projector.projmap(values, partial(healpy.vec2pix, nside_of(values)))
    return np.where(np.isfinite(image), image, np.nan)


def draw_sky(
    axis: Any, values: Reals, title: str, limits: tuple[float, float], colours: str
) -> Any:
    """A HEALPix map in Mollweide's projection, with longitude rising to the left."""
    image = projected(values, "MollweideProj", xsize=600)
    axis.set_axis_off()
    axis.set_title(title, fontsize=10)
    return axis.imshow(image, colours, vmin=limits[0], vmax=limits[1], origin="lower")


def d_ell(cl: Reals) -> Reals:
    """l (l + 1) C_l / 2 pi along the last axis, which starts at l = 0."""
    ell = np.arange(cl.shape[-1])
    return cl * ell * (ell + 1) / (2 * np.pi)


def save_figure(canvas: Any, path: Path) -> None:
    with atomic_path(path.with_suffix(figure_suffix.get())) as temporary:
        canvas.savefig(temporary, dpi=170, bbox_inches="tight")
