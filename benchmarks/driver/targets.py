"""The project's speed targets, and how a run stands against them."""

from dataclasses import dataclass
from statistics import geometric_mean

from benchmarks.driver.results import JUDGED_APART, Results

# Rows whose time goes to arithmetic, not to memory, and that are long enough to be worth splitting.
COMPUTE_BOUND = ("black_scholes", "softmax_narrow", "pairwise_distance", "dense")
CALLABLES = ("typed", "erased")


@dataclass(frozen=True)
class Target:
    what: str
    figures: dict[str, float]  # by row; each must be within the bound
    bound: float
    at_least: bool

    def worst(self) -> tuple[str, float]:
        return (min if self.at_least else max)(self.figures.items(), key=lambda item: item[1])

    def met(self) -> bool:
        _, figure = self.worst()
        return figure >= self.bound if self.at_least else figure <= self.bound


def at_least(bound: float, what: str, figures: dict[str, float]) -> Target:
    return Target(what, figures, bound, at_least=True)


def at_most(bound: float, what: str, figures: dict[str, float]) -> Target:
    return Target(what, figures, bound, at_least=False)


def mean(ratios: dict[str, float]) -> dict[str, float]:
    return {f"{len(ratios)} rows": geometric_mean(ratios.values())} if ratios else {}


def chain_growth(results: Results) -> dict[str, float]:
    times = {
        step: (results.time("chain_100k", step), results.time("chain_10k", step))
        for step in ("build", "first_run")
    }
    return {step: long / short for step, (long, short) in times.items() if long and short}


def warm_allocations(results: Results) -> dict[str, float]:
    return {
        f"{row}, {variant}": sample.allocations
        for (row, variant), sample in results.best.items()
        if variant in CALLABLES
    }


def scratch_growth(results: Results) -> dict[str, float]:
    samples = {
        variant: (
            results.best.get(("softmax_wide", variant)),
            results.best.get(("softmax_small_batch", variant)),
        )
        for variant in CALLABLES
    }
    return {
        variant: large.cold_bytes / small.cold_bytes
        for variant, (large, small) in samples.items()
        if large and small
    }


def targets(results: Results, flags: str) -> list[Target]:
    ratios, rows = results.ratios, results.averaged_rows()
    large = [w.name for w in results.workloads if w.large and not w.extra and w.name not in JUDGED_APART]
    training, scalar, chain = ["mlp_train_step"], ["scalar_diamond"], ["chain_10k"]
    over_eigen = 2.2 if "-march=native" in flags else 1

    return [
        at_least(
            1.25, "`fuse`: speed over the best peer, geometric mean", mean(ratios(rows, "best_peer", "fuse"))
        ),
        at_most(1.15, "`fuse`: time over the best peer, worst row", ratios(rows, "fuse", "best_peer")),
        at_least(over_eigen, "`fuse`: speed over Eigen, geometric mean", mean(ratios(rows, "eigen", "fuse"))),
        at_most(1.1, "`lazy`: time over `into`, geometric mean", mean(ratios(rows, "lazy", "fuse"))),
        at_most(
            1, "`lazy` in a larger expression: time over Eigen, worst", ratios(rows, "lazy_nested", "eigen")
        ),
        at_most(1.1, "Typed Session: time over `fuse`, worst large row", ratios(large, "typed", "fuse")),
        at_most(
            1.6, "Types erased: time over `fuse`, mean of large rows", mean(ratios(large, "erased", "fuse"))
        ),
        at_most(
            1.15, "Training step in `fuse`: time over the best peer", ratios(training, "fuse", "best_peer")
        ),
        at_most(
            1.15,
            "Training step in a Session: time over the best peer",
            ratios(training, "typed", "best_peer"),
        ),
        at_most(
            1.15, "Convolution in `fuse`: time over the best peer", ratios(["conv"], "fuse", "best_peer")
        ),
        at_most(
            1.15, "Convolution in a Session: time over the best peer", ratios(["conv"], "typed", "best_peer")
        ),
        at_least(1, "Imported models: speed over TensorFlow, worst", results.model_gains()),
        at_least(2, "Imported models: speed over TensorFlow, geometric mean", mean(results.model_gains())),
        at_least(40, "Scalar callable: speed over TensorFlow's", ratios(scalar, "tf", "typed")),
        at_least(50, "Scalar `Session::run`: speed over TensorFlow's", ratios(scalar, "tf_run", "run")),
        at_least(100, "Building 10,000 ops: speed over TensorFlow", ratios(chain, "tf_build", "build")),
        at_least(100, "Their first run: speed over TensorFlow", ratios(chain, "tf_first_run", "first_run")),
        at_most(13, "Ten times the ops: growth in time, about 10", chain_growth(results)),
        at_least(
            1.7,
            "Two threads: speed over one, worst compute-bound row",
            ratios(COMPUTE_BOUND, "fuse", "fuse_2_threads"),
        ),
        at_most(
            1.05, "Two threads: time over one, worst row", ratios(rows + training, "fuse_2_threads", "fuse")
        ),
        at_most(0, "Allocations in a warm callable's `into`", warm_allocations(results)),
        at_most(1.05, "Eight times softmax's batch: growth in bytes allocated", scratch_growth(results)),
    ]
