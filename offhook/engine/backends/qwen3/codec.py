"""The Codec decodes frames of codes to audio. It is causal and stateful, so no frame is decoded twice."""

import torch
import torch.nn.functional as F
from torch import Tensor

from offhook.engine.backends.qwen3.checkpoint import Weights
from offhook.engine.backends.qwen3.config import CODES_PER_FRAME, CodecConfig, Config
from offhook.engine.backends.qwen3.transformer import Transformer
from offhook.engine.backends.qwen3.upsampler import ConvolutionLoader, Upsampler
from offhook.kernels.history import Streams
from offhook.kernels.sets import Kernels

CHUNK_FRAMES = (1, 2, 4)


class Codec:
    def __init__(self, weights: Weights, config: Config, slots: int) -> None:
        sizes = config.codec
        width = config.codec_transformer.hidden_size
        loader = ConvolutionLoader(slots)
        self._tables = weights.cast(_load_codebooks(weights / "quantizer", sizes))
        self._groups = torch.arange(CODES_PER_FRAME, device=weights.device)
        self._first = loader.load(weights / "pre_conv", sizes.codebook_dim, sizes.latent_dim, tap_count=3)
        self._input_projection = (weights / "pre_transformer.input_proj").load_linear(width, sizes.latent_dim)
        self._transformer = Transformer(
            weights / "pre_transformer",
            config.codec_transformer,
            slots,
            # A chunk's last frame must not overwrite a key that is within its first frame's window.
            capacity=sizes.sliding_window + max(CHUNK_FRAMES) - 1,
            window=sizes.sliding_window,
        )
        self._output_projection = (weights / "pre_transformer.output_proj").load_linear(sizes.latent_dim, width)
        self._upsampler = Upsampler(weights, sizes, loader)
        self._histories = loader.histories

    def get_state(self, slot: int) -> list[Tensor]:
        """Return views of all the streaming state in `slot`."""
        return [self._transformer.cache[:, slot], *(history[slot] for history in self._histories)]

    def __call__(self, kernels: Kernels, codes: Tensor, streams: Streams, starts: Tensor) -> Tensor:
        """Decode `codes` [batch, frames, 16], whose first frame indices are `starts`, to [batch, samples]."""
        x = kernels.convolution(self._tables[self._groups, codes].sum(2), self._first, streams, None).activated
        x = self._transformer(kernels, F.linear(x, *self._input_projection), streams.slots, starts)
        x = F.linear(self._transformer.apply_final_norm(x), *self._output_projection)
        return self._upsampler(kernels, x, streams).flatten(1).float().clamp(-1, 1)


def _load_codebooks(weights: Weights, sizes: CodecConfig) -> Tensor:
    """Return [16, codes, channels], with each quantizer's output projection applied."""
    tables = []
    rank = sizes.codebook_dim // 2
    for quantizer, count in ((weights / "rvq_first", 1), (weights / "rvq_rest", CODES_PER_FRAME - 1)):
        projection = quantizer("output_proj.weight", sizes.codebook_dim, rank, 1)[:, :, 0]
        for index in range(count):
            book = quantizer / "vq.layers" / index / "_codebook"
            usage = book("cluster_usage", sizes.codebook_size).clamp(min=1e-5)
            tables.append(F.linear(book("embedding_sum", sizes.codebook_size, rank) / usage[:, None], projection))
    return torch.stack(tables)
