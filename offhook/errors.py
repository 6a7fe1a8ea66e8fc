"""Exceptions whose messages are shown to the user."""

from typing import Self


class OffhookError(Exception):
    """A failure whose message is written for the user."""


class InvalidFieldError(OffhookError):
    """The value of `field` is invalid."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field

    def __reduce__(self) -> tuple[type[Self], tuple[str, str]]:
        """The default would omit `field` when the error is copied or pickled."""
        return type(self), (self.field, str(self))


class InvalidVoiceError(InvalidFieldError):
    """The loaded model does not support this voice, language or instruction."""


class OverloadedError(OffhookError):
    """Admitting one more request would make the admitted ones late."""


class EngineInterruptedError(OffhookError):
    """The engine stopped, or a batched step failed. This request may not be the cause, so it can be retried."""
