"""The asynchronous interface through which calls transcribe audio."""

import os
from collections.abc import Sequence
from typing import Protocol

from offhook.recognition.local import LocalTranscriber
from offhook.recognition.models import load_recognizer
from offhook.recognition.remote import RemoteTranscriber
from offhook.recognition.transcript import Transcript

REMOTE_MODEL = "whisper-1"


class Transcriber(Protocol):
    capacity: int
    """The number of concurrent calls that it can serve."""

    async def transcribe(self, mulaw: bytes, language: str | None, hints: Sequence[str] = ()) -> Transcript:
        """`language` is an ISO 639-1 code, or None to detect it. `hints` are phrases that the caller is likely to say.

        Raises OverloadedError when too many requests are queued, and OffhookError for any other failure.
        """

    async def close(self) -> None: ...


def is_server_url(stt: str) -> bool:
    return stt.lower().startswith(("http://", "https://"))


def load_transcriber(stt: str | None, *, graphs: bool = True) -> Transcriber:
    """`stt` is a hub id, a directory, a random model or a server's URL. Call it on a thread with no event loop."""
    if stt and is_server_url(stt):
        model = os.environ.get("OFFHOOK_STT_MODEL") or REMOTE_MODEL
        return RemoteTranscriber(stt, model, os.environ.get("OFFHOOK_STT_API_KEY"))
    return LocalTranscriber(load_recognizer(stt, graphs=graphs))
