"""The load tests' parameters and pass criteria. Each field is a flag."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from offhook.errors import OffhookError

CarrierName = Literal["twilio", "telnyx", "plivo", "asterisk"]

_RANGES = {
    "seconds": (0.1, 86400),
    "seed": (0, 2**63),
    "transcribe": (0, 1000),
    "max_word_errors": (0, 1),
    "headroom": (0, 0.99),
    "utilisation": (0.01, 1),
    "retry_share": (0, 1),
    "talk_share": (0.01, 1),
    "rps": (0.001, 10_000),
    "warmup": (0, 3600),
    "burst": (0, 10_000),
    "burst_every": (0.1, 86400),
    "sample_rate": (8000, 192_000),
    "timeout": (0.1, 3600),
    "calls": (1, 5000),
    "call_seconds": (2, 3600),
    "interrupt": (0, 1),
    "delay_ms": (0, 2000),
    "jitter_ms": (0, 2000),
    "sip_port": (1, 65535),
}
_DEFAULT_RANGE = (0, 1e9)


@dataclass(frozen=True, kw_only=True)
class LoadOptions:
    seconds: float = 300
    """The duration of the measurement, after the warm-up."""
    seed: int = 0
    """The same seed gives the same load."""
    json: Path | None = None
    """Write all results to this file."""
    html: Path | None = None
    """Write a report with plots to this file."""
    transcribe: int = 12
    """The number of recordings that Whisper transcribes after the test. 0 skips that check."""
    whisper: str | None = None
    """The hub id or directory of that Whisper model."""
    language: str | None = None
    """The language of the speech, if it is not English."""
    max_word_errors: float = 0.1
    """The maximum word error rate."""
    budget_per_million: float | None = None
    """The maximum cost of a million characters, in dollars."""
    budget_per_minute: float | None = None
    """The maximum cost of a call-minute, in dollars."""
    gpu_price: float = 4.29
    """Dollars per hour for the machine under test."""
    headroom: float = 0.2
    """The fraction of the tested load that is kept free at the daily peak."""
    utilisation: float = 0.6
    """The daily mean load, as a fraction of the peak. The rest is idle time."""
    network_price: float = 0.09
    """Dollars per GB that the server sends."""
    log_price: float = 0.5
    """Dollars per GB of logs, at 2 kB per request or call."""
    retry_share: float = 0.01
    """The fraction of work that is retried, unless the measured error rate is higher."""

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            minimum, maximum = _RANGES.get(field.name, _DEFAULT_RANGE)
            for number in value if isinstance(value, tuple) else [value]:
                if isinstance(number, int | float) and not minimum <= number <= maximum:
                    flag = field.name.replace("_", "-")
                    raise OffhookError(f"--{flag} must be from {minimum:g} to {maximum:g}, not {number:g}.")


@dataclass(frozen=True, kw_only=True)
class SpeechOptions(LoadOptions):
    rps: Annotated[tuple[float, ...], Parameter(consume_multiple=True)] = (10,)
    """Requests per second. Several rates are run in ascending order, until one fails."""
    sweep: tuple[str, ...] = ()
    """Values of one Offhook scheduler parameter, such as max-batch=32,64. Several are combined."""
    warmup: float | None = None
    """Seconds at the same rate that are not measured. By default, a tenth of --seconds."""
    burst: int = 0
    """The number of extra requests that arrive simultaneously in each burst."""
    burst_every: float = 10
    """Seconds between bursts."""
    prompts: Path | None = None
    """Your own texts: one a line, or CSV or JSON Lines with a field named text. By default, a call-centre mix."""
    model: str | None = None
    """The model to request. By default, the first that the server lists."""
    voice: str = "alloy"
    """The voice to request."""
    extra: str = "{}"
    """Extra fields for each request, as a JSON object. A null removes a field."""
    sample_rate: int = 24000
    """The sample rate of the server's PCM, if its response does not state one."""
    timeout: float = 120
    """Seconds after which a request counts as an error."""
    first_audio_ms: tuple[float, float] = (50, 100)
    """The targets for audible first audio: p95 and p99."""
    talk_share: float = 0.5
    """The fraction of a call in which the agent speaks, for the cost of a call-minute."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.rps:
            raise OffhookError("--rps needs at least one rate.")

    @property
    def warmup_s(self) -> float:
        return self.seconds / 10 if self.warmup is None else self.warmup


@dataclass(frozen=True, kw_only=True)
class CallOptions(LoadOptions):
    calls: int = 10
    """The number of concurrent calls."""
    ramp: float | None = None
    """The seconds over which the calls start. By default, a fifth of --seconds."""
    call_seconds: float = 30
    """The mean duration of a call. A new call replaces each one that ends."""
    interrupt: float = 0.7
    """The fraction of replies that callers interrupt."""
    caller_audio: Path | None = None
    """A directory of speech recordings for callers to play. By default, packaged recordings of a Piper voice."""
    scenario: Annotated[tuple[Path, ...], Parameter(consume_multiple=True)] = ()
    """Scenario files or directories, as for `offhook test`. Each call follows one of them, chosen at random."""
    carrier: Literal[CarrierName, "sip"] = "twilio"
    """The protocol that callers use. The gateway must have that carrier enabled."""
    sip_port: int = 5060
    """The port of the gateway's --sip-listen, for --carrier sip."""
    delay_ms: float = 0
    """The one-way network delay."""
    jitter_ms: float = 0
    """The maximum random extra delay of each message."""
    answer_ms: tuple[float, float] = (1000, 2000)
    """The targets from dialling to the greeting: p95 and p99."""
    reply_ms: tuple[float, float] = (1500, 2500)
    """The targets from the end of a caller's speech to the reply: p95 and p99."""
    barge_in_ms: tuple[float, float] = (250, 400)
    """The targets from the start of a caller's speech to silence: p95 and p99."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.ramp_s >= self.seconds:
            raise OffhookError("--ramp must be shorter than --seconds, which includes it.")
        if self.scenario and self.caller_audio:
            raise OffhookError("--caller-audio cannot be used with --scenario. Use `play` steps instead.")
        if self.carrier == "sip" and (self.scenario or self.delay_ms or self.jitter_ms):
            raise OffhookError("--carrier sip cannot be used with --scenario, --delay-ms or --jitter-ms.")

    @property
    def ramp_s(self) -> float:
        return self.seconds / 5 if self.ramp is None else self.ramp
