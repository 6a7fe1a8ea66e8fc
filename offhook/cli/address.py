"""The flags that locate a running gateway."""

from dataclasses import dataclass
from pathlib import Path

from cyclopts import Parameter

from offhook.settings import DATA_DIR, Settings


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Address:
    url: str | None = None
    """The running gateway. By default, --host and --port. Its key is taken from OFFHOOK_API_KEY."""
    host: str = Settings.host
    port: int = Settings.port
    data_dir: Path = DATA_DIR
    """The directory with a local gateway's key, used if OFFHOOK_API_KEY is unset."""

    @property
    def base_url(self) -> str:
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return self.url or f"http://{f'[{host}]' if ':' in host else host}:{self.port}"


LOCAL = Address()
