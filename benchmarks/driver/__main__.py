"""Run a built benchmark suite in interleaved rounds, and report the best time of each variant.

`./dev bench` builds the suite and calls this. It fails if any two variants disagree on a value; a missed
speed target is only reported.
"""

import argparse
import json
import math
import platform
import re
import sys
from contextlib import ExitStack, closing
from pathlib import Path

from benchmarks.driver import chart, report
from benchmarks.driver.results import CHAINS, GROWTHS, Model, Results, Workload
from benchmarks.driver.runners import ModelRunner, Program, Worker, use_ordinary_pages
from benchmarks.driver.targets import targets


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 -m benchmarks.driver", description=__doc__)
    parser.add_argument("build", type=Path, help="a Meson build folder, configured with -Dbenchmarks=true")
    parser.add_argument("filter", nargs="?", default="", help="a regular expression that rows must match")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--python", type=Path, help="an interpreter that has JAX, torch and TensorFlow")
    parser.add_argument("--models", type=Path, help="a folder of conformance cases, for its frozen graphs")
    parser.add_argument("--chart", type=Path, help="where to write the chart (default: BUILD/chart.svg)")
    arguments = parser.parse_intermixed_args()
    if arguments.rounds < 1:
        parser.error(f"--rounds must be at least 1, not {arguments.rounds}")
    try:
        arguments.filter = re.compile(arguments.filter)
    except re.error as error:
        parser.error(f"the filter is not a regular expression: {error}")
    return arguments


def processor() -> str:
    model = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    return model[1] if model else platform.machine()


def measure_workload(workload: Workload, program: Program, workers: list[Worker], results: Results) -> None:
    for variant, sample in program.measure(workload.name):
        results.add(workload.name, variant, sample)
    if workload.extra:
        return
    expected = results.best[workload.name, "eigen"].checksum
    for worker in workers:
        for variant, sample in worker.measure(workload).items():
            if not math.isclose(sample.checksum, expected, rel_tol=1e-4):
                sys.exit(f"{workload.name}/{variant}: checksum {sample.checksum}, but C++ gives {expected}")
            results.add(workload.name, variant, sample)


def measure_chain(row: str, program: Program, workers: list[Worker], results: Results) -> None:
    samples = list(program.measure(row))
    for worker in workers:
        if worker.framework == "tensorflow" and row == "chain_10k":  # the longer one would take minutes
            samples += worker.measure_chain(CHAINS[row]).items()
    for variant, sample in samples:
        results.add(row, variant, sample)


def measure_growth(row: str, program: Program, results: Results) -> None:
    size, _ = GROWTHS[row]
    for each in (size, 10 * size):
        for variant, sample in program.measure(f"{row}/{each}"):
            results.add(row, variant, sample)


def measure_model(model: Model, runner: ModelRunner, workers: list[Worker], results: Results) -> None:
    results.add(model.name, "imported", runner.measure(model))
    for worker in workers:
        if worker.framework == "tensorflow":
            results.add(model.name, "tf", worker.measure_model(model))


def main() -> None:
    arguments = parse_arguments()
    use_ordinary_pages()
    program = Program(arguments.build)
    runner = ModelRunner(arguments.build)
    models = list(runner.models(arguments.models)) if arguments.models else []
    if arguments.models and not models:
        sys.exit(f"There is no frozen graph with a case.json under {arguments.models}")
    results = Results(
        [workload for workload in program.workloads() if arguments.filter.search(workload.name)],
        [model for model in models if arguments.filter.search(model.name)],
    )
    chains = [row for row in CHAINS if arguments.filter.search(row)]
    growths = [row for row in GROWTHS if arguments.filter.search(row)]
    if not (results.workloads or results.models or chains or growths):
        names = [*(row.name for row in program.workloads()), *(row.name for row in models), *CHAINS, *GROWTHS]
        sys.exit(f"No row matches {arguments.filter.pattern!r}. The rows: {', '.join(names)}")

    with ExitStack() as stack:
        frameworks = ("jax", "torch", "tensorflow") if arguments.python else ()
        workers = [
            stack.enter_context(closing(Worker(arguments.python, name, arguments.build)))
            for name in frameworks
        ]
        versions = [worker.version() for worker in workers]
        for round_number in range(1, arguments.rounds + 1):
            print(f"Round {round_number} of {arguments.rounds}", file=sys.stderr)
            for workload in results.workloads:
                measure_workload(workload, program, workers, results)
            for model in results.models:
                measure_model(model, runner, workers, results)
            for row in chains:
                measure_chain(row, program, workers, results)
            for row in growths:
                measure_growth(row, program, results)

    build = json.loads((arguments.build / "benchmarks/build.json").read_text())
    machine = f"{processor()}, {build['compiler']} {build['flags']}, Eigen {build['eigen']}"
    setting = f"{', '.join([machine, *versions])}. Best of {arguments.rounds} interleaved rounds."
    print(report.markdown(results, targets(results, build["flags"]), setting))
    if picture := chart.svg(results, f"One thread. {machine}."):
        path = arguments.chart or arguments.build / "chart.svg"
        path.write_text(picture)
        print(f"\nThe chart is in {path}", file=sys.stderr)


if __name__ == "__main__":
    main()
