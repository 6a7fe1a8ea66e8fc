"""A Piper voice, split into three parts so that playback can start before a sentence is fully decoded.

The encoder needs the whole sentence. The flow and the decoder are most of the work, and have small receptive
fields.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from piper_tts import PiperConfig, PiperVoice

from offhook.engine.backends.piper import model_splitter
from offhook.errors import OffhookError
from offhook.synthesis import Pcm

FLOW_CONTEXT_FRAMES = 32  # The flow has sixteen convolutions of five taps.
DECODER_CONTEXT_FRAMES = 12  # More context changes no 16-bit sample by more than one.
MAX_PHONEMES = 220  # Encoding cannot be interrupted, and a few digits expand to many phonemes.

type Frames = NDArray[np.float32]
"""[1, channels, frames]"""


class Latent:
    """One sentence's intermediate state between the encoder and the decoder."""

    def __init__(self, prior: Frames) -> None:
        self.prior = prior
        self.frame_count = prior.shape[-1]
        self.flow_output = prior[:, :, :0]
        """The frames that have been through the flow."""


class Vits:
    def __init__(self, model_file: Path, *, split_in_subprocess: bool = False) -> None:
        self._config = config = PiperConfig.from_dict(json.loads(Path(f"{model_file}.json").read_bytes()))
        self.sample_rate = config.sample_rate
        self.frame_s = config.hop_length / config.sample_rate
        self._speaker = {"sid": np.array([config.default_speaker_id])} if config.num_speakers > 1 else {}

        with TemporaryDirectory(prefix="offhook-") as directory:
            try:
                if split_in_subprocess:
                    command = [sys.executable, "-P", model_splitter.__file__, str(model_file), directory]
                    subprocess.run(command, check=True, capture_output=True)
                else:
                    model_splitter.split_model(model_file, Path(directory))
            except (ValueError, subprocess.CalledProcessError) as error:
                raise OffhookError(f"{model_file.name} is not a VITS model as Piper exports them.") from error
            self._encoder, self._flow, self._decoder = (
                _create_session(Path(directory, name)) for name in model_splitter.PART_FILES
            )
        self._phonemizer = PiperVoice(self._encoder, config)

    def phonemize(self, text: str) -> list[list[int]]:
        """Return the phoneme ids of each sentence, or of each part of one that is too long to encode at once."""
        parts = [part for phonemes in self._phonemizer.phonemize(text) for part in _split_phonemes(phonemes)]
        return [self._phonemizer.phonemes_to_ids(part) for part in parts]

    def encode(self, ids: list[int], *, greedy: bool) -> Latent:
        config = self._config
        noise = not greedy
        scales = np.array([noise * config.noise_scale, config.length_scale, noise * config.noise_w_scale], np.float32)
        inputs = {"input": np.array([ids]), "input_lengths": np.array([len(ids)]), "scales": scales}
        return Latent(self._encoder.run(None, inputs | self._speaker)[0])

    def decode(self, latent: Latent, start: int, end: int) -> Pcm:
        """Return the samples of frames `start` to `end`, equal to those of decoding the whole sentence."""
        first = max(0, start - DECODER_CONTEXT_FRAMES)
        hop = self._config.hop_length
        self._extend_flow(latent, min(end + DECODER_CONTEXT_FRAMES, latent.frame_count))
        pcm: Pcm = self._run_part(self._decoder, latent.flow_output[:, :, first : end + DECODER_CONTEXT_FRAMES]).ravel()
        return pcm[(start - first) * hop : (end - first) * hop]

    def _extend_flow(self, latent: Latent, end: int) -> None:
        if (start := latent.flow_output.shape[-1]) < end:
            end = max(end, 3 * start)  # Each run recomputes its context, so there should be few.
            end = latent.frame_count if end + FLOW_CONTEXT_FRAMES >= latent.frame_count else end
            first = max(0, start - FLOW_CONTEXT_FRAMES)
            window = latent.prior[:, :, first : end + FLOW_CONTEXT_FRAMES]
            flow_output = self._run_part(self._flow, window, np.ones_like(window[:, :1]))
            latent.flow_output = np.concatenate([latent.flow_output, flow_output[:, :, start - first : end - first]], 2)

    def _run_part(self, part: Any, *inputs: Frames) -> Frames:
        names = (value.name for value in part.get_inputs())
        output: Frames = part.run(None, dict(zip(names, inputs, strict=False)) | self._speaker)[0]
        return output


def _split_phonemes(phonemes: list[str]) -> Iterator[list[str]]:
    while phonemes:
        end = len(phonemes)
        if end > MAX_PHONEMES:
            end = next((index for index in range(MAX_PHONEMES, 0, -1) if phonemes[index - 1] == " "), MAX_PHONEMES)
        yield phonemes[:end]
        phonemes = phonemes[end:]


def _create_session(file: Path) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = min(4, max(1, (os.cpu_count() or 1) - 1))  # One core is left for calls.
    options.add_session_config_entry(
        "session.force_spinning_stop", "1"
    )  # Otherwise each part's threads slow the others'.
    return onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
