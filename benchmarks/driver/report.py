"""A run's results as Markdown."""

from collections.abc import Iterable

from benchmarks.driver.results import CHAINS, GROWTHS, PEERS, Results
from benchmarks.driver.targets import Target

OURS = {"fuse": "`fuse`", "typed": "Typed", "erased": "Erased", "fuse_2_threads": "`fuse`, 2 threads"}
SESSION_COSTS = {
    "scalar_diamond, `Session::run`": ("scalar_diamond", "run"),
    **{
        f"{ops:,} ops, {step.replace('_', ' ')}": (row, step)
        for row, ops in CHAINS.items()
        for step in ("build", "first_run")
    },
}


def number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.0f}" if value >= 100 or value == 0 else f"{value:#.3g}"


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    """The first column goes left and the others right, padded to read well in a terminal too."""
    lines = [header, *rows]
    first, *others = (max(3, *map(len, column)) for column in zip(*lines, strict=True))
    lines.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in others)])
    padded = ([name.ljust(first), *map(str.rjust, cells, others)] for name, *cells in lines)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in padded)


def times_table(results: Results, rows: list[str]) -> str:
    titles = OURS | PEERS
    variants = [variant for variant in titles if any(results.time(row, variant) for row in rows)]
    gains = [results.ratios(rows, peer, "fuse") for peer in ("eigen", "best_peer")]
    return table(
        ["Workload", *(titles[variant] for variant in variants), "Eigen / `fuse`", "Best peer / `fuse`"],
        (
            [
                row,
                *(number(results.time(row, variant)) for variant in variants),
                *(number(gain.get(row)) for gain in gains),
            ]
            for row in rows
        ),
    )


def session_costs(results: Results) -> list[list[str]]:
    return [
        [title, number(results.time(row, variant)), number(results.time(row, f"tf_{variant}"))]
        for title, (row, variant) in SESSION_COSTS.items()
        if results.time(row, variant)
    ]


def growth_rows(results: Results) -> list[list[str]]:
    rows = []
    for row, (size, unit) in GROWTHS.items():
        small, large = (results.best.get((row, str(each))) for each in (size, 10 * size))
        if small and large:
            figures = (
                large.microseconds,
                large.microseconds / small.microseconds,
                large.peak_bytes / 1e6,
                large.peak_bytes / small.peak_bytes,
            )
            rows.append([row, f"{size:,} {unit}", *map(number, figures)])
    return rows


def models_table(results: Results) -> str:
    gains = results.model_gains()
    return table(
        ["Model", "`fuseflow-run`", "TensorFlow", "TensorFlow / `fuseflow-run`"],
        (
            [
                model.name,
                *(number(results.time(model.name, variant)) for variant in ("imported", "tf")),
                number(gains.get(model.name)),
            ]
            for model in results.models
        ),
    )


def target_cells(target: Target) -> list[str]:
    goal = f"{'at least' if target.at_least else 'at most'} {target.bound:g}"
    if not target.figures:
        return [target.what, goal, "-", "not measured"]
    where, figure = target.worst()
    return [
        target.what,
        goal,
        f"{number(figure)} ({where})" if figure else "0",
        "met" if target.met() else "**missed**",
    ]


def markdown(results: Results, targets: list[Target], setting: str) -> str:
    parts = [setting, "Times are microseconds a call, on one thread unless stated."]
    if rows := results.rows(extra=False):
        parts += [times_table(results, rows)]
    if rows := results.rows(extra=True):
        parts += [
            "Other extents, dtypes and formulas, outside the geometric means:",
            times_table(results, rows),
        ]
    if results.models:
        parts += [models_table(results)]
    if costs := session_costs(results):
        parts += [table(["Cost of a Session", "fuseflow", "TensorFlow"], costs)]
    if growths := growth_rows(results):
        parts += [
            table(["Growth", "N", "Time at 10 N", "Over that at N", "MB at 10 N", "Over those at N"], growths)
        ]
    parts += [table(["Target", "Goal", "Measured", "Verdict"], map(target_cells, targets))]
    return "\n\n".join(parts)
