import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ADA_SHARED_BYTES = 99 * 1024
PIPELINED = {"_convolution_kernel", "_gemm_kernel"}
KERNELS = {"_attention_kernel", "_depthwise_kernel", "_gemv_kernel", "_sample_kernel", *PIPELINED}


@pytest.mark.parametrize(("capability", "batch_sizes"), [(90, [1, 64]), (89, [4])], ids=["Hopper", "Ada"])
def test_kernels_compile_at_the_real_shapes(capability, batch_sizes):
    command = [sys.executable, Path(__file__).with_name("compile_ahead.py"), *map(str, [capability, *batch_sizes])]
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_DISABLE_LINE_INFO": "1"}
    kernels = json.loads(subprocess.check_output(command, env=environment))
    assert {kernel["name"] for kernel in kernels} == KERNELS
    for kernel in kernels:
        assert kernel["stack_bytes"] == 0, kernel
        assert kernel["shared_bytes"] <= ADA_SHARED_BYTES, kernel
        assert kernel["waits_for_inputs"] == (capability == 90), kernel
        if kernel["name"] in PIPELINED:
            assert kernel["uses_tensor_cores"], kernel
            # An operand with fewer buffers than the others is overwritten while Hopper is still multiplying it.
            assert len(kernel["pipeline_depths"]) >= 2 and len(set(kernel["pipeline_depths"])) == 1, kernel
