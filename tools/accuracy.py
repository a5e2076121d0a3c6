"""Print the manual's table of errors in ulps: accuracy.py PREFIX_OF_EIGEN_3 PREFIX_OF_EIGEN_5."""

import itertools
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TARGETS = ("x86-64", "x86-64-v3", "native")
POINTS = 1 << 22
ROW = re.compile(r"^\| (.+) \| (\S+) \| (\S+) \|$", re.MULTILINE)

Errors = dict[str, tuple[float, float]]


def measure(prefix: str, target: str) -> Errors:
    flags = [
        "-std=c++20",
        "-O2",
        f"-march={target}",
        "-Iinclude",
        "-Itests",
        f"-isystem{prefix}/include/eigen3",
    ]
    with tempfile.TemporaryDirectory() as folder:
        program = f"{folder}/ulps"
        sources = ["tests/main.cpp", "tests/accuracy/ulps_test.cpp"]
        subprocess.run(["g++", *flags, *sources, "-o", program], cwd=ROOT, check=True)
        variables = os.environ | {"FUSEFLOW_SWEEP_POINTS": str(POINTS)}
        done = subprocess.run([program], env=variables, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{prefix}, {target}:\n{done.stdout}")
    return {name: (float(single), float(double)) for name, single, double in ROW.findall(done.stdout)}


def main(prefixes: list[str]) -> None:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        runs = list(pool.map(lambda pair: measure(*pair), itertools.product(prefixes, TARGETS)))
    print("| Function | float32 | float64 |")
    print("|---|--:|--:|")
    for name in runs[0]:
        worst = (max(run[name][dtype] for run in runs) for dtype in (0, 1))
        print(f"| `{name}` | " + " | ".join(f"{error:.1f}" for error in worst) + " |")


if __name__ == "__main__":
    main(sys.argv[1:])
