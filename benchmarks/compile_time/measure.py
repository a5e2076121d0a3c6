"""Time the compilation of one small program in Eigen::Tensor, in `fuse` and in a Session.

At -O2, best of three interleaved rounds. Fails if a program is over its limit.
"""

import os
import resource
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
PROGRAMS = ("fuse", "session")
LIMITS = {"fuse": 1.4, "session": 4.0, "session, prebuilt": 1.7}  # in multiples of Eigen's time
ROUNDS = 3


def children_seconds() -> float:
    """Processor time, which other work on the machine disturbs less than it does the clock."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def seconds_to_build(command: list[str], name: str, *libraries: Path) -> float:
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, name)
        start = children_seconds()
        subprocess.run(
            [*command, HERE / f"{name}.cpp", *libraries, "-o", program],
            env=os.environ | {"CCACHE_DISABLE": "1"},
            check=True,
        )
        seconds = children_seconds() - start
        subprocess.run([program], check=True)
    return seconds


def main() -> int:
    compiler = os.environ.get("CXX", "g++")
    eigen = subprocess.check_output(["pkg-config", "--cflags", "eigen3"], text=True)
    command = [
        *shlex.split(compiler),
        "-std=c++20",
        "-O2",
        "-pthread",
        f"-I{HERE.parents[1] / 'include'}",
        *shlex.split(eigen),
    ]
    separately = [*command, "-DFUSEFLOW_SEPARATE_COMPILATION"]
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "fuseflow.o")
        subprocess.run([*separately, "-c", HERE.parents[1] / "src/fuseflow.cpp", "-o", library], check=True)
        rounds = [
            {name: seconds_to_build(command, name) for name in ["eigen", *PROGRAMS]}
            | {f"{name}, prebuilt": seconds_to_build(separately, name, library) for name in PROGRAMS}
            for _ in range(ROUNDS)
        ]
    best = {name: min(times[name] for times in rounds) for name in rounds[0]}
    ratios = {name: best[name] / best["eigen"] for name in best}

    print(f"| Program | Seconds, {compiler} -O2 | Over Eigen | Limit | Verdict |\n|---|--:|--:|--:|---|")
    for name, ratio in ratios.items():
        limit = LIMITS.get(name)
        verdict = "|" if limit is None else f"{limit:g} | {'met' if ratio <= limit else '**missed**'}"
        print(f"| {name} | {best[name]:.2f} | {ratio:.2f} | {verdict} |")
    return int(any(ratios[name] > limit for name, limit in LIMITS.items()))


if __name__ == "__main__":
    sys.exit(main())
