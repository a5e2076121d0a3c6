"""Budgets for the programs of benchmarks/compile_time/, in measures that do not depend on the clock.

budget_test.py BUILD_FOLDER PREBUILT_LIBRARY FUSE_OBJECT SESSION_OBJECT PREBUILT_SESSION_OBJECT
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
sys.path.insert(0, str(ROOT))

from tools.compile_commands import commands_by_source  # noqa: E402


@dataclass(frozen=True)
class Budget:
    source: Path
    lines: int  # of fuseflow's headers, after preprocessing
    code_bytes: int  # about 40 ms of compiling for each 1,000


BUDGETS = {
    "fuse": Budget(ROOT / "benchmarks/compile_time/fuse.cpp", lines=18_800, code_bytes=20_000),
    "session": Budget(HERE / "session.cpp", lines=32_400, code_bytes=191_000),
    "prebuilt session": Budget(ROOT / "benchmarks/compile_time/session.cpp", lines=21_250, code_bytes=18_200),
}

# For each feature that the programs do not use, a name from its code.
UNUSED = {
    "control flow": "SteppedRun",
    "gradients": "Backprop",
    "variables": "VariableAccess",
    "patches": "defer_patches",
    "ops with their own loops": "CallPlanner",
    "threads": "Crew",
    "feeds of numbers": "LooseNumber::write",
    "explain()": "Explainer",
}


def output_of(*command: str | Path, folder: Path) -> str:
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout


def count_own_lines(preprocessed: str) -> int:
    count, is_own = 0, False
    for line in preprocessed.splitlines():
        if marker := re.match(r'# \d+ "(.*)"', line):
            is_own = "include/fuseflow/" in marker[1]
        elif is_own and line.strip():
            count += 1
    return count


def functions_in(library: str, build: Path) -> dict[str, int]:
    """The bytes of each, by its name."""
    listing = output_of("nm", "--demangle", "--print-size", library, folder=build)
    return {name: int(size, 16) for size, name in re.findall(r"^\w+ (\w+) [tTW] (.*)", listing, re.MULTILINE)}


def faults(build: Path, prebuilt: str, programs: list[str]) -> Iterator[str]:
    everything = "\n".join(functions_in(prebuilt, build))
    yield from (f"{name} names nothing any more" for name in UNUSED.values() if name not in everything)

    commands = commands_by_source(build)
    for (program, budget), library in zip(BUDGETS.items(), programs, strict=True):
        command = commands[budget.source]
        lines = count_own_lines(
            output_of(*command.compiler, *command.flags, "-E", budget.source, folder=build)
        )
        functions = functions_in(library, build)
        for what, used, allowed in (
            ("lines", lines, budget.lines),
            ("bytes of code", sum(functions.values()), budget.code_bytes),
        ):
            print(f"{program}: {used} of {allowed} {what}")
            if not 0 < used <= allowed:
                yield f"{program} has {used} {what}, and its budget is {allowed}"
        for feature, name in UNUSED.items():
            if any(name in function for function in functions):
                yield f"{program} has the code of {feature}, which it does not use: {name}"


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(sys.argv[1]), sys.argv[2], sys.argv[3:])) or None)
