"""Progress bars for long work."""

import threading
from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")
IN_WORKER = threading.Event()


def progress(items: Iterable[Item], label: str, total: int | None = None) -> Iterable[Item]:
    """Show a bar on stderr once the loop has run for two seconds, except in a worker process."""
    return tqdm(
        items, label, total, leave=False, delay=2, mininterval=1, disable=IN_WORKER.is_set()
    )
