"""The decoder stack that the Talker, the Code Predictor and the Codec share."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from offhook.engine.backends.qwen3.checkpoint import Weights
from offhook.engine.backends.qwen3.config import MAX_POSITIONS, TransformerConfig
from offhook.kernels.attention import Attention, build_rope_table
from offhook.kernels.linear import Linear
from offhook.kernels.sets import Kernels


class _Layer(NamedTuple):
    qkv: Linear
    attention: Attention
    output: Linear
    gate_up: Linear
    down: Linear


class Transformer:
    """A layer is five launches: attention, and four linear layers that include the norms, the gate and the residuals.

    With a sliding window it is the Codec's kind, which scales each branch and has no query or key norm.
    """

    def __init__(
        self, weights: Weights, config: TransformerConfig, slots: int, capacity: int, window: int | None = None
    ) -> None:
        self._eps = config.rms_norm_eps
        self._final_gains = weights.load("norm.weight", config.hidden_size)
        self.cache = weights.zeros(
            config.num_hidden_layers, slots, 2, config.num_key_value_heads, capacity, config.head_dim
        )
        rope = build_rope_table(MAX_POSITIONS, config.head_dim, config.rope_theta).to(weights.device)
        self._layers = [
            _load_layer(
                weights / "layers" / index,
                config,
                Attention(cache, rope, None, window or capacity, self._eps),
                is_codec=window is not None,
            )
            for index, cache in enumerate(self.cache)
        ]

    def __call__(self, kernels: Kernels, x: Tensor, slots: Tensor, starts: Tensor) -> Tensor:
        """Run `x` [batch, new positions, width] through the layers in place, without the final norm."""
        rows = x.view(-1, x.shape[2])
        for layer in self._layers:
            attended = kernels.attention(kernels.linear(rows, layer.qkv, None), layer.attention, slots, starts)
            kernels.linear(attended, layer.output, rows)
            kernels.linear(kernels.linear(rows, layer.gate_up, None), layer.down, rows)
        return x

    def apply_final_norm(self, x: Tensor) -> Tensor:
        return F.rms_norm(x, x.shape[-1:], self._final_gains, self._eps)


def _load_layer(weights: Weights, config: TransformerConfig, attention: Attention, *, is_codec: bool) -> _Layer:
    """Fold the norms' gains and the branch scales into the adjacent matrices."""
    width = config.hidden_size
    inner = config.intermediate_size
    q_width = config.num_attention_heads * config.head_dim
    kv_width = config.num_key_value_heads * config.head_dim
    projections = {"q": q_width, "k": kv_width, "v": kv_width}
    qkv = torch.cat([weights(f"self_attn.{name}_proj.weight", size, width) for name, size in projections.items()])
    gate_up = torch.stack([weights(f"mlp.{name}_proj.weight", inner, width) for name in ("gate", "up")], 1)
    output = weights("self_attn.o_proj.weight", width, q_width)
    down = weights("mlp.down_proj.weight", width, inner)
    if is_codec:
        output = output * weights("self_attn_layer_scale.scale", width)[:, None]
        down = down * weights("mlp_layer_scale.scale", width)[:, None]
    else:
        gains = [weights(f"self_attn.{name}_norm.weight", config.head_dim) for name in "qk"]
        attention = attention._replace(norm_gains=torch.stack(gains))
    gate_up = gate_up.flatten(0, 1) * weights("post_attention_layernorm.weight", width)
    return _Layer(
        qkv=Linear(weights.cast(qkv * weights("input_layernorm.weight", width)), config.rms_norm_eps),
        attention=attention,
        output=Linear(weights.cast(output)),
        gate_up=Linear(weights.cast(gate_up), config.rms_norm_eps, is_gated=True),
        down=Linear(weights.cast(down)),
    )
