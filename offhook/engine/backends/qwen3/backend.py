"""The Qwen3-TTS backend. The Talker, the Code Predictor and the Codec are scheduled as separate step types."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor

from offhook.engine.backend import HEADROOM, Capacity, Chunk, Collect, StepType
from offhook.engine.backends.qwen3.config import CODES_PER_FRAME, REFERENCE_SILENCE_S
from offhook.engine.backends.qwen3.generation import DECODE, PREDICT, PREFILL, PREFILL_WIDTHS, TALK, Qwen3Generation
from offhook.engine.backends.qwen3.prefix_cache import PrefixCache
from offhook.engine.backends.qwen3.prompt import NO_FRAMES, Clone, Prompts
from offhook.engine.backends.qwen3.runner import ModelRunner
from offhook.engine.backends.qwen3.timing import capture_all, time_frame
from offhook.synthesis import Voice
from offhook.voices import REFERENCE_RATE, ReferenceAudio, get_saved_voice, normalize_voice_name

if TYPE_CHECKING:  # Importing transformers is slow, and only a Base model needs it.
    from offhook.engine.backends.qwen3.cloning import Encoders

_CHUNK_FRAMES = {step_type: frames for frames, step_type in DECODE.items()}


class Qwen3Backend:
    supports_streaming_text = True

    def __init__(
        self, runner: ModelRunner, tokenizer: Tokenizer, generation_type: type[Qwen3Generation] = Qwen3Generation
    ) -> None:
        self.runner = runner
        self._model = runner.model
        self.sample_rate = self._model.config.codec.output_sample_rate
        self.pipeline_depth = int(self._model.device.type == "cuda")
        self._prompts = Prompts(self._model.config, tokenizer)
        self._generation_type = generation_type
        self.capabilities = self._prompts.capabilities
        self.voice_resolver = self._prompts
        self._prefixes = PrefixCache()
        self._reference_states = PrefixCache()

    @property
    def gpu_memory_bytes(self) -> int:
        """The bytes reserved by torch's allocator. Reading it does not synchronize with the device."""
        return torch.cuda.memory_reserved(self._model.device) if self._model.device.type == "cuda" else 0

    def warm_up(self) -> Capacity:
        model = self._model
        if model.device.type == "cuda":
            capture_all(self.runner)
        self._generate_warm_up_frame()
        frame_s = time_frame(self.runner, model.max_batch)
        streams = int(HEADROOM * model.max_batch * model.config.frame_s / frame_s)
        return Capacity(max(1, min(streams, model.slots)), turnaround_s=frame_s)

    def begin_generation(self, slot: int, voice: Voice, *, stream_text: bool) -> Qwen3Generation:
        return self._create_generation(slot, voice, None, stream_text=stream_text)

    def begin_dummy_generation(self, slot: int) -> Qwen3Generation:
        return self.begin_generation(slot, self._prompts.resolve_voice(Voice()), stream_text=False)

    def launch_step(self, step_type: StepType, batch: Sequence[Qwen3Generation]) -> Collect:
        if step_type in _CHUNK_FRAMES:
            return self._decode(batch, _CHUNK_FRAMES[step_type])
        if step_type == TALK:
            self.runner.run(self._model.run_talker, [generation.build_talker_input(1) for generation in batch])
        elif step_type == PREDICT:
            self.runner.run(self._model.run_predictor, [generation.build_predictor_input() for generation in batch])
        elif step_type == PREFILL:
            self._prefill(batch)
        wait = self.runner.download([])

        def collect() -> list[Chunk]:
            wait()
            return []

        return collect

    def _create_generation(self, slot: int, voice: Voice, clone: Clone | None, *, stream_text: bool) -> Qwen3Generation:
        generation = self._generation_type(
            self._model.config,
            self._prompts,
            slot,
            voice,
            clone,
            stream_text=stream_text,
            restore_cached_state=self._restore_cached_state,
        )
        sampling_inputs = generation.build_sampling_inputs()
        self.runner.upload(sampling_inputs, self._model.sampling_inputs[slot, : len(sampling_inputs)])
        return generation

    def _restore_cached_state(self, generation: Qwen3Generation) -> None:
        """Copy the cached state of the generation's voice into its slot."""
        model = self._model
        slot = generation.slot
        clone = generation.clone
        if self._prefixes.restore((clone, generation.prefix), self._get_prefix_state(generation)):
            generation.skip_prefix()
        elif clone:
            row = model.config.get_slot_row(slot, model.config.vocabulary.embedding_id)
            self.runner.upload(clone.embedding, model.talker.codec_table[row])
        if clone and generation.reference_frame_count:
            self.runner.upload(clone.frames, model.codes[slot, -generation.reference_frame_count :])
            model.embed_reference_frames(slot, generation.reference_frame_count)
            if self._reference_states.restore(clone, model.codec.get_state(slot)):
                generation.skip_reference()

    def _generate_warm_up_frame(self) -> None:
        """Generate one frame, so that the default voice is cached and the first request has no setup cost."""
        generation = self.begin_dummy_generation(0)
        generation.feed_text("Hello, how can I help?", last=True)
        while step_type := generation.get_next_step(chunk_s=0):
            if any(len(chunk.pcm) for chunk in self.launch_step(step_type, [generation])()):
                break

    def _prefill(self, batch: Sequence[Qwen3Generation]) -> None:
        longest = max(len(generation.pending_positions) for generation in batch)
        width = next((width for width in PREFILL_WIDTHS if width >= longest), PREFILL_WIDTHS[-1])
        self.runner.run(self._model.run_talker, [generation.build_talker_input(width) for generation in batch])
        for generation in batch:
            if generation.position >= len(generation.prefix):
                self._prefixes.save((generation.clone, generation.prefix), self._get_prefix_state(generation))

    def _decode(self, batch: Sequence[Qwen3Generation], frames: int) -> Collect:
        columns = [generation.build_codec_input(frames) for generation in batch]
        wait = self.runner.download(self.runner.run(self._model.run_codec, columns))
        for generation in batch:
            if generation.has_decoded_reference:
                self._reference_states.save(generation.clone, self._model.codec.get_state(generation.slot))

        def collect() -> list[Chunk]:
            pcm, stops = wait()
            # Without the copy, a slow consumer would retain the whole batch's pinned memory.
            rows = zip(batch, pcm.numpy(), stops.tolist(), strict=False)
            return [generation.receive(audio.copy(), stopped) for generation, audio, stopped in rows]

        return collect

    def _get_prefix_state(self, generation: Qwen3Generation) -> list[Tensor]:
        return [self._model.talker.transformer.cache[:, generation.slot, :, :, : len(generation.prefix)]]


