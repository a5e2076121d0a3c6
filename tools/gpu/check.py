"""Check the CUDA backend, with the programs of a build that has -Dcuda=enabled.

`simulated` needs no GPU. `real` needs one, and neither a compiler nor a network. Each part is printed as it
ends: passed, FAILED, unfinished or skipped. The exit status is 1 if any failed, or else 2 if the deadline cut
any short, or 77 if there is no GPU.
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
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PARTS = ("tests", "ops", "sanitizer", "conformance", "training", "kernels", "benchmarks")
SKIPPED = 77
TIMED_OUT = 124

# In these cases no floating-point op may run on the CPU.
WHOLLY_ON_GPU = ("fusion/*", "models/*mlp*", "models/*lenet*", "models/*resnet*")
FALLBACK = re.compile(r"\((\w+), \w+\): CPU:0, for lack of a GPU kernel for (\w+)")

# Keeps each case's log of placement, with the model's path as its first line.
RUNNER = """#!/bin/sh
log={logs}/$(echo "$1" | cksum | cut -d" " -f1).log
echo "$1" >"$log"
{runner} "$@" --device gpu:0 --log-placement 2>>"$log"
status=$?
cat "$log" >&2
exit $status
"""


@dataclass
class Command:
    words: list[object]
    environment: dict[str, str] = field(default_factory=dict)


@dataclass
class Part:
    """Commands that must all succeed. `judge` then takes their output, and gives a verdict and details."""

    name: str
    commands: list[Command]
    judge: Callable[[str], tuple[bool, str]]


def showing(pattern: str) -> Callable[[str], tuple[bool, str]]:
    return lambda output: (True, "\n".join(line for line in output.splitlines() if re.search(pattern, line)))


def library_path() -> str:
    """With the folders of NVIDIA's wheels, where a machine may have its only cuDNN."""
    wheels = [str(folder) for place in sys.path for folder in sorted(Path(place).glob("nvidia/*/lib"))]
    return os.pathsep.join(filter(None, [os.environ.get("LD_LIBRARY_PATH"), *wheels]))


class Checks:
    """Runs parts, and keeps each command's output in a folder. One that has succeeded there is not rerun."""

    def __init__(self, results: Path, deadline: float | None) -> None:
        self.results = results
        self.deadline = deadline
        self.start = time.monotonic()
        self.verdicts: set[str] = set()
        self.environment = os.environ | {
            "FUSEFLOW_CASES_DIR": str(ROOT / "tests/catalog/cases"),
            "LD_LIBRARY_PATH": library_path(),
        }

    def status(self) -> int:
        return 1 if "FAILED" in self.verdicts else 2 if "unfinished" in self.verdicts else 0

    def say(self, part: str, verdict: str, details: str = "") -> None:
        self.verdicts.add(verdict)
        words = f"== {part}: {verdict} (at {time.monotonic() - self.start:.0f} s)\n{details}".rstrip()
        print(words, flush=True)
        with (self.results / "report.txt").open("a") as report:
            print(words, file=report)

    def run(self, name: str, command: Command) -> tuple[int, str]:
        """The exit status and the output."""
        log, success = self.results / f"{name}.log", self.results / f"{name}.done"
        if success.exists():
            return 0, log.read_text(errors="replace")
        words = [str(word) for word in command.words]
        if self.deadline is not None:
            left = self.start + self.deadline - time.monotonic()
            if left < 0.1:
                return TIMED_OUT, ""
            words = ["timeout", "--kill-after=5", f"{left:.1f}", *words]
        with log.open("w") as output:
            environment = self.environment | command.environment
            status = subprocess.call(words, cwd=ROOT, env=environment, stdout=output, stderr=output)
        if status == 0:
            success.touch()
        return status, log.read_text(errors="replace")

    def run_parts(self, parts: Iterable[Part], jobs: int) -> None:
        """Commands start in the order given, and a part is reported as soon as its last has ended."""
        with ThreadPoolExecutor(jobs) as pool:
            started = {
                pool.submit(self.run, f"{part.name}-{number}", command): part
                for part in parts
                for number, command in enumerate(part.commands)
            }
            ended: dict[str, list[tuple[int, str]]] = {}
            for future in as_completed(started):
                part = started[future]
                runs = ended.setdefault(part.name, [])
                runs.append(future.result())
                if len(runs) == len(part.commands):
                    self.report(part, runs)

    def report(self, part: Part, runs: list[tuple[int, str]]) -> None:
        failures = [
            f"{output[-8000:]}exit status {status}" for status, output in runs if status not in (0, TIMED_OUT)
        ]
        unfinished = sum(status == TIMED_OUT for status, _ in runs)
        if failures:
            self.say(part.name, "FAILED", "\n".join(failures))
        elif unfinished:
            self.say(part.name, "unfinished", f"--resume runs the last {unfinished} of {len(runs)} commands.")
        else:
            is_right, details = part.judge("".join(output for _, output in runs))
            self.say(part.name, "passed" if is_right else "FAILED", details)


