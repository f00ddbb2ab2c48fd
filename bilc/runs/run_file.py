"""Run files, as the commands, the campaigns and the plugins all read them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from bilc.inference.priors import Priors, read_priors
from bilc.io.store import package_versions
from bilc.io.yaml_file import read_yaml
from bilc.support.errors import InputError
from bilc.support.fingerprint import fingerprint
from bilc.support.paths import paths_relative_to
from bilc.support.settings import Settings, parse

_COBAYA_KEYS = {
    "class", "python_path", "speed", "stop_at_error", "version", "type", "input_params",
    "output_params", "params", "provides", "requires", "external", "fingerprint", "aliases",
    "renames", "package_install",
}  # fmt: skip
ROUTES = {"BayesianILC": "theory", "CrossSpectra": "likelihood"}


class PluginSettings(Settings):
    """The options of the class `plugin` in cobaya_plugins."""

    plugin: ClassVar[str]

    def fingerprint(self) -> str:
        """Changes whenever an option, a default, bilc's version or any input file does."""
        return fingerprint(self, package_versions()["bilc"])


Options = TypeVar("Options", bound=PluginSettings)


class _Blocks(Settings):
    theory: dict[str, Any] | None
    likelihood: dict[str, Any] | None
    params: dict[str, Any] | None


@dataclass(frozen=True, eq=False)
class Run:
    """The blocks of a cobaya run file. `folders` are where its paths are looked up."""

    blocks: Mapping[str, Any]
    folders: tuple[Path, ...] = (Path(),)
    source: object = "the run"

    def __post_init__(self) -> None:
        parse(_Blocks, {name: self.blocks.get(name) for name in _Blocks.model_fields}, self.source)

    def entry(self, plugin: str) -> dict[str, Any] | None:
        """All that the run says of the class `plugin`, or None if it does not use it."""
        for block in ("theory", "likelihood"):
            for name, options in (self.blocks.get(block) or {}).items():
                given = options if isinstance(options, dict) else {}  # others' may be functions
                if str(given.get("class", name)).rpartition(".")[2] == plugin:
                    if options and not given:
                        raise InputError(f"{self.source}: {name}: expected `key: value` lines")
                    return given
        return None

    def uses(self, plugin: str) -> bool:
        return self.entry(plugin) is not None

    def settings(self, kind: type[Options], changes: Mapping[str, Any] | None = None) -> Options:
        """A plugin's checked options, with nested `changes`."""
        if (entry := self.entry(kind.plugin)) is None:
            raise InputError(f"{self.source} does not use cobaya_plugins.{kind.plugin}")
        with paths_relative_to(*self.folders):
            options = overridden(own_options(entry), changes or {})
            return parse(kind, options, f"{self.source}: {kind.plugin}")

    def priors(self, defaults: Mapping[str, Any] | None = None) -> Priors:
        """Those of `params`, on top of a plugin's `defaults`."""
        from cobaya.input import merge_params_info
        from cobaya.log import LoggedError

        if self.blocks.get("prior"):
            raise InputError(f"{self.source}: a `prior:` block needs cobaya-run; use `params`")
        given = [defaults or {}, self.blocks.get("params") or {}]
        try:
            return read_priors(merge_params_info(given, default_derived=False))
        except (LoggedError, ValueError, TypeError) as error:
            raise InputError(f"{self.source}: {error}") from error

    def changed(self, changes: Mapping[str, Any]) -> "Run":
        return replace(self, blocks=overridden(self.blocks, changes))


def read_run(path: Path) -> Run:
    """A run file. An observation file or a bare simulation stands for a default run on it."""
    content = read_yaml(path)
    if not {"theory", "likelihood"} & set(content):
        options: dict[str, Any] = {"simulation": content.get("simulation", content)}
        if "channels" in content:
            options = {"observation": str(path.absolute())}
        content = {block: {plugin: options} for plugin, block in ROUTES.items()}
    return Run(content, (Path(), path.parent), path)


def own_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Options without those left empty, and without those that cobaya itself reads."""
    return {k: value for k, value in options.items() if k not in _COBAYA_KEYS and value is not None}


def overridden(base: Any, changes: Any) -> Any:
    """`base` with nested `changes` applied."""
    if not (isinstance(base, Mapping) and isinstance(changes, Mapping)):
        return changes
    return {**base, **{key: overridden(base.get(key), value) for key, value in changes.items()}}
