"""Times whole networks in fuseflow-run, ONNX Runtime and LiteRT. `./dev bench-networks` calls this."""

import argparse
import math
import os
import statistics
import sys
from functools import partial
from pathlib import Path

os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"

import numpy as np

from benchmarks.networks import engines, models

TOLERANCE = 1e-4  # Of the largest output.


def race(runner: Path, folder: Path, threads: int, rounds: int) -> dict[str, float]:
    """Each engine's best time in interleaved rounds. A result that is not TensorFlow's stops them."""
    wanted = np.load(folder / "wanted.npy")
    best: dict[str, float] = {}
    field: dict[str, engines.Engine] = {"fuseflow": partial(engines.fuseflow, runner), **engines.PEERS}
    for _ in range(rounds):
        for name, engine in field.items():
            if timing := engine(folder, threads):
                if not np.abs(timing[1] - wanted).max() <= TOLERANCE * np.abs(wanted).max():
                    sys.exit(f"{name} disagrees with TensorFlow on {folder.name}")
                best[name] = min(timing[0], best.get(name, math.inf))
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runner", type=Path)
    parser.add_argument("cache", type=Path, help="where the exported models are kept")
    parser.add_argument("names", nargs="*", default=list(models.MODELS), help=", ".join(models.MODELS))
    for flag, default in (("--threads", 1), ("--batch", 1), ("--rounds", 2)):
        parser.add_argument(flag, type=int, default=default)
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.names) - set(models.MODELS):
        parser.error(f"there is no network {', '.join(sorted(unknown))}")
    folders = {name: arguments.cache / f"{name}-{arguments.batch}" for name in arguments.names}
    for name, folder in folders.items():
        if not (folder / "wanted.npy").exists():
            engines.export(name, arguments.batch, folder)

    columns = ["fuseflow", *engines.PEERS]
    print(f"| Network | {' | '.join(columns)} | Over the best peer |\n|---|{'--:|' * (len(columns) + 1)}")
    ratios = []
    for name, folder in folders.items():
        best = race(arguments.runner, folder, arguments.threads, arguments.rounds)
        ratios.append(best["fuseflow"] / min(best.get(peer, math.inf) for peer in engines.PEERS))
        cells = [f"{best[column]:.3g}" if column in best else "-" for column in columns]
        print(f"| {name} | {' | '.join(cells)} | {ratios[-1]:.2f} |", flush=True)
    print(f"| Geometric mean |{' |' * len(columns)} {statistics.geometric_mean(ratios):.2f} |")


if __name__ == "__main__":
    main()
