"""What the libraries would send elsewhere."""

import os
import subprocess
import sys


def test_onnx_runtime_makes_no_device_id_and_queues_no_telemetry(tmp_path):
    env = {name: value for name, value in os.environ.items() if not name.startswith(("ORT_", "XDG_"))}
    subprocess.run(
        [sys.executable, "-c", "import offhook.recognition.vad"], env=env | {"HOME": str(tmp_path)}, check=True
    )
    assert not list(tmp_path.rglob("*onnxruntime*"))
