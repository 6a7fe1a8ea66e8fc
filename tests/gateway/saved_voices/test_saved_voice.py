import hashlib
import io

import av
import msgspec
import numpy as np
import pytest

from offhook.errors import InvalidFieldError
from offhook.gateway.saved_voices.voice import create_saved_voice, parse_export
from offhook.voices import REFERENCE_RATE
from tests.support.signals import compute_dbfs


def encode_tone(seconds=3, container="wav", codec="pcm_s16le", rate=24000, layout="mono", level=0.5, offset=0.0):
    pcm = (offset + level * np.sin(2 * np.pi * 300 * np.arange(round(seconds * rate)) / rate)).astype(np.float32)
    frame = av.AudioFrame.from_ndarray(np.tile(pcm, (av.AudioLayout(layout).nb_channels, 1)), "fltp", layout)
    frame.sample_rate = rate
    frame.pts = 0
    # FFmpeg's MP3 encoder overflows its buffer when it flushes the bit reservoir of a stereo tone.
    options = {"reservoir": "0"} if (codec, layout) == ("libmp3lame", "stereo") else {}
    with av.open(file := io.BytesIO(), "w", format=container) as output:
        stream = output.add_stream(codec, rate, options, layout=layout)
        output.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()


@pytest.mark.parametrize(
    ("seconds", "container", "codec", "rate", "layout"),
    [
        (3, "wav", "pcm_mulaw", 8000, "mono"),
        (30, "wav", "pcm_s24le", 48000, "stereo"),
        (3, "wav", "pcm_f32le", 44100, "5.1"),
        (3, "flac", "flac", 22050, "mono"),
        (3, "mp3", "libmp3lame", 44100, "stereo"),
        (3, "ogg", "libopus", 48000, "mono"),
        (4, "webm", "libopus", 48000, "stereo"),
        (30, "adts", "aac", 8000, "mono"),
        (3, "ipod", "aac", 44100, "mono"),
        (3, "aiff", "pcm_s16be", 16000, "mono"),
    ],
)
def test_common_formats_keep_duration_and_level(seconds, container, codec, rate, layout):
    pcm = (
        create_saved_voice("Ann", encode_tone(seconds, container, codec, rate, layout), consent=True)
        .decode_reference()
        .pcm
    )
    assert len(pcm) / REFERENCE_RATE == pytest.approx(seconds, abs=0.05) and len(pcm) <= 30 * REFERENCE_RATE
    assert compute_dbfs(pcm) == pytest.approx(-9, abs=1)


def encode_mp3(rate=44100, layout="mono"):
    return encode_tone(2, "mp3", "libmp3lame", rate, layout)


@pytest.mark.parametrize(
    "audio",
    [
        lambda: encode_tone(4, "mp3", "libmp3lame") + bytes(2000),
        lambda: encode_mp3() + encode_mp3(),
        lambda: encode_mp3() + encode_mp3(22050, "stereo"),
        lambda: encode_tone(4, "adts", "aac")[:-50],
        lambda: encode_tone(4, "flac", "flac")[:-100],
    ],
    ids=["padded", "joined", "joined unlike", "cut AAC", "cut FLAC"],
)
def test_undecodable_packets_are_skipped(audio):
    pcm = create_saved_voice("Ann", audio(), consent=True).decode_reference().pcm
    assert len(pcm) / REFERENCE_RATE == pytest.approx(4, abs=0.25)
    assert compute_dbfs(pcm) == pytest.approx(-9, abs=1)


def test_decoding_stops_after_too_many_invalid_packets():
    valid_audio = encode_tone(4, "adts", "aac")
    # A packet of 16 bytes, with only a header.
    invalid_packet = valid_audio[:3] + bytes([valid_audio[3] & 0xFC, 2, 0x1F, 0xFC]) + bytes(9)
    lengths = [
        len(
            create_saved_voice("Ann", valid_audio + invalid_packet * count + valid_audio, consent=True)
            .decode_reference()
            .pcm
        )
        for count in (9, 2000)
    ]
    assert np.divide(lengths, REFERENCE_RATE) == pytest.approx([8, 4], abs=0.25)


@pytest.mark.parametrize(
    ("audio", "cause"),
    [
        (lambda: encode_tone(2.9), "too short, at 2.90 seconds"),
        (lambda: encode_tone(31), "too long"),
        (lambda: encode_tone(level=0), "silent"),
        (lambda: encode_tone(level=0.0005, offset=0.2), "silent"),
        (lambda: encode_tone(rate=4000), "4000 Hz"),
        (lambda: encode_tone(codec="pcm_f32le", level=np.nan), "unreadable"),
        (lambda: encode_tone()[:30], "unreadable"),
        (lambda: encode_tone(3, "flac", "flac")[:8400], "unreadable"),
        (lambda: b"", "unreadable"),
        (lambda: b"Dear Ann, here is no recording.", "unreadable"),
    ],
)
def test_invalid_recording_error_names_cause(audio, cause):
    with pytest.raises(InvalidFieldError, match=cause):
        create_saved_voice("Ann", audio(), consent=True)


@pytest.mark.parametrize("name", ["", " ", "..", "a/b", "a\r\nb", "\x1b[2J", "a" * 65, "Alloy", "RYAN", "en_US-a-low"])
def test_invalid_or_reserved_name_is_rejected(name):
    with pytest.raises(InvalidFieldError, match="name"):
        create_saved_voice(name, encode_tone(), consent=True)


def test_export_round_trips_and_is_revalidated():
    voice = create_saved_voice("Ann", encode_tone(), consent=True, transcript="Hi.")
    json = msgspec.json.encode(voice)
    assert parse_export(b"\xef\xbb\xbf" + msgspec.json.format(json).replace(b"\n", b"\r\n")) == voice
    for damaged, cause in [
        (json.replace(b'"consent":true', b'"consent":false'), "consent must be true"),
        (json.replace(b'"format":1', b'"format":7'), "format 7"),
        (json[:-9], "not a voice"),
        (b"[]", "not a voice"),
    ]:
        with pytest.raises(InvalidFieldError, match=cause):
            parse_export(damaged)


def test_export_checksum_is_verified_if_present():
    complete = create_saved_voice("Ann", encode_tone(6), consent=True)
    truncated = msgspec.structs.replace(complete, audio=complete.audio[:200_000])
    with pytest.raises(InvalidFieldError, match="does not match its sha256"):
        parse_export(msgspec.json.encode(truncated))
    for sha256 in ("", hashlib.sha256(truncated.audio).hexdigest()):  # Of the bytes as they came, and not as converted.
        assert parse_export(msgspec.json.encode(msgspec.structs.replace(truncated, sha256=sha256))).sha256 != sha256
