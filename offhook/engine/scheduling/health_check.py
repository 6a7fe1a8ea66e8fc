"""After a failed step, the engine synthesizes a fixed text, to distinguish a bad input from a broken device."""

from typing import Any

from offhook.engine.backend import Backend, Generation
from offhook.engine.scheduling.request import RequestEvent, SynthesisRequest
from offhook.synthesis import StreamOptions, TextSegment, Voice

TEXT = "Hello there."


class HealthCheckRequest(SynthesisRequest):
    def __init__(self, backend: Backend[Any], now: float) -> None:
        self._events: list[RequestEvent] = []
        super().__init__(backend, Voice(), StreamOptions(trim_silence=False), self._events.append)
        self.write_text([TextSegment(TEXT)], last=True, now=now)
        self.deferred_errors: list[tuple[SynthesisRequest, Exception]] = []
        """Reported after the check passes. If it fails, the device caused them, and not the requests."""

    @property
    def has_result(self) -> bool:
        """The first chunk is sufficient, because it has been through every step type."""
        return bool(self._events)

    def report_result(self) -> None:
        """Raise if the check failed. Otherwise, report the deferred errors."""
        if isinstance(result := self._events[0], Exception):
            raise RuntimeError("The engine failed its health check.") from result
        for request, error in self.deferred_errors:
            request.sink(error)

    def _create_generation(self, slot: int, voice: Voice) -> Generation:
        generation: Generation = self._backend.begin_dummy_generation(slot)
        return generation
