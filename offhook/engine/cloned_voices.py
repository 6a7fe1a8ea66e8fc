"""The saved voices that a core's clients share. Each is cloned once, and kept while any client has it registered."""

import hashlib
from collections import defaultdict
from concurrent.futures import Future, ThreadPoolExecutor

from offhook.engine.backend import Cloner
from offhook.voices import ReferenceAudio, normalize_voice_name


class ClonedVoices:
    """Use it on the core's thread. Cloning runs on another, one voice at a time."""

    def __init__(self, cloner: Cloner) -> None:
        self._cloner = cloner
        self._pool = ThreadPoolExecutor(1, "voice-registration")
        # Both are keyed by normalized name.
        self._clients: defaultdict[str, set[object]] = defaultdict(set)
        self._sources: dict[str, tuple[str, str, bytes]] = {}

    def register_voice(self, client: object, name: str, recording: ReferenceAudio) -> Future[None]:
        self._clients[normalize_voice_name(name)].add(client)
        return self._pool.submit(self._clone_if_changed, name, recording)

    def unregister_voice(self, client: object, name: str) -> None:
        key = normalize_voice_name(name)
        self._clients[key].discard(client)
        if not self._clients[key]:
            del self._clients[key]
            self._sources.pop(key, None)
            self._cloner.unregister_voice(name)

    def remove_client(self, client: object) -> None:
        for key in [key for key, clients in self._clients.items() if client in clients]:
            self.unregister_voice(client, key)

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def _clone_if_changed(self, name: str, recording: ReferenceAudio) -> None:
        key = normalize_voice_name(name)
        source = name, recording.transcript, hashlib.sha256(recording.pcm.tobytes()).digest()
        if self._sources.get(key) != source:
            self._cloner.register_voice(name, recording)
            self._sources[key] = source
