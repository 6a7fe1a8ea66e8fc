"""Caches the part of a slot's state that depends only on the voice."""

from collections import OrderedDict
from collections.abc import Hashable, Sequence

from torch import Tensor

MAX_ENTRIES = 32
MAX_CACHE_BYTES = 256 * 2**20


class PrefixCache:
    """An LRU cache. Each `state` is a list of views into one slot."""

    def __init__(self) -> None:
        self._entries: OrderedDict[Hashable, list[Tensor]] = OrderedDict()

    def save(self, key: Hashable, state: Sequence[Tensor]) -> None:
        if key not in self._entries:
            self._entries[key] = [view.clone() for view in state]
            while len(self._entries) > MAX_ENTRIES or self._count_bytes() > MAX_CACHE_BYTES:
                self._entries.popitem(last=False)

    def restore(self, key: Hashable, state: Sequence[Tensor]) -> bool:
        if key not in self._entries:
            return False
        self._entries.move_to_end(key)
        for view, copy in zip(state, self._entries[key], strict=True):
            view.copy_(copy)
        return True

    def _count_bytes(self) -> int:
        return sum(tensor.nbytes for state in self._entries.values() for tensor in state)
