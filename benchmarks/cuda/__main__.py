"""Run the GPU benchmarks, and print a table and the targets.

A missed target is no failure. A variant that fails or gives other values is, but the rest are still timed.
"""

import argparse
import json
import math
import os
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from benchmarks.cuda.report import Row, print_table, print_targets

Workload = dict[str, Any]
Sample = dict[str, Any]  # It has no times if the variant failed.

# JAX's steps cannot be replayed, so it is timed only where a step is long or has several kernels.
AGAINST_JAX = ("softmax", "layer_norm", "pairwise_distance", "mlp_train_step")


def peer_command(peer: str, workloads: list[Workload]) -> list[str]:
    return [sys.executable, "-m", "benchmarks.cuda.peers", peer, json.dumps(workloads)]


def measure(
    source: str, command_for: Callable[[list[Workload]], list[str]], workloads: list[Workload]
) -> Iterator[list[Sample]]:
    """Each row's samples. The program names a row and then times it. If it dies, another takes the rest."""
    while workloads:
        begun, samples = 0, []
        with subprocess.Popen(command_for(workloads), stdout=subprocess.PIPE, text=True) as program:
            for line in filter(lambda line: line.startswith('{"row"'), program.stdout or ()):
                sample = json.loads(line)
                if "variant" in sample:
                    samples.append(sample)
                else:
                    yield samples
                    begun, samples = begun + 1, []
        if program.returncode != 0:
            lost = [workloads[begun - 1]] if begun else workloads
            samples += [{"row": each["name"], "variant": f"the process of {source}"} for each in lost]
        yield samples
        workloads = workloads[begun:] if begun else []


def compile_ahead(workloads: list[Workload]) -> None:
    """Fills torch.compile's cache on several cores. They share the GPU, so what they tune is thrown away."""
    jobs = min(len(os.sched_getaffinity(0)), len(workloads))
    environment = os.environ | {"TORCHINDUCTOR_COMPILE_THREADS": "1"}
    with ThreadPoolExecutor(max(jobs, 1)) as pool:
        for job in range(jobs):
            command = [*peer_command("torch", workloads[job::jobs]), "--compile-only"]
            pool.submit(subprocess.run, command, env=environment, capture_output=True)
    for tuning in Path(os.environ["TORCHINDUCTOR_CACHE_DIR"]).rglob("*.best_config"):
        tuning.unlink()


def collect(program: Path, workloads: list[Workload], peers: list[str], saved: Path) -> list[Sample]:
    """Adds each row's samples to a file as they come. Rows that succeeded there are not timed again."""
    done = [json.loads(line) for line in saved.read_text().splitlines()] if saved.exists() else []
    samples = {(each["row"], each["variant"]): each for each in done if "call" in each}
    failed = {each["row"] for each in done if "call" not in each}

    def take(source: str, command_for: Callable[[list[Workload]], list[str]], chosen: list[Workload]) -> None:
        left = [each for each in chosen if (each["name"], source) not in samples or each["name"] in failed]
        if source == "torch":
            compile_ahead(left)
        for row in measure(source, command_for, left):
            with saved.open("a") as file:
                file.writelines(json.dumps(sample) + "\n" for sample in row)
            samples.update({(sample["row"], sample["variant"]): sample for sample in row})

    take("fuse", lambda rows: [str(program), f"^({'|'.join(each['name'] for each in rows)})$"], workloads)
    if "torch" in peers:
        take("torch", lambda rows: peer_command("torch", rows), workloads)
    if "jax" in peers:
        chosen = [each for each in workloads if each["formula"] in AGAINST_JAX]
        take("jax", lambda rows: peer_command("jax", rows), chosen)
    return list(samples.values())


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m benchmarks.cuda", description=__doc__)
    parser.add_argument("program", type=Path, help="fuseflow-bench-cuda")
    parser.add_argument("filter", nargs="?", default="", help="a regular expression that rows must match")
    parser.add_argument(
        "--python", action="store_true", help="add torch.compile and JAX, if they are installed"
    )
    parser.add_argument(
        "--samples", type=Path, default=Path(os.devnull), help="a file to save in and resume from"
    )
    arguments = parser.parse_intermixed_args()

    workloads = json.loads(subprocess.check_output([arguments.program, "--describe"]))
    workloads = [each for each in workloads if re.search(arguments.filter, each["name"])]
    peers = [peer for peer in ("torch", "jax") if arguments.python and find_spec(peer)]

    with tempfile.TemporaryDirectory() as cache:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = cache
        samples = collect(arguments.program, workloads, peers, arguments.samples)

    rows: dict[str, Row] = defaultdict(dict)
    failures = []
    for sample in samples:
        row = rows[sample["row"]]
        if "call" not in sample:
            failures.append(f"- {sample['row']}/{sample['variant']} FAILED")
        elif not math.isclose(sample["checksum"], next(iter(row.values()), sample)["checksum"], rel_tol=1e-4):
            failures.append(
                f"- {sample['row']}/{sample['variant']} FAILED: its checksum differs from the CPU's"
            )
        else:
            row[sample["variant"]] = sample
    print_table(rows)
    print_targets(rows)
    print(*failures, sep="\n")
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())
