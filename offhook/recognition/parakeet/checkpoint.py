"""A Parakeet TDT checkpoint's files, dimensions and vocabulary."""

import json
from dataclasses import fields

from tokenizers import Tokenizer

from offhook.errors import OffhookError
from offhook.hub import fetch_model
from offhook.recognition.parakeet.config import DURATION_COUNT, SUBSAMPLING_FACTOR, Config
from offhook.recognition.parakeet.vocabulary import Vocabulary

PARAKEET_FILES = ("config.json", "tokenizer.json", "model.safetensors")
# The network implements only these values of the architecture's options.
_REQUIRED_VALUES = {
    "durations": list(range(DURATION_COUNT)),
    "attention_bias": False,
    "convolution_bias": False,
    "scale_input": False,
    "subsampling_factor": SUBSAMPLING_FACTOR,
}


class ParakeetCheckpoint:
    def __init__(self, name: str) -> None:
        directory = fetch_model(name, PARAKEET_FILES)
        self.weights_path = directory / "model.safetensors"
        try:
            values = json.loads((directory / "config.json").read_text())
            values |= values["encoder_config"]
            for key, expected in _REQUIRED_VALUES.items():
                if values.get(key) != expected:
                    raise ValueError(f"{key} must be {expected}; found {values.get(key)}")
            self.config = Config(**{field.name: values[field.name] for field in fields(Config)})
            self.vocabulary = Vocabulary(Tokenizer.from_file(str(directory / "tokenizer.json")), self.config.vocab_size)
        except Exception as error:  # The tokenizer raises nothing narrower.
            raise OffhookError(f"{name} is not a supported Parakeet TDT model: {error}") from error