class CloningBackend(Qwen3Backend):
    """A Base model, whose voices all come from reference audio."""

    def __init__(
        self,
        runner: ModelRunner,
        tokenizer: Tokenizer,
        encoders: "Encoders",
        generation_type: type[Qwen3Generation] = Qwen3Generation,
    ) -> None:
        super().__init__(runner, tokenizer, generation_type)
        self._encoders = encoders
        self._clones: dict[str, Clone] = {}
        """Keyed by normalized name."""

    def validate_transcript(self, transcript: str) -> None:
        self._prompts.encode_transcript(transcript)

    def register_voice(self, name: str, recording: ReferenceAudio) -> None:
        transcript = self._prompts.encode_transcript(recording.transcript)
        pcm = np.pad(recording.pcm, (0, round(REFERENCE_SILENCE_S * REFERENCE_RATE))) if transcript else recording.pcm
        frames = self._encoders.encode_frames(pcm) if transcript else NO_FRAMES
        self._clones[normalize_voice_name(name)] = Clone(self._encoders.compute_embedding(pcm), transcript, frames)

    def unregister_voice(self, name: str) -> None:
        self._clones.pop(normalize_voice_name(name), None)

    def begin_generation(self, slot: int, voice: Voice, *, stream_text: bool) -> Qwen3Generation:
        return self._create_generation(slot, voice, get_saved_voice(self._clones, voice.name), stream_text=stream_text)

    def begin_dummy_generation(self, slot: int) -> Qwen3Generation:
        embedding = np.zeros(self._model.config.talker.hidden_size, np.float32)
        dummy_clone = Clone(embedding, [0], np.zeros((1, CODES_PER_FRAME), np.int64))
        return self._create_generation(slot, Voice("dummy", "Auto"), dummy_clone, stream_text=False)
