"""Keeping things in memory."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, TypeVar

import ducc0

from bilc.support.fingerprint import fingerprint

Kept = TypeVar("Kept")
_recent: defaultdict[str, dict[str, Any]] = defaultdict(dict)


def remembered(kind: str, count: int, key: Any, compute: Callable[[], Kept]) -> Kept:
    """The result for the content of `key`. The `count` latest of each kind are kept."""
    kept, name = _recent[kind], fingerprint(key)
    result = kept[name] = kept.pop(name) if name in kept else compute()
    while len(kept) > count:
        del kept[next(iter(kept))]
    return result


def keep_freed_memory() -> None:
    """Reuse it for the next large array. Fresh pages can cost as much as the work done on them."""
    ducc0.misc.preallocate_memory(0)
