"""The host's state of one generation: selects its next step, and builds that step's input column."""

import math
from collections import deque
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from offhook.codecs import NO_SAMPLES
from offhook.engine.backend import Chunk, StepStage, StepType
from offhook.engine.backends.qwen3 import step_inputs
from offhook.engine.backends.qwen3.codec import CHUNK_FRAMES
from offhook.engine.backends.qwen3.config import CODES_PER_FRAME, MAX_POSITIONS, Config
from offhook.engine.backends.qwen3.model import MAX_BATCH
from offhook.engine.backends.qwen3.prompt import Clone, Prompts
from offhook.engine.backends.qwen3.step_inputs import Position
from offhook.synthesis import Pcm, Voice

MAX_DECODED_FRAMES = 64  # Limits how long a running Codec step can delay a new request.
PREFILL = StepType("prefill", max_batch=8, stage=StepStage.PROMPT)
PREFILL_WIDTHS = (32, 96)
TALK = StepType("talker", MAX_BATCH)
PREDICT = StepType("predictor", MAX_BATCH, stage=StepStage.SECOND)
DECODE = {
    frames: StepType(f"codec x{frames}", MAX_DECODED_FRAMES // frames, stage=StepStage.AUDIO) for frames in CHUNK_FRAMES
}
FIRST_CHUNK_FRAMES = 2  # The first frame is silent, so decoding it alone would only delay the second.

# Keyed by the count of undecoded frames. These are tables because `get_next_step` is on the hot path.
_UNDECODED_COUNTS = range(1, max(CHUNK_FRAMES) + 1)
_NEXT_CHUNK = {
    count: min((size for size in CHUNK_FRAMES if size > count), default=math.inf) for count in _UNDECODED_COUNTS
}
_LARGEST_DECODE = {count: DECODE[max(size for size in CHUNK_FRAMES if size <= count)] for count in _UNDECODED_COUNTS}

MAX_TEXT_TOKENS = 80
FRAMES_PER_TOKEN = 9


def compute_frame_limit(text_tokens: int) -> int:
    """Speech takes four or five frames per token, so a generation that takes twice as many is a runaway."""
    return 40 + FRAMES_PER_TOKEN * text_tokens


class Qwen3Generation:
    def __init__(
        self,
        config: Config,
        prompts: Prompts,
        slot: int,
        voice: Voice,
        clone: Clone | None,
        *,
        stream_text: bool,
        restore_cached_state: Callable[["Qwen3Generation"], None],
    ) -> None:
        """`restore_cached_state` is called when the first text has determined the prefix."""
        self.slot = slot
        self.voice = voice
        self.clone = clone
        self.prefix = prompts.build_prefix(voice)
        self.position = 0
        """The number of positions in the Talker's cache."""
        self.pending_positions: list[Position] = []
        self.reference_frame_count = len(clone.frames) if clone else 0
        """The number of reference frames that precede the generated ones."""
        self._config = config
        self._prompts = prompts
        self._stream_text = stream_text
        self._restore_cached_state = restore_cached_state
        ids = config.vocabulary
        # The rest of the prompt. Each of these codec ids is paired with the next text token.
        self._prompt_codec_ids = deque(
            [ids.codec_bos_id, *range(ids.embedding_id + 1, ids.embedding_id + 1 + self.reference_frame_count)]
        )
        self._text_queue = deque(clone.transcript if clone else ())
        # A long reference reduces the text capacity. Each token takes one position, plus one per frame it allows.
        free_count = (
            MAX_POSITIONS
            - len(self.prefix)
            - len(self._text_queue)
            - len(self._prompt_codec_ids)
            - compute_frame_limit(0)
            - 1
        )
        self._max_tokens = min(MAX_TEXT_TOKENS, free_count // (1 + FRAMES_PER_TOKEN))
        self._text_tokens = self._frame_limit = 0
        self._frame_s = config.frame_s
        self._trailing_space = ""
        self._has_layout = self._text_complete = False
        # The frames that have completed each step, and the chunks that they were decoded in.
        self._sampled_count = self._predicted_count = self._chunk_count = 0
        self._decoded_count = self._received_count = -self.reference_frame_count

    @property
    def has_decoded_reference(self) -> bool:
        return self.reference_frame_count > 0 and self._decoded_count == 0

    def skip_prefix(self) -> None:
        self.position = len(self.prefix)
        self.pending_positions = []

    def skip_reference(self) -> None:
        full_chunks, rest = divmod(self.reference_frame_count, max(CHUNK_FRAMES))
        self._chunk_count = full_chunks + rest.bit_count()
        self._decoded_count = 0
        self._received_count = 0

    def get_text_capacity(self, text: str) -> int:
        text = self._trailing_space + text
        free_count = max(0, self._max_tokens - self._text_tokens)
        # Each truncation is tokenized again, because offsets are unreliable where NFC reorders characters.
        while len(offsets := self._prompts.tokenizer.encode(text).offsets) > free_count:
            text = text[: min(offsets[free_count][0], len(text) - 1)]
        return max(0, len(text) - len(self._trailing_space))

    def feed_text(self, text: str, *, last: bool) -> None:
        ids = self._config.vocabulary
        is_whole = last and not (self._has_layout or self._stream_text)
        if not self._has_layout:
            self._build_layout(is_whole=is_whole)
        text = self._trailing_space + text
        words = text.rstrip()
        self._trailing_space = text[len(words) :]  # A space is the start of the next word's token.
        tokens = self._prompts.encode(words)
        self._text_tokens += len(tokens)
        # A shorter text can have more tokens. The excess reduces the frame limit, so the cache cannot overflow.
        excess = max(0, self._text_tokens - self._max_tokens)
        self._frame_limit = compute_frame_limit(self._text_tokens - excess) - excess
        self._text_complete = last
        self._text_queue.extend([*tokens, ids.tts_eos_token_id] if last else tokens)
        if is_whole:
            self.pending_positions += self._pop_text_positions()
        while self._prompt_codec_ids and (self._text_queue or last):
            self.pending_positions.append((self._pop_text_token(), self._prompt_codec_ids.popleft()))

    def get_next_step(self, chunk_s: float) -> StepType | None:
        if self._decoded_count < 0:
            return _LARGEST_DECODE[min(-self._decoded_count, max(CHUNK_FRAMES))]
        if self._prompt_codec_ids or not self._text_tokens:
            return None
        if self._received_count <= 0 < self._decoded_count:
            return None  # Its first audio is in flight. Until that is delivered, it would be scheduled as urgent.
        if self.pending_positions:
            return TALK if len(self.pending_positions) == 1 else PREFILL
        if self._sampled_count > self._predicted_count:
            return PREDICT
        # Padding instead of pending text would make the model stop early.
        can_talk = self._sampled_count < self._frame_limit and (self._text_complete or bool(self._text_queue))
        undecoded = self._predicted_count - self._decoded_count
        if not undecoded:
            return TALK if can_talk else None
        if can_talk and (
            self._predicted_count < FIRST_CHUNK_FRAMES or _NEXT_CHUNK[undecoded] * self._frame_s <= chunk_s
        ):
            return TALK
        return _LARGEST_DECODE[undecoded]

    def build_talker_input(self, width: int) -> list[int]:
        """Consume up to `width` pending positions. If more remain, the code that this step samples is discarded."""
        if not self.pending_positions:
            self.pending_positions.append((self._pop_text_token(), self._config.vocabulary.frame_id))
        new = self.pending_positions[:width]
        self.pending_positions = self.pending_positions[width:]
        column = step_inputs.build_talker_input(self._config, self.slot, self.position, self._sampled_count, new, width)
        self.position += len(new)
        self._sampled_count += not self.pending_positions
        return column

    def build_predictor_input(self) -> list[int]:
        self._predicted_count += 1
        return step_inputs.build_predictor_input(self.slot, self._predicted_count - 1)

    def build_codec_input(self, frames: int) -> list[int]:
        column = step_inputs.build_codec_input(
            self.slot, self._chunk_count, self._decoded_count, frames, self.reference_frame_count
        )
        self._chunk_count += 1
        self._decoded_count += frames
        return column

    def receive(self, pcm: Pcm, stops: Sequence[bool]) -> Chunk:
        """Drop the reference frames, the stop frame, and any frames generated before the host saw the stop."""
        self._received_count += len(stops)
        if self._received_count <= 0:
            return Chunk(NO_SAMPLES)
        if True in stops:
            return Chunk(pcm[: stops.index(True) * self._config.codec.frame_samples], last=True)
        runaway = self._received_count >= self._frame_limit
        return Chunk(pcm, last=runaway, runaway=runaway)

    def build_sampling_inputs(self) -> NDArray[np.float32]:
        """Return the uniform sample and the temperature of every code, shaped [frames, codes, 2]."""
        sampling = self._config.sampling
        temperature = self.voice.temperature
        sampling_inputs = np.empty((compute_frame_limit(MAX_TEXT_TOKENS), CODES_PER_FRAME, 2), np.float32)
        sampling_inputs[..., 0] = np.random.default_rng(self.voice.seed % 2**64).random(
            sampling_inputs.shape[:2], np.float32
        )
        sampling_inputs[:, :1, 1] = sampling.temperature if temperature is None else temperature
        sampling_inputs[:, 1:, 1] = sampling.subtalker_temperature if temperature is None else temperature
        return sampling_inputs

    def _build_layout(self, *, is_whole: bool) -> None:
        """The reference transcript precedes the text, so its positions belong to the prefix."""
        if is_whole:
            self.prefix += self._pop_text_positions()
        while self._text_queue and len(self._prompt_codec_ids) > 1:  # The last one remains, to sample the first code.
            self.prefix += ((self._pop_text_token(), self._prompt_codec_ids.popleft()),)
        self.pending_positions = list(self.prefix)
        self._has_layout = True
        self._restore_cached_state(self)

    def _pop_text_positions(self) -> tuple[Position, ...]:
        """The whole-text layout: all of it comes before any audio."""
        positions = tuple((token, self._config.vocabulary.codec_pad_id) for token in self._text_queue)
        self._text_queue.clear()
        return positions

    def _pop_text_token(self) -> int:
        return self._text_queue.popleft() if self._text_queue else self._config.vocabulary.tts_pad_token_id
