"""Times each step at each batch size, and attributes the time to kernels."""

from collections import Counter

import torch
from torch.profiler import ProfilerActivity, profile

from offhook.engine.backends.qwen3 import timing

TOP_KERNEL_COUNT = 5
PROFILED_BATCH_SIZES = (1, 64)


def measure_steps(runner, batch_sizes, results):
    step_ms = {size: timing.time_steps(runner, size) for size in batch_sizes}
    names = list(step_ms[1])
    print("batch", *(f"{name:>11}" for name in names), "(ms)")
    for size, row in step_ms.items():
        results.add_row({"batch_size": size, "step_ms": row})
        print(f"{size:5}", *(f"{row[name]:11.2f}" if name in row else " " * 11 for name in names))
    profiles = {}
    for size in (size for size in PROFILED_BATCH_SIZES if size in batch_sizes):
        for step_case in timing.list_frame_cases(runner.model, size):
            kernels = profiles[f"{step_case.name}, batch {size}"] = profile_step(runner, step_case)
            top = "; ".join(f"{row['count']} {row['name'][:24]} {row['us']:.0f}" for row in kernels[:TOP_KERNEL_COUNT])
            print(f"{step_case.name}, batch {size}, {sum(row['count'] for row in kernels)} launches, in µs: {top}")
    results.update(profiles=profiles)


def profile_step(runner, step_case):
    """Kernels overlap, so each is charged the time from the end of the previous one to its own end.

    On a CPU, the rows are torch's operators.
    """
    on_gpu = runner.model.device.type == "cuda"
    with profile(activities=[ProfilerActivity.CUDA if on_gpu else ProfilerActivity.CPU], acc_events=True) as profiler:
        runner.run(step_case.step, step_case.columns)
        runner.download([])()
    device_type = torch.autograd.DeviceType.CUDA if on_gpu else torch.autograd.DeviceType.CPU
    events = [event for event in profiler.events() if event.device_type == device_type]
    events = [event for event in events if not event.cpu_parent and "Memcpy HtoD" not in event.name]
    events.sort(key=lambda event: event.time_range.end)
    previous_end_us = events[0].time_range.start
    durations_us = Counter()
    for event in events:
        durations_us[event.name] += event.time_range.end - previous_end_us
        previous_end_us = event.time_range.end
    counts = Counter(event.name for event in events)
    return [{"name": name, "count": counts[name], "us": us} for name, us in durations_us.most_common()]
