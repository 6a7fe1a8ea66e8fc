"""Encodes reference audio for a Base model's prompt, with transformers' ECAPA-TDNN and Mimi.

Both run in fp32 on the CPU. They therefore use no GPU time, and every node computes the same clone.
"""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor
from transformers import MimiConfig
from transformers.audio_utils import mel_filter_bank
from transformers.models.mimi.modeling_mimi import (
    MimiConv1d,
    MimiEncoder,
    MimiSplitResidualVectorQuantizer,
    MimiTransformerModel,
)
from transformers.models.qwen2_5_omni.configuration_qwen2_5_omni import Qwen2_5OmniDiTConfig
from transformers.models.qwen2_5_omni.modeling_qwen2_5_omni import ECAPA_TimeDelayNet

from offhook.engine.backends.qwen3.checkpoint import Weights
from offhook.engine.backends.qwen3.config import CODES_PER_FRAME, MAX_REFERENCE_FRAMES, EncoderConfigs
from offhook.synthesis import Pcm
from offhook.voices import REFERENCE_RATE

FFT_SIZE = 1024
HOP = 256
MELS = 128
_SPEAKER_DEFAULTS: dict[str, Any] = {
    "mel_dim": MELS, "enc_dim": 1024, "enc_channels": [512, 512, 512, 512, 1536], "enc_kernel_sizes": [5, 3, 3, 3, 1],
    "enc_dilations": [1, 2, 3, 4, 1], "enc_attention_channels": 128, "enc_res2net_scale": 8, "enc_se_channels": 128,
}  # fmt: skip
# The official package attends to the whole reference, whereas later releases of transformers limit it to 10 s.
_MIMI_OVERRIDES: dict[str, Any] = {
    "sliding_window": 2 * MAX_REFERENCE_FRAMES,
    "num_quantizers": CODES_PER_FRAME,
    "attn_implementation": "sdpa",  # Only a `PreTrainedModel` sets a default, and the causal mask depends on it.
}


class _MimiTokenizer(torch.nn.Module):
    """Mimi's encoder and quantizer, with attributes named as in the checkpoint.

    `MimiModel` also allocates a decoder, and its parameter names differ between releases of transformers.
    """

    def __init__(self, config: MimiConfig) -> None:
        super().__init__()
        width = config.hidden_size
        stride = int(config.encodec_frame_rate / config.frame_rate)
        self.encoder = MimiEncoder(config)
        self.encoder_transformer = MimiTransformerModel(config)
        self.downsample = MimiConv1d(config, width, width, 2 * stride, stride, bias=False, pad_mode="replicate")
        self.quantizer = MimiSplitResidualVectorQuantizer(config)

    def forward(self, pcm: Tensor) -> Tensor:
        """Encode `pcm`, shaped [batch, 1, samples], as codes shaped [codebooks, batch, frames]."""
        hidden_states = self.encoder_transformer(self.encoder(pcm).mT).last_hidden_state
        return self.quantizer.encode(self.downsample(hidden_states.mT))


class Encoders:
    def __init__(self, weights: Weights, configs: EncoderConfigs) -> None:
        speaker = ECAPA_TimeDelayNet(Qwen2_5OmniDiTConfig(**_SPEAKER_DEFAULTS | configs.speaker))
        mimi = _MimiTokenizer(MimiConfig(**configs.codec | _MIMI_OVERRIDES))
        self._speaker = _load_weights(speaker, weights / "speaker_encoder")
        self._mimi = _load_weights(mimi, weights / "encoder")
        filters = mel_filter_bank(FFT_SIZE // 2 + 1, MELS, 0, REFERENCE_RATE / 2, REFERENCE_RATE, "slaney", "slaney")
        self._mel_filters = torch.from_numpy(filters).float()

    @torch.inference_mode()
    def compute_embedding(self, pcm: Pcm) -> Pcm:
        """Return the speaker embedding of `pcm`, which has the Talker's hidden size."""
        embedding: Pcm = self._speaker(self._compute_log_mel(torch.from_numpy(pcm)[None]))[0].numpy()
        return embedding

    @torch.inference_mode()
    def encode_frames(self, pcm: Pcm) -> NDArray[np.int64]:
        """Return the codes of `pcm`, shaped [frames, 16]."""
        codes = self._mimi(torch.from_numpy(pcm)[None, None])
        return np.ascontiguousarray(codes[:, 0].T)

    def _compute_log_mel(self, pcm: Tensor) -> Tensor:
        padded = F.pad(pcm, [(FFT_SIZE - HOP) // 2] * 2, mode="reflect")
        bins = torch.stft(padded, FFT_SIZE, HOP, window=torch.hann_window(FFT_SIZE), center=False, return_complex=True)
        magnitudes = (torch.view_as_real(bins).square().sum(-1) + 1e-9).sqrt()
        return (magnitudes.mT @ self._mel_filters).clamp(min=1e-5).log()


def _load_weights[M: torch.nn.Module](module: M, weights: Weights) -> M:
    module.load_state_dict({name: weights(name, *tensor.shape) for name, tensor in module.state_dict().items()})
    return module.eval()
