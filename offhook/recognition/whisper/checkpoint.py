"""A Whisper checkpoint's files, dimensions and vocabulary."""

import json
from dataclasses import fields

from tokenizers import Tokenizer

from offhook.errors import OffhookError
from offhook.hub import fetch_model
from offhook.recognition.reference import WHISPER_FILES
from offhook.recognition.whisper.config import Config
from offhook.recognition.whisper.vocabulary import Vocabulary


class WhisperCheckpoint:
    def __init__(self, name: str) -> None:
        self.directory = fetch_model(name, WHISPER_FILES)
        self.weights_path = self.directory / "model.safetensors"
        try:
            values = json.loads((self.directory / "config.json").read_text())
            self.config = Config(**{field.name: values[field.name] for field in fields(Config) if field.name in values})
            generation_config = json.loads((self.directory / "generation_config.json").read_text())
            tokenizer = Tokenizer.from_file(str(self.directory / "tokenizer.json"))
            self.vocabulary = Vocabulary(tokenizer, generation_config.get("lang_to_id", {}))
        except Exception as error:  # The tokenizer raises nothing narrower.
            raise OffhookError(f"{name} is not a Whisper model: {error}") from error
