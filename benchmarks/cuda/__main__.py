"""Run the GPU benchmarks, and print a table and the targets. It fails only if two variants disagree."""

import argparse
import json
import math
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

Row = dict[str, dict[str, float]]  # by variant, then by measure

PEERS = ("torch", "jax")
AGAINST_PEERS = ("softmax", "layer_norm", "pairwise_distance", "mlp_train_step")
AGAINST_COPY = ("diamond", "gelu", "adam", "bias_relu", "scale_shift", "row_scale")


def lines_of(command: list[str], given: str = "") -> list[dict[str, Any]]:
    output = subprocess.run(command, input=given, stdout=subprocess.PIPE, text=True, check=True).stdout
    return [json.loads(line) for line in output.splitlines() if line.startswith(("{", "["))]


def print_table(rows: dict[str, Row]) -> None:
    others = ("eigen", *PEERS, "cudnn")
    print("Microseconds: for a step among many that are queued / for one call and its wait.\n")
    print("| Row | fuse | Session | " + " | ".join(others) + " | Share of copy speed |")
    print("|---" * (len(others) + 4) + "|")
    for name, row in rows.items():
        times = {variant: f"{each['queued']:.1f} / {each['call']:.1f}" for variant, each in row.items()}
        cells = [
            name,
            times["fuse"],
            f"{row['session']['call']:.1f}",
            *(times.get(other, "") for other in others),
        ]
        share = f"{row['fuse']['copy'] / row['fuse']['queued']:.0%}" if name.endswith("_large") else ""
        print("| " + " | ".join([*cells, share]) + " |")


def print_targets(rows: dict[str, Row], formulas: dict[str, str]) -> None:
    def report(target: str, ratios: dict[str, float], limit: float) -> None:
        missed = [f"{name} {ratio:.2f}" for name, ratio in ratios.items() if ratio > limit]
        verdict = (
            f"MISSED by {', '.join(missed)}"
            if missed
            else f"met, at most {max(ratios.values(), default=0):.2f}"
        )
        print(f"- {target} (limit {limit:.2f}): {verdict if ratios else 'not measured'}")

    def against(peer: str, measure: str) -> dict[str, float]:
        return {name: row["fuse"][measure] / row[peer][measure] for name, row in rows.items() if peer in row}

    print()
    large = [name for name in rows if name.endswith("_large") and formulas[name] in AGAINST_COPY]
    report(
        "Large elementwise rows over a copy",
        {name: rows[name]["fuse"]["queued"] / rows[name]["fuse"]["copy"] for name in large},
        1 / 0.9,
    )
    for peer in (*PEERS, "eigen"):
        for measure in ("queued", "call"):
            report(f"Time over {peer}'s, {measure}", against(peer, measure), 1.05 if peer == "eigen" else 1)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m benchmarks.cuda", description=__doc__)
    parser.add_argument("program", type=Path, help="fuseflow-bench-cuda")
    parser.add_argument("filter", nargs="?", default="", help="a regular expression that rows must match")
    parser.add_argument("--python", action="store_true", help="add this interpreter's torch.compile and JAX")
    arguments = parser.parse_intermixed_args()

    workloads = json.loads(subprocess.check_output([arguments.program, "--describe"]))
    workloads = [each for each in workloads if re.search(arguments.filter, each["name"])]
    samples = lines_of([str(arguments.program), arguments.filter])
    chosen = json.dumps([each for each in workloads if each["formula"] in AGAINST_PEERS])
    for peer in PEERS if arguments.python else ():
        samples += lines_of([sys.executable, "-m", "benchmarks.cuda.peers", peer], chosen)

    rows: dict[str, Row] = defaultdict(dict)
    for sample in samples:
        row = rows[sample["row"]]
        row[sample["variant"]] = sample
        if not math.isclose(sample["checksum"], next(iter(row.values()))["checksum"], rel_tol=1e-4):
            sys.exit(f"{sample['row']}/{sample['variant']}: its checksum differs from the CPU's")
    print_table(rows)
    print_targets(rows, {each["name"]: each["formula"] for each in workloads})


if __name__ == "__main__":
    main()
