"""A saved voice's recording and metadata, in the format that is stored and exported."""

import hashlib
from datetime import UTC, datetime
from typing import Literal

import msgspec

from offhook.errors import InvalidFieldError
from offhook.gateway.saved_voices.names import validate_new_name
from offhook.gateway.saved_voices.recording import decode_recording, encode_wav, validate_recording
from offhook.voices import ReferenceAudio

FORMAT = 1
MAX_TEXT_CHARS = 2000


class VoiceMetadata(msgspec.Struct, kw_only=True, frozen=True):
    format: int
    name: str
    transcript: str = ""
    description: str = ""
    """The prompt that a designed voice was generated from."""
    consent: bool
    consented_at: datetime
    sha256: str = ""
    """The hash of the encoded `audio`, so that it does not depend on a decoder."""

    @property
    def kind(self) -> Literal["embedding", "in-context"]:
        return "in-context" if self.transcript else "embedding"


class SavedVoice(VoiceMetadata, kw_only=True, frozen=True):
    audio: bytes
    """A 16-bit mono WAV file. Each Base model computes its own clone from it."""

    @property
    def metadata(self) -> VoiceMetadata:
        return msgspec.convert(self, VoiceMetadata, from_attributes=True)

    def decode_reference(self) -> ReferenceAudio:
        return ReferenceAudio(decode_recording(self.audio), self.transcript)


class _Versioned(msgspec.Struct):
    format: int


def create_saved_voice(
    name: str,
    audio: bytes,
    *,
    consent: bool,
    transcript: str = "",
    description: str = "",
    consented_at: datetime | None = None,
) -> SavedVoice:
    """Validate the arguments, and convert `audio` from any supported format. Too slow to call on the event loop."""
    if not consent:
        raise InvalidFieldError("consent", "consent must be true, to state that the speaker agreed to be cloned.")
    name = validate_new_name(name)
    for field, text in (("transcript", transcript), ("description", description)):
        if len(text) > MAX_TEXT_CHARS:
            raise InvalidFieldError(field, f"The {field} is longer than {MAX_TEXT_CHARS:,} characters.")
    wav = encode_wav(validate_recording(audio))
    return SavedVoice(
        format=FORMAT,
        name=name,
        transcript=" ".join(transcript.replace("\ufeff", "").split()),
        description=description.strip(),
        consent=True,
        consented_at=consented_at or datetime.now(UTC).replace(microsecond=0),
        sha256=hashlib.sha256(wav).hexdigest(),
        audio=wav,
    )


def parse_export(json: bytes, name: str | None = None) -> SavedVoice:
    """Parse an exported voice. The file is untrusted, so it is validated like a new voice."""
    voice = _parse_versioned(json.removeprefix(b"\xef\xbb\xbf"), SavedVoice)
    if voice.sha256 and voice.sha256.lower() != hashlib.sha256(voice.audio).hexdigest():
        raise InvalidFieldError("sha256", "The recording does not match its sha256, so the file is damaged.")
    return create_saved_voice(
        voice.name if name is None else name,
        voice.audio,
        consent=voice.consent,
        transcript=voice.transcript,
        description=voice.description,
        consented_at=voice.consented_at,
    )


def parse_metadata(json: bytes) -> VoiceMetadata:
    return _parse_versioned(json, VoiceMetadata)


def _parse_versioned[D: VoiceMetadata](json: bytes, model: type[D]) -> D:
    try:
        if (version := msgspec.json.decode(json, type=_Versioned).format) != FORMAT:
            raise InvalidFieldError("format", f"The voice is in format {version}, and this release reads {FORMAT}.")
        return msgspec.json.decode(json, type=model)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InvalidFieldError("format", f"The JSON is not a voice in Offhook's export format: {error}.") from error
