import math

import pytest

from offhook.gateway.sessions.admission import estimate_loop_capacity
from offhook.workers import sizing

MOUNT = "sys/fs/cgroup"


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, math.inf),
        ({"proc/self/cgroup": "0::/", f"{MOUNT}/cpu.max": "max 100000"}, math.inf),
        ({"proc/self/cgroup": "0::/", f"{MOUNT}/cpu.max": "250000 100000"}, 2.5),
        ({"proc/self/cgroup": "0::/a/b", f"{MOUNT}/a/cpu.max": "400 100", f"{MOUNT}/a/b/cpu.max": "800 100"}, 4),
        (
            {
                "proc/self/cgroup": "5:cpuset:/\n4:cpu,cpuacct:/docker/a",
                f"{MOUNT}/cpu/cpu.cfs_quota_us": "600000",
                f"{MOUNT}/cpu/cpu.cfs_period_us": "100000",
            },
            6,
        ),
    ],
)
def test_cpu_quota_is_the_lowest_in_the_hierarchy(tmp_path, files, expected):
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content + "\n")
    assert sizing.read_cpu_quota(tmp_path) == expected


@pytest.mark.parametrize(
    ("model", "has_cuda", "core_count", "quota", "expected"),
    [
        (None, False, 64, math.inf, 1),
        ("Piper", True, 64, math.inf, 1),
        (None, True, 3, math.inf, 1),
        (None, True, 16, math.inf, 14),
        (None, True, 200, math.inf, 16),
        (None, True, 200, 6.5, 4),
        (None, True, 200, 0.5, 1),
    ],
)
def test_default_worker_count_follows_usable_cores(monkeypatch, model, has_cuda, core_count, quota, expected):
    monkeypatch.setattr(sizing, "has_cuda", lambda: has_cuda)
    monkeypatch.setattr(sizing, "read_cpu_quota", lambda: quota)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(core_count), raising=False)
    assert sizing.choose_worker_count(model) == expected


def test_loop_capacity_grows_with_workers_unless_one_may_get_every_call():
    assert estimate_loop_capacity(1, uses_gpu=True, has_sip=False) == 100
    assert estimate_loop_capacity(14, uses_gpu=True, has_sip=False) == 2240
    assert estimate_loop_capacity(14, uses_gpu=True, has_sip=True) == 200
