"""Time JAX or torch.compile on a GPU, and print the lines that the C++ program does.

Products and convolutions keep float32's precision, as ours do.
"""

import argparse
import json
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.python.formulas import Array, Formulas, make_input
from benchmarks.python.frameworks import Variant, jax_variants, torch_variants
from benchmarks.python.worker import best_microseconds, checksum

COPIES = 20


def best(step: Callable[[], object]) -> float:
    return best_microseconds(step, batches=5, batch_seconds=0.005)


def time_jax(formula: str, inputs: list[Array], state: int) -> dict[str, float]:
    import jax

    jax.config.update("jax_default_matmul_precision", "highest")
    variant = jax_variants(formula, inputs, state, waits=False)["jax"]
    total = checksum(variant.first_results, inputs[:state])

    def run(steps: int) -> None:
        for _ in range(steps):
            results: Any = variant.step()
        results[0].block_until_ready()

    # A jitted function cannot be captured, so this time is at least that of dispatching it.
    return {
        "call": best(lambda: run(1)),
        "queued": best(lambda: run(5 * COPIES)) / (5 * COPIES),
        "checksum": total,
    }


def compile_torch(formula: str, inputs: list[Array], state: int) -> Variant:
    import torch

    torch.backends.cudnn.allow_tf32 = False
    return torch_variants(formula, inputs, state, device="cuda")["torch"]


def time_torch(formula: str, inputs: list[Array], state: int) -> dict[str, float]:
    import torch

    variant = compile_torch(formula, inputs, state)
    total = checksum([np.asarray(result.cpu()) for result in variant.first_results], inputs[:state])

    def finish(step: Callable[[], object]) -> None:
        step()
        torch.cuda.synchronize()

    call = best(lambda: finish(variant.step))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(COPIES):
            variant.step()
    return {"call": call, "queued": best(lambda: finish(graph.replay)) / COPIES, "checksum": total}


def main() -> None:
    measures = {"jax": time_jax, "torch": time_torch}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("framework", choices=measures)
    parser.add_argument("workloads", type=json.loads, help="some of what the C++ program describes")
    parser.add_argument("--compile-only", action="store_true", help="only fill torch.compile's cache")
    arguments = parser.parse_args()
    for workload in arguments.workloads:
        print(json.dumps({"row": workload["name"]}), flush=True)
        if not hasattr(Formulas, workload["formula"]):
            continue
        inputs = [make_input(seed, **spec) for seed, spec in enumerate(workload["inputs"], start=1)]
        if arguments.compile_only:
            compile_torch(workload["formula"], inputs, workload["state"])
            continue
        times = measures[arguments.framework](workload["formula"], inputs, workload["state"])
        print(json.dumps({"row": workload["name"], "variant": arguments.framework, **times}), flush=True)


if __name__ == "__main__":
    main()
