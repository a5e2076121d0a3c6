"""The processes that do the timing: the C++ program, and a worker for each Python framework."""

import ctypes
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from benchmarks.driver.results import Model, Sample, Workload

# In each round, every variant of every library runs this many batches, of about this length.
BATCHES = 3
BATCH_SECONDS = 0.008

COUNTERS = ("checksum", "allocations", "cold_bytes", "peak_bytes")

ONE_THREAD = {
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
    "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false",
}


def use_ordinary_pages() -> None:
    """For this process and its children, as only some of the libraries ask for huge ones."""
    pr_set_thp_disable = 41
    ctypes.CDLL(None).prctl(pr_set_thp_disable, 1, 0, 0, 0)


def on_one_cpu() -> list[str]:
    return ["taskset", "-c", str(max(os.sched_getaffinity(0)))]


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
                counters = {name: run.get(name, 0) for name in COUNTERS}
                yield run["name"].split("/")[1], Sample(run["real_time"], **counters)

    def ask(self, *arguments: str) -> Any:  # noqa: ANN401 (JSON)
        result = subprocess.run([self.path, *arguments], capture_output=True, text=True)
        if result.returncode != 0:
            sys.exit(f"{self.path} {arguments[0]} failed with status {result.returncode}:\n{result.stderr}")
        return json.loads(result.stdout)


class ModelRunner:
    """fuseflow-run, on the CPU that the workers use."""

    def __init__(self, build: Path) -> None:
        self.build = build

    def models(self, folder: Path) -> Iterator[Model]:
        """The frozen graphs among the conformance cases under `folder`."""
        for path in sorted(folder.rglob("case.json")):
            case = json.loads(path.read_text())
            graph = path.with_name(case.get("model", "graph.pb"))
            if graph.is_dir() or case["setup"] or "error" in case:
                continue
            name = path.parent.relative_to(folder).as_posix()
            arrays = self.build / "models" / name
            with ZipFile(path.with_name("data.npz")) as archive:
                archive.extractall(arrays)
            feeds, fetches = (
                {tensor: f"{arrays / array}.npy" for tensor, array in case[key].items()}
                for key in ("feeds", "fetches")
            )
            yield Model(name, str(graph), feeds, fetches)

    def measure(self, model: Model) -> Sample:
        """Also writes the results to the fetches' files."""
        bindings = [f"--feed={tensor}={file}" for tensor, file in model.feeds.items()]
        bindings += [f"--fetch={tensor}={file}" for tensor, file in model.fetches.items()]
        result = subprocess.run(
            [*on_one_cpu(), str(self.build / "fuseflow-run"), model.graph, "--bench", *bindings],
            capture_output=True,
            text=True,
        )
        if not (median := re.match(r"median (\S+) us", result.stdout)):
            sys.exit(f"{model.name}: {result.stderr}")
        return Sample(float(median[1]))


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
                "TORCHINDUCTOR_CACHE_DIR": str(prefix / "inductor"),
            }
        )
        environment.pop("CXX", None)  # torch.compile keeps its usual compiler, whichever builds the suite
        # conda-forge's torch leaves its vector maths library unlinked, and would fall back to scalar code.
        if framework == "torch" and (sleef := prefix / "lib/libsleef.so").exists():
            environment["LD_PRELOAD"] = str(sleef)
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [*on_one_cpu(), python, "-m", "benchmarks.python.worker", framework],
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

    def measure_model(self, model: Model) -> Sample:
        """Fails unless its results are those in the fetches' files."""
        return Sample(**self.ask(model=asdict(model), batches=BATCHES, batch_seconds=BATCH_SECONDS))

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
