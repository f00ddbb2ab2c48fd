"""`bilc simulate`."""

from pathlib import Path
from typing import Any

from bilc.io.observation_writer import observation_files, template_input_files
from bilc.io.outputs import write_files
from bilc.runs.blind import BlindSettings
from bilc.runs.run_file import Run, read_run
from bilc.runs.spectra_settings import CrossSpectraSettings
from bilc.simulation.lensing_survey import LensingSurvey
from bilc.support.memory import keep_freed_memory


def simulate_command(run_file: Path | None, output: Path, force: bool, **changes: Any) -> str:
    """`changes` override the run file's `simulation` block, if there is one."""
    run = read_run(run_file) if run_file else Run({"theory": {BlindSettings.plugin: None}})
    kind = BlindSettings if run.uses(BlindSettings.plugin) else CrossSpectraSettings
    settings = run.settings(kind, {"simulation": changes})
    keep_freed_memory()
    simulation = settings.simulator()
    maps, sky = simulation.maps(), simulation.settings
    files = observation_files("observation.yaml", maps, {"SIM_R": sky.r, "SIM_SEED": sky.seed})
    words = f"Wrote {len(maps.channel_maps)} channels and {output / 'observation.yaml'}"
    if isinstance(settings, CrossSpectraSettings) and settings.delensing:
        survey = LensingSurvey(settings.delensing)
        given = survey.maps(simulation.lensed_sky, healpix=True), survey.tracer_spectra()
        inputs = template_input_files(
            "template.yaml", *given, field_hits=survey.field_hits(), **survey.settings.options
        )
        files |= {f"lensing/{name}": write for name, write in inputs.items()}
        words += f"\nWrote the maps and tracers for `bilc template {output}/lensing/template.yaml`"
    write_files(output, files, force=force, keep_own=True)
    return words
