"""Opens the object store that `--recordings` names, and handles what differs between its kinds."""

import os
import re
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from urllib.parse import unquote, urlsplit

from obstore.exceptions import BaseError
from obstore.store import LocalStore, S3Store

from offhook.errors import OffhookError

REQUEST_TIMEOUT = timedelta(seconds=10)
# With none of these, the client would wait for an instance metadata service that may not exist.
CREDENTIAL_VARIABLES = (
    "AWS_ACCESS_KEY_ID",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_METADATA_ENDPOINT",
)
BACKEND_ERRORS = (BaseError, OSError)
_S3_ERROR = re.compile(r"<Code>([^<]+)</Code>(?:\s*<Message>([^<]+)</Message>)?")

type Backend = LocalStore | S3Store


def open_backend(url: str) -> Backend:
    """Raise OffhookError if `url` is unusable. S3 is not contacted, so that its outage cannot prevent a start."""
    try:
        if url.startswith("s3://"):
            return _open_bucket(url)
        if url.startswith("file:///"):
            return _open_directory(Path(unquote(urlsplit(url).path)))
        if "://" not in url:
            return _open_directory(Path(url).expanduser())
    except (*BACKEND_ERRORS, ValueError) as error:
        raise OffhookError(f"--recordings cannot be opened: {describe_backend_error(error)}") from error
    raise OffhookError("--recordings must be a directory or s3://BUCKET/PREFIX.")


def describe_backend_error(error: Exception) -> str:
    """Return S3's error code and message, or else the library's message without its debug representation."""
    if match := _S3_ERROR.search(str(error)):
        return f"S3 returned {': '.join(filter(None, match.groups()))}"
    return " ".join(str(error).partition("\n\nDebug source")[0].split())


def delete_staged_files(directory: Path) -> None:
    """LocalStore writes NAME#N and then renames it. It never lists one that a killed process has left behind."""
    for path in directory.glob("v*-*#*"):
        path.unlink(missing_ok=True)
        with suppress(OSError):  # The directory is not empty yet.
            directory.rmdir()


def _open_bucket(url: str) -> S3Store:
    parts = urlsplit(url)
    if not parts.netloc or "@" in parts.netloc or ":" in parts.netloc or parts.query:
        raise OffhookError("--recordings must look like s3://BUCKET/PREFIX. Set AWS_ENDPOINT_URL for another host.")
    if not any(map(os.environ.get, CREDENTIAL_VARIABLES)):
        raise OffhookError(f"--recordings needs S3 credentials. Set one of {', '.join(CREDENTIAL_VARIABLES)}.")
    return S3Store(
        parts.netloc,
        prefix=parts.path.strip("/") or None,
        client_options={"allow_http": True, "timeout": REQUEST_TIMEOUT},  # HTTP only if the endpoint specifies it.
        retry_config={"max_retries": 2, "retry_timeout": REQUEST_TIMEOUT},
    )


def _open_directory(directory: Path) -> LocalStore:
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not os.access(directory, os.W_OK | os.X_OK):
        raise OffhookError(f"--recordings cannot be opened: {directory} is not writable.")
    return LocalStore(directory.resolve(), automatic_cleanup=True)
