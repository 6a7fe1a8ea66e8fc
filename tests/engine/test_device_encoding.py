import pytest
import torch

from benchmarks.scheduler_encoding import check_streams, encode_by_stream, encode_on_device
from offhook.cuda_graphs import capture_eager
from offhook.errors import OffhookError
from tests.support.fake_cuda_graph import capture_fake_graph
from tests.support.signals import generate_noise


@pytest.mark.parametrize("capture", [capture_eager, capture_fake_graph])
def test_device_encoder_matches_the_host(capture):
    steps = generate_noise(4 * 3 * 1920, dbfs=-3).reshape(4, 3, 1920)  # Loud enough to clip.
    expected_streams, _ = encode_by_stream(steps)
    streams, _ = encode_on_device(torch.tensor(steps), capture)
    check_streams("device", streams, expected_streams)
    with pytest.raises(OffhookError, match="samples differ"):
        check_streams("delayed", [stream[1:] for stream in streams], expected_streams)
