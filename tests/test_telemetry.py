import os
import subprocess
import sys

import pytest

# Stops the process before ONNX Runtime can load with its telemetry on.
WATCH = """
import os, sys

class Watch:
    def find_spec(self, name, *_):
        if name == "onnxruntime":
            print(os.environ.get("ORT_DISABLE_TELEMETRY"), flush=True)
            os._exit(0)

sys.meta_path.insert(0, Watch())
"""


@pytest.mark.parametrize("code", ["import selfplay, onnxruntime", "import evaluation.evaluator"])
def test_onnx_runtime_s_telemetry_is_off_before_it_loads(code):
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "0"}
    done = subprocess.run(
        [sys.executable, "-c", WATCH + code], env=environment, capture_output=True, text=True
    )
    assert done.stdout == "1\n", done.stderr
