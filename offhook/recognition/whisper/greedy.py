"""Greedy search as three steps that can be captured as CUDA graphs. All state stays on the device."""

import torch
from torch import Tensor
from torch.nn import functional

from offhook.recognition.mel import MODEL_SAMPLE_RATE
from offhook.recognition.reference import MAX_SECONDS
from offhook.recognition.weights import ReadTensor
from offhook.recognition.whisper.config import Config
from offhook.recognition.whisper.features import LogMel
from offhook.recognition.whisper.network import Decoder, Encoder
from offhook.recognition.whisper.recognizer import MAX_TOKENS
from offhook.recognition.whisper.vocabulary import MAX_PROMPT_LENGTH, Vocabulary

WINDOW_SAMPLES = MAX_SECONDS * MODEL_SAMPLE_RATE
TOKENS_PER_STEP = 4  # The host reads the device once for this many tokens.
DETECT_LANGUAGE = -1
ALIGNMENT = 16  # The fast matrix and attention kernels need lengths that are a multiple of this.


class GreedySearch:
    """Write `audio` and run `encode`. For each pass, write `prompts`, run `prefill`, and repeat `decode` until done.

    `prefill` and `decode` return `is_done`, `tokens`, `scores`, `caption_probabilities` and `detected_languages`.
    """

    def __init__(self, config: Config, vocabulary: Vocabulary, read: ReadTensor, max_batch_size: int) -> None:
        self._start = vocabulary.start
        self._end = vocabulary.end
        max_length = _align(MAX_PROMPT_LENGTH + MAX_TOKENS + TOKENS_PER_STEP)
        self._encoder = Encoder(config, read)
        self._decoder = Decoder(config, read, max_batch_size, max_length)
        device = self._decoder.output_weight.device
        self._log_mel = LogMel(config.num_mel_bins, device)
        self._languages = torch.tensor(list(vocabulary.languages.values()), dtype=torch.int64, device=device)
        self._caption_marks = torch.tensor(vocabulary.caption_marks, dtype=torch.int64, device=device)
        self._text_weight = self._decoder.output_weight[: _align(self._end + 1)]
        self._language_weight = self._decoder.output_weight[self._languages]

        self.audio = torch.zeros(max_batch_size, WINDOW_SAMPLES, device=device)
        """`encode` clears it after use, so only the samples before the padding need to be written."""
        self.prompts = torch.zeros(max_batch_size, 2 + MAX_PROMPT_LENGTH, dtype=torch.int64, device=device)
        """Each row's token limit (0 skips the row), its last prompt token's index, and its prompt tokens.

        DETECT_LANGUAGE stands for the token of the row's detected language.
        """
        self._detected_languages = torch.zeros(max_batch_size, 1, dtype=torch.int64, device=device)
        self._token_count = torch.zeros(1, dtype=torch.int64, device=device)
        self._tokens = torch.zeros(max_batch_size, max_length, dtype=torch.int64, device=device)
        self._is_done = torch.zeros(max_batch_size, dtype=torch.bool, device=device)
        self._scores = torch.zeros(max_batch_size, device=device)
        self._caption_probabilities = torch.zeros(max_batch_size, device=device)

    def encode(self, batch_size: int) -> list[Tensor]:
        """Encode the audio, and detect its language."""
        self._decoder.reset_caches(self._encoder(self._log_mel(self.audio[:batch_size])))
        self.audio[:batch_size].zero_()
        if len(self._languages):
            detected = self._detected_languages[:batch_size]
            hidden = self._decoder(torch.full_like(detected, self._start), torch.zeros_like(detected))
            detected.copy_(self._languages[functional.linear(hidden, self._language_weight).argmax(-1)])
        return []

    def prefill(self, batch_size: int) -> list[Tensor]:
        """Run the prompts, and choose the first token. Later tokens overwrite the cache entries of the padding."""
        self._token_count.zero_()
        self._scores.zero_()
        self._is_done.copy_(self.prompts[:, 0] == 0)
        tokens = self.prompts[:batch_size, 2:]
        tokens = torch.where(tokens == DETECT_LANGUAGE, self._detected_languages[:batch_size], tokens)
        hidden = self._decoder(tokens, torch.arange(MAX_PROMPT_LENGTH, device=tokens.device).expand_as(tokens))
        logits = self._compute_logits(hidden.take_along_dim(self.prompts[:batch_size, 1, None, None], 1))
        probabilities = logits[:, : self._end].softmax(-1).index_select(1, self._caption_marks)
        self._caption_probabilities[:batch_size].copy_(probabilities.sum(-1))
        self._append_token(logits)
        return self._get_outputs(batch_size)

    def decode(self, batch_size: int) -> list[Tensor]:
        """Choose the next TOKENS_PER_STEP tokens."""
        for _ in range(TOKENS_PER_STEP):
            tokens = self._tokens[:batch_size].index_select(1, self._token_count - 1)
            hidden = self._decoder(tokens, self.prompts[:batch_size, 1:2] + self._token_count)
            self._append_token(self._compute_logits(hidden))
        return self._get_outputs(batch_size)

    def _compute_logits(self, hidden: Tensor) -> Tensor:
        """Convert [batch, 1, width] to the logits of the text tokens and the end token."""
        return functional.linear(hidden[:, 0], self._text_weight)[:, : self._end + 1].float()

    def _append_token(self, logits: Tensor) -> None:
        """A row that is done gets the end token, and its score does not change."""
        batch_size = len(logits)
        is_done = self._is_done[:batch_size]
        score, token = logits.log_softmax(-1).max(-1)
        self._scores[:batch_size].add_(score.masked_fill_(is_done, 0))
        self._tokens[:batch_size].index_copy_(1, self._token_count, token.masked_fill_(is_done, self._end)[:, None])
        self._token_count.add_(1)
        is_done.logical_or_((token == self._end) | (self._token_count >= self.prompts[:batch_size, 0]))

    def _get_outputs(self, batch_size: int) -> list[Tensor]:
        states = (self._is_done, self._tokens, self._scores, self._caption_probabilities, self._detected_languages)
        return [state[:batch_size] for state in states]


def _align(length: int) -> int:
    return length + -length % ALIGNMENT
