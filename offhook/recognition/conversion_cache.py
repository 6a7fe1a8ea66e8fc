"""Keeps checkpoints that were converted for a CPU runtime in the Hugging Face cache."""

import hashlib
import logging
import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock
from huggingface_hub import cached_assets_path

from offhook.errors import OffhookError

log = logging.getLogger(__name__)


def get_converted_directory(weights_path: Path, family: str, format_name: str, convert: Callable[[Path], None]) -> Path:
    """Return the conversion of `weights_path`. If it is not cached, `convert` creates the directory that it is given.

    Change `format_name` whenever the output of `convert` changes.
    """
    weights_path = weights_path.resolve()
    key = hashlib.sha256(f"{weights_path} {weights_path.stat().st_mtime_ns}".encode()).hexdigest()[:16]
    try:
        directory = cached_assets_path("offhook", family, format_name) / key
        if not directory.is_dir():
            with FileLock(directory.with_suffix(".lock")):
                if not directory.is_dir():  # Another process may have converted it while holding the lock.
                    log.info("Converting the %s model for this CPU. This happens once.", family.title())
                    partial_directory = directory.with_suffix(".partial")
                    shutil.rmtree(partial_directory, ignore_errors=True)  # An interrupted conversion leaves one.
                    convert(partial_directory)
                    partial_directory.rename(directory)
    except OSError as error:
        raise OffhookError(f"Cannot write the converted model: {error}. Set HF_HOME to another directory.") from error
    return directory
