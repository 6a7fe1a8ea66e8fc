import pytest

from offhook.engine.backends.tone import ToneBackend


@pytest.mark.parametrize(("gpu_memory_bytes", "expected"), [(0, 200), (2**30, 100)])
async def test_default_max_calls_is_lower_beside_a_gpu(start_gateway, monkeypatch, gpu_memory_bytes, expected):
    monkeypatch.setattr(ToneBackend, "gpu_memory_bytes", gpu_memory_bytes)
    gateway = await start_gateway()
    assert (await gateway.get_metrics())["max_calls"] == expected
