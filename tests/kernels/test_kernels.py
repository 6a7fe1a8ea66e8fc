"""Each kernel against its reference implementation: on a GPU if there is one, or in Triton's interpreter."""

import pytest
import torch

from offhook.kernels import attention, convolution, depthwise, linear, sample, tile_configs
from offhook.kernels.history import Streams
from offhook.kernels.tile_configs import AttentionTile, MatmulTile
from tests.kernels.interpreter import patch_interpreter  # noqa: F401

pytestmark = pytest.mark.usefixtures("patch_interpreter")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
# The interpreter truncates to bf16, where a GPU rounds.
dtypes = pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 1e-2)])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def randn(*shape, dtype=torch.float32):
    return torch.randn(shape, device=DEVICE).to(dtype)


def ints(*values):
    return torch.tensor(values, device=DEVICE)


def assert_close(result, expected, tolerance):
    assert result.shape == expected.shape and result.dtype == expected.dtype
    assert (result.double() - expected.double()).norm() <= tolerance * expected.double().norm()


def use_tile(monkeypatch, operation, tile):
    monkeypatch.setattr(tile_configs, f"select_{operation}_tile", lambda *_: tile)


@dtypes
@pytest.mark.parametrize(
    ("norm_eps", "is_gated", "has_residual"), [(1e-6, False, False), (1e-6, True, False), (None, False, True)]
)
@pytest.mark.parametrize(
    ("row_count", "tile"),
    [
        pytest.param(1, MatmulTile(1, 16), id="gemv"),
        pytest.param(3, MatmulTile(2, 32), id="gemv, several rows"),
        pytest.param(17, MatmulTile(16, 32, 32), id="gemm"),
        pytest.param(5, MatmulTile(16, 32, 16, split_k=4), id="gemm, split"),
        pytest.param(70, MatmulTile(64, 32, 32), id="gemm, Gram matrix"),
    ],
)
def test_linear(monkeypatch, dtype, tolerance, norm_eps, is_gated, has_residual, row_count, tile):
    use_tile(monkeypatch, "linear", tile)
    layer = linear.Linear(randn(72, 80, dtype=dtype) / 3, norm_eps, is_gated)
    x = (randn(row_count, 2, 80) * randn(row_count, 1, 1).exp()).to(dtype)[:, -1]
    buffer = randn(row_count + 1, 72, dtype=dtype)
    original = buffer.clone()
    expected = linear.run_reference(x, layer, buffer[:-1].clone() if has_residual else None)
    assert_close(linear.run_optimized(x, layer, buffer[:-1] if has_residual else None), expected, tolerance)
    assert_close(buffer[:-1], expected if has_residual else original[:-1], tolerance)
    assert torch.equal(buffer[-1], original[-1])


@dtypes
@pytest.mark.parametrize("tile", [AttentionTile(1, 64, 4), AttentionTile(2, 16, 1)], ids=["one head", "two heads"])
@pytest.mark.parametrize(
    ("kv_heads", "size", "capacity", "window", "has_norms", "new", "starts"),
    [
        pytest.param(1, 128, 1024, 1024, True, 1, [0, 64, 200], id="talker"),
        pytest.param(1, 128, 1024, 1024, True, 5, [0, 9, 62], id="prefill"),
        pytest.param(1, 128, 16, 16, True, 1, [2, 9, 15], id="predictor"),
        pytest.param(2, 64, 75, 72, False, 1, [71, 72, 300], id="codec"),
        pytest.param(2, 64, 75, 72, False, 4, [0, 73, 149], id="codec chunk"),
    ],
)
def test_attention(monkeypatch, dtype, tolerance, tile, kv_heads, size, capacity, window, has_norms, new, starts):
    use_tile(monkeypatch, "attention", tile)
    slots, cache = ints(3, 1, 2), randn(5, 2, kv_heads, capacity, size, dtype=dtype)
    for slot, start in zip(slots, starts, strict=True):
        cache[slot, :, :, start:] = torch.nan  # What has not been written must not be read.
    rope = attention.build_rope_table(1024, size, 1e4).to(DEVICE)
    gains = 1 + 0.2 * randn(2, size) if has_norms else None
    layers = [attention.Attention(cache.clone(), rope, gains, window, 1e-6) for _ in range(2)]
    qkv = 1.5 * randn(3 * new, (2 + 2 * kv_heads) * size, dtype=dtype)

    result = attention.run_optimized(qkv, layers[0], slots, ints(*starts))
    assert_close(result, attention.run_reference(qkv, layers[1], slots, ints(*starts)), tolerance)
    torch.testing.assert_close(layers[0].cache, layers[1].cache, equal_nan=True, rtol=tolerance, atol=tolerance)
    assert torch.equal(layers[0].cache[[0, 4]], cache[[0, 4]])


