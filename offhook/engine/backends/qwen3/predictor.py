"""The Code Predictor turns the Talker's state and a frame's first code into the other fifteen."""

import torch
import torch.nn.functional as F
from torch import Tensor

from offhook.engine.backends.qwen3.checkpoint import Weights
from offhook.engine.backends.qwen3.config import CODES_PER_FRAME, Config
from offhook.engine.backends.qwen3.transformer import Transformer
from offhook.kernels.linear import Linear
from offhook.kernels.sets import Kernels


class Predictor:
    """It keeps no state between frames, so its cache is indexed by batch row rather than by slot."""

    def __init__(self, weights: Weights, config: Config, first_table: Tensor, max_batch: int) -> None:
        talker_width = config.talker.hidden_size
        width = config.predictor.hidden_size
        codes = config.codec.codebook_size
        groups = range(CODES_PER_FRAME - 1)
        self._top_k = config.sampling.subtalker_top_k
        self._transformer = Transformer(weights / "model", config.predictor, max_batch, CODES_PER_FRAME)
        gains = weights("model.norm.weight", width)  # The final norm's.
        heads = (weights(f"lm_head.{group}.weight", codes, width) * gains for group in groups)
        self._heads = [Linear(weights.cast(head), config.predictor.rms_norm_eps) for head in heads]
        self._projection = None
        if width != talker_width:
            self._projection = (weights / "small_to_mtp_projection").load_linear(width, talker_width)

        tables = [weights.load(f"model.codec_embedding.{group}.weight", codes, talker_width) for group in groups]
        self._talker_tables = torch.stack([first_table[:codes], *tables])
        # Projected once here, and not at each of the fifteen steps.
        self._tables = self._project(self._talker_tables)
        self._groups = torch.arange(CODES_PER_FRAME, device=weights.device)
        self._rows = torch.arange(max_batch, device=weights.device)
        self._positions = self._groups[:, None].repeat(1, max_batch)

    def __call__(
        self, kernels: Kernels, hidden: Tensor, first_code: Tensor, sampling_inputs: Tensor
    ) -> tuple[Tensor, list[Tensor]]:
        """Return whole frames [batch, 16], and the logits of each step."""
        batch = len(hidden)
        codes = [first_code]
        logits = []
        x = torch.stack([self._project(hidden), F.embedding(first_code, self._tables[0])], 1)
        for group, head in enumerate(self._heads, 1):
            starts = self._positions[group + 1 - x.shape[1], :batch]
            last = self._transformer(kernels, x, self._rows[:batch], starts)[:, -1]
            logits.append(kernels.linear(last, head, None))
            code, embedded = kernels.sample(logits[-1], sampling_inputs[:, group], self._top_k, self._tables[group])
            codes.append(code)
            x = embedded[:, None]
        return torch.stack(codes, 1), logits

    def embed_for_talker(self, frames: Tensor) -> Tensor:
        return self._talker_tables[self._groups, frames].sum(1)

    def _project(self, x: Tensor) -> Tensor:
        return x if self._projection is None else F.linear(x, *self._projection)
