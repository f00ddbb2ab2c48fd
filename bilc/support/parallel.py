"""Independent tasks across the cores of one machine."""

import multiprocessing
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import ducc0
from threadpoolctl import threadpool_limits

from bilc.support.errors import InputError
from bilc.support.progress import IN_WORKER

Task = TypeVar("Task")
Result = TypeVar("Result")


def available_cores() -> int:
    """The cores that this process may use, or OMP_NUM_THREADS if that is fewer."""
    return int(ducc0.misc.thread_pool_size())


@contextmanager
def single_threaded() -> Iterator[None]:
    """Rounding depends on the thread count, so results that must repeat exactly use one."""
    import scipy.linalg  # noqa: F401  (its own BLAS must be loaded to be limited)

    threads = available_cores()
    ducc0.misc.resize_thread_pool(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        ducc0.misc.resize_thread_pool(threads)


def _run(function: Callable[[Task], Result], task: Task) -> Result:
    with single_threaded():
        return function(task)


def _start_worker(parent: int) -> None:
    """A killed parent must not leave workers behind."""
    IN_WORKER.set()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def parallel_map(
    function: Callable[[Task], Result], tasks: Sequence[Task], workers: int | None = None
) -> Iterator[Result]:
    """Results in order, the same for any number of `workers`. Inside a worker it is serial.

    loky starts workers afresh on every system, and unlike multiprocessing's spawn it does not run
    the caller's script again.
    """
    workers = min(workers or available_cores(), len(tasks))
    if workers <= 1 or IN_WORKER.is_set() or multiprocessing.parent_process():
        yield from (_run(function, task) for task in tasks)
        return
    from loky import ProcessPoolExecutor

    pool = ProcessPoolExecutor(workers, initializer=_start_worker, initargs=(os.getpid(),))
    try:
        yield from pool.map(_run, [function] * len(tasks), tasks)
    finally:
        pool.shutdown(kill_workers=True)


@contextmanager
def mpi_world() -> Iterator[Any]:
    """Yield the communicator under mpirun, and otherwise None. An error stops every rank."""
    sizes = [os.environ.get(name, "1") for name in ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE")]
    if sizes == ["1", "1"] and "PMIX_RANK" not in os.environ:
        yield None
        return
    try:
        from mpi4py.MPI import COMM_WORLD
    except ImportError as error:
        raise InputError('running under mpirun needs mpi4py: pip install ".[mpi]"') from error
    try:
        yield COMM_WORLD
    except Exception as error:  # the other ranks would wait for this one for ever
        text = f"bilc: error: {error}" if isinstance(error, InputError) else traceback.format_exc()
        print(text, file=sys.stderr, flush=True)
        COMM_WORLD.Abort(1)
