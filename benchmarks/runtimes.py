"""A network's rows per CPU second in ONNX Runtime, in oneDNN through PyTorch, and in OpenVINO, on one core.

    pip install --no-deps openvino
    python benchmarks/runtimes.py CHECKPOINT

The checkpoint's network must not have line inputs. Both int8 rows run the same rounded graph.
"""

import sys
import time

from timing import machine, per_cpu_second, spread, use_one_core

use_one_core()
sys.modules["openvino_telemetry"] = None  # it reports home

import numpy as np
import openvino

import cluster
from selfplay.acting.openings import sample_features
from selfplay.kernels import cpu_has_bf16
from selfplay.networks.runtimes.int8 import Int8Runtime
from selfplay.networks.runtimes.onnx_runtime import OnnxRuntime
from selfplay.networks.runtimes.torch_runtime import TorchRuntime

ROWS, ROUNDS, SECONDS = 32, 5, 0.5


def in_openvino(graph, weights):
    core, options = openvino.Core(), {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32"}
    return core.compile_model(core.read_model(graph.with_weights(weights)), "CPU", options)


def main():
    checkpoint = cluster.open_checkpoint(sys.argv[1])
    model, features = checkpoint.model(), sample_features(checkpoint.run.game, ROWS)
    architecture, weights = model.architecture, model.weights
    fp32, int8 = OnnxRuntime(architecture), Int8Runtime(architecture)
    builders = {
        "ONNX Runtime, fp32": lambda: fp32.load(weights),
        "ONNX Runtime, int8": lambda: int8.load(weights),
        "oneDNN, fp32": lambda: TorchRuntime(architecture).load(weights),
        "OpenVINO, fp32": lambda: in_openvino(fp32.graph, weights),
        "OpenVINO, int8": lambda: in_openvino(*int8.quantised(weights, features)),
    }
    if cpu_has_bf16():
        builders["oneDNN, bf16"] = lambda: TorchRuntime(architecture, "bf16").load(weights)
    work, loading = {}, {}
    for name, build in builders.items():
        build()(features)
        started = time.process_time()
        (forward := build())(features)
        loading[name] = time.process_time() - started
        work[name] = lambda forward=forward: forward(features) and ROWS
    rates = np.array([[per_cpu_second(each, SECONDS) for each in work.values()] for _ in range(ROUNDS)])
    print(machine("onnxruntime", "torch", "openvino"))
    print("| runtime | rows a second | ratio | ms to load weights |\n" + "| --- " * 4 + "|")
    for name, own in zip(work, rates.T, strict=True):
        ratio = spread(list(own / rates[:, 0]), 2)
        print(f"| {name} | {np.median(own):,.0f} | {ratio} | {1000 * loading[name]:.0f} |")


if __name__ == "__main__":
    main()
