"""The three steps, and the state that passes between them on the device.

A step takes one table of integers, with a column for each request in the batch, as step_inputs.py builds them.
Nothing else changes from one run to the next, so a step can be replayed as a graph.
"""

import torch
from torch import Tensor

from offhook.engine.backends.qwen3.checkpoint import Checkpoint, Weights
from offhook.engine.backends.qwen3.codec import Codec
from offhook.engine.backends.qwen3.config import CODES_PER_FRAME, MAX_POSITIONS
from offhook.engine.backends.qwen3.predictor import Predictor
from offhook.engine.backends.qwen3.talker import Talker
from offhook.kernels.history import Streams
from offhook.kernels.sets import Kernels

MAX_BATCH = 256


class Model:
    def __init__(self, checkpoint: Checkpoint, device: torch.device, dtype: torch.dtype, slots: int) -> None:
        self.config = checkpoint.config
        self.device = device
        self.slots = slots
        self.padding_slot = slots
        """The slot that padding columns read and write."""
        self.max_batch = min(MAX_BATCH, 1 << (slots - 1).bit_length())
        weights = Weights(checkpoint.read_tensor, device, dtype)
        config = checkpoint.config
        self.talker = Talker(weights / "talker", config, slots + 1)
        self._predictor = Predictor(weights / "talker.code_predictor", config, self.talker.codec_table, self.max_batch)
        self.codec = Codec(weights / "decoder", config, slots + 1)

        self.sampling_inputs = weights.zeros(slots + 1, MAX_POSITIONS, CODES_PER_FRAME, 2, dtype=torch.float32)
        self.codes = weights.zeros(slots + 1, MAX_POSITIONS, CODES_PER_FRAME, dtype=torch.int64)
        self._hidden = weights.zeros(slots + 1, config.talker.hidden_size)
        # One logit per frame from each transformer. NaN logits still yield codes, so these carry NaN to the audio.
        self._nan_sentinels = weights.zeros(slots + 1, MAX_POSITIONS, 2, dtype=torch.float32)
        self._rows = torch.arange(self.max_batch, device=device)

    def run_talker(self, kernels: Kernels, table: Tensor) -> list[Tensor]:
        """Append positions and sample a frame's first code. Return the logits."""
        slots, starts, frames, last = table[:4]
        hidden = self.talker.forward(kernels, table[4::2].T, table[5::2].T, slots, starts)
        hidden = hidden[self._rows[: len(slots)], last] if hidden.shape[1] > 1 else hidden[:, 0]
        code, logits = self.talker.sample_code(kernels, hidden, self.sampling_inputs[slots, frames, 0], slots, frames)
        self._hidden[slots] = hidden
        self.codes[slots, frames, 0] = code
        self._nan_sentinels[slots, frames, 0] = logits[:, 0]
        return [logits]

    def run_predictor(self, kernels: Kernels, table: Tensor) -> list[Tensor]:
        """Sample a frame's other 15 codes. Return their logits."""
        slots, frames = table
        first_code = self._clamp_audio_codes(self.codes[slots, frames, 0])
        codes, logits = self._predictor(kernels, self._hidden[slots], first_code, self.sampling_inputs[slots, frames])
        self.codes[slots, frames, 1:] = codes[:, 1:]
        self._nan_sentinels[slots, frames, 1] = logits[-1][:, 0].float()
        rows = self.config.get_slot_row(slots, self.config.vocabulary.frame_id)
        self.talker.codec_table[rows] = self._predictor.embed_for_talker(codes)
        return logits

    def run_codec(self, kernels: Kernels, table: Tensor) -> list[Tensor]:
        """Return a chunk's audio, and a mask of its frames that hold the stop code."""
        slots, chunk_indices, starts = table[:3]
        frames = slots[:, None], table[3:].T
        codes = self.codes[frames].contiguous()
        pcm = self.codec(kernels, self._clamp_audio_codes(codes), Streams(slots, chunk_indices), starts)
        pcm += 0 * self._nan_sentinels[frames].sum((1, 2))[:, None]
        return [pcm, codes[:, :, 0] == self.config.vocabulary.codec_eos_token_id]

    def clear_nan_sentinels(self) -> None:
        """Reset the record of NaN logits. No request may be active."""
        self._nan_sentinels.zero_()

    def embed_reference_frames(self, slot: int, frames: int) -> None:
        """Write the Talker's embeddings of the last `frames` frames in `slot`'s codes."""
        row = self.config.get_slot_row(slot, self.config.vocabulary.embedding_id + 1)
        self.talker.codec_table[row : row + frames] = self._predictor.embed_for_talker(self.codes[slot, -frames:])

    def _clamp_audio_codes(self, codes: Tensor) -> Tensor:
        """The host sees a stop code only with the audio. Until then, it is treated as an audio code."""
        return codes.clamp(max=self.config.codec.codebook_size - 1)
