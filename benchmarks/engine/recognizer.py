"""Times the recognizer alone by batch size, eagerly and as CUDA graphs, and checks that the two agree.

python -m benchmarks.engine.recognizer --stt random-large-v3-turbo --output-directory DIR
"""

import argparse
import statistics
import sys
import time
from pathlib import Path

import torch

from benchmarks.engine.results import ResultFile, print_header, print_row
from offhook.codecs import mulaw
from offhook.loadtest.calls.utterances import SCRIPT_DIRECTORY, read_recordings
from offhook.recognition.models import load_recognizer
from offhook.recognition.recognizer import RecognitionRequest

BATCH_SIZES = (1, 2, 4, 8, 16)
REPEAT_COUNT = 5
LOG_PROBABILITY_TOLERANCE = 0.01
MIB = 2**20
COLUMNS = ("  path", "batch", "     ms", "thread CPU ms", "utterances/s")


def time_batch(recognizer, batch):
    """Return the hypotheses, the median wall time and the mean CPU time of this thread, in ms."""
    hypotheses = recognizer.recognize(batch)
    times_ms = []
    started_cpu_s = time.thread_time()
    for _ in range(REPEAT_COUNT):
        started_at = time.perf_counter()
        recognizer.recognize(batch)
        times_ms.append(1000 * (time.perf_counter() - started_at))
    return hypotheses, statistics.median(times_ms), 1000 * (time.thread_time() - started_cpu_s) / REPEAT_COUNT


def measure_path(stt, path, utterances, results):
    """Return the hypotheses of every batch."""
    torch.cuda.empty_cache()
    reserved_bytes = torch.cuda.memory_reserved()
    started_at = time.perf_counter()
    recognizer = load_recognizer(stt, graphs=path == "graphs")
    load_s = time.perf_counter() - started_at
    all_hypotheses = []
    print_header(COLUMNS)
    for batch_size in BATCH_SIZES:
        batch = [utterances[index % len(utterances)] for index in range(batch_size)]
        hypotheses, wall_ms, cpu_ms = time_batch(recognizer, batch)
        all_hypotheses += hypotheses
        row = {"path": path, "batch_size": batch_size, "wall_ms": wall_ms, "thread_cpu_ms": cpu_ms}
        results.add_row(row := row | {"utterances_per_second": 1000 * batch_size / wall_ms})
        print_row(COLUMNS, row.values())
    memory_mib = (torch.cuda.memory_reserved() - reserved_bytes) / MIB
    results.update(**{path: {"load_s": load_s, "gpu_memory_mib": memory_mib}})
    print(f"It loaded in {load_s:.1f} s, and holds {memory_mib:.0f} MiB of GPU memory.", flush=True)
    return all_hypotheses


def is_equivalent(hypothesis, expected):
    error = abs(hypothesis.log_probability - expected.log_probability)
    return hypothesis.text == expected.text and error <= LOG_PROBABILITY_TOLERANCE


def main(options):
    options.output_directory.mkdir(parents=True, exist_ok=True)
    results = ResultFile(options.output_directory / "recognizer.json", stt=options.stt)
    utterances = [RecognitionRequest(mulaw.encode(pcm), "en") for pcm in read_recordings(options.caller_audio)]
    expected = measure_path(options.stt, "eager", utterances, results)
    if torch.cuda.is_available():
        hypotheses = measure_path(options.stt, "graphs", utterances, results)
        mismatches = [pair for pair in zip(hypotheses, expected, strict=True) if not is_equivalent(*pair)]
        results.update(compared_count=len(hypotheses), mismatches=mismatches)
        if mismatches:
            sys.exit(f"Graphs and eager steps differ on {len(mismatches)} of {len(hypotheses)} rows: {mismatches[0]}")
        print(f"Graphs and eager steps agree on all {len(hypotheses)} transcripts.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--stt", required=True, help="a hub id, a directory, or a random model")
    parser.add_argument("--output-directory", type=Path, required=True)
    parser.add_argument("--caller-audio", type=Path, default=SCRIPT_DIRECTORY, help="a directory of recordings")
    main(parser.parse_args())
