"""Checks the synthesis and recognition models without loading them. For a missing one, only file sizes are fetched."""

import asyncio
import shutil
from collections.abc import AsyncIterator, Iterable, Sequence
from importlib.util import find_spec
from pathlib import Path

from huggingface_hub import constants, get_hf_file_metadata, hf_hub_url, try_to_load_from_cache
from huggingface_hub.errors import HfHubHTTPError, HFValidationError

from offhook.cli.doctor import network
from offhook.cli.doctor.findings import Finding, report_note, report_ok
from offhook.cli.doctor.setup import can_write_in, find_existing_ancestor
from offhook.engine.models import get_default_model
from offhook.errors import OffhookError
from offhook.gateway.agents.relay.voice_mapper import check_mapped_voices, read_voice_map
from offhook.hub import fetch_model
from offhook.recognition import models as recognition_models
from offhook.recognition.parakeet.checkpoint import PARAKEET_FILES, ParakeetCheckpoint
from offhook.recognition.reference import WHISPER_FILES
from offhook.recognition.transcriber import is_server_url, load_transcriber
from offhook.recognition.whisper.checkpoint import WhisperCheckpoint
from offhook.settings import Settings
from offhook.synthesis import Voice


async def check_speech(settings: Settings) -> AsyncIterator[Finding]:
    yield await asyncio.to_thread(_check_synthesis_model, settings)


async def check_hearing(settings: Settings) -> AsyncIterator[Finding]:
    if not settings.transcribes:
        yield report_note("--stt is off, so agents get keypresses but no words.")
    elif settings.stt and is_server_url(settings.stt):
        await asyncio.to_thread(load_transcriber, settings.stt)
        yield report_ok(f"{network.get_origin(settings.stt)} answers transcription requests.")
    else:
        name = settings.stt or await asyncio.to_thread(recognition_models.get_default_model)
        for finding in await asyncio.to_thread(_check_recognition_models, name):
            yield finding


def _check_synthesis_model(settings: Settings) -> Finding:
    model = settings.model or get_default_model()
    voice = settings.default_voice
    mapped_voices = read_voice_map(settings.voice_map).values() if settings.voice_map else ()
    if model.lower() == "tone":
        return report_note("tone only hums. For speech, leave --model out.")
    if model.lower() == "piper":
        return _check_piper(voice.name, voice.language, mapped_voices)
    return _check_qwen3(model, voice, mapped_voices)


def _check_piper(voice: str | None, language: str | None, mapped_voices: Iterable[str]) -> Finding:
    if not find_spec("piper_tts"):
        raise OffhookError('Piper is not installed. Install Offhook with its "cpu" extra.')
    from offhook.engine.backends.piper.catalog import (
        DEFAULT_VOICE,
        VOICES_REPOSITORY,
        list_voice_files,
        parse_voice_name,
    )

    parse_voice_name(voice or DEFAULT_VOICE).resolve_language(language)
    check_mapped_voices(mapped_voices, parse_voice_name)
    name = f"Piper's {voice or DEFAULT_VOICE}"
    files = list_voice_files(voice or DEFAULT_VOICE)
    return _check_download(name, VOICES_REPOSITORY, files) or report_ok(f"{name} is here.")


def _check_qwen3(model: str, voice: Voice, mapped_voices: Iterable[str]) -> Finding:
    from offhook.engine.backends.qwen3.checkpoint import FILES, read_checkpoint
    from offhook.engine.backends.qwen3.prompt import Prompts
    from offhook.engine.backends.qwen3.random_model import RANDOM_MODELS, create_random_checkpoint

    is_random = model in RANDOM_MODELS
    if not is_random and (download := _check_download(model, model, FILES)):
        return download
    checkpoint = create_random_checkpoint(model) if is_random else read_checkpoint(fetch_model(model, FILES))
    prompts = Prompts(checkpoint.config, checkpoint.tokenizer)
    if prompts.capabilities.can_clone:
        return report_note(f"{model} is here. It speaks only saved voices, which `offhook voices list` shows.")
    voice = prompts.resolve_voice(voice)
    check_mapped_voices(mapped_voices, lambda name: prompts.resolve_voice(Voice(name)))
    if is_random:
        return report_note(f"{model} makes noise, for timing. For speech, leave --model out.")
    return report_ok(f"{model} is here, and speaks {voice.language} as {voice.name}.")


def _check_recognition_models(name: str) -> list[Finding]:
    return [_check_recognition_model(model) for model in (name, recognition_models.get_checking_model(name)) if model]


def _check_recognition_model(name: str) -> Finding:
    if name in recognition_models.RANDOM_MODELS:
        return report_note(f"{name} outputs random words, for timing. For transcripts, leave --stt out.")
    is_parakeet = recognition_models.is_parakeet(name)
    if finding := _check_download(name, name, PARAKEET_FILES if is_parakeet else WHISPER_FILES):
        return finding
    (ParakeetCheckpoint if is_parakeet else WhisperCheckpoint)(name)
    return report_ok(f"{name} is here.")


def _check_download(name: str, source: str, files: Sequence[str]) -> Finding | None:
    """Report the size of the `files` of `source` that are not cached, if any. Raise if their download would fail."""
    if Path(source).is_dir():
        return None
    try:
        missing = [file for file in files if not isinstance(try_to_load_from_cache(source, file), str)]
        urls = [hf_hub_url(source, file) for file in missing]
        size = sum(get_hf_file_metadata(url, timeout=network.TIMEOUT_S).size or 0 for url in urls)
    except HFValidationError as error:
        raise OffhookError(f"{name} is neither a directory nor a hub id. Check the path.") from error
    except HfHubHTTPError as error:
        cause = f"{name} is not here, and the hub answers HTTP {error.response.status_code} for it."
        raise OffhookError(f"{cause} Check the name, and set HF_TOKEN if it is private.") from error
    except Exception as error:  # huggingface_hub does not wrap its HTTP library's errors.
        cause = f"{name} is not here, and the hub cannot be reached ({type(error).__name__})."
        raise OffhookError(
            f"{cause} Allow network access to it, or copy the model into {constants.HF_HUB_CACHE}."
        ) from error
    if not missing:
        return None
    cache = Path(constants.HF_HUB_CACHE)
    download = f"{name} is a download of {size / 1e6:,.0f} MB"
    if not can_write_in(cache):
        raise OffhookError(f"{download}, and {cache} cannot be written. Set HF_HOME to a writable directory.")
    if shutil.disk_usage(find_existing_ancestor(cache)).free < size:
        raise OffhookError(f"{download}, and {cache} has too little free space. Free some, or set HF_HOME.")
    return report_note(f"{download}, which the first start will make.")
