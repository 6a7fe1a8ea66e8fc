import pytest

from offhook.credentials import load_secrets
from offhook.errors import OffhookError
from offhook.settings import Settings
from tests.support.gateway import API_KEY


@pytest.mark.parametrize("api_key", ["1234", "fifteen-letters", "1234" + " " * 20, f"# The key\n{API_KEY}"])
def test_short_or_multiline_key_is_rejected_from_either_source(tmp_path, monkeypatch, api_key):
    (tmp_path / "api-key").write_text(api_key)
    with pytest.raises(OffhookError, match="api-key must be one line of at least 16 characters"):
        load_secrets(Settings(data_dir=tmp_path))
    monkeypatch.setenv("OFFHOOK_API_KEY", api_key)
    with pytest.raises(OffhookError, match="OFFHOOK_API_KEY must be") as raised:
        load_secrets(Settings(data_dir=tmp_path))
    assert api_key not in str(raised.value)


def test_key_file_may_have_a_byte_order_mark_and_crlf(tmp_path):
    (tmp_path / "api-key").write_bytes(f"\ufeff{API_KEY}\r\n".encode())
    assert load_secrets(Settings(data_dir=tmp_path)).api_key == API_KEY


@pytest.mark.parametrize(("viewer_key", "message"), [("1234", "must be one line"), (API_KEY, "must differ")])
def test_short_or_reused_viewer_key_is_rejected(tmp_path, monkeypatch, viewer_key, message):
    monkeypatch.setenv("OFFHOOK_API_KEY", API_KEY)
    monkeypatch.setenv("OFFHOOK_VIEWER_KEY", viewer_key)
    with pytest.raises(OffhookError, match=f"OFFHOOK_VIEWER_KEY {message}"):
        load_secrets(Settings(data_dir=tmp_path))
    monkeypatch.setenv("OFFHOOK_VIEWER_KEY", API_KEY[::-1])
    assert load_secrets(Settings(data_dir=tmp_path)).viewer_key == API_KEY[::-1]
