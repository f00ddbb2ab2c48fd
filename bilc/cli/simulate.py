"""`bilc simulate`."""

from pathlib import Path
from typing import Any

from bilc.io.observation_writer import write_observation, write_template_inputs
from bilc.io.store import require_free
from bilc.runs.blind import BlindSettings
from bilc.runs.run_file import Run, read_run
from bilc.runs.spectra_settings import CrossSpectraSettings
from bilc.simulation.lensing_survey import LensingSurvey
from bilc.support.memory import keep_freed_memory


def simulate_command(run_file: Path | None, output: Path, force: bool, **changes: Any) -> str:
    """`changes` override the run file's `simulation` block, if there is one."""
    path = output / "observation.yaml"
    require_free(path, force)
    run = read_run(run_file) if run_file else Run({"theory": {BlindSettings.plugin: None}})
    kind = BlindSettings if run.uses(BlindSettings.plugin) else CrossSpectraSettings
    settings = run.settings(kind, {"simulation": changes})
    keep_freed_memory()
    simulation = settings.simulator()
    maps, sky = simulation.maps(), simulation.settings
    write_observation(path, maps, {"SIM_R": sky.r, "SIM_SEED": sky.seed})
    words = f"Wrote {len(maps.channel_maps)} channels and {path}"
    if isinstance(settings, CrossSpectraSettings) and settings.delensing:
        survey, path = LensingSurvey(settings.delensing), output / "lensing/template.yaml"
        given = survey.maps(simulation.lensed_sky, healpix=True), survey.tracer_spectra()
        write_template_inputs(
            path, *given, field_hits=survey.field_hits(), **survey.settings.options
        )
        words += f"\nWrote the maps and tracers for `bilc template {path}`"
    return words
