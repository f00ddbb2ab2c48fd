"""Progress bars for long work."""

import multiprocessing
from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")


def progress(items: Iterable[Item], label: str, total: int | None = None) -> Iterable[Item]:
    """Show a bar on stderr once the loop has run for two seconds, except in a worker process."""
    in_worker = multiprocessing.parent_process() is not None
    return tqdm(items, label, total, leave=False, delay=2, mininterval=1, disable=in_worker)
