"""Builds tiny random checkpoints with the official package, and records what it makes of them.

    PYTHONPATH=.venv/official python official.py OUT

Widths and depths are small. Vocabularies, token ids and the frame's size are the real ones.
"""

import base64
import json
import shutil
import sys
import wave
import zlib
from functools import partial
from importlib.metadata import distribution
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import torch
from safetensors.torch import save_file
from transformers import AutoFeatureExtractor, AutoProcessor, AutoTokenizer, MimiModel  # noqa: F401
from transformers.audio_utils import mel_filter_bank


def compute_mel_filters(*, sr, n_fft, n_mels, fmin, fmax):
    return mel_filter_bank(n_fft // 2 + 1, n_mels, fmin, fmax, sr, "slaney", "slaney").T


# Of these heavy imports, 24 kHz audio needs only the mel filters. Transformers must not see the mocks.
for name in ("librosa", "librosa.filters", "soundfile", "qwen_tts.core.tokenizer_25hz.vq.speech_vq"):
    sys.modules[name] = MagicMock(__spec__=None, mel=compute_mel_filters)

from qwen_tts import Qwen3TTSModel  # noqa: E402
from qwen_tts.core import Qwen3TTSTokenizerV2Config, Qwen3TTSTokenizerV2Model  # noqa: E402
from qwen_tts.core.models import Qwen3TTSConfig, Qwen3TTSForConditionalGeneration, Qwen3TTSProcessor  # noqa: E402

FRAMES = 8  # Unless a case says otherwise. Each costs both sides sixteen steps.
STOP_CODE = 2150
CONTROL_TOKENS = {
    151643: "<|endoftext|>",
    151644: "<|im_start|>",
    151645: "<|im_end|>",
    151671: "<tts_pad>",
    151672: "<tts_text_bos>",
    151673: "<tts_text_eod>",
}
CASES = [
    # Continues past its text, wraps the Codec's cache, and reaches the largest chunks.
    {"text": "Hello, I'm calling about order 42.", "speaker": "Ryan", "language": "English", "frames": 20},
    {"text": "My iPhone's PayPal cafe\u0301 won't open. Why not?", "speaker": "Ryan", "language": "Auto"},
    {"text": "您好，订单已发货。", "speaker": "Eric", "language": "Chinese"},
    {"text": "One moment, please.", "speaker": "Eric", "language": "English", "instruct": "Be calm."},
    # Its prompt is longer than one prefill step.
    {"text": "Fine, thanks. " * 14 + "Bye.", "speaker": "Ryan", "language": "English", "instruct": "Slow. " * 30},
]
DESIGN_CASES = [
    {"text": "Hello, how can I help?", "language": "English", "instruct": "A deep, slow voice."},
]
RECORDINGS = {"short.wav": 2.6, "long.wav": 11.0}  # Seconds. Mimi's attention has a window of 10 s.
BASE_CASES = [
    {"text": "您好，订单已发货。", "language": "Auto", "recording": "long.wav"},
    # The streaming layout pairs text with reference frames. The longest is: the frames, the text, the transcript.
    {"text": "One moment, please.", "language": "English", "recording": "long.wav", "ref_text": "Good day to you."},
    {"text": "Fine, thanks. " * 9 + "Bye.", "language": "Chinese", "recording": "short.wav", "ref_text": "Good day."},
    {
        "text": "One moment, please.",
        "language": "English",
        "recording": "short.wav",
        "ref_text": "So, so. " * 11 + "No.",
        "frames": 14,
    },
]


def write_json(path, value):
    path.write_text(json.dumps(value))


def write_tokenizer(directory):
    """Rebuild the real vocab.json and merges.txt from the ranks in qwen-agent."""
    lines = distribution("qwen-agent").locate_file("qwen_agent/utils/qwen.tiktoken").read_bytes().splitlines()
    rank = {base64.b64decode(token): int(number) for token, number in map(bytes.split, lines)}
    visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
    glyphs = {byte: chr(256 + index) for index, byte in enumerate(sorted(set(range(256)) - set(visible)))}

    def encode_token(token):
        return token.decode("latin-1").translate(glyphs)

    merges = []
    for token in sorted(rank, key=rank.get)[256:]:
        parts = [bytes([byte]) for byte in token]
        while len(parts) > 2:  # The last two pieces that BPE leaves are this token's merge.
            best = min(range(len(parts) - 1), key=lambda at: rank.get(parts[at] + parts[at + 1], len(rank)))
            parts[best : best + 2] = [parts[best] + parts[best + 1]]
        merges.append(f"{encode_token(parts[0])} {encode_token(parts[1])}\n")
    (directory / "merges.txt").write_bytes("".join(merges).encode())
    write_json(directory / "vocab.json", {encode_token(token): number for token, number in rank.items()})
    added = {id_: {"content": CONTROL_TOKENS.get(id_, f"<|{id_}|>"), "special": True} for id_ in range(151643, 151676)}
    write_json(
        directory / "tokenizer_config.json", {"tokenizer_class": "Qwen2Tokenizer", "added_tokens_decoder": added}
    )


def build_model_config(kind, size):
    # As in the real models, heads * head_dim is not the width, and only the 0.6B's two widths are equal.
    block = {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 32, "num_code_groups": 16}
    block |= {"rope_theta": 1_000_000, "rms_norm_eps": 1e-6}
    predictor = {"hidden_size": 64 if size == "0b6" else 48, "intermediate_size": 96, "num_hidden_layers": 2}
    talker = {
        **block,
        "hidden_size": 64, "intermediate_size": 160, "num_hidden_layers": 3,
        "vocab_size": 3072, "text_vocab_size": 151936, "text_hidden_size": 24,
        "codec_pad_id": 2148, "codec_bos_id": 2149, "codec_eos_token_id": STOP_CODE, "codec_think_id": 2154,
        "codec_nothink_id": 2155, "codec_think_bos_id": 2156, "codec_think_eos_id": 2157,
        "rope_scaling": {"rope_type": "default", "interleaved": True, "mrope_section": [6, 5, 5]},
        "code_predictor_config": {**block, **predictor, "vocab_size": 2048},
        "codec_language_id": {"english": 2050, "chinese": 2055, "sichuan_dialect": 2062},
        "spk_id": {"ryan": 3061, "eric": 2875} if kind == "custom_voice" else {},
        "spk_is_dialect": {"ryan": False, "eric": "sichuan_dialect"} if kind == "custom_voice" else {},
    }  # fmt: skip
    return {
        "model_type": "qwen3_tts", "tts_model_type": kind, "tts_model_size": size,
        "tokenizer_type": "qwen3_tts_tokenizer_12hz", "talker_config": talker,
        "speaker_encoder_config": {"enc_dim": 64, "enc_channels": [16, 16, 16, 16, 48]},
        "im_start_token_id": 151644, "im_end_token_id": 151645, "assistant_token_id": 77091,
        "tts_pad_token_id": 151671, "tts_bos_token_id": 151672, "tts_eos_token_id": 151673,
    }  # fmt: skip


CODEC_CONFIG = {
    "model_type": "qwen3_tts_tokenizer_12hz", "output_sample_rate": 24000, "decode_upsample_rate": 1920,
    "decoder_config": {
        "codebook_dim": 32, "codebook_size": 2048, "num_quantizers": 16, "latent_dim": 40, "decoder_dim": 96,
        "hidden_size": 24, "intermediate_size": 56, "num_hidden_layers": 2, "num_attention_heads": 4,
        "num_key_value_heads": 4, "head_dim": 8, "rope_theta": 10000, "rms_norm_eps": 1e-5,
        "upsample_rates": [8, 5, 4, 3], "upsampling_ratios": [2, 2],
        "sliding_window": 6,  # Small, so that a few frames cross it.
    },
    "encoder_config": {
        "hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2,
        "num_key_value_heads": 2, "head_dim": 16, "num_filters": 4, "upsample_groups": 32, "codebook_dim": 16,
        "vector_quantization_hidden_dimension": 16, "num_quantizers": 16,
    },
}  # fmt: skip


def generate_weights(model, stop_gain):
    """Randomize every tensor, because the default zeros and ones would hide errors."""
    owners = dict(model.named_modules())
    weights = {}
    for name, tensor in model.state_dict().items():
        noise = torch.randn(tensor.shape, generator=torch.Generator().manual_seed(zlib.crc32(name.encode())))
        parent, _, leaf = name.rpartition(".")
        if leaf == "cluster_usage":
            value = (0.3 * noise).exp()
        elif "embed" in name or leaf in ("alpha", "beta"):
            value = noise * (1.0 if "text_embedding" in name else 0.3)
        elif leaf in ("scale", "gamma"):
            value = 0.5 + 0.1 * noise
        elif leaf == "bias":
            value = 0.05 * noise
        elif tensor.ndim == 1:
            value = 1 + 0.2 * noise
        elif isinstance(owners[parent], torch.nn.ConvTranspose1d):
            value = noise / (tensor.shape[0] * tensor.shape[2] / owners[parent].stride[0]) ** 0.5
        else:
            value = noise / tensor[0].numel() ** 0.5
        if name.endswith("conv2.conv.weight"):
            value *= 0.3  # Twelve consecutive residual units would overflow.
        if name.startswith("decoder.decoder.6."):
            value *= 0.05  # Avoids the final clamp.
        if name == "talker.codec_head.weight":
            value[STOP_CODE] *= stop_gain
        weights[name] = value
    return weights


def build_checkpoint(directory, kind, size, stop_gain):
    for target, config, config_class, model_class in (
        (directory, build_model_config(kind, size), Qwen3TTSConfig, Qwen3TTSForConditionalGeneration),
        (directory / "speech_tokenizer", CODEC_CONFIG, Qwen3TTSTokenizerV2Config, Qwen3TTSTokenizerV2Model),
    ):
        target.mkdir(parents=True, exist_ok=True)
        write_json(target / "config.json", config)
        weights = generate_weights(model_class(config_class.from_pretrained(target)), stop_gain)
        save_file(weights, target / "model.safetensors", metadata={"format": "pt"})
    features = {"feature_extractor_type": "EncodecFeatureExtractor", "feature_size": 1, "sampling_rate": 24000}
    write_json(directory / "speech_tokenizer/preprocessor_config.json", features)
    write_json(
        directory / "generation_config.json", {"do_sample": True, "temperature": 0.9, "repetition_penalty": 1.05}
    )


def write_recording(path, seconds):
    """Write a chirp in modulated noise, so that no two frames are equal."""
    time = np.arange(round(seconds * 24000)) / 24000
    noise = np.random.default_rng(len(time)).normal(size=len(time))
    pcm = 0.3 * np.sin(900 * time * (1 + time)) + 0.1 * noise * np.sin(5 * time)
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, 24000, 0, "NONE", ""))
        file.writeframes((pcm * 32768).astype(np.int16).tobytes())


