"""Clocks and table rows shared by the benchmarks."""

import os
import resource
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print("", time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@dataclass(frozen=True)
class Row:
    work: str
    seconds: float
    peer: str = ""
    peer_seconds: float | None = None
    peak_gb: float | None = None

    def beside(self, peer: str, other: "Row") -> "Row":
        return replace(self, peer=peer, peer_seconds=other.seconds)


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


def command_row(line: str, folder: Path, note: str = "", cached: bool = False) -> Row:
    """The elapsed time of a command on all cores, start-up included, and its largest process."""
    if not cached:
        shutil.rmtree(folder / "cache", ignore_errors=True)
    environment = {name: value for name, value in os.environ.items() if "NUM_THREADS" not in name}
    environment["BILC_CACHE"] = str(folder / "cache")
    # A child's peak memory starts from its parent's, so a small process stands in between.
    command = [sys.executable, "-c", _MEASURE, *shlex.split(line)]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stdout + done.stderr)
    seconds, kilobytes = map(float, done.stdout.split()[-2:])
    return Row(f"`{line}`" + (note and f": {note}"), seconds, peak_gb=kilobytes / 2**20)


def call_seconds(function: Callable[[], object], count: int = 200) -> float:
    return cpu_seconds(lambda: [function() for _ in range(count)], 5) / count
