"""Logs one line per event to stderr: colored text on a terminal, and JSON otherwise."""

import logging
import sys

import structlog
from aiohttp.http import HttpProcessingError
from structlog.typing import EventDict, Processor

from offhook.gateway.store.card_numbers import mask_card_numbers


def configure_logs(level: str) -> None:
    shared: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.format_exc_info,
        _mask_log_values,
        structlog.processors.TimeStamper(fmt="iso"),
    ]
    # A plain traceback, because a rich one shows local variables, and so spoken text and secrets.
    renderers: list[Processor] = (
        [structlog.dev.ConsoleRenderer(repr_native_str=True, exception_formatter=structlog.dev.plain_traceback)]
        if sys.stderr.isatty()
        else [structlog.processors.JSONRenderer()]
    )
    # The engine logs through the standard library, so structlog's events are routed through it too.
    formatter = structlog.stdlib.ProcessorFormatter
    structlog.configure([*shared, formatter.wrap_for_formatter], logger_factory=structlog.stdlib.LoggerFactory())
    handler = logging.StreamHandler()
    handler.setFormatter(formatter(processors=[formatter.remove_processors_meta, *renderers], foreign_pre_chain=shared))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("offhook").setLevel(level)
    logging.getLogger("aiohttp.server").addFilter(_redact_request)


def _mask_log_values(_logger: object, _method: str, event: EventDict) -> EventDict:
    """An error from an agent or a model may quote the conversation."""
    return {name: mask_card_numbers(value) if isinstance(value, str) else value for name, value in event.items()}


def _redact_request(record: logging.LogRecord) -> bool:
    """aiohttp's error for a malformed request quotes the invalid line, which may contain the API key."""
    error = record.exc_info[1] if record.exc_info else None
    if isinstance(error, HttpProcessingError | ConnectionError):
        record.msg = "broken HTTP request: %s"
        record.args = (type(error).__name__,)
        record.exc_info = None
    return True
