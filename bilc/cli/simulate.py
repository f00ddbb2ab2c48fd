"""`bilc simulate`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bilc.io.observation_writer import write_observation
from bilc.io.store import require_free
from bilc.io.yaml_file import read_yaml
from bilc.runs.run_file import plugin_options
from bilc.simulation.settings import SimulationSettings
from bilc.simulation.survey import simulate
from bilc.support.memory import keep_freed_memory
from bilc.support.settings import parse, paths_relative_to


def simulate_command(
    run_file: Path | None, changes: Mapping[str, Any], output: Path, force: bool
) -> str:
    """`changes` override the run file's `simulation` block, if there is one."""
    path = output / "observation.yaml"
    require_free(path, force)
    run = read_yaml(run_file) if run_file else {}
    options = plugin_options(run, "BayesianILC") or plugin_options(run, "CrossSpectra") or run
    block = {**options.get("simulation", {} if "likelihood" in run else run), **changes}
    with paths_relative_to(Path(), *([run_file.parent] if run_file else [])):
        settings = parse(SimulationSettings, block, run_file or "simulate")
    keep_freed_memory()
    maps = simulate(settings)
    write_observation(path, maps, {"SIM_R": settings.r, "SIM_SEED": settings.seed})
    return f"Wrote {len(maps.channel_maps)} channels and {path}"
