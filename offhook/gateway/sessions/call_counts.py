"""The number of calls on each of a node's workers."""

ITEM_BYTES = 8


class CallCounts:
    """Each worker writes only its own item, so shared memory needs no lock that a killed worker could hold."""

    def __init__(self, buffer: memoryview | None = None, worker_index: int = 0) -> None:
        """`buffer` has ITEM_BYTES for each worker. The default is private memory for one."""
        self._counts = (buffer or memoryview(bytearray(ITEM_BYTES))).cast("q")
        self._worker_index = worker_index

    @property
    def worker_count(self) -> int:
        return len(self._counts)

    @property
    def node_total(self) -> int:
        return sum(self._counts)

    @property
    def lowest_count(self) -> int:
        return min(self._counts)

    @property
    def own_count(self) -> int:
        return self._counts[self._worker_index]

    @own_count.setter
    def own_count(self, call_count: int) -> None:
        self._counts[self._worker_index] = call_count
