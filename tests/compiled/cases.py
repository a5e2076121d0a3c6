"""Compile conformance cases into headers, link many into each program, and compare with TensorFlow's results.

cases.py RUNNER CORPUS [--every N] [-- COMPILER FLAG...]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

TESTS = Path(__file__).resolve().parents[1]
MODELS_PER_PROGRAM = 30


@dataclass
class Case:
    name: str
    model: Path
    feeds: dict[str, np.ndarray]
    fetches: dict[str, np.ndarray]
    setup: Sequence[str] = ()
    rtol: float = 0
    atol: float = 0
    is_static: bool = False  # Whether to fix the inputs' shapes, and so expect no allocation at all.


def read_cases(corpus: Path) -> Iterator[Case]:
    """Those that fetch numbers. Every other one has its shapes fixed."""
    for number, file in enumerate(sorted(corpus.glob("*/*/*/case.json"))):
        spec, folder = json.loads(file.read_text()), file.parent
        if "error" in spec or not spec["fetches"]:
            continue
        arrays = np.load(folder / "data.npz")
        feeds, fetches = (
            {key: arrays[name] for key, name in spec[part].items()} for part in ("feeds", "fetches")
        )
        model, name = folder / spec.get("model", "graph.pb"), f"{folder.parent.name}/{folder.name}"
        yield Case(name, model, feeds, fetches, spec["setup"], spec["rtol"], spec["atol"], number % 2 == 1)


def write_header(runner: Path, case: Case, folder: Path) -> str:
    """Also writes the files that driver.hpp reads. Returns any error."""
    folder.mkdir()
    command: list[str | Path] = [
        runner,
        case.model,
        "--compile",
        folder / "model.hpp",
        "--namespace",
        folder.name,
    ]
    for role, arrays in (("input", case.feeds), ("output", case.fetches)):
        for number, (name, array) in enumerate(sorted(arrays.items())):
            extents = np.array([array.ndim, *array.shape], np.int64)
            (folder / f"{role}_{number}").write_bytes(extents.tobytes() + array.tobytes())
            if role == "output":
                command.append(f"--fetch={name}")
                continue
            np.save(folder / f"{number}.npy", array)
            command.append(f"--feed={name}={folder}/{number}.npy")
            if case.is_static:
                command.append(f"--shape={name}={','.join(map(str, array.shape))}")
    done = subprocess.run(
        [*command, *(f"--run={step}" for step in case.setup)], capture_output=True, text=True
    )
    return f"status {done.returncode}: {done.stderr.strip()}" if done.returncode else ""


def judge(case: Case, folder: Path) -> str:
    _, warm_allocations, error = (folder / "report").read_text().split(" ", 2)
    if error or warm_allocations != "0":
        return error or f"a warm call allocates {warm_allocations} times"
    for number, (name, wanted) in enumerate(sorted(case.fetches.items())):
        got = np.fromfile(folder / f"result_{number}", wanted.dtype).reshape(wanted.shape)
        is_real = wanted.dtype.kind in "fc"
        if not (
            np.allclose(got, wanted, case.rtol, case.atol, equal_nan=True)
            if is_real
            else np.array_equal(got, wanted)
        ):
            return f"{name} differs"
    return ""


def check_together(runner: Path, cases: Sequence[Case], compiler: Sequence[str], top: Path) -> list[str]:
    """The fault of each, or an empty string."""
    top.mkdir()
    folders = [top / f"model_{number}" for number in range(len(cases))]
    faults = [write_header(runner, case, folder) for case, folder in zip(cases, folders, strict=True)]
    names = [folder.name for folder, fault in zip(folders, faults, strict=True) if not fault]
    (top / "main.cpp").write_text(
        '#include "compiled/driver.hpp"\n'
        + "".join(f'#include "{name}/model.hpp"\n' for name in names)
        + "int main(int, char** words) {\n"
        + "".join(
            f'  if (words[1] == std::string("{n}")) driver::drive(driver::subject<{n}::Model>, words[1]);\n'
            for n in names
        )
        + "}\n"
    )
    includes = [f"-I{TESTS}", f"-I{TESTS.parent}/include"]
    eigen = (
        subprocess.check_output(["pkg-config", "--cflags", "eigen3"], text=True)
        .replace("-I", "-isystem")
        .split()
    )
    sources = ["main.cpp", f"{TESTS}/support/allocations.cpp"]
    subprocess.run(
        [*compiler, "-std=c++20", "-pthread", *includes, *eigen, *sources, "-o", "program"],
        cwd=top,
        check=True,
    )
    for number, folder in enumerate(folders):
        if not faults[number]:
            status = subprocess.run(["./program", folder.name], cwd=top).returncode
            faults[number] = f"the program ended with {status}" if status else judge(cases[number], folder)
    return faults


def check(runner: Path, cases: Sequence[Case], compiler: Sequence[str], top: Path) -> bool:
    jobs = os.cpu_count() or 1
    programs = jobs * -(-len(cases) // (jobs * MODELS_PER_PROGRAM))
    size = -(-len(cases) // programs)
    groups = [cases[first : first + size] for first in range(0, len(cases), size)]
    with ThreadPoolExecutor(jobs) as pool:
        found = pool.map(
            lambda n: check_together(runner, groups[n], compiler, top / str(n)), range(len(groups))
        )
        faults = [
            f"{case.name}: {fault}"
            for group, each in zip(groups, found, strict=True)
            for case, fault in zip(group, each, strict=True)
            if fault
        ]
    print(*faults, f"{len(cases) - len(faults)} passed, {len(faults)} failed", sep="\n")
    return not faults


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("runner", type=Path)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--every", type=int, default=1, help="take only every Nth case")
    parser.add_argument("compiler", nargs="*", default=["c++"])
    options = parser.parse_intermixed_args()
    cases = list(read_cases(options.corpus.resolve()))[:: options.every]
    with tempfile.TemporaryDirectory() as top:
        return int(not check(options.runner.resolve(), cases, options.compiler, Path(top)))


if __name__ == "__main__":
    sys.exit(main())
