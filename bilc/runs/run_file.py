"""cobaya run files, as the commands and campaigns read them."""

from collections.abc import Mapping
from typing import Any

from bilc.support.errors import InputError


def plugin_options(run: Mapping[str, Any], plugin: str) -> dict[str, Any] | None:
    """The options that `run` gives to the class `plugin`, or None if it does not use it."""
    for block in ("theory", "likelihood"):
        for name, options in (run.get(block) or {}).items():
            if str((options or {}).get("class", name)).rpartition(".")[2] == plugin:
                return own_options(options or {})
    return None


def own_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Options without those left empty, and without those that cobaya itself reads."""
    cobayas = {
        "class", "python_path", "speed", "stop_at_error", "version", "type", "input_params",
        "output_params", "params", "provides", "requires", "external", "fingerprint",
    }  # fmt: skip
    return {
        key: value for key, value in options.items() if key not in cobayas and value is not None
    }


def overridden(base: Any, changes: Any) -> Any:
    """`base` with nested `changes` applied."""
    if not (isinstance(base, Mapping) and isinstance(changes, Mapping)):
        return changes
    return {**base, **{key: overridden(base.get(key), value) for key, value in changes.items()}}


def require_plugin(run: Mapping[str, Any], plugin: str) -> dict[str, Any]:
    options = plugin_options(run, plugin)
    if options is None:
        raise InputError(f"the run file does not use cobaya_plugins.{plugin}")
    return options
