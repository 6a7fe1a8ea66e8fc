"""Loads a gateway's secrets. They are never flags, because other users can read a process's arguments."""

import os
import secrets
from dataclasses import dataclass, field
from pathlib import Path

from offhook.errors import OffhookError
from offhook.settings import Settings
from offhook.tables import open_text

MIN_API_KEY_CHARS = 16
TELNYX_VARIABLES = ("TELNYX_PUBLIC_KEY", "TELNYX_API_KEY", "TELNYX_ACCOUNT_SID", "TELNYX_APPLICATION_SID")
CARRIER_VARIABLES = (
    *TELNYX_VARIABLES,
    "PLIVO_AUTH_TOKEN",
    "PLIVO_AUTH_ID",
    "OFFHOOK_ASTERISK_PASSWORD",
    "OFFHOOK_SIP_PASSWORD",
)


@dataclass(frozen=True, repr=False)
class Secrets:
    api_key: str
    twilio: tuple[str, ...] = ()
    """The secrets that Twilio may sign its requests with."""
    api_key_file: Path | None = None
    account_sid: str = ""
    auth_token: str = ""
    carrier_variables: dict[str, str] = field(default_factory=dict)
    """Those of CARRIER_VARIABLES that are set."""
    viewer_key: str = ""

    @property
    def signing_key(self) -> str:
        """The secret that signs requests to the user's app."""
        return self.twilio[0] if self.twilio else self.api_key


def load_secrets(settings: Settings) -> Secrets:
    """Generate the API key in `settings.data_dir` if there is none."""
    key_path = None if get_secret("OFFHOOK_API_KEY") else _get_key_path(settings.data_dir)
    if not (api_key := find_gateway_key(settings)):
        assert key_path
        key_path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        key_path.touch(mode=0o600)
        key_path.write_text((api_key := generate_api_key()) + "\n")
    auth_token = get_secret("TWILIO_AUTH_TOKEN")
    twilio = tuple(filter(None, (auth_token, get_secret("TWILIO_SIGNING_KEY"))))
    account_sid = get_secret("TWILIO_ACCOUNT_SID")
    viewer_key = _read_viewer_key(api_key, *twilio)
    return Secrets(api_key, twilio, key_path, account_sid, auth_token, read_carrier_variables(), viewer_key)


def read_carrier_variables() -> dict[str, str]:
    return {name: value for name in CARRIER_VARIABLES if (value := get_secret(name))}


def find_gateway_key(settings: Settings) -> str:
    """Return the key that a gateway would use, or "" if it would generate one. Raise OffhookError if it is unfit."""
    source = "OFFHOOK_API_KEY" if get_secret("OFFHOOK_API_KEY") else _get_key_path(settings.data_dir)
    if settings.redis_url and isinstance(source, Path):
        raise OffhookError("With --redis-url, set OFFHOOK_API_KEY, so that every node has the same key.")
    api_key = find_api_key(settings.data_dir)
    _validate_key(api_key, source)
    return api_key


def find_api_key(data_dir: Path | None) -> str:
    """Return OFFHOOK_API_KEY, or else the key saved in `data_dir`, or else an empty string."""
    if api_key := get_secret("OFFHOOK_API_KEY"):
        return api_key
    if not (data_dir and _get_key_path(data_dir).exists()):
        return ""
    with open_text(_get_key_path(data_dir)) as content:
        return content.strip()


def get_secret(name: str) -> str:
    return os.environ.get(name, "").strip()


def generate_api_key() -> str:
    return f"oh_{secrets.token_urlsafe(24)}"


def _read_viewer_key(*other_secrets: str) -> str:
    viewer_key = get_secret("OFFHOOK_VIEWER_KEY")
    _validate_key(viewer_key, "OFFHOOK_VIEWER_KEY")
    if viewer_key in other_secrets:
        raise OffhookError("OFFHOOK_VIEWER_KEY must differ from the API key and Twilio's secrets, which permit more.")
    return viewer_key


def _validate_key(key: str, source: str | Path) -> None:
    if key and not (len(key) >= MIN_API_KEY_CHARS and key.isprintable()):
        raise OffhookError(
            f"The API key in {source} must be one line of at least {MIN_API_KEY_CHARS} characters, "
            "so that it cannot be guessed. Generate one with: openssl rand -hex 24"
        )


def _get_key_path(data_dir: Path) -> Path:
    return data_dir.expanduser() / "api-key"
