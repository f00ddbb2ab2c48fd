"""The look shared by all figures."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bilc.io.store import atomic_path

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
D_ELL_LABEL = r"$\ell(\ell+1)C_\ell^{BB}/2\pi$ [$\mu$K$^2$]"


def as_text(label: str) -> str:
    """A user's text, kept from being read as mathematics or as a hidden legend entry."""
    return label.replace("$", r"\$").replace("_", "\N{ZERO WIDTH SPACE}_", label.startswith("_"))


@contextmanager
def figure(path: Path, width: float = 6.0, height: float = 4.0) -> Iterator[Any]:
    """Yield an empty matplotlib figure, sized in inches, and save it at the end of the block."""
    import matplotlib
    from matplotlib.figure import Figure

    style: Any = {
        "font.family": "STIXGeneral",
        "mathtext.fontset": "stix",
        "font.size": 11,
        "xtick.direction": "in",
        "ytick.direction": "in",
        "legend.frameon": False,
        "axes.prop_cycle": matplotlib.rcsetup.cycler(color=COLOURS),
    }
    with matplotlib.rc_context(style):
        canvas = Figure((width, height), layout="constrained")
        yield canvas
        save_figure(canvas, path)


def save_figure(canvas: Any, path: Path) -> None:
    with atomic_path(path) as temporary:
        canvas.savefig(temporary, dpi=170, bbox_inches="tight")
