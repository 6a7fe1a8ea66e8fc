import struct
import wave

import pytest

from offhook.codecs.files import EXTENSIONS, open_audio_writer, read_audio, select_container
from offhook.codecs.mulaw import to_int16
from offhook.errors import OffhookError
from tests.support.signals import compute_dbfs, generate_sine, split_pcm


@pytest.mark.parametrize("extension", [*EXTENSIONS, ".WAV"])
def test_each_format_round_trips(tmp_path, extension):
    path = tmp_path / f"tone{extension}"
    tone = generate_sine(440, 24000)
    with open_audio_writer(path, 24000) as write:
        for chunk in split_pcm(tone, [0, 1000, 9000]):
            write(chunk)
    decoded = read_audio(path, 24000)
    assert len(decoded) == pytest.approx(len(tone), abs=2400)
    assert compute_dbfs(decoded) == pytest.approx(compute_dbfs(tone), abs=1)


def test_read_audio_accepts_tags_that_are_not_utf8(tmp_path):
    path = tmp_path / "tagged.wav"
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, 24000, 0, "NONE", ""))
        file.writeframes(to_int16(generate_sine(440, 24000)).tobytes())
    expected = read_audio(path, 24000)
    tags = struct.pack("<4sI4s4sI6s", b"LIST", 18, b"INFO", b"INAM", 6, "Cafés".encode("latin-1"))
    body = path.read_bytes()[8:] + tags
    path.write_bytes(b"RIFF" + struct.pack("<I", len(body)) + body)
    assert read_audio(path, 24000).tolist() == expected.tolist()


@pytest.mark.parametrize(("name", "cause"), [("speech.txt", "extension"), ("nowhere/a.wav", "does not exist")])
def test_unwritable_path_error_names_cause(tmp_path, name, cause):
    with pytest.raises(OffhookError, match=cause):
        select_container(tmp_path / name)


def test_interrupted_write_preserves_old_file(tmp_path):
    (path := tmp_path / "speech.wav").write_text("old")
    with pytest.raises(KeyboardInterrupt), open_audio_writer(path, 24000) as write:
        write(generate_sine(440, 24000))
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