def clone_and_speak(tts, directory, *, recording, **case):
    with wave.open(str(directory / recording)) as file:
        pcm = np.frombuffer(file.readframes(-1), np.int16) / 32768
    if "ref_text" in case:
        pcm = np.pad(pcm, (0, 12000))  # The engine ends an in-context reference with 0.5 s of silence.
    return tts.generate_voice_clone(**case, ref_audio=(pcm, 24000), x_vector_only_mode="ref_text" not in case)


def save_reference_outputs(directory, kind, cases, processor):
    model = Qwen3TTSForConditionalGeneration.from_pretrained(
        str(directory), dtype=torch.float32, attn_implementation="sdpa"
    )
    tts = Qwen3TTSModel(model, processor, model.generate_config)
    codes = []
    tensors = {}
    tts.model.speech_tokenizer.model.decoder.register_forward_pre_hook(lambda _, args: codes.append(args[0][0].T))
    speak = {
        "custom_voice": tts.generate_custom_voice,
        "voice_design": tts.generate_voice_design,
        "base": partial(clone_and_speak, tts, directory),
    }[kind]
    cases = [{"frames": FRAMES} | case | {"non_streaming_mode": whole} for case in cases for whole in (True, False)]
    for index, case in enumerate(cases):
        request = case | {"do_sample": False, "subtalker_dosample": False}
        request["max_new_tokens"] = request.pop("frames") + 1
        [pcm], _ = speak(**request)
        frames = len(pcm) // 1920  # A recording's frames are decoded first, and can leave a sample behind.
        tensors[f"{index}.codes"] = codes[-1][-frames:].contiguous()
        tensors[f"{index}.wave"] = torch.from_numpy(pcm[-frames * 1920 :])
    save_file(tensors, directory / "reference.safetensors")
    write_json(directory / "reference.json", cases)


if __name__ == "__main__":
    torch.set_num_threads(1)
    (tokenizer := Path(sys.argv[1], "tokenizer")).mkdir(parents=True)
    write_tokenizer(tokenizer)
    # From a local directory, the package would substitute Mistral's split pattern for Qwen's.
    processor = Qwen3TTSProcessor(AutoTokenizer.from_pretrained(tokenizer, fix_mistral_regex=False))
    for name, kind, size, stop_gain, cases in (
        ("1b7", "custom_voice", "1b7", 0.0, CASES),  # It never stops, and the 0.6B soon does.
        ("0b6", "custom_voice", "0b6", 3.0, CASES[1:4]),
        ("base", "base", "1b7", 0.0, BASE_CASES),
        ("design", "voice_design", "1b7", 0.0, DESIGN_CASES),
    ):
        directory = shutil.copytree(tokenizer, Path(sys.argv[1], name))
        build_checkpoint(directory, kind, size, stop_gain)
        for recording, seconds in RECORDINGS.items() if kind == "base" else ():
            write_recording(directory / recording, seconds)
        save_reference_outputs(directory, kind, cases, processor)
