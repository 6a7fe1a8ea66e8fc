"""One step of greedy TDT search, as a pure function of tensors. It is both captured for CUDA and exported to ONNX."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from offhook.recognition.parakeet.config import Config
from offhook.recognition.parakeet.network import Decoder

MAX_TOKENS_PER_FRAME = 10
# Added to the logit of a hint's first token, and of a token that continues a partial match.
HINT_START_BONUS = 2.0
HINT_CONTINUATION_BONUS = 5.0


class SearchInputs(NamedTuple):
    frames: Tensor
    frame_counts: Tensor
    language_masks: Tensor
    hints: Tensor
    """[batch, 2, hint tokens], from `Vocabulary.encode_hints`."""


class SearchState(NamedTuple):
    """A search starts from all zeros."""

    frame_indices: Tensor
    stall_counts: Tensor
    """The number of tokens that were emitted at the current frame."""
    last_tokens: Tensor
    """Offset by one, modulo the vocabulary's size, so that zero is the blank token."""
    lstm_state: Tensor
    """The state before `last_tokens`."""
    hint_matches: Tensor
    """1 for each hint token that the last token matched, along with all earlier tokens of its hint."""


def create_search_tensors(
    config: Config, batch_size: int, frame_count: int, hint_token_count: int, device: torch.device
) -> tuple[SearchInputs, SearchState]:
    def create_zeros(*shape: int, dtype: torch.dtype = torch.int64) -> Tensor:
        return torch.zeros(batch_size, *shape, dtype=dtype, device=device)

    width = config.decoder_hidden_size
    inputs = SearchInputs(
        frames=create_zeros(frame_count, width, dtype=torch.float32),
        frame_counts=create_zeros(),
        language_masks=create_zeros(config.vocab_size - 1, dtype=torch.float32),
        hints=create_zeros(2, hint_token_count),
    )
    lstm_state = create_zeros(2 * config.num_decoder_layers, width, dtype=torch.float32)
    return inputs, SearchState(
        create_zeros(), create_zeros(), create_zeros(), lstm_state, create_zeros(hint_token_count)
    )


def advance_search(decoder: Decoder, inputs: SearchInputs, state: SearchState) -> tuple[Tensor, Tensor, SearchState]:
    """Return each row's token, its log probability and the next state. A finished row gets the blank token."""
    size = decoder.vocabulary_size
    blank = size - 1
    is_running = state.frame_indices < inputs.frame_counts
    indices = (state.frame_indices * is_running.long())[:, None, None].expand(-1, 1, decoder.width)
    last_tokens = (state.last_tokens + blank) % size
    logits, lstm_state = decoder(inputs.frames.gather(1, indices)[:, 0], last_tokens, state.lstm_state)
    log_probabilities = logits[:, :size].log_softmax(1)

    # Hints only choose among the tokens other than the blank, so they cannot turn silence into words.
    allowed = log_probabilities[:, :blank] + inputs.language_masks
    is_emitted = is_running & (allowed.amax(1) > log_probabilities[:, blank])
    hint_tokens = inputs.hints[:, 0]
    is_start = inputs.hints[:, 1] > 0
    is_continuation = (functional.pad(state.hint_matches[:, :-1], (1, 0)) > 0) & ~is_start
    bonuses = torch.zeros_like(log_probabilities)
    for is_candidate, bonus in ((is_start, HINT_START_BONUS), (is_continuation, HINT_CONTINUATION_BONUS)):
        bonuses = bonuses.scatter(1, torch.where(is_candidate, hint_tokens, blank), bonus)
    tokens = torch.where(is_emitted, (allowed + bonuses[:, :blank]).argmax(1), blank)
    hint_matches = (is_start | is_continuation) & (hint_tokens == tokens[:, None])

    durations = logits[:, size:].argmax(1)
    may_stall = is_emitted & (state.stall_counts < MAX_TOKENS_PER_FRAME - 1)
    durations = torch.maximum(durations, (~may_stall).long())
    next_state = SearchState(
        frame_indices=state.frame_indices + durations,
        stall_counts=(state.stall_counts + 1) * (durations == 0).long(),
        last_tokens=torch.where(is_emitted, tokens + 1, state.last_tokens),
        lstm_state=torch.where(is_emitted[:, None, None], lstm_state, state.lstm_state),
        hint_matches=torch.where(is_emitted[:, None], hint_matches.long(), state.hint_matches),
    )
    return tokens, log_probabilities.gather(1, tokens[:, None])[:, 0], next_state
