"""Keeps the earlier chain whole if a run with --force fails.

cobaya has no hook for this, so the output driver of the run in progress is given another class.
"""

import shutil
import sys
import traceback
from pathlib import Path
from typing import Any

from cobaya import mpi
from cobaya.output import Output
from cobaya.tools import find_with_regexp

from bilc.io.chain_record import (
    chain_prefix,
    read_record,
    record_chain,
    restore_settings,
    run_folders,
    write_record,
)


def input_folders() -> tuple[Path, ...]:
    """The working folder, that of cobaya-run's run file, and those of a chain being resumed."""
    files = [Path(word) for word in sys.argv[1:] if word.endswith((".yaml", ".yml"))]
    recorded = [folder for path in files for folder in run_folders(chain_prefix(path))]
    return tuple(dict.fromkeys([Path(), *(path.parent for path in files), *recorded]))


class _CarefulOutput(Output):
    """Moves the earlier chain aside where cobaya would delete it."""

    def begin(self) -> None:
        self._chain = chain_prefix(Path(self.file_updated))
        self._aside = self._chain.with_name(f".{self._chain.name}.replaced")
        self._earlier = read_record(self._chain)
        self._handled = sys.exception()  # by the caller of the run, and so not its failure
        self._patterns: list[tuple[Any, str]] = []
        self._moved: list[Path] = []

    def check_and_dump_info(self, *arguments: Any, **options: Any) -> None:
        super().check_and_dump_info(*arguments, **options)
        record_chain(self._chain, input_folders())

    def delete_with_regexp(self, regexp: Any, root: str | None = None) -> None:
        if regexp is None:
            return super().delete_with_regexp(regexp, root)
        self._patterns.append((regexp, root or self.folder))
        for path in map(Path, find_with_regexp(*self._patterns[-1])):
            self._aside.mkdir(exist_ok=True)
            path.replace(self._aside / path.name)
            self._moved.append(path)

    def clear_lock(self) -> None:
        """cobaya calls this as the run ends. An interrupted chain is a result, and is kept."""
        error = sys.exception()
        if not isinstance(error, Exception) or error is self._handled:
            shutil.rmtree(self._aside, ignore_errors=True)
        elif self._moved or not self._patterns:
            self._restore()
        super().clear_lock()

    def _restore(self) -> None:
        if self._moved:
            failed = self._aside.with_suffix(".failed")
            shutil.rmtree(failed, ignore_errors=True)
            for path in (Path(name) for one in self._patterns for name in find_with_regexp(*one)):
                failed.mkdir(exist_ok=True)
                path.replace(failed / path.name)
            for path in self._moved:
                (self._aside / path.name).replace(path)
            shutil.rmtree(self._aside)
            self.log.info("The run failed, so the earlier chain has been put back.")
        if self._earlier:
            write_record(self._chain, self._earlier)
            restore_settings(self._chain, replacing=True)


def protect_earlier_chain() -> None:
    """Does nothing outside a run that writes output."""
    for frame, _ in traceback.walk_stack(None):
        output: Any = (
            frame.f_locals.get("out") if frame.f_globals.get("__name__") == "cobaya.run" else None
        )
        if type(output) is Output and mpi.is_main_process():
            output.__class__ = _CarefulOutput
            output.begin()
