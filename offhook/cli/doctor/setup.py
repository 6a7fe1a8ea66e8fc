"""Checks the settings, the lexicon and the secrets."""

import os
import re
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from urllib.parse import unquote

from offhook.cli.doctor.findings import Finding, report_failure, report_note, report_ok
from offhook.credentials import find_api_key, find_gateway_key, get_secret
from offhook.errors import OffhookError
from offhook.gateway.outbound.destinations import AllowList, normalize_destination
from offhook.settings import Settings
from offhook.text.lexicon import read_lexicon

TWILIO_SECRETS = ("TWILIO_AUTH_TOKEN", "TWILIO_SIGNING_KEY")
SECRETS: tuple[str, ...] = (
    *TWILIO_SECRETS,
    "OFFHOOK_API_KEY",
    "OFFHOOK_VIEWER_KEY",
    "OFFHOOK_LLM_API_KEY",
    "OFFHOOK_STT_API_KEY",
    "HF_TOKEN",
)
SECRETS += ("TELNYX_API_KEY", "PLIVO_AUTH_TOKEN", "OFFHOOK_ASTERISK_PASSWORD", "OFFHOOK_SIP_PASSWORD")
VARIABLES = {*SECRETS, "OFFHOOK_STT_MODEL", *(f"OFFHOOK_{field.name.upper()}" for field in fields(Settings))}
_URL_PASSWORD = re.compile(r"://[^:/]*:(.+)@|[?&]password=([^&]+)")


async def check_settings(settings: Settings) -> AsyncIterator[Finding]:
    try:
        AllowList(settings.dial_allow)
        if settings.fallback_to:
            normalize_destination("--fallback-to", settings.fallback_to)
        yield report_ok("The settings are valid.")
    except OffhookError as error:
        yield report_failure(str(error))
    for name in sorted(name for name in os.environ.keys() - VARIABLES if name.startswith("OFFHOOK_")):
        yield report_note(f"{name} is no setting of the gateway's.")

    if settings.lexicon:
        try:
            read_lexicon(settings.lexicon)
            yield report_ok(f"{settings.lexicon} can be read.")
        except OffhookError as error:
            yield report_failure(str(error))

    try:
        find_gateway_key(settings)
    except OffhookError as error:
        yield report_failure(str(error))
    if settings.keyless_speech and settings.public_url:
        yield report_note("With --keyless-speech, anyone who finds the public URL can use the engine. Turn it off.")


def get_api_key(settings: Settings) -> str:
    """Return "" if the gateway has not generated a key yet."""
    return find_api_key(None if settings.redis_url else settings.data_dir)


def redact_secrets(text: str, settings: Settings) -> str:
    """Mask every secret in `text`, because a server's error may quote the request."""
    secrets = {get_secret(name) for name in SECRETS}
    with suppress(OSError, OffhookError):  # `check_settings` reports it.
        secrets.add(get_api_key(settings))
    for url in vars(settings).values():
        if isinstance(url, str) and (match := _URL_PASSWORD.search(url)):
            password = match[1] or match[2]
            secrets |= {password, unquote(password)}
    for value in sorted(filter(None, secrets), key=len, reverse=True):
        text = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", "***", text)
    return text


def find_existing_ancestor(path: Path) -> Path:
    """Return `path` if it exists, or else its nearest ancestor that does."""
    path = path.expanduser().absolute()
    return next(directory for directory in (path, *path.parents) if directory.exists())


def can_write_in(path: Path) -> bool:
    directory = find_existing_ancestor(path)
    return directory.is_dir() and os.access(directory, os.W_OK)