def ops_listed_for_gpu() -> set[str]:
    page = (ROOT / "docs/op-table.md").read_text()
    rows = page[page.index("| Op |") :].splitlines()
    heading, *ops = ([cell.strip() for cell in row.split("|")] for row in rows)
    return {op[1] for op in ops if op[heading.index("GPU")] == "yes"}


def may_fall_back(op: str, dtype: str) -> bool:
    """Whether an op that the table lists for GPUs is meant to run on the CPU for this dtype."""
    if op.startswith(("Conv", "DepthwiseConv")) and "int" in dtype:
        return True
    if op == "UnsortedSegmentSum":  # The part of SegmentSum that adds in order is logged by this name too.
        return True
    return not re.fullmatch(r"b?float\d+|u?int\d+|complex\d+|bool", dtype)


def judge_conformance(output: str, logs: Path) -> tuple[bool, str]:
    listed = ops_listed_for_gpu()
    wrong, wholly, lacking = [], 0, set()
    for log in logs.glob("*.log"):
        model, _, lines = log.read_text(errors="replace").partition("\n")
        is_wholly = any(fnmatch(model, f"*/{pattern}") for pattern in WHOLLY_ON_GPU)
        wholly += is_wholly
        if is_wholly and "GPU:0" not in lines:
            wrong.append(f"{model}: nothing ran on the GPU")
        for op, dtype in set(FALLBACK.findall(lines)):
            if (is_wholly and "float" in dtype) or (op in listed and not may_fall_back(op, dtype)):
                wrong.append(f"{model}: {op} of {dtype} ran on the CPU")
            lacking.add(f"{op} of {dtype}" if op in listed else op)
    right = sum(int(count) for count in re.findall(r"(\d+) passed, ", output))
    summary = f"{right} cases right, of which {wholly} must be wholly on the GPU."
    details = [summary, *wrong, f"On the CPU: {', '.join(sorted(lacking))}"]
    return wholly > 0 and not wrong, "\n".join(details)


