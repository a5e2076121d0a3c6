"""Time fused functions against plain loops: kernels of the kind that users bring, and a sweep of shapes.

`./dev bench-loops` builds the program and calls this. It fails if a function and its loop disagree.
"""

import argparse
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean

from benchmarks.driver.report import number, table
from benchmarks.driver.runners import use_ordinary_pages

Times = dict[str, dict[str, float]]  # microseconds, by row and then by variant
CLIFF = 2  # A cell of the sweep should take at most this many times as long as its loop.
WORST_CELLS = 20


def measure(command: list[str], times: Times) -> None:
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(f"{command[0]} failed")
    for row, variant, microseconds in map(str.split, done.stdout.splitlines()):
        times[row][variant] = min(float(microseconds), times[row].get(variant, float("inf")))


def loop_time(row: dict[str, float]) -> float:
    return min(row["loop"], row["fast_math"])


def ratios(rows: Times, variant: str) -> list[float]:
    return [row[variant] / loop_time(row) for row in rows.values()]


def kernels_table(kernels: Times) -> str:
    def figures(row: dict[str, float]) -> list[float | None]:
        over_halide = row["fuse"] / row["halide"] if "halide" in row else None
        loop = loop_time(row)
        return [loop, row["fuse"] / loop, row["bound"] / loop, row["fuse"] / row["two_threads"], over_halide]

    means = [number(geometric_mean(ratios(kernels, variant))) for variant in ("fuse", "bound")]
    return table(
        ["Kernel", "Loop, µs", "`into` / loop", "Bound / loop", "Gain from 2 threads", "`into` / Halide"],
        [
            *([name, *map(number, figures(row))] for name, row in sorted(kernels.items())),
            ["Geometric mean", "-", *means, "-", "-"],
        ],
    )


def sweep_tables(cells: Times) -> list[str]:
    def summary(rows: Times, variant: str) -> list[str]:
        found = ratios(rows, variant)
        return [number(geometric_mean(found)), number(max(found)), str(sum(ratio > CLIFF for ratio in found))]

    families: defaultdict[str, Times] = defaultdict(dict)
    for name, row in cells.items():
        families[name.split("/")[1]][name] = row
    columns = [
        f"{call}: {figure}" for call in ("`into`", "Bound") for figure in ("mean", "worst", f"over {CLIFF}")
    ]
    by_family = (
        [family, str(len(rows)), *summary(rows, "fuse"), *summary(rows, "bound")]
        for family, rows in [*sorted(families.items()), ("All", cells)]
    )
    ranked = sorted(zip(ratios(cells, "fuse"), ratios(cells, "bound"), cells, strict=True), reverse=True)
    worst = ([name, number(into), number(bound)] for into, bound, name in ranked[:WORST_CELLS])
    return [
        table(["Family", "Cells", *columns], by_family),
        table(["sweep/family/dtype/layout/elements/row length", "`into` / loop", "Bound / loop"], worst),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m benchmarks.driver.loops", description=__doc__)
    parser.add_argument("build", type=Path, help="a Meson build folder, configured with -Dbenchmarks=true")
    parser.add_argument("filter", nargs="?", default="", help="a regular expression that rows must match")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--python", type=Path, help="an interpreter that has Halide")
    arguments = parser.parse_intermixed_args()
    use_ordinary_pages()

    times: Times = defaultdict(dict)
    for round_number in range(1, arguments.rounds + 1):
        print(f"Round {round_number} of {arguments.rounds}", file=sys.stderr)
        measure([str(arguments.build / "benchmarks/fuseflow-loops"), arguments.filter], times)
        if arguments.python:
            stencils = [row for row in ("blur", "harris") if row in times]
            measure([str(arguments.python), "benchmarks/python/stencils.py", *stencils], times)
    if not times:
        sys.exit(f"No row matches {arguments.filter!r}")

    cells = {name: row for name, row in times.items() if name.startswith("sweep/")}
    kernels = {name: row for name, row in times.items() if name not in cells}
    print(*([kernels_table(kernels)] if kernels else []), *(sweep_tables(cells) if cells else []), sep="\n\n")


if __name__ == "__main__":
    main()
