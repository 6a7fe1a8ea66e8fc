"""A node's Prometheus histograms and counters."""

from typing import NamedTuple

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector

from offhook.call.events import EndReason
from offhook.synthesis import AudioChunk

FIRST_AUDIO_BUCKETS = (0.005, 0.01, 0.015, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.5, 1, 2, 5)
SLACK_BUCKETS = (0, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5)
BARGE_IN_BUCKETS = (0.07, 0.08, 0.09, 0.1, 0.125, 0.15, 0.2, 0.3, 0.5, 1)


class AudioMeter(NamedTuple):
    first_audio: Histogram
    slack: Histogram

    def observe_audio(self, audio: AudioChunk) -> None:
        if audio.wait_s is not None:
            self.first_audio.observe(audio.wait_s)
        if audio.slack_s is not None:
            self.slack.observe(max(0, audio.slack_s))  # A histogram's sum must never decrease.


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        by_source = (
            self._create_histogram("first_audio", "Time from text to first audio", FIRST_AUDIO_BUCKETS, "source"),
            self._create_histogram(
                "chunk_slack", "Audio left in the listener's buffer when a chunk arrived", SLACK_BUCKETS, "source"
            ),
        )
        self.call_audio = AudioMeter(*(histogram.labels("call") for histogram in by_source))
        self.api_audio = AudioMeter(*(histogram.labels("api") for histogram in by_source))
        self.barge_in = self._create_histogram("barge_in", "Time from caller speech to clear", BARGE_IN_BUCKETS)
        self.ended_calls = self._create_counter("calls_ended", "Calls that this node ended or rejected", "reason")
        for reason in EndReason:  # Prometheus computes no rate for a series that first appears at 1.
            self.ended_calls.labels(reason.value)
        self.recovered_calls = self._create_counter(
            "calls_recovered", "Calls that this node resumed after a lost stream"
        )
        self.event_failures = self._create_counter("event_failures", "Failed POST requests to --events-url")
        self.incidents = self._create_counter("incidents", "Observations of a fault that /v1/incidents lists", "kind")

    def _create_counter(self, name: str, description: str, *labels: str) -> Counter:
        return Counter(f"offhook_{name}", description, labels, registry=self.registry)

    def _create_histogram(self, name: str, description: str, buckets: tuple[float, ...], *labels: str) -> Histogram:
        return Histogram(f"offhook_{name}_seconds", description, labels, buckets=buckets, registry=self.registry)
