"""Times one framework for the driver: `worker.py jax|torch|tensorflow`.

Reads one JSON request a line and answers each with one line. The process stays alive between rounds, so
that a workload is compiled once. Times include the Python call.
"""

import ctypes
import json
import os
import sys
import timeit
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.python.formulas import Array, Tensor, make_input
from benchmarks.python.frameworks import FRAMEWORKS, tensorflow_chain, tensorflow_model

Step = Callable[[], object]


def keep_freed_memory() -> None:
    """As in the C++ harness, so that a framework that allocates its results pays for no page faults."""
    trim_threshold, mmap_max, arena_max = -1, -4, -8
    for option, value in {trim_threshold: 2**31 - 1, mmap_max: 0, arena_max: 1}.items():
        ctypes.CDLL(None).mallopt(option, value)


def checksum(results: list[Tensor], initial_state: list[Array]) -> float:
    """The C++ harness's: position-weighted magnitudes of the results, or of the change in state."""
    total = 0.0
    for index, result in enumerate(results):
        change = np.ravel(np.asarray(result, np.float64) - (initial_state[index] if initial_state else 0))
        total += sum((1 + phase) * float(np.abs(change[phase::7]).sum()) for phase in range(7))
    return total


def prepare(framework: str, workload: dict[str, Any]) -> dict[str, tuple[Step, float]]:
    inputs = [make_input(seed, **spec) for seed, spec in enumerate(workload["inputs"], start=1)]
    variants = FRAMEWORKS[framework](workload["formula"], inputs, workload["state"])
    initial_state = inputs[: workload["state"]]
    return {
        name: (variant.step, checksum(variant.first_results, initial_state))
        for name, variant in variants.items()
    }


@cache
def prepare_model(
    graph: str, feeds: tuple[tuple[str, str], ...], fetches: tuple[tuple[str, str], ...]
) -> Step:
    """Each tensor is paired with a .npy file. Those of the fetches hold fuseflow's results."""
    model = tensorflow_model(
        Path(graph), {name: np.load(file) for name, file in feeds}, [name for name, _ in fetches]
    )
    for (name, file), theirs in zip(fetches, model.first_results, strict=True):
        np.testing.assert_allclose(np.load(file), theirs, rtol=1e-3, atol=1e-5, err_msg=f"{graph}: {name}")
    return model.step


def best_microseconds(step: Step, batches: int, batch_seconds: float) -> float:
    timer = timeit.Timer(step)
    calls = max(1, round(batch_seconds / min(timer.repeat(repeat=2, number=1))))
    return min(timer.repeat(repeat=batches, number=calls)) / calls * 1e6


def main(framework: str) -> None:
    # The frameworks and their compilers may print, which must not reach the driver as an answer.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    keep_freed_memory()

    prepared: dict[str, dict[str, tuple[Step, float]]] = {}
    for line in sys.stdin:
        answer: dict[str, Any]
        match json.loads(line):
            case {"version": True}:
                answer = {"version": import_module(framework).__version__}
            case {"chain": ops}:
                answer = {name: {"microseconds": time} for name, time in tensorflow_chain(ops).items()}
            case {"workload": workload, "batches": batches, "batch_seconds": seconds}:
                if workload["name"] not in prepared:
                    prepared[workload["name"]] = prepare(framework, workload)
                answer = {
                    name: {"microseconds": best_microseconds(step, batches, seconds), "checksum": total}
                    for name, (step, total) in prepared[workload["name"]].items()
                }
            case {"model": model, "batches": batches, "batch_seconds": seconds}:
                step = prepare_model(
                    model["graph"], tuple(model["feeds"].items()), tuple(model["fetches"].items())
                )
                answer = {"microseconds": best_microseconds(step, batches, seconds)}
            case _:
                sys.exit(f"unknown request: {line}")
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
