"""Every setting, defined once. Each is a flag, an OFFHOOK_ variable and a key in offhook.toml."""

import math
import re
from dataclasses import dataclass, fields
from pathlib import Path
from urllib.parse import urlsplit

import platformdirs

from offhook.call.config import CallConfig
from offhook.errors import OffhookError
from offhook.language_codes import get_language_name
from offhook.synthesis import SchedulerConfig, Voice
from offhook.tables import open_text

DATA_DIR = platformdirs.user_data_path("offhook")
_RANGES = (
    ("end_of_turn_ms", 200, 10_000),
    ("agent_timeout_seconds", 0.1, 86_400),
    ("reply_pause_ms", 0, 10_000),
    ("idle_seconds", 1, 86_400),
    ("max_call_seconds", 1, 86_400),
    ("greeting_cache_mb", 0, 100_000),
    ("workers", 1, 64),
    ("dial_rate", 0, 1_000_000),
    ("inbound_reserve", 0, 1),
    ("keep_days", 0.00001, 36_500),
    ("drain_seconds", 0, 86_400),
)


@dataclass(frozen=True, kw_only=True)
class EngineSettings:
    model: str | None = None
    """piper, a Qwen3-TTS hub id or directory, tone or random-1.7b. By default Qwen3-TTS 1.7B on CUDA, else piper."""
    kernels: bool = True
    """Use the Triton kernels on CUDA."""
    graphs: bool = True
    """Use CUDA graphs."""


@dataclass(frozen=True, kw_only=True)
class SpeechSettings(EngineSettings):
    voice: str | None = None
    """The speaker. By default, the model's English one."""
    language: str | None = None
    """A language's name or tag, or Auto. By default, English."""
    instructions: str = ""
    """How to speak, such as "Calm and slow". Only Qwen3-TTS 1.7B follows them."""
    lexicon: Path | None = None
    """Pronunciations: a table with the columns text and say."""

    @property
    def default_voice(self) -> Voice:
        return Voice(self.voice, get_language_name(self.language), self.instructions)


@dataclass(frozen=True, kw_only=True)
class CallSettings(SpeechSettings):
    greeting: str | None = None
    """What a call opens with. With --twiml-url, the app's welcomeGreeting is used instead."""
    stt: str | None = None
    """A Parakeet or Whisper hub id or directory, a server's URL, or off. By default Whisper on CUDA, else Parakeet."""
    end_of_turn_ms: int | None = None
    """The silence that ends a caller's turn. By default, 480 to 2,800 ms, chosen from what was said and asked."""
    speculate: bool = True
    """Send the language model's request at the caller's first pause, and discard its reply if they continue."""
    agent_timeout_seconds: float | None = None
    """Fail a call whose agent leaves a prompt unanswered for this long. By default, the call waits."""
    reply_pause_ms: int = 400
    """No reply starts sooner than this after the caller's last sound."""
    ignore_backchannels: bool = False
    """Talk on through "mm-hm" and "okay"."""
    idle_seconds: float = 10
    """The built-in agents prompt a caller who is silent for this long, and hang up after as long again."""
    max_call_seconds: float = 3600
    """Calls are ended after this long."""
    failure_message: str | None = None
    """What the caller hears when the agent or transcription fails. By default, an apology in the call's language."""


