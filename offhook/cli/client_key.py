"""The API key of a command that connects to a running gateway."""

from pathlib import Path

from offhook.client import ApiKey
from offhook.credentials import find_api_key


def load_client_key(data_dir: Path) -> ApiKey:
    return ApiKey(find_api_key(None), find_api_key(data_dir))
