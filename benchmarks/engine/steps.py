"""The parts of the engine benchmark that hold the model in their own process."""

import argparse
import asyncio
import sys
from pathlib import Path

import torch

from benchmarks.engine.kernels import check_kernels, randomize_state
from benchmarks.engine.profiling import measure_steps
from benchmarks.engine.results import ResultFile
from offhook.engine.backends.qwen3 import timing
from offhook.engine.backends.qwen3.load import load_qwen3

PARTS = {"kernels": check_kernels, "steps": measure_steps}


async def main(options):
    """Return whether any part failed."""
    runner = load_qwen3(options.model).runner
    on_gpu = runner.model.device.type == "cuda"
    batch_sizes = timing.list_batch_sizes(runner.model) if on_gpu else [1]
    device = torch.cuda.get_device_name() if on_gpu else "CPU"
    print(f"{options.model} on {device}, torch {torch.__version__}")
    failures = []
    for part in options.parts:
        results = ResultFile(options.output_directory / f"{part}.json", model=options.model, device=device)
        async with results.record_failure(part):
            randomize_state(runner.model)
            PARTS[part](runner, batch_sizes, results)
        failures += results.failures
    return bool(failures)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--output-directory", type=Path, required=True)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    sys.exit(int(asyncio.run(main(parser.parse_args()))))
