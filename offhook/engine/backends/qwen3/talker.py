"""The Talker takes text and earlier frames, and samples the first code of the next frame."""

import torch
import torch.nn.functional as F
from torch import Tensor

from offhook.engine.backends.qwen3.checkpoint import Weights
from offhook.engine.backends.qwen3.config import MAX_POSITIONS, Config
from offhook.engine.backends.qwen3.transformer import Transformer
from offhook.kernels.sets import Kernels

MIN_FRAMES = 2  # The stop code is masked until this many frames have been sampled.


class Talker:
    def __init__(self, weights: Weights, config: Config, slots: int) -> None:
        vocabulary = config.vocabulary
        width = config.talker.hidden_size
        codes = vocabulary.vocab_size
        text_width = vocabulary.text_hidden_size
        self._sampling = config.sampling
        self._text_table = weights.load("model.text_embedding.weight", vocabulary.text_vocab_size, text_width)
        self._text_in = (weights / "text_projection.linear_fc1").load_linear(text_width, text_width)
        self._text_out = (weights / "text_projection.linear_fc2").load_linear(width, text_width)
        # The checkpoint's rows are followed by one row of zeros, and then by each slot's rows.
        checkpoint_rows = weights.load("model.codec_embedding.weight", codes, width)
        self.codec_table = torch.cat([checkpoint_rows, weights.zeros(1 + slots * config.rows_per_slot, width)])
        self.transformer = Transformer(weights / "model", config.talker, slots, MAX_POSITIONS)
        self._head = weights.load("codec_head.weight", codes, width)

        self._sampled_codes = weights.zeros(slots, codes, dtype=torch.bool)
        self._logit_masks = weights.zeros(MAX_POSITIONS, codes, dtype=torch.float32)  # Added to the logits, by frame.
        self._logit_masks[:, config.codec.codebook_size :] = -torch.inf
        self._logit_masks[MIN_FRAMES:, vocabulary.codec_eos_token_id] = 0

    def forward(self, kernels: Kernels, text_ids: Tensor, codec_ids: Tensor, slots: Tensor, starts: Tensor) -> Tensor:
        """Return the hidden states of new positions. `text_ids` and `codec_ids` are [batch, new]."""
        text = F.silu(F.linear(F.embedding(text_ids, self._text_table), *self._text_in))
        x = F.linear(text, *self._text_out) + F.embedding(codec_ids, self.codec_table)
        return self.transformer.apply_final_norm(self.transformer(kernels, x, slots, starts))

    def sample_code(
        self, kernels: Kernels, hidden: Tensor, sampling_inputs: Tensor, slots: Tensor, frames: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return each row's code, and its logits before the repetition penalty and the masks."""
        logits = F.linear(hidden, self._head).float()
        sampled_codes = self._sampled_codes[slots] & (frames > 0)[:, None]
        penalty = self._sampling.repetition_penalty
        penalized = torch.where(sampled_codes, torch.where(logits < 0, logits * penalty, logits / penalty), logits)
        code, _ = kernels.sample(
            penalized + self._logit_masks[frames], sampling_inputs, self._sampling.top_k, self.codec_table
        )
        self._sampled_codes[slots] = sampled_codes.scatter_(1, code[:, None], True)
        return code, logits
