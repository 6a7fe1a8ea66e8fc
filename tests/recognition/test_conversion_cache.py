import errno
from functools import partial

import pytest
from huggingface_hub import cached_assets_path

from offhook.errors import OffhookError
from offhook.recognition import conversion_cache
from offhook.recognition.conversion_cache import get_converted_directory


def test_failed_conversion_is_repeated_and_a_complete_one_is_reused(tmp_path, monkeypatch):
    monkeypatch.setattr(conversion_cache, "cached_assets_path", partial(cached_assets_path, assets_dir=tmp_path))
    weights_path = tmp_path / "model.safetensors"
    weights_path.touch()

    def fill_disk(directory):
        directory.mkdir()
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(OffhookError, match="No space left on device"):
        get_converted_directory(weights_path, "family", "format", fill_disk)
    directory = get_converted_directory(weights_path, "family", "format", lambda directory: directory.mkdir())
    assert get_converted_directory(weights_path, "family", "format", fill_disk) == directory
    assert directory.is_relative_to(tmp_path)
