"""Check the CUDA backend, with the programs of a build that has -Dcuda=enabled.

`simulated` needs no GPU. `real` needs one, and neither a compiler nor a network. Each part ends as
passed, FAILED or skipped, and the exit status is 1 if any failed, or 77 if there is no GPU.
"""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from fnmatch import fnmatch
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
JOBS = len(os.sched_getaffinity(0))
SKIPPED = 77

# In these cases no floating-point op may run on the CPU.
WHOLLY_ON_GPU = ("fusion/*", "models/*mlp*", "models/*lenet*", "models/*resnet*")
FALLBACK = re.compile(r"\((\w+), (\w*float\d+)\): CPU:0, for lack of a GPU kernel")

RUNNER = """#!/bin/sh
log={logs}/$(echo "$1" | cksum | cut -d" " -f1).log
echo "$1" >"$log"
{runner} "$@" --device gpu:0 --log-placement 2>>"$log"
status=$?
cat "$log" >&2
exit $status
"""

Run = subprocess.CompletedProcess[str]


def run(*command: object, **environment: str) -> Run:
    words = [str(word) for word in command]
    merged = os.environ | {"FUSEFLOW_CASES_DIR": str(ROOT / "tests/catalog/cases")} | environment
    return subprocess.run(
        words, cwd=ROOT, env=merged, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


class Report:
    def __init__(self) -> None:
        self.start = time.monotonic()
        self.failed = False

    def say(self, part: str, verdict: str, details: str = "") -> None:
        self.failed |= verdict == "FAILED"
        print(
            f"== {part}: {verdict} (at {time.monotonic() - self.start:.0f} s)\n{details}".rstrip(), flush=True
        )

    def add(self, part: str, runs: list[Run], summary: str = "") -> None:
        """Shows the runs that failed, or else the lines that match `summary`."""
        failures = [each.stdout[-4000:] for each in runs if each.returncode != 0]
        lines = [
            line for each in runs for line in each.stdout.splitlines() if summary and re.search(summary, line)
        ]
        self.say(part, "FAILED" if failures else "passed", "\n".join(failures or lines))


class Conformance:
    """TensorFlow's cases, in parallel, through a script that keeps each one's log of placement."""

    def __init__(self, pool: Executor, runner: Path, corpus: Path, logs: Path) -> None:
        self.logs = logs
        script = logs / "runner"
        script.write_text(RUNNER.format(logs=shlex.quote(str(logs)), runner=shlex.quote(str(runner))))
        script.chmod(0o755)
        self.runs: list[Future[Run]] = []
        for folder in (corpus / "cases", corpus / "public"):
            names = sorted(
                case.parent.relative_to(folder).as_posix() for case in folder.glob("*/*/case.json")
            )
            for first in range(min(4 * JOBS, len(names))):
                check = (sys.executable, corpus / "check.py", script, "--cases", folder, "--timeout=300")
                self.runs.append(pool.submit(run, *check, "--only", *names[first :: 4 * JOBS]))

    def report(self, report: Report) -> None:
        runs = [each.result() for each in self.runs]
        passed = sum(int(count) for each in runs for count in re.findall(r"(\d+) passed, ", each.stdout))
        report.add(f"conformance, {passed} cases right", runs)
        wrong, checked, lacking = [], 0, set()
        for log in self.logs.glob("*.log"):
            model, _, lines = log.read_text(errors="replace").partition("\n")
            fallbacks = {op for op, _ in FALLBACK.findall(lines)}
            lacking |= fallbacks
            if any(fnmatch(model, f"*/{pattern}") for pattern in WHOLLY_ON_GPU):
                checked += 1
                wrong += [f"{model}: {op} ran on the CPU" for op in fallbacks]
                wrong += [] if "GPU:0" in lines else [f"{model}: nothing ran on the GPU"]
        verdict = "FAILED" if wrong or not checked else "passed"
        report.say(
            f"placement of {checked} cases",
            verdict,
            "\n".join(wrong) or f"Elsewhere on the CPU: {', '.join(sorted(lacking))}",
        )


def check_simulated(arguments: argparse.Namespace, report: Report) -> None:
    with ThreadPoolExecutor(JOBS) as pool, tempfile.TemporaryDirectory() as logs:
        runner = arguments.build / "tests/cuda/fuseflow-run-simulated"
        Conformance(pool, runner, arguments.conformance, Path(logs)).report(report)
    report.add(
        "NVRTC", [run(arguments.build / "tests/cuda/nvrtc_check", arguments.build / "kernels")], "compiled"
    )


def check_real(arguments: argparse.Namespace, report: Report) -> None:
    build, tests = arguments.build, arguments.build / "tests/cuda/gpu_tests"
    if run(tests, "--count").returncode == SKIPPED:
        report.say("everything", "skipped", "There is no GPU.")
        sys.exit(SKIPPED)
    wanted = arguments.parts or ["tests", "sanitizer", "conformance", "training", "benchmarks"]
    with ThreadPoolExecutor(JOBS) as pool, tempfile.TemporaryDirectory() as logs:
        parts: dict[str, tuple[list[Future[Run]], str]] = {}
        if "sanitizer" in wanted and shutil.which("compute-sanitizer"):
            # Without the tests that fail a CUDA call on purpose, or take minutes here.
            chosen = (
                tests,
                "--source-file=*/fuse_test*,*/session_test*",
                "--test-case-exclude=mistakes*,running out*",
            )
            for tool in ("memcheck", "racecheck", "synccheck"):
                sanitize = ("compute-sanitizer", f"--tool={tool}", "--error-exitcode=1")
                parts[tool] = [pool.submit(run, *sanitize, *chosen)], "SUMMARY"
        elif "sanitizer" in wanted:
            report.say("compute-sanitizer", "skipped", "It is not on the PATH.")
        if "tests" in wanted:
            rest = pool.submit(
                run, tests, "--source-file-exclude=*recorded_test*", FUSEFLOW_RANDOM_GRAPHS="150"
            )
            parts["tests"] = [rest], "test cases|assertions"
            shards = [f"{shard}/{JOBS}" for shard in range(JOBS)]
            parts["ops"] = (
                [
                    pool.submit(run, tests, "--source-file=*recorded_test*", FUSEFLOW_SHARD=shard)
                    for shard in shards
                ],
                "",
            )
        if "conformance" in wanted:
            Conformance(pool, build / "fuseflow-run", arguments.conformance, Path(logs)).report(report)
        for part, (futures, summary) in parts.items():
            report.add(part, [each.result() for each in futures], summary)

    # These are timed, so they run alone.
    for flags in ([], ["--conv"]) if "training" in wanted else ():
        with tempfile.TemporaryDirectory() as log:
            trained = run(
                build / "examples/fashion-mnist",
                "--device",
                "gpu:0",
                "--data",
                arguments.data,
                "--log",
                log,
                *flags,
            )
        accuracy = re.search(r"^test accuracy ([\d.]+)%.* s", trained.stdout, re.MULTILINE)
        is_good = trained.returncode == 0 and accuracy is not None and float(accuracy[1]) >= 86.5
        report.say(
            " ".join(["Fashion-MNIST", *flags]),
            "passed" if is_good else "FAILED",
            accuracy[0] if accuracy else trained.stdout,
        )
    if "benchmarks" in wanted:
        has_peers = run(sys.executable, "-c", "import jax, torch").returncode == 0
        if not has_peers:
            report.say("torch.compile and JAX", "skipped", "This Python lacks them.")
        program = build / "benchmarks/cuda/fuseflow-bench-cuda"
        report.add(
            "benchmarks",
            [run(sys.executable, "-m", "benchmarks.cuda", program, *["--python"] * has_peers)],
            ".",
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=("simulated", "real"))
    parser.add_argument(
        "parts", nargs="*", help="for real: tests, sanitizer, conformance, training, benchmarks"
    )
    for flag, default in (
        ("--build", "build-cuda"),
        ("--conformance", "conformance"),
        ("--data", "fashion-mnist"),
    ):
        parser.add_argument(flag, type=lambda path: Path(path).resolve(), default=ROOT / default)
    arguments = parser.parse_intermixed_args()
    report = Report()
    (check_real if arguments.mode == "real" else check_simulated)(arguments, report)
    return int(report.failed)


if __name__ == "__main__":
    sys.exit(main())
