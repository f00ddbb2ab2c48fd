"""Whole commands on an empty cache, in elapsed seconds on two cores."""

import shlex
import tempfile
from collections.abc import Iterator
from pathlib import Path

from timing import Row, run_command

from bilc.io.yaml_file import read_yaml, write_yaml

TRIVIAL = "lambda r, A_lens: -((r - 0.01) / 0.002)**2 / 2 - ((A_lens - 1) / 0.2)**2 / 2"


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def row(line: str, peer: str = "", peer_line: str = "") -> Row:
            seconds, peak = run_command(shlex.split(line), folder)
            other = run_command(shlex.split(peer_line), folder)[0] if peer else None
            return Row(f"`{line}`", seconds, peer, other, peak)

        yield row("bilc --help")
        run_command(["bilc", "examples"], folder)
        run = read_yaml(folder / "yaml/bilc_r.yaml")
        trivial = {"likelihood": {"trivial": TRIVIAL}, "theory": None, "output": "chains/trivial"}
        write_yaml(folder / "trivial.yaml", run | trivial)
        yield row("cobaya-run yaml/bilc_r.yaml", "a trivial likelihood", "cobaya-run trivial.yaml")
        yield row("mpirun -n 2 cobaya-run yaml/bilc_pico21.yaml")
        yield row("bilc plot chains/bilc_r")
        yield row("bilc simulate yaml/bilc_pico21.yaml --nside 256")
        yield row("bilc clean output/maps/observation.yaml")
        yield row("bilc forecast litebird --fsky 0.6")
        campaign = "bilc campaign yaml/bilc_r.yaml -n 60"
        yield row(campaign, "one worker", f"{campaign} -j 1 -o serial")
        run["theory"]["cobaya_plugins.BayesianILC"]["method"] = "paper"
        write_yaml(folder / "paper.yaml", run)
        yield row("mpirun -n 2 bilc campaign paper.yaml -n 100")
