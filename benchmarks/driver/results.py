"""What a run measured."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

PEERS = {"eigen": "Eigen", "xtensor": "xtensor", "jax": "JAX", "torch": "torch.compile", "tf": "TensorFlow"}
CHAINS = {"chain_10k": 10_000, "chain_100k": 100_000}

# Each runs at this size and at ten times it, which are its variants. The word says what the size counts.
GROWTHS = {
    "growth_plans": (50, "plans"),
    "growth_slices": (200, "slices"),
    "growth_embedding": (100_000, "rows"),
    "growth_minimize": (1000, "variables"),
    "growth_save": (5, "MB"),
}

# These have targets of their own, so the geometric means leave them out.
JUDGED_APART = ("mlp_train_step", "conv", "scalar_diamond")


@dataclass(frozen=True)
class Workload:
    """As the benchmark program describes it."""

    name: str
    formula: str
    inputs: list[dict[str, Any]]
    state: int
    extra: bool

    @property
    def large(self) -> bool:
        """Whether the formula ranges over 64K elements or more. Pairwise rows do so by broadcasting."""
        largest_input = max(math.prod(spec["extents"]) for spec in self.inputs)
        return largest_input >= 65536 or self.formula == "pairwise_distance"


@dataclass(frozen=True)
class Model:
    """A frozen TensorFlow graph, and a .npy file for each tensor that is fed or fetched."""

    name: str
    graph: str
    feeds: dict[str, str]
    fetches: dict[str, str]


@dataclass(frozen=True)
class Sample:
    microseconds: float
    checksum: float = 0
    allocations: float = 0  # in each warm call
    cold_bytes: float = 0  # allocated up to the end of the first call
    peak_bytes: float = 0  # resident, for a row that has a process to itself


@dataclass
class Results:
    workloads: list[Workload]
    models: list[Model] = field(default_factory=list)
    best: dict[tuple[str, str], Sample] = field(default_factory=dict)  # by row and variant

    def add(self, row: str, variant: str, sample: Sample) -> None:
        if (row, variant) not in self.best or sample.microseconds < self.best[row, variant].microseconds:
            self.best[row, variant] = sample

    def time(self, row: str, variant: str) -> float | None:
        """Microseconds, if measured. The variant "best_peer" is the fastest peer of that row."""
        if variant == "best_peer":
            return min(filter(None, (self.time(row, peer) for peer in PEERS)), default=None)
        sample = self.best.get((row, variant))
        return sample.microseconds if sample else None

    def ratios(self, rows: Iterable[str], numerator: str, denominator: str) -> dict[str, float]:
        """One variant's time over another's, on those of the rows that have both."""
        times = {row: (self.time(row, numerator), self.time(row, denominator)) for row in rows}
        return {row: above / below for row, (above, below) in times.items() if above and below}

    def rows(self, *, extra: bool) -> list[str]:
        return [workload.name for workload in self.workloads if workload.extra == extra]

    def model_gains(self) -> dict[str, float]:
        return self.ratios((model.name for model in self.models), "tf", "imported")

    def averaged_rows(self) -> list[str]:
        return [row for row in self.rows(extra=False) if row not in JUDGED_APART]
