"""Many realisations of a run, across cores or MPI ranks, resumably."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from bilc.campaign.file import Case
from bilc.campaign.outcome import Outcomes, load_outcome, save_outcome
from bilc.io.outputs import RECORD
from bilc.io.store import load_arrays, package_versions, save_arrays
from bilc.support.errors import InputError
from bilc.support.fingerprint import fingerprint
from bilc.support.parallel import mpi_world, parallel_map
from bilc.support.progress import progress


def run_campaign(cases: list[Case], folder: Path, workers: int | None = None) -> Outcomes:
    """Finish the missing realisations, and return them all; under MPI, to the first rank."""
    with mpi_world() as world:
        is_root, pending = world is None or world.rank == 0, []
        if is_root:
            pending = list(_pending(cases, folder))
            _claim(folder, cases, {index for _, missing in pending for index in missing})
        if world is not None:
            pending, workers = world.bcast(pending)[world.rank :: world.size], 1
        finished = parallel_map(partial(_run_realisation, cases, folder), pending, workers)
        for _ in progress(finished, "realisations", len(pending)) if is_root else finished:
            pass
        if world is not None:
            world.barrier()
    return {
        case.name: [load_outcome(case.path(folder, i)) for i in range(case.realisations)]
        for case in cases
        if is_root
    }


def predates_records(folder: Path) -> bool:
    """Whether the tables and figures there are those of 0.1.0, which kept no list of them."""
    path = folder / "campaign.npz"
    if not path.exists() or (folder / RECORD).exists():
        return False
    return any(case["bilc"] == "0.1.0" for case in load_arrays(path, "campaign")[1].values())


def _claim(folder: Path, cases: list[Case], unfinished: set[int]) -> None:
    """Record the cases' settings, refusing any that differ from those already in `folder`."""
    path = folder / "campaign.npz"
    known = load_arrays(path, "campaign")[1] if path.exists() else {}
    version = package_versions()["bilc"]
    for index, case in enumerate(cases):
        current = {"fingerprint": case.fingerprint(), "run": case.run.blocks, "bilc": version}
        if case.name not in known and any(
            (folder / "realisations").glob(case.path(folder, 0).name[:12] + "*")
        ):
            raise InputError(
                f"{path} does not list case {case.name!r}, whose results are in {folder}"
            )
        # Fingerprints change with bilc's version. Such cases are only reported, never added to.
        begun = known.setdefault(case.name, current)
        compared = "fingerprint" if begun["bilc"] == version else "run"
        if fingerprint(begun[compared]) != fingerprint(current[compared]):
            raise InputError(
                f"{folder} holds case {case.name!r} with other settings or input files; "
                "restore them, or choose another output folder"
            )
        if index in unfinished and known[case.name]["bilc"] != version:
            raise InputError(
                f"case {case.name!r} in {folder} was begun with bilc {known[case.name]['bilc']}; "
                "finish it with that version, or choose another output folder"
            )
    save_arrays(path, "campaign", {}, known)


def _pending(cases: list[Case], folder: Path) -> Iterator[tuple[int, list[int]]]:
    """A task is every missing case of a realisation, so that they can share their work."""
    for realisation in range(max(case.realisations for case in cases)):
        missing = [
            index
            for index, case in enumerate(cases)
            if realisation < case.realisations and not _is_done(case.path(folder, realisation))
        ]
        if missing:
            yield realisation, missing


def _is_done(path: Path) -> bool:
    with suppress(InputError):
        return bool(load_outcome(path))
    return False


def _run_realisation(cases: list[Case], folder: Path, task: tuple[int, list[int]]) -> None:
    realisation, indices = task
    for case in (cases[index] for index in indices):
        save_outcome(case.path(folder, realisation), case.realise(realisation))
