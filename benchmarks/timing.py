"""Clocks and table rows shared by the benchmarks."""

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


def wall_seconds(command: Sequence[str | Path], folder: Path, repeat: int = 1) -> float:
    """The least elapsed time of a command, start-up included."""
    times = []
    for _ in range(repeat):
        start = time.perf_counter()
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    return min(times)
