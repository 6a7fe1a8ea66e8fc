import pytest

from offhook.errors import OffhookError
from offhook.recognition.models import BASE_WHISPER, CPU_MODEL, GPU_MODEL, get_checking_model


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (CPU_MODEL, BASE_WHISPER),
        (GPU_MODEL, BASE_WHISPER),
        ("random-large-v3-turbo", "random-base"),
        ("random-parakeet", "random-base"),
        ("openai/whisper-small", None),
    ],
)
def test_checking_model_follows_the_name(name, expected):
    assert get_checking_model(name) == expected


def test_directory_is_identified_by_its_config(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "parakeet_tdt"}')
    assert get_checking_model(str(tmp_path)) == BASE_WHISPER
    (tmp_path / "config.json").write_text("[]")
    with pytest.raises(OffhookError, match="is not a model's configuration"):
        get_checking_model(str(tmp_path))
