"""Finds a model's files, on disk or on the Hugging Face hub."""

import logging
from collections.abc import Sequence
from pathlib import Path

from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

from offhook.errors import OffhookError

log = logging.getLogger(__name__)

# The hub's HTTP client passes this timeout to epoll, which raises OverflowError above 2**31 ms.
MAX_TIMEOUT_S = 2**31 // 1000


def fetch_model(source: str, files: Sequence[str]) -> Path:
    """Return the directory that holds `files`. If all are cached, no network request is made."""
    if Path(source).is_dir():
        if missing := [name for name in files if not Path(source, name).is_file()]:
            raise OffhookError(f"The model directory {source} lacks {', '.join(missing)}.")
        return Path(source)
    try:
        paths = [try_to_load_from_cache(source, name) for name in files]
        if not all(isinstance(path, str) for path in paths):
            log.info("Downloading %s", source)
            constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, MAX_TIMEOUT_S)
            paths = [hf_hub_download(source, name) for name in files]
    except (OSError, ValueError) as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise OffhookError(f"{source} is not a directory, and it could not be downloaded: {cause}") from error
    return Path(str(paths[0]).removesuffix(files[0]))
