"""YAML files."""

import re
from pathlib import Path
from typing import Any

import yaml

from bilc.io.store import atomic_path
from bilc.support.errors import InputError, reading
from bilc.support.paths import note_input, paths_relative_to
from bilc.support.settings import SettingsT, parse


class _Loader(yaml.SafeLoader):
    """Reads numbers as people mean them, and refuses a key given twice."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                line = key.start_mark.line + 1
                raise InputError(f"line {line}: the key {key.value!r} is given twice")
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)

    def construct_decimal(self, node: yaml.ScalarNode) -> int | str:
        # YAML 1.1 would take the 27 GHz band, written 027, for octal 23.
        padded = re.fullmatch(r"0\d+", node.value)
        return node.value if padded else self.construct_yaml_int(node)


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_decimal)
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), "-+.0123456789"
)


def read_yaml(path: Path) -> dict[str, Any]:
    with reading(path):
        try:
            content = yaml.load(note_input(path).read_bytes(), _Loader)
        except yaml.YAMLError as error:
            raise InputError("not valid YAML: " + " ".join(str(error).split())) from error
        if not isinstance(content, dict):
            raise InputError("expected lines of the form `key: value`")
    return content


def write_yaml(path: Path, content: dict[str, Any]) -> None:
    with atomic_path(path) as temporary:
        temporary.write_bytes(
            yaml.safe_dump(content, sort_keys=False, default_flow_style=None, encoding="utf-8")
        )


def read_settings(kind: type[SettingsT], path: Path) -> SettingsT:
    """A file of settings, whose paths are relative to it."""
    with paths_relative_to(path.parent):
        return parse(kind, read_yaml(path), path)
