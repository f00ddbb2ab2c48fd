"""The `bilc` command. It only reads arguments, and imports the work when it is asked for."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from bilc.support.errors import InputError

# Options that are passed on as changes to a run file's settings.
_SIMULATION = {
    "instrument": str,
    "sky": str,
    "r": float,
    "seed": int,
    "nside": int,
    "sky-lmax": int,
    "splits": int,
}
_METHOD = {
    "lmax": int,
    "galactic-mask": float,
    "method": str,
    "chains": int,
    "steps": int,
    "seed": int,
}


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="bilc", description="From CMB polarisation maps to a posterior on r."
    )
    commands = top.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        added.set_defaults(command=name)
        return added

    def output(added: argparse.ArgumentParser, default: str | None, meaning: str) -> None:
        text = meaning + (f" (default: {default})" if default else "")
        added.add_argument("-o", "--output", type=Path, default=default, help=text)
        added.add_argument("-f", "--force", action="store_true", help="replace existing files")

    def pdf(added: argparse.ArgumentParser) -> None:
        added.add_argument("--pdf", action="store_true", help="draw PDF figures in place of PNG")

    def changes(added: argparse.ArgumentParser, options: dict[str, type]) -> None:
        for name, kind in options.items():
            added.add_argument(f"--{name}", type=kind, default=argparse.SUPPRESS)

    added = command("examples", "write the example run files")
    output(added, "yaml", "folder")

    added = command("simulate", "write simulated FITS maps and their observation file")
    added.add_argument("run_file", type=Path, nargs="?", help="a file with a `simulation:` block")
    output(added, "output/maps", "folder")
    changes(added, _SIMULATION)

    added = command("clean", "sample the CMB's B modes and spectrum from maps")
    added.add_argument("source", type=Path, help="an observation file or a run file")
    output(added, "output/clean", "folder")
    changes(added, _METHOD)

    added = command("mask", "write a mask of the brightest dust and synchrotron in your maps")
    added.add_argument("source", type=Path, help="an observation file or a run file")
    added.add_argument("--fsky", type=float, default=0.6, help="the share to keep (default: 0.6)")
    output(added, "output/mask.fits", "FITS map")

    added = command("plot", "draw a chain or stored samples, and state the result")
    added.add_argument("source", type=Path, help="a chain's prefix, or the folder from `clean`")
    output(added, None, "folder (default: beside the source)")
    pdf(added)

    added = command("campaign", "run many realisations, and tabulate their calibration")
    added.add_argument("file", type=Path, help="a campaign file or a run file")
    output(added, None, "folder, from which it resumes (default: output/NAME)")
    added.add_argument("-n", "--realisations", type=int, help="in place of the file's number")
    added.add_argument("-j", "--workers", type=int, help="processes (default: one a core)")
    pdf(added)

    added = command("spectra", "write purified cross-spectra and their covariance")
    added.add_argument("source", type=Path, help="an observation file or a run file")
    output(added, "output/spectra.fits", "SACC file")

    added = command("nulls", "test maps for systematic errors, even if a run refuses them")
    added.add_argument("source", type=Path, help="an observation file or a run file")
    output(added, "output/nulls", "folder")
    pdf(added)

    added = command("transfer", "write simulations for your filter, then measure what it does")
    added.add_argument("source", type=Path, help="an observation file or a run file")
    added.add_argument("inputs", type=Path, help="the folder of the unfiltered simulations")
    added.add_argument("--filtered", type=Path, help="the folder of their filtered copies")
    added.add_argument("-n", "--count", type=int, default=10, help="simulations (default: 10)")
    output(added, "output/transfer.npz", "the transfer function")

    added = command("template", "build a lensing B-mode template from maps")
    added.add_argument("settings_file", type=Path, help="the maps, tracers and cuts")
    output(added, "output/template.fits", "FITS map")

    added = command("forecast", "give the error on r that an instrument can expect")
    added.add_argument("instrument", help="a preset or an instrument table")
    added.add_argument("--fsky", type=float, help="default: 0.1, without a mask or a hit map")
    added.add_argument("--mask", help="a FITS mask")
    added.add_argument("--hits", help="a FITS hit map, so_sat or satellite")
    added.add_argument("--route", choices=("parametric", "blind"), default="parametric")
    added.add_argument("--foregrounds", nargs="+", default=argparse.SUPPRESS, metavar="NAME")
    added.add_argument("--r", type=float, default=0.0, help="default: 0")
    added.add_argument("--residual-lensing", type=float, default=1.0, help="default: 1")
    for name in ("moments", "calibration"):
        added.add_argument(f"--{name}", action=argparse.BooleanOptionalAction, default=True)
    return top


def main(argv: Sequence[str] | None = None) -> int:
    arguments = vars(parser().parse_args(argv))
    name = arguments.pop("command")
    os.environ.setdefault("MPLBACKEND", "agg")
    try:
        module = import_module(f"bilc.cli.{name}")
        with import_module("bilc.support.paths").recording_inputs():
            text = getattr(module, f"{name}_command")(**arguments)
    except (InputError, OSError) as error:
        print(f"bilc: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    if text:
        print(text)
    return 0
