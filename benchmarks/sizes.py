"""With BILC_SMALL=1 every script here runs on small inputs, which is how the tests run them."""

import os
from pathlib import Path
from typing import Any, TypeVar

from bilc.io.yaml_file import read_yaml, write_yaml
from bilc.runs.run_file import Run, overridden

ROOT = Path(__file__).resolve().parents[1]
SMALL = bool(os.environ.get("BILC_SMALL"))
RESULTS = Path("results") if SMALL else ROOT / "docs/results"
SMALL_SURVEY = {
    "simulation": {"nside": 64, "sky_lmax": 128},
    "spectra": {"bin_width": 15, "n_bins": 4},
}
QUICK = "cobaya_plugins.ImportanceSampler"
QUICK_SAMPLER = {QUICK: {"seed": 0}}
_CHAIN = {"seed": 0, "Rminus1_stop": 0.01, "learn_every": "100d", "max_tries": 10_000}
CHAIN_SAMPLER = {"mcmc": _CHAIN | ({"max_samples": 300} if SMALL else {})}
Size = TypeVar("Size")


def sized(full: Size, small: Size) -> Size:
    return small if SMALL else full


def shortened(run: dict[str, Any]) -> dict[str, Any]:
    """A run file or a campaign file that takes seconds."""
    if "cases" in run:
        names = list(run["cases"])
        cases = {name: _short_case(run["cases"][name]) for name in (names[0], names[-1])}
        return run | {"realisations": 2, "cases": cases}
    if "simulation" in (options := Run(run).entry("CrossSpectra") or {}):
        sky = {"delensing": {"lmax": 600}} if "delensing" in options else {"lensing": "gaussian"}
        run = overridden(run, {"likelihood": {"cobaya_plugins.CrossSpectra": SMALL_SURVEY | sky}})
    if options := Run(run).entry("BayesianILC"):
        short = {"lmax": 16, "chains": 4, "steps": 100}
        if options.get("lmax", 0) > 100:
            short = {"lmax": 100, "chains": 4, "steps": 8, "simulation": SMALL_SURVEY["simulation"]}
        run = overridden(run, {"theory": {"cobaya_plugins.BayesianILC": short}})
    if "mcmc" not in run["sampler"]:
        return run | {"sampler": {QUICK: {"seed": 0, "effective_samples": 300}}}
    steps = 1 if "camb" in run["theory"] else 300
    chain = {"max_samples": steps, "burn_in": 0, "measure_speeds": False, "seed": 0}
    return overridden(run, {"sampler": {"mcmc": chain}})


def _short_case(case: dict[str, Any] | None) -> dict[str, Any]:
    """Cases may set sizes of their own."""
    small = {"simulation": {"nside": 64}, "realisations": 2}
    return overridden(case or {}, small)


def write_run_files(folder: Path, short: bool = SMALL) -> None:
    """Copy the repository's run files to the same places in `folder`, with seeded chains."""
    for path in [*ROOT.glob("yaml/*.yaml"), *ROOT.glob("benchmarks/*.yaml")]:
        run = read_yaml(path)
        if "sampler" in run:
            run = overridden(run, {"sampler": {name: {"seed": 0} for name in run["sampler"]}})
        write_yaml(folder / path.relative_to(ROOT), shortened(run) if short else run)


def vary(folder: Path, source: str, target: str, **blocks: Any) -> None:
    """Write `target`.yaml, which is a shipped run file with changes. A sampler is replaced."""
    run = overridden(read_yaml(folder / f"yaml/{source}.yaml"), blocks)
    run |= {"sampler": blocks.get("sampler", run["sampler"]), "output": f"chains/{target}"}
    write_yaml(folder / f"{target}.yaml", run)