@dataclass(frozen=True, kw_only=True)
class Settings(SchedulerConfig, CallSettings):
    host: str = "127.0.0.1"
    """The address to listen on."""
    port: int = 8080
    """The port to listen on."""
    public_url: str | None = None
    """The URL that Twilio sees, used for TwiML and signatures. By default, the listening address."""
    agent_url: str | None = None
    """The ws:// or wss:// address of a ConversationRelay app. By default, the demo agent takes calls."""
    twiml_url: str | None = None
    """An existing app's voice webhook, which answers with ConversationRelay TwiML."""
    llm_url: str | None = None
    """An OpenAI-compatible chat server for the built-in agent, such as http://127.0.0.1:11434/v1."""
    llm_model: str | None = None
    """The model to ask that server for."""
    llm_extra: str | None = None
    """A JSON object of extra fields for each chat request, such as {"reasoning_effort": "none"}."""
    prompt: Path | None = None
    """A file with that agent's system prompt."""
    agents: Path | None = None
    """A TOML file of named agents and their tools. It is reloaded when it changes."""
    voice_map: Path | None = None
    """Which voice stands for each of another provider's: a table with the columns name and voice."""
    play_allow: tuple[str, ...] = ()
    """Private hosts that an agent's play may fetch from, besides the agent's own host and port."""
    fallback_to: str | None = None
    """A number or SIP URI that takes callers when the agent, the engine or capacity fails. By default, an apology."""
    dial_allow: tuple[str, ...] = ()
    """Number prefixes and SIP hosts that may be dialled or transferred to. By default, the calling number's country."""
    dial_rate: int = 60
    """The most outbound calls in any minute, over all nodes. Transfers have a separate limit of the same size."""
    inbound_reserve: float = 0.1
    """The fraction of the cluster's call slots that outbound calls leave free for inbound ones."""
    events_url: str | None = None
    """Where each finished call is posted, signed."""
    record: bool = False
    """Have Twilio record each call."""
    recordings: str | None = None
    """A directory or s3://BUCKET/PREFIX in which to keep each call's audio, for as long as its record."""
    keep_days: float = 30
    """How long a finished call's record is kept."""
    twilio_api_url: str | None = None
    """The REST API of a compatible carrier, or of a mock. By default, Twilio's."""
    telnyx_api_url: str | None = None
    """The REST API to use instead of Telnyx's."""
    plivo_api_url: str | None = None
    """The REST API to use instead of Plivo's."""
    sip_listen: str | None = None
    """HOST:PORT on which to take and place SIP calls directly. It needs the sip extra."""
    sip_peers: tuple[str, ...] = ("127.0.0.0/8", "::1")
    """The IP addresses and networks that SIP calls are taken from."""
    sip_public_address: str | None = None
    """The IP address at which SIP peers reach this node, if it is behind NAT."""
    sip_account: str | None = None
    """sip:USER@HOST, an account at a SIP trunk or PBX. Its password is OFFHOOK_SIP_PASSWORD."""
    sip_auth_user: str | None = None
    """The user name for digest authentication. By default, the account's user."""
    sip_register: bool = True
    """Register the account. If not, its password is used only to place calls."""
    drain_seconds: float = 600
    """How long calls may go on after SIGTERM. Those that are left are handed to other nodes."""
    redis_url: str | None = None
    """A Redis server to keep calls in. By default, the gateway runs a private one."""
    data_dir: Path = DATA_DIR
    """Where the private Redis's files, the generated API key and records that wait for Redis are kept."""
    max_calls: int | None = None
    """Calls beyond this are refused. By default, what the engine, recognition and the event loop can carry."""
    workers: int | None = None
    """Processes that hold calls, sharing one engine. By default 1, or beside a GPU, a number chosen from the cores."""
    greeting_cache_mb: int = 64
    """Memory for greetings, so that each is made once. 0 makes every call's afresh."""
    keyless_speech: bool = False
    """Let anyone who can reach the port use /v1/audio/speech, for benchmark clients that cannot send a key."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, value in vars(self).items():
            if isinstance(value, tuple):  # Any list may also be written with commas.
                object.__setattr__(self, name, tuple(filter(None, map(str.strip, ",".join(value).split(",")))))
        if not self.host.strip():
            raise OffhookError("--host is empty. To listen on every interface, use 0.0.0.0.")
        if not 0 <= self.port <= 65535:
            raise OffhookError(f"--port must be from 0 to 65535, not {self.port}.")
        if self.max_calls is not None and self.max_calls < 1:
            raise OffhookError(f"--max-calls must be at least 1, not {self.max_calls}.")
        if self.public_url and not _is_base_url(self.public_url):
            raise OffhookError("--public-url must look like https://voice.example.com, with no query or password.")
        self._check_agent()
        for name, lowest, highest in _RANGES:
            if (value := getattr(self, name)) is not None and not lowest <= value <= highest:
                raise OffhookError(f"--{name.replace('_', '-')} must be from {lowest:g} to {highest}.")

    def _check_agent(self) -> None:
        urls = {"--agent-url": (self.agent_url, "ws"), "--twiml-url": (self.twiml_url, "http")}
        urls["--llm-url"] = self.llm_url, "http"
        if len(chosen := [flag for flag, (url, _) in urls.items() if url]) > 1:
            raise OffhookError(f"Choose one agent, and not {' and '.join(chosen)}.")
        urls |= {"--events-url": (self.events_url, "http"), "--twilio-api-url": (self.twilio_api_url, "http")}
        urls |= {"--telnyx-api-url": (self.telnyx_api_url, "http"), "--plivo-api-url": (self.plivo_api_url, "http")}
        for flag, (url, scheme) in urls.items():
            if url and not re.match(rf"{scheme}s?://[^\s/?#]", url):
                raise OffhookError(f"{flag} must start with {scheme}:// or {scheme}s:// and a host.")
        if self.sip_account and not self.sip_listen:
            raise OffhookError("--sip-account needs --sip-listen.")
        if self.sip_listen and self.twiml_url:
            raise OffhookError(
                "Direct SIP calls do not run TwiML. With --sip-listen, use --agent-url, not --twiml-url."
            )
        if self.llm_url and not self.transcribes:
            raise OffhookError("--llm-url needs the caller's words, so --stt cannot be off.")
        if (self.llm_model or self.llm_extra or self.prompt) and not (self.llm_url or self.agents):
            raise OffhookError("--llm-extra, --llm-model and --prompt are for the agent that --llm-url turns on.")

    def read_prompt(self) -> str | None:
        if not self.prompt:
            return None
        with open_text(self.prompt) as content:
            return content.strip()

    @property
    def transcribes(self) -> bool:
        return (self.stt or "").strip().lower() != "off"

    @property
    def call_config(self) -> CallConfig:
        return CallConfig(
            transcribes=self.transcribes,
            ignores_backchannels=self.ignore_backchannels,
            end_of_turn_s=self.end_of_turn_ms and self.end_of_turn_ms / 1000,
            speculates=self.speculate,
            agent_timeout_s=self.agent_timeout_seconds or math.inf,
            reply_pause_s=self.reply_pause_ms / 1000,
            time_limit_s=self.max_call_seconds,
            failure_message=self.failure_message,
        )

    @property
    def scheduler_config(self) -> SchedulerConfig:
        return SchedulerConfig(**{field.name: getattr(self, field.name) for field in fields(SchedulerConfig)})


def _is_base_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        has_extras = url.query or url.fragment or url.username or url.port == 0
    except ValueError:
        return False
    return text.startswith(("http://", "https://")) and bool(url.hostname) and not has_extras