def conformance(runner: Path, corpus: Path, results: Path) -> Part:
    """TensorFlow's cases, a few in each command."""
    logs = results / "placement"
    logs.mkdir(exist_ok=True)
    script = logs / "runner"
    script.write_text(RUNNER.format(logs=shlex.quote(str(logs)), runner=shlex.quote(str(runner))))
    script.chmod(0o755)
    commands = []
    for folder in (corpus / "cases", corpus / "public"):
        names = sorted(case.parent.relative_to(folder).as_posix() for case in folder.glob("*/*/case.json"))
        check = [sys.executable, corpus / "check.py", script, "--cases", folder, "--timeout=300", "--only"]
        shards = -(-len(names) // 8)
        commands += [Command([*check, *names[first::shards]]) for first in range(shards)]
    return Part("conformance", commands, lambda output: judge_conformance(output, logs))


def sanitizer(tool: str, tests: Path) -> Part:
    """On our own kernels, without the tests that fail a CUDA call on purpose."""
    sanitize = ["compute-sanitizer", f"--tool={tool}", "--error-exitcode=1", "--kernel-name", "kns=fuseflow_"]
    chosen = [
        "--source-file=*/fuse_test*,*/primitives_test*,*/session_test*",
        "--test-case-exclude=mistakes*,running out*",
    ]
    return Part(tool, [Command([*sanitize, tests, *chosen])], showing("SUMMARY"))


def judge_training(output: str) -> tuple[bool, str]:
    accuracy = re.search(r"^test accuracy ([\d.]+)%.* s", output, re.MULTILINE)
    return (float(accuracy[1]) >= 86.5, accuracy[0]) if accuracy else (False, output)


def check_simulated(arguments: argparse.Namespace, checks: Checks) -> None:
    programs = arguments.build / "tests/cuda"
    if arguments.conformance.exists():
        cases = conformance(programs / "fuseflow-run-simulated", arguments.conformance, checks.results)
        checks.run_parts([cases], arguments.jobs)
    else:
        checks.say("conformance", "skipped", f"There is no folder {arguments.conformance}.")
    # Turing is the oldest architecture of CUDA 13.
    targets = (
        ("random", 80, 1),
        ("random", 90, 1),
        ("primitives", 75, 1),
        (".", 90, 1 if arguments.all else 5),
    )
    commands = [
        Command([programs / "nvrtc_check", arguments.build / "kernels" / name, *rest])
        for name, *rest in targets
    ]
    checks.run_parts([Part("NVRTC", commands, showing("compiled"))], jobs=1)


def check_values(arguments: argparse.Namespace, checks: Checks) -> None:
    """The parts that are not timed, and so share the GPU."""
    tests = arguments.build / "tests/cuda/gpu_tests"
    parts = []
    if "tests" in arguments.parts:
        files = [
            "*/fuse_test*",
            "*/primitives_test*",
            "*/session_test*",
            "*/property_test*",
            "*/stencils_test*",
        ]
        filters = [f"--source-file={file}" for file in files]
        filters.append(f"--source-file-exclude={','.join(files)},*/recorded_test*")
        commands = [Command([tests, each], {"FUSEFLOW_RANDOM_GRAPHS": "150"}) for each in filters]
        parts.append(Part("tests", commands, showing("test cases")))
    if "ops" in arguments.parts:
        recorded = [tests, "--source-file=*/recorded_test*"]
        commands = [Command(recorded, {"FUSEFLOW_SHARD": f"{shard}/8"}) for shard in range(8)]
        parts.append(Part("ops", commands, showing("assertions")))
    if "sanitizer" in arguments.parts and shutil.which("compute-sanitizer"):
        parts += [sanitizer(tool, tests) for tool in ("memcheck", "racecheck", "synccheck")]
    elif "sanitizer" in arguments.parts:
        checks.say("compute-sanitizer", "skipped", "It is not on the PATH.")
    if "conformance" in arguments.parts:
        parts.append(conformance(arguments.build / "fuseflow-run", arguments.conformance, checks.results))
    checks.run_parts(parts, arguments.jobs)


def check_speed(arguments: argparse.Namespace, checks: Checks) -> None:
    """The parts that are timed, and so run alone."""
    with tempfile.TemporaryDirectory() as logs:
        parts = []
        if "training" in arguments.parts:
            train = [
                arguments.build / "examples/fashion-mnist",
                "--device",
                "gpu:0",
                "--data",
                arguments.data,
            ]
            for name, flags in (("training", []), ("training-conv", ["--conv"])):
                parts.append(
                    Part(name, [Command([*train, "--log", Path(logs, name), *flags])], judge_training)
                )
        if "kernels" in arguments.parts:
            loops = arguments.build / "benchmarks/cuda/fuseflow-loops-cuda"
            parts.append(Part("kernels", [Command([loops, "."])], showing("gpu")))
        if "benchmarks" in arguments.parts:
            program = arguments.build / "benchmarks/cuda/fuseflow-bench-cuda"
            samples = ["--samples", checks.results / "samples.jsonl"]
            bench = Command([sys.executable, "-m", "benchmarks.cuda", program, "--python", *samples])
            parts.append(Part("benchmarks", [bench], showing(r"^(\||- )")))
        checks.run_parts(parts, jobs=1)


def check_real(arguments: argparse.Namespace, checks: Checks) -> None:
    count = [arguments.build / "tests/cuda/gpu_tests", "--count"]
    probe = subprocess.run(count, env=checks.environment, capture_output=True, text=True)
    if probe.returncode == SKIPPED:
        checks.say("everything", "skipped", "There is no GPU.")
        sys.exit(SKIPPED)
    if probe.returncode != 0:
        checks.say("starting the programs", "FAILED", probe.stdout + probe.stderr)
        return
    check_values(arguments, checks)
    check_speed(arguments, checks)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=("simulated", "real"))
    parser.add_argument("parts", nargs="*", default=PARTS, help=f"for real: {', '.join(PARTS)}")
    for flag, default in (
        ("--build", "build-cuda"),
        ("--conformance", "conformance"),
        ("--data", "fashion-mnist"),
    ):
        parser.add_argument(flag, type=lambda path: Path(path).resolve(), default=ROOT / default)
    parser.add_argument(
        "--deadline", type=float, metavar="SECONDS", help="stop whatever runs after this long"
    )
    parser.add_argument("--resume", action="store_true", help="keep the results in BUILD/gpu-results")
    parser.add_argument("--all", action="store_true", help="for simulated: give NVRTC every kernel")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="commands at a time")
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"the parts are {', '.join(PARTS)}, not {', '.join(sorted(unknown))}")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    results = arguments.build / "gpu-results"
    if results.exists() and not arguments.resume:
        shutil.rmtree(results)
    results.mkdir(exist_ok=True)
    checks = Checks(results, arguments.deadline)
    (check_real if arguments.mode == "real" else check_simulated)(arguments, checks)
    return checks.status()


if __name__ == "__main__":
    sys.exit(main())