@dtypes
@pytest.mark.parametrize(
    ("channels", "outputs", "taps", "dilation", "tile"),
    [
        pytest.param(96, 96, 7, 9, MatmulTile(64, 96, 32), id="extra columns"),
        pytest.param(40, 100, 2, 1, MatmulTile(64, 48, 32), id="partial tiles"),
        pytest.param(32, 1, 7, 1, MatmulTile(128, 16, 32), id="one output"),
        pytest.param(6, 6, 7, 3, MatmulTile(64, 16, 16), id="unaligned"),
        pytest.param(64, 64, 1, 1, MatmulTile(64, 32, 32), id="pointwise"),
    ],
)
def test_convolution(monkeypatch, dtype, tolerance, channels, outputs, taps, dilation, tile):
    use_tile(monkeypatch, "convolution", tile)
    stale = randn(4, 2, (taps - 1) * dilation, channels, dtype=dtype)
    weight, bias = randn(outputs, taps * channels, dtype=dtype) / (taps * channels) ** 0.5, randn(outputs, dtype=dtype)
    snake = 0.5 * randn(2, outputs) if outputs > 1 else None
    layers = [convolution.Convolution(weight, bias, stale.clone() if taps > 1 else None, snake, True) for _ in range(2)]
    for chunk_index, step_count in enumerate([1, 70, 4, 1]):  # Both shorter and longer than the history.
        x, streams = randn(2, step_count, channels, dtype=dtype), Streams(ints(2, 1), chunk_index + ints(0, 1))
        residual = randn(2, step_count, outputs, dtype=dtype) if chunk_index % 2 else None
        results = convolution.run_optimized(x, layers[0], streams, residual)
        for result, expected in zip(results, convolution.run_reference(x, layers[1], streams, residual), strict=True):
            assert_close(result, expected, tolerance)
    if taps > 1:
        assert torch.equal(layers[0].history, layers[1].history)
        assert torch.equal(layers[0].history[[0, 3]], stale[[0, 3]])


@dtypes
def test_depthwise(dtype, tolerance):
    stale, weight, bias = randn(4, 2, 6, 400, dtype=dtype), randn(7, 400), 1 + randn(400)
    layers = [depthwise.Depthwise(weight, bias, stale.clone()) for _ in range(2)]
    for chunk_index, step_count in enumerate([2, 8, 1]):
        x, streams = randn(2, step_count, 400, dtype=dtype), Streams(ints(2, 1), chunk_index + ints(0, 1))
        expected = depthwise.run_reference(x, layers[1], streams)
        assert_close(depthwise.run_optimized(x, layers[0], streams), expected, tolerance)
    assert torch.equal(layers[0].history, layers[1].history)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("code_count", "shift"), [(2048, 0), (3072, -20)])  # As bits, negative logits sort in reverse.
def test_sample(dtype, code_count, shift):
    logits, table = 2 * randn(12, code_count, dtype=dtype) + shift, randn(code_count, 48)  # In bf16, many logits tie.
    logits[:, 2000:2040] = -torch.inf
    draws = [0, 0.999999, -1, -78, 0.5, 0.5, *torch.rand(6).tolist()]
    temperatures = [0.9, 0.9, 0.9, 0, 0, 5, *[0.9] * 6]
    sampling_inputs = torch.tensor([draws, temperatures, draws], device=DEVICE).T.contiguous()[:, :2]
    codes, embeddings = sample.run_optimized(logits, sampling_inputs, 50, table)
    assert codes.tolist() == sample.run_reference(logits, sampling_inputs, 50, table)[0].tolist()
    assert codes[2:5].tolist() == [0, 77, logits[4].argmax()]
    assert torch.equal(embeddings, table[codes])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("run_sampler", [sample.run_reference, sample.run_optimized])
def test_nan_logits_still_give_a_valid_code(run_sampler):
    code, _ = run_sampler(torch.full((1, 100), torch.nan, device=DEVICE), randn(1, 2).sigmoid(), 5, randn(100, 4))
    assert 0 <= code < 100


def test_draws_follow_the_top_k_softmax():
    logits, draw_count = 2 * randn(200), 5000
    sampling_inputs = torch.stack([(torch.arange(draw_count) + 0.5) / draw_count, torch.full([draw_count], 0.9)], 1)
    codes, _ = sample.run_reference(logits.expand(draw_count, -1), sampling_inputs.to(DEVICE), 50, randn(200, 4))
    expected = (logits / 0.9).masked_fill(logits < logits.topk(50).values[-1], -torch.inf).softmax(0)
    torch.testing.assert_close(codes.bincount(minlength=200) / draw_count, expected, rtol=0, atol=1.1 / draw_count)
