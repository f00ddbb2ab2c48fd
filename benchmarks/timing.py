"""Clocks and table rows shared by the benchmarks."""

import os
import resource
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Row:
    work: str
    seconds: float
    peer: str = ""
    peer_seconds: float | None = None
    peak_gb: float | None = None


def cpu_seconds(function: Callable[[], object], repeat: int = 1) -> float:
    """The least CPU time of `repeat` calls, child processes included."""

    def clock() -> float:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    times = []
    for _ in range(repeat):
        start = clock()
        function()
        times.append(clock() - start)
    return min(times)


def run_command(command: Sequence[str | Path], folder: Path) -> tuple[float, float]:
    """The elapsed seconds of a command on all cores, start-up included, and its peak GB."""
    environment = {name: value for name, value in os.environ.items() if "NUM_THREADS" not in name}
    start = time.perf_counter()
    with (folder / "log.txt").open("w") as log:
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError((folder / "log.txt").read_text())
    return time.perf_counter() - start, usage.ru_maxrss / 2**20


def wall_seconds(command: Sequence[str | Path], folder: Path) -> float:
    return run_command(command, folder)[0]
