"""Exports a network for each engine, and times it there."""

import re
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
import tensorflow as tf
import tf2onnx
from ai_edge_litert.interpreter import Interpreter
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from benchmarks.networks import models

Timing = tuple[float, np.ndarray]  # The best call in milliseconds, and its result.


def export(name: str, batch: int, folder: Path) -> None:
    """fuseflow gets the SavedModel as Keras writes it. The peers get it frozen, with its shapes fixed."""
    model = models.build(name)
    x = models.sample(model, batch)
    model.export(str(folder / "saved_model"), verbose=False)
    np.save(folder / "input.npy", x)
    traced = tf.function(lambda x: model(x, training=False)).get_concrete_function(
        tf.TensorSpec(x.shape, name="x")
    )
    frozen = convert_variables_to_constants_v2(traced, lower_control_flow=False)
    converter = tf.lite.TFLiteConverter.from_concrete_functions([frozen], model)
    (folder / "model.tflite").write_bytes(converter.convert())
    names = {"input_names": ["x:0"], "output_names": [frozen.outputs[0].name]}
    try:
        tf2onnx.convert.from_graph_def(
            frozen.graph.as_graph_def(), output_path=str(folder / "model.onnx"), opset=17, **names
        )
    except Exception as error:  # A peer that cannot take a model is left out of its row.
        print(f"{name} does not convert to ONNX: {error}", file=sys.stderr)
    np.save(folder / "wanted.npy", traced(tf.constant(x)))


def best_of(call: Callable[[], np.ndarray]) -> Timing:
    """As `fuseflow-run --bench` does, it calls for a second and at least three times."""
    times: list[float] = []
    end = time.perf_counter() + 1
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return 1e3 * min(times), result


def fuseflow(runner: Path, folder: Path, threads: int) -> Timing:
    def run(*flags: str) -> str:
        return subprocess.check_output([runner, folder / "saved_model", *flags], text=True)

    key = re.findall(r"input (\S+)", run("--list"))[0]
    flags = (f"--feed={key}={folder}/input.npy", f"--fetch=output_0={folder}/got.npy", f"--threads={threads}")
    return float(re.findall(r"best (\S+) us", run(*flags, "--bench"))[0]) / 1e3, np.load(folder / "got.npy")


def onnx_runtime(folder: Path, threads: int) -> Timing | None:
    if not (folder / "model.onnx").exists():
        return None
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    feeds = {"x:0": np.load(folder / "input.npy")}
    return best_of(lambda: session.run(None, feeds)[0])


def litert(folder: Path, threads: int) -> Timing | None:
    interpreter = Interpreter(str(folder / "model.tflite"), num_threads=threads)
    interpreter.allocate_tensors()
    x = np.load(folder / "input.npy")
    source, target = (
        details[0]["index"] for details in (interpreter.get_input_details(), interpreter.get_output_details())
    )

    def call() -> np.ndarray:
        interpreter.set_tensor(source, x)
        interpreter.invoke()
        return np.asarray(interpreter.get_tensor(target))

    return best_of(call)


Engine = Callable[[Path, int], Timing | None]
PEERS: dict[str, Engine] = {"ONNX Runtime": onnx_runtime, "LiteRT": litert}
