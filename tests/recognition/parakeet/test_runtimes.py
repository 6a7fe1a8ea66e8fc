"""Both runtimes, on a tiny random checkpoint that transformers writes and also runs as the reference."""

import json
import shutil
from itertools import islice, product

import numpy as np
import pytest
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers.audio_utils import mel_filter_bank

from offhook.codecs import mulaw
from offhook.cuda_graphs import capture_eager
from offhook.errors import OffhookError
from offhook.loadtest.calls.utterances import SCRIPT_DIRECTORY, read_recordings
from offhook.recognition.parakeet import cpu, gpu
from offhook.recognition.parakeet.checkpoint import ParakeetCheckpoint
from offhook.recognition.parakeet.cpu import CpuParakeet
from offhook.recognition.parakeet.export import export_checkpoint
from offhook.recognition.parakeet.model import prepare_audio
from offhook.recognition.parakeet.network import Encoder
from offhook.recognition.parakeet.search import MAX_TOKENS_PER_FRAME
from offhook.recognition.parakeet.vocabulary import MAX_HINT_TOKENS
from offhook.recognition.recognizer import RecognitionRequest
from offhook.recognition.torch_loader import TorchLoader
from offhook.recognition.weights import create_checkpoint_reader
from tests.support.fake_cuda_graph import capture_fake_graph

LATIN_WORDS = [*islice(map("".join, product("abcde", repeat=2)), 12), "né", "öl", "añ"]
WORDS = ["<unk>", "<|predict_lang|>", *LATIN_WORDS, "да", "не", "он", "мы", "να", "το"]
BLANK = len(WORDS)


@pytest.fixture(scope="module")
@torch.no_grad()
def reference():
    torch.manual_seed(0)
    encoder_config = {
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "num_mel_bins": 128,
        "subsampling_conv_channels": 4,
        "attention_bias": False,
        "convolution_bias": False,
        "scale_input": False,
    }
    config = transformers.ParakeetTDTConfig(
        encoder_config=encoder_config, vocab_size=BLANK + 1, blank_token_id=BLANK, decoder_hidden_size=24
    )
    model = transformers.ParakeetForTDT(config).eval()
    # The default initialization leaves the biases and batch norms neutral, and makes every frame alike.
    for name, tensor in model.state_dict().items():
        if tensor.ndim > 1:
            tensor.normal_(0, 1.5 / tensor[0].numel() ** 0.5)
        elif name.endswith(("weight", "running_var")):
            tensor.uniform_(0.5, 1.5)
        elif tensor.is_floating_point():
            tensor.normal_(0, 0.1)
    model.joint.head.bias[:2] = -100  # The reference does not mask control tokens.
    model.joint.head.bias[BLANK] += 1
    model.joint.head.bias[BLANK + 1] = -100  # Nor does it limit the number of consecutive durations of zero.
    return model


