"""What `bilc simulate`, `clean`, `plot` and `campaign` do. Each returns the text to print."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bilc.core.errors import InputError
from bilc.core.grid import nside_for
from bilc.core.settings import parse, paths_relative_to
from bilc.io.fits import write_map
from bilc.io.observation import write_observation
from bilc.io.yaml_file import read_yaml
from bilc.workflow.run_file import plugin_options, require_plugin
from bilc.workflow.simulation import SimulationSettings, simulate


def _require_free(path: Path, force: bool) -> None:
    if path.exists() and not force:
        raise InputError(f"{path} exists; choose another output, or pass --force to replace it")


def simulate_command(
    run_file: Path | None, changes: Mapping[str, Any], output: Path, force: bool
) -> str:
    """`changes` override the run file's `simulation` block, if there is one."""
    path = output / "observation.yaml"
    _require_free(path, force)
    run = read_yaml(run_file) if run_file else {}
    options = plugin_options(run, "BayesianILC") or plugin_options(run, "CrossSpectra") or run
    block = {**options.get("simulation", {} if "likelihood" in run else run), **changes}
    with paths_relative_to(Path(), *([run_file.parent] if run_file else [])):
        settings = parse(SimulationSettings, block, run_file or "simulate")
    maps = simulate(settings)
    write_observation(path, maps, {"SIM_R": settings.r, "SIM_SEED": settings.seed})
    return f"Wrote {len(maps.channel_maps)} channels and {path}"


def clean_command(source: Path, changes: Mapping[str, Any], output: Path, force: bool) -> str:
    """`source` is an observation file, or a run file that uses BayesianILC."""
    from bilc.workflow.blind import BlindSettings, sample
    from bilc.workflow.blind_posterior import r_posterior
    from bilc.workflow.stored_samples import save_samples

    _require_free(output / "samples.npz", force)
    content = read_yaml(source)
    is_run = "likelihood" in content or "theory" in content
    options = (
        require_plugin(content, "BayesianILC")
        if is_run
        else {"observation": str(source.absolute())}
    )
    options = {**options, **changes}
    with paths_relative_to(Path(), source.parent):
        settings = parse(BlindSettings, options, source)
    maps = settings.maps()
    samples = sample(settings, maps)
    for name, values in zip(("mean", "std"), samples.b_maps(2 * nside_for(samples.lmax))):
        write_map(
            output / f"b_{name}.fits",
            {"B": values},
            frame=maps.frame,
            keywords={"LMAX": samples.lmax},
        )
    save_samples(output / "samples.npz", samples, options)
    r_minus_1, effective = samples.convergence()
    lines = [
        f"Wrote samples.npz, b_mean.fits and b_std.fits to {output}",
        f"{samples.cl[..., 0].size} samples; worst multipole: R-1 = {r_minus_1:.3f}, "
        f"effective sample size {effective:.0f}",
    ]
    if "p_value" in samples.diagnostics:
        lines.append(f"Goodness of fit: p = {samples.diagnostics['p_value']:.2g}")
    return "\n".join([*lines, r_posterior(samples.likelihood).summary().in_words()])


def campaign_command(
    file: Path, output: Path | None, realisations: int | None, workers: int | None
) -> str:
    from bilc.workflow.campaign import run_campaign
    from bilc.workflow.campaign_file import read_campaign

    folder = output or Path("output") / file.stem
    table = run_campaign(read_campaign(file, realisations), folder, workers)
    return table and f"{table}\nWrote summary.csv and the figures to {folder}"
