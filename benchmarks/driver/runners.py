"""The processes that do the timing: the C++ program, and a worker for each Python framework."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from benchmarks.driver.results import Sample, Workload

# In each round, every variant of every library runs this many batches, of about this length.
BATCHES = 3
BATCH_SECONDS = 0.008

ONE_THREAD = {
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
    "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false",
}


class Program:
    def __init__(self, build: Path) -> None:
        self.path = build / "benchmarks/fuseflow-bench"

    def workloads(self) -> list[Workload]:
        return [Workload(**description) for description in self.ask("--describe")]

    def measure(self, row: str) -> Iterator[tuple[str, Sample]]:
        report = self.ask(
            f"--benchmark_filter=^{row}/",
            f"--benchmark_repetitions={BATCHES}",
            f"--benchmark_min_time={BATCH_SECONDS}",
            "--benchmark_enable_random_interleaving=true",
            "--benchmark_format=json",
        )
        for run in report["benchmarks"]:
            if run["run_type"] == "iteration":
                counters = {name: run.get(name, 0) for name in ("checksum", "allocations", "cold_bytes")}
                yield run["name"].split("/")[1], Sample(run["real_time"], **counters)

    def ask(self, *arguments: str) -> Any:  # noqa: ANN401 (JSON)
        result = subprocess.run([self.path, *arguments], capture_output=True, text=True)
        if result.returncode != 0:
            sys.exit(f"{self.path} {arguments[0]} failed with status {result.returncode}:\n{result.stderr}")
        return json.loads(result.stdout)


class Worker:
    """A Python framework, on the CPU that the C++ program uses for one thread."""

    def __init__(self, python: Path, framework: str, build: Path) -> None:
        self.framework = framework
        self.log = build / f"{framework}.log"
        prefix = python.absolute().parents[1]
        environment = (
            os.environ
            | ONE_THREAD
            | {
                "JAX_PLATFORMS": "cpu",
                "NUMPY_MADVISE_HUGEPAGE": "0",  # the C++ buffers are on ordinary pages
                "TORCHINDUCTOR_CACHE_DIR": str(prefix / "inductor"),
            }
        )
        environment.pop("CXX", None)  # torch.compile keeps its usual compiler, whichever builds the suite
        # conda-forge's torch leaves its vector maths library unlinked, and would fall back to scalar code.
        if framework == "torch" and (sleef := prefix / "lib/libsleef.so").exists():
            environment["LD_PRELOAD"] = str(sleef)
        cpu = max(os.sched_getaffinity(0))
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                ["taskset", "-c", str(cpu), python, "-m", "benchmarks.python.worker", framework],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=environment,
                text=True,
            )

    def version(self) -> str:
        return f"{self.framework} {self.ask(version=True)['version']}"

    def measure(self, workload: Workload) -> dict[str, Sample]:
        answer = self.ask(workload=asdict(workload), batches=BATCHES, batch_seconds=BATCH_SECONDS)
        return {variant: Sample(**fields) for variant, fields in answer.items()}

    def measure_chain(self, ops: int) -> dict[str, Sample]:
        return {variant: Sample(**fields) for variant, fields in self.ask(chain=ops).items()}

    def ask(self, **request: object) -> dict[str, Any]:
        assert self.process.stdin and self.process.stdout
        print(json.dumps(request), file=self.process.stdin, flush=True)
        if not (line := self.process.stdout.readline()):
            sys.exit(f"{self.framework} failed. The end of {self.log}:\n{self.log.read_text()[-3000:]}")
        answer: dict[str, Any] = json.loads(line)
        return answer

    def close(self) -> None:
        self.process.communicate()