@pytest.fixture(scope="module")
def checkpoint_directory(reference, tmp_path_factory):
    directory = tmp_path_factory.mktemp("checkpoint")
    reference.save_pretrained(directory)
    tokenizer = Tokenizer(models.WordLevel({word: token for token, word in enumerate(WORDS)}, unk_token="<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.save(str(directory / "tokenizer.json"))
    return directory


@pytest.fixture(scope="module")
def recordings():
    return [mulaw.encode(pcm) for pcm in read_recordings(SCRIPT_DIRECTORY)]


@pytest.fixture(scope="module")
def torch_model(checkpoint_directory):
    return load_torch_model(checkpoint_directory)


@pytest.fixture(scope="module")
def onnx_model(checkpoint_directory):
    checkpoint = ParakeetCheckpoint(str(checkpoint_directory))
    export_checkpoint(checkpoint, checkpoint_directory / "onnx")
    return CpuParakeet(checkpoint.vocabulary, checkpoint_directory / "onnx")


@pytest.fixture(params=["torch_model", "onnx_model"])
def model(request):
    return request.getfixturevalue(request.param)


def load_torch_model(directory, capture=capture_eager):
    loader = TorchLoader(graphs=False)
    loader.capture = capture
    return loader.load_parakeet(str(directory))


def compute_reference_features(audio):
    """transformers' own extractor needs librosa, so this follows it with `torch.stft`."""
    audio = torch.tensor(np.append(audio[0], audio[1:] - 0.97 * audio[:-1]))
    window = torch.hann_window(400, periodic=False)
    powers = torch.stft(audio, 512, 160, 400, window, pad_mode="constant", return_complex=True).abs().square()
    filters = torch.tensor(mel_filter_bank(257, 128, 0, 8000, 16000, norm="slaney", mel_scale="slaney")).float()
    levels = (powers.T[:-1] @ filters + 2**-24).log()
    return ((levels - levels.mean(0)) / (levels.std(0) + 1e-5))[None]


def recognize_words(model, audio, language="en", hints=()):
    return model.recognize([RecognitionRequest(audio, language, hints)])[0].text.split()


@torch.no_grad()
def test_encoders_match_transformers(reference, checkpoint_directory, onnx_model, recordings):
    checkpoint = ParakeetCheckpoint(str(checkpoint_directory))
    read = create_checkpoint_reader(checkpoint.weights_path, torch.device("cpu"), torch.float32)
    for recording in recordings[:2]:
        audio = prepare_audio(RecognitionRequest(recording, "en"))
        expected = reference.get_audio_features(compute_reference_features(audio)).pooler_output
        hop_counts = np.array([len(audio) // 160])

        padded = torch.tensor(np.pad(audio, (0, 3200), constant_values=0.5))[None]
        frames, frame_counts = Encoder(checkpoint.config, read)(padded, torch.tensor(hop_counts))
        torch.testing.assert_close(frames[:, :frame_counts], expected, atol=2e-3, rtol=0)

        quantized, _ = onnx_model._encoder.run(None, {"audio": audio[None], "hop_counts": hop_counts})
        assert (torch.tensor(quantized) - expected).norm() < 0.1 * expected.norm()


def test_each_row_of_a_batch_matches_transformers(reference, torch_model, recordings, monkeypatch):
    monkeypatch.setitem(torch_model.vocabulary.language_masks, "any", np.zeros(BLANK, np.float32))
    long_recording = b"".join(recordings[:5])  # Its bucket holds fewer rows than the batch has.
    batch = [RecognitionRequest(audio, "any") for audio in (*recordings, long_recording)]
    hypotheses = torch_model.recognize(batch)
    for row in (0, 4, -1):
        features = compute_reference_features(prepare_audio(batch[row]))
        output = reference.generate(input_features=features, decoder_start_token_id=BLANK, max_new_tokens=400)
        expected = [WORDS[token] for token in output.sequences[0] if token != BLANK]
        assert hypotheses[row].text.split() == expected and len(set(expected)) > 2


def test_onnx_search_follows_the_torch_search(torch_model, onnx_model, recordings):
    """Quantization can change a close decision, after which the searches diverge."""
    clips = [recording[2000:6000] for recording in recordings]
    matches = [recognize_words(onnx_model, clip)[:2] == recognize_words(torch_model, clip)[:2] != [] for clip in clips]
    assert sum(matches) > len(clips) / 2


def test_replayed_steps_match_eager_steps(checkpoint_directory, torch_model, recordings, monkeypatch):
    monkeypatch.setattr(gpu, "STEPS_PER_REPLAY", 2)
    monkeypatch.setattr(gpu, "BUCKETS", [(1, 48), (4, 48)])
    replayed = load_torch_model(checkpoint_directory, capture_fake_graph)
    requests = [RecognitionRequest(audio[:24000], "de", ("ab ac",)) for audio in recordings]
    for batch in (requests[:3], requests[3:4], requests[4:6]):
        assert replayed.recognize(batch) == torch_model.recognize(batch)


def test_language_restricts_the_script(model, recordings):
    audio = b"".join(recordings[:3])
    english, german, russian = ("".join(recognize_words(model, audio, language)) for language in ("en", "de", "ru"))
    assert english.isascii() and english
    assert not set(german) & set("даненмыνατο")
    assert set(russian) & set("даненмы") and not set(russian) & set("éöñνατο")


def test_hints_make_their_phrase_more_frequent(model, recordings):
    audio = b"".join(recordings[:4])
    hints = ("bd cb ae", "", "aa " * MAX_HINT_TOKENS + "aa")  # The last is too long, and is skipped.
    assert "bd cb ae" not in " ".join(recognize_words(model, audio))
    assert "bd cb ae" in " ".join(recognize_words(model, audio, hints=hints))


@pytest.mark.parametrize("sample_count", [1, 31 * mulaw.SAMPLE_RATE])
def test_extreme_lengths_give_a_finite_score(onnx_model, sample_count):
    [hypothesis] = onnx_model.recognize([RecognitionRequest(mulaw.SILENCE * sample_count, "en")])
    assert np.isfinite(hypothesis.log_probability)


def test_abort_stops_only_the_running_batch(onnx_model, recordings, monkeypatch, capfd):
    expected = recognize_words(onnx_model, recordings[0])
    with monkeypatch.context() as patch:
        patch.setattr(cpu, "prepare_audio", lambda request: onnx_model.abort_batch() or prepare_audio(request))
        with pytest.raises(Exception, match="terminate flag"):
            recognize_words(onnx_model, recordings[0])
    assert recognize_words(onnx_model, recordings[0]) == expected
    assert not capfd.readouterr().err


def test_durations_of_zero_are_limited_per_frame(checkpoint_directory):
    model = load_torch_model(checkpoint_directory)
    model._decoder._head_bias[BLANK : BLANK + 2] = torch.tensor([-100, 100])
    two_frames = mulaw.SILENCE * 1280
    assert len(recognize_words(model, two_frames)) == 2 * MAX_TOKENS_PER_FRAME


def test_unsupported_architecture_is_rejected(checkpoint_directory, tmp_path):
    shutil.copytree(checkpoint_directory, tmp_path, dirs_exist_ok=True)
    config = json.loads((tmp_path / "config.json").read_text())
    config["encoder_config"]["attention_bias"] = True
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(OffhookError, match="attention_bias must be False; found True"):
        ParakeetCheckpoint(str(tmp_path))
