"""Caches loaded voices, and loads others in the background."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from offhook.errors import OverloadedError

IN_USE_S = 300  # A call requests its voice for each sentence, so this spans the gaps between its replies.
MAX_IN_USE = 32
MAX_CACHED = 8  # Above this count, loading a voice evicts idle ones.
MAX_LOADING = 8


class VoiceCache[T]:
    """A thread-safe cache that refuses a new voice rather than evict one that is in use."""

    def __init__(self, load_voice: Callable[[str], T], clock: Callable[[], float] = time.monotonic) -> None:
        self._load_voice = load_voice
        self._clock = clock
        self._loaded: dict[str, Future[T]] = {}
        self._loading: dict[str, Future[T]] = {}
        self._used_at: dict[str, float] = {}
        self._lock = threading.RLock()
        self._pool = ThreadPoolExecutor(2, "voice-loader")  # One long download does not block the others.

    @property
    def names(self) -> list[str]:
        with self._lock:
            return sorted(self._loaded)

    def get(self, name: str) -> Future[T]:
        with self._lock:
            if name in self._loaded:
                self._used_at[name] = self._clock()
                return self._loaded[name]
            if name in self._loading:
                return self._loading[name]
            if len(self._loading) >= MAX_LOADING:
                raise OverloadedError(f"{MAX_LOADING} other voices are being loaded.")
            if len(self._loading) + len(self._loaded) - len(self._list_idle_names()) >= MAX_IN_USE:
                raise OverloadedError(f"{MAX_IN_USE} other voices are in use, and no more are kept in memory.")
            future = self._loading[name] = self._pool.submit(self._load_voice, name)
            future.add_done_callback(lambda _: self._finish_loading(name))
            return future

    def _list_idle_names(self) -> list[str]:
        return [name for name, used_at in self._used_at.items() if self._clock() - used_at > IN_USE_S]

    def _finish_loading(self, name: str) -> None:
        """A failure is not cached, so it evicts no voice, and the next request retries."""
        with self._lock:
            if not (future := self._loading.pop(name)).exception():
                self._loaded[name] = future
                self._used_at[name] = self._clock()
                while len(self._loaded) > MAX_CACHED and (idle_names := self._list_idle_names()):
                    oldest = min(idle_names, key=self._used_at.__getitem__)
                    del self._loaded[oldest], self._used_at[oldest]
