"""Campaign files: a run file, and the cases that vary it."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

from pydantic import Field

from bilc.campaign.outcome import Outcome
from bilc.io.yaml_file import read_yaml
from bilc.runs.run_file import ROUTES, Run
from bilc.runs.theory import TheorySettings
from bilc.support.errors import InputError, UntrustworthyError
from bilc.support.fingerprint import fingerprint
from bilc.support.limits import MAX_REALISATIONS
from bilc.support.paths import InputPath, paths_relative_to
from bilc.support.settings import Settings, parse

_Count = Annotated[int, Field(ge=1, le=MAX_REALISATIONS)]
_MODEL_BLOCKS = ("theory", "likelihood", "params", "prior")
_MODULES = {"CrossSpectra": "spectra", "BayesianILC": "blind"}


class _Changes(Settings):
    """Changes to a run file. `simulation` is short for that block of the route's plugin."""

    simulation: dict[str, Any] | None = None
    theory: dict[str, Any] | None = None
    likelihood: dict[str, Any] | None = None
    params: dict[str, Any] | None = None

    def applied(self, run: Run) -> Run:
        run = run.changed(self.model_dump(include=set(_MODEL_BLOCKS), exclude_none=True))
        if self.simulation is None:
            return run
        plugin = _plugin(run)
        options = {f"cobaya_plugins.{plugin}": {"simulation": self.simulation}}
        return run.changed({ROUTES[plugin]: options})


class _CaseEntry(_Changes):
    run: InputPath | None = None
    realisations: _Count | None = None


class _CampaignFile(_Changes):
    run: InputPath
    realisations: _Count = 100
    cases: Annotated[dict[str, _CaseEntry | None], Field(min_length=1)] | None = None


@dataclass(frozen=True, eq=False)
class Case:
    """One run file, with its changes."""

    name: str
    run: Run
    realisations: int

    @property
    def route(self) -> str:
        return _MODULES[_plugin(self.run)]

    @property
    def _module(self) -> ModuleType:
        """Imported late, so that one route does not load the other."""
        return import_module(f"bilc.campaign.{self.route}")

    def realise(self, realisation: int) -> Outcome:
        settings = self.run.settings(self._module.SETTINGS).later(realisation)
        try:
            return self._module.realise(self.run, settings, first=realisation == 0)
        except UntrustworthyError as error:
            return Outcome(settings.simulation.r, None, str(error))

    def fingerprint(self) -> str:
        """Checks the settings too, so that no campaign starts on a misspelt one."""
        options = [self.run.settings(kind) for kind in (self._module.SETTINGS, TheorySettings)]
        return fingerprint([one.fingerprint() for one in options], self.run.blocks.get("params"))

    def path(self, folder: Path, realisation: int) -> Path:
        return folder / "realisations" / f"{fingerprint(self.name)[:12]}-{realisation:05d}.npz"


def _plugin(run: Run) -> str:
    used = list(filter(run.uses, ROUTES))
    if len(used) != 1:
        raise InputError(f"{run.source}: a campaign needs exactly one of {' and '.join(ROUTES)}")
    return used[0]


def read_campaign(path: Path, realisations: int | None = None) -> list[Case]:
    """A campaign file, or a plain run file as a campaign of one case."""
    content = read_yaml(path)
    content = {"run": path.name} if "run" not in content and "likelihood" in content else content
    with paths_relative_to(path.parent):
        campaign = parse(
            _CampaignFile,
            content | ({"realisations": realisations} if realisations is not None else {}),
            path,
        )
    cases = []
    for name, given in (campaign.cases or {campaign.run.stem: None}).items():
        entry = given or _CaseEntry()
        run_file = entry.run or campaign.run
        blocks = {key: value for key, value in read_yaml(run_file).items() if key in _MODEL_BLOCKS}
        run = entry.applied(
            campaign.applied(Run(blocks, (Path(), path.parent, run_file.parent), name))
        )
        count = min(entry.realisations or campaign.realisations, realisations or MAX_REALISATIONS)
        cases.append(Case(name, run, count))
    return cases
