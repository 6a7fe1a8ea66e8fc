"""The CUDA path on a CPU, where it is the same code in float32."""

import json

import pytest
import torch
import transformers

from offhook.codecs import mulaw
from offhook.cuda_graphs import capture_eager
from offhook.errors import OffhookError
from offhook.hub import fetch_model
from offhook.loadtest.calls.utterances import SCRIPT, SCRIPT_DIRECTORY, read_recordings
from offhook.recognition.mel import MODEL_SAMPLE_RATE
from offhook.recognition.recognizer import RecognitionRequest
from offhook.recognition.reference import WHISPER_FILES, normalize_words
from offhook.recognition.torch_loader import TorchLoader
from offhook.recognition.whisper import gpu
from offhook.recognition.whisper.checkpoint import WhisperCheckpoint
from offhook.recognition.whisper.features import LogMel
from offhook.recognition.whisper.greedy import WINDOW_SAMPLES
from offhook.recognition.whisper.recognizer import MAX_TOKENS, Prompt, WhisperRecognizer
from tests.support.fake_cuda_graph import capture_fake_graph
from tests.support.phone_line import generate_non_speech

CPU = torch.device("cpu")
TINY_MODEL = "openai/whisper-tiny"
TOKEN_LIMIT = 12


@pytest.fixture(scope="module")
def requests():
    return [RecognitionRequest(mulaw.encode(pcm), "en") for pcm in read_recordings(SCRIPT_DIRECTORY)]


def load_model(name, capture=capture_eager):
    loader = TorchLoader(graphs=False)
    loader.capture = capture
    return loader.load_whisper(name)


def load_whisper(name, capture=capture_eager):
    return WhisperRecognizer(load_model(name, capture))


def transcribe_with_transformers(name, request, context):
    """Return the text, the mean log probability and the caption probability of a greedy search."""
    checkpoint = WhisperCheckpoint(name)
    vocabulary = checkpoint.vocabulary
    model = transformers.WhisperForConditionalGeneration.from_pretrained(checkpoint.directory, dtype=torch.float32)
    extractor = transformers.WhisperFeatureExtractor.from_pretrained(checkpoint.directory)
    features = extractor(request.decode_audio(), sampling_rate=MODEL_SAMPLE_RATE, return_tensors="pt").input_features
    encoded = model.get_encoder()(features)
    language = vocabulary.languages.get(request.language) or model.detect_language(encoder_outputs=encoded).item()
    prompt = vocabulary.build_prompt(language, context)
    tokens = []
    scores = []
    while vocabulary.end not in tokens and len(tokens) < TOKEN_LIMIT:
        hidden = model.get_decoder()(torch.tensor([prompt + tokens]), encoder_hidden_states=encoded[0])[0]
        logits = model.proj_out(hidden[0, -1])
        if not tokens:
            caption_probability = vocabulary.compute_caption_probability(logits.numpy())
        score, token = logits[: vocabulary.end + 1].log_softmax(-1).max(-1)
        tokens.append(token.item())
        scores.append(score.item())
    return vocabulary.decode_text(tokens), sum(scores) / len(tokens), caption_probability


@pytest.mark.parametrize("band_count", [80, 128])
def test_features_match_transformers(requests, band_count):
    pcm = requests[0].decode_audio()
    extractor = transformers.WhisperFeatureExtractor(band_count)
    expected = extractor([pcm, pcm / 100], sampling_rate=MODEL_SAMPLE_RATE, return_tensors="pt").input_features
    audio = torch.zeros(2, WINDOW_SAMPLES)
    audio[:, : len(pcm)] = torch.tensor(pcm) / torch.tensor([[1], [100]])
    torch.testing.assert_close(LogMel(band_count, CPU)(audio).mT, expected, atol=1e-3, rtol=0)


@torch.no_grad()
def test_each_row_of_a_batch_matches_transformers(requests):
    batch = [
        RecognitionRequest(requests[3].mulaw, None),
        RecognitionRequest(requests[0].mulaw, "de"),
        RecognitionRequest(mulaw.encode(generate_non_speech()["siren"]), "en"),
    ]
    contexts = ["", "Buchung, Termin. " * 50, ""]  # The second is truncated.
    model = load_model(TINY_MODEL)
    model.encode(batch)
    model.decode({0: Prompt(2, "An earlier pass leaves entries in the cache.")})
    hypotheses = model.decode({row: Prompt(TOKEN_LIMIT, contexts[row]) for row in range(3)})
    for request, context, hypothesis in zip(batch, contexts, hypotheses.values(), strict=True):
        expected = transcribe_with_transformers(TINY_MODEL, request, context)
        assert (hypothesis.text, hypothesis.log_probability, hypothesis.caption_probability) == pytest.approx(
            expected, abs=1e-3
        )
    assert normalize_words(hypotheses[0].spoken_text) == normalize_words(SCRIPT[3])
    assert [hypothesis.language for hypothesis in hypotheses.values()] == ["en", "de", "en"]
    assert hypotheses[0].is_finished and hypotheses[2].spoken_text == ""


def test_replayed_steps_match_eager_steps_and_keep_no_state_between_batches(requests, monkeypatch):
    monkeypatch.setattr(gpu, "BATCH_SIZES", (1, 4))
    steps = []

    def capture(step):
        steps.append(step)
        return capture_fake_graph(step)

    replayed = load_whisper("random-tiny", capture)
    long_request = RecognitionRequest(b"".join(request.mulaw for request in requests[:3]), None)
    for batch in ([long_request, *requests[:3]], requests[4:7], requests[1:2], requests[:1]):
        assert replayed.recognize(batch) == load_whisper("random-tiny").recognize(batch)
    assert len(steps) == 3 * len(gpu.BATCH_SIZES)


def test_padding_and_longer_rows_do_not_change_a_row(requests):
    whisper = load_whisper("random-tiny")
    for request, hypothesis in zip(requests, whisper.recognize(requests), strict=True):
        [expected] = whisper.recognize([request])
        assert (hypothesis.text, hypothesis.log_probability) == pytest.approx((expected.text, expected.log_probability))


@pytest.mark.parametrize(("seconds", "word_count"), [(0.2, 2), (2.5, 9), (10.5, 41), (70, MAX_TOKENS)])
def test_random_weights_output_a_token_count_that_follows_the_duration(requests, seconds, word_count):
    audio = (requests[0].mulaw * 100)[: int(seconds * mulaw.SAMPLE_RATE)]
    [hypothesis] = load_whisper("random-tiny").recognize([RecognitionRequest(audio, "en")])
    assert len(hypothesis.spoken_text.split()) == word_count


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"d_model": 64}, r"conv1.weight in .* must have shape \(64, 80, 3\)"),
        ({"decoder_layers": 5}, "Cannot read model.decoder.layers.4"),
    ],
)
def test_weights_that_do_not_match_the_config_are_rejected(tmp_path, changes, message):
    source = fetch_model(TINY_MODEL, WHISPER_FILES)
    for name in set(WHISPER_FILES) - {"config.json"}:
        (tmp_path / name).symlink_to(source / name)
    (tmp_path / "config.json").write_text(json.dumps(json.loads((source / "config.json").read_text()) | changes))
    with pytest.raises(OffhookError, match=message):
        load_whisper(str(tmp_path))
