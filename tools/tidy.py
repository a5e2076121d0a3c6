"""Run clang-tidy on all C++ code, or on the given files: python3 -m tools.tidy BUILD_FOLDER [FILE...].

The library's headers are checked once, together, in a generated source file. Every other file sees them
as system headers, which clang-tidy skips. Parsing them is still most of a file's cost, so files with like
flags are checked in batches, each in a namespace of its own. Those at fault are then checked alone, for
messages with their own names and lines.
"""

import os
import re
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools.compile_commands import commands_by_source

ROOT = Path(__file__).resolve().parents[1]
SOURCE_FOLDERS = ("src", "tests", "examples", "benchmarks", "tools")
CLANG_TIDY = ROOT / ".cache/tidy/bin/clang-tidy"
BATCH_SIZE = 16
LEADING_INCLUDES = re.compile(r"(?:(?:#include .*|//.*|)\n)*")
# What would mean something else inside a namespace.
NEEDS_TOP_LEVEL = re.compile(
    r"^(#include (?!\"manual/)|template <>|namespace (fuseflow|runner|support)\b"
    r"|\S.* (fuzz|support)::\w+\(.*\{)",
    re.MULTILINE,
)
Jobs = dict[Path, list[str]]


def write_all_headers(build: Path) -> Path:
    headers = sorted((ROOT / "include").rglob("*.hpp"))
    source = build / "all_headers.cpp"
    source.write_text("".join(f'#include "{header.relative_to(ROOT / "include")}"\n' for header in headers))
    return source


def findings(build: Path, file: Path, flags: list[str]) -> str:
    command = [str(CLANG_TIDY), "--quiet", f"--config-file={ROOT / '.clang-tidy'}", str(file), "--", *flags]
    # Warnings are for the compilers that build the code.
    result = subprocess.run([*command, "-w"], cwd=build, capture_output=True, text=True)
    return f"FAILED\n{result.stdout}{result.stderr}" if result.returncode else ""


def head_and_body(file: Path) -> tuple[list[str], str]:
    """The headers that a file starts by including, and the rest."""
    text = file.read_text()
    body = LEADING_INCLUDES.sub("", text, count=1)
    return re.findall(r'^#include [<"](.+?)[>"]', text.removesuffix(body), re.MULTILINE), body


def batches(jobs: Jobs) -> list[Jobs]:
    alike: defaultdict[object, list[Path]] = defaultdict(list)
    for file, flags in jobs.items():
        includes, body = head_and_body(file)
        is_alone = NEEDS_TOP_LEVEL.search(body) or not body or len(set(includes)) < len(includes)
        is_apart = file.name == "main.cpp" or file.parent.name in ("embedding", "harness")
        settings = frozenset(
            flag for flag in flags if not re.match("-I|-isystem|-O|-f(PIC|PIE)|-DFUSEFLOW_TESTS", flag)
        )
        alike[file if is_alone or is_apart else settings].append(file)
    groups = (
        files[at : at + BATCH_SIZE] for files in alike.values() for at in range(0, len(files), BATCH_SIZE)
    )
    return sorted(({file: jobs[file] for file in group} for group in groups), key=len, reverse=True)


def set_apart(body: str, namespace: str) -> str:
    if re.search(r"^\S+ runner::", body, re.MULTILINE):
        return body  # It only defines functions that a header declares.
    nested, count = re.subn(r"^(namespace bench\S*) ", rf"\1::{namespace} ", body, flags=re.MULTILINE)
    return nested if count else f"namespace {namespace} {{\n{body}}}"


def suspects(build: Path, batch: Jobs, source: Path) -> list[Path]:
    """Check the files as one, and return those that may be at fault."""
    parts = {file: head_and_body(file) for file in batch}
    lines = list(dict.fromkeys(f'#include "{name}"' for includes, _ in parts.values() for name in includes))
    owners = {}
    for number, (file, (_, body)) in enumerate(parts.items()):
        for line in set_apart(body, f"file_{number}").splitlines():
            lines.append(line)
            owners[f"{source}:{len(lines)}"] = file
    source.write_text("\n".join(lines) + "\n")
    flags = list(dict.fromkeys(flag for file, own in batch.items() for flag in (*own, f"-I{file.parent}")))
    report = findings(build, source, flags)
    places = set(re.findall(r"^(\S+:\d+):\d+: error", report, re.MULTILINE))
    if report:
        print(f"clang-tidy {source.name}: checking its files alone", flush=True)
    if not report or (places and places <= owners.keys() and "[clang-diagnostic-error]" not in report):
        return sorted({owners[place] for place in places})
    return list(batch)


def tidy(build: Path, batch: Jobs, number: int) -> bool:
    alone = suspects(build, batch, build / f"batch_{number}.cpp") if len(batch) > 1 else list(batch)
    reports = {file: findings(build, file, batch[file]) if file in alone else "" for file in batch}
    for file, report in reports.items():
        print(f"clang-tidy {os.path.relpath(file, ROOT)}: {report or 'ok'}", flush=True)
    return not any(reports.values())


def main(build: Path, chosen: list[Path]) -> int:
    known = {file: command.flags for file, command in commands_by_source(build).items()}
    # Files that Meson does not compile (compile-fail cases, compile-time probes) take a test's flags.
    test_flags = next(flags for file, flags in known.items() if file.parent == ROOT / "tests/core")
    header_only_flags = [flag for flag in test_flags if flag != "-DFUSEFLOW_SEPARATE_COMPILATION"]

    sources = [file for folder in SOURCE_FOLDERS for file in sorted((ROOT / folder).rglob("*.cpp"))]
    opt_in = known[ROOT / "src/cuda.cpp"] + known[ROOT / "benchmarks/mpi/main.cpp"]
    libraries = [flag for flag in opt_in if flag.startswith(("-isystem", "-DOMPI"))]
    jobs = {write_all_headers(build): header_only_flags + libraries}
    jobs |= {file: [*known.get(file, test_flags), f"-isystem{ROOT / 'include'}"] for file in sources}
    jobs[ROOT / "tests/compile_budget/session.cpp"].remove("-DFUSEFLOW_SEPARATE_COMPILATION")
    if unknown := [file for file in chosen if file not in jobs]:
        sys.exit(f"{unknown[0]} is not a source file; {build / 'all_headers.cpp'} stands for the headers")
    work = batches({file: jobs[file] for file in chosen or jobs})
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        clean = list(pool.map(lambda number: tidy(build, work[number], number), range(len(work))))
    return int(not all(clean))


if __name__ == "__main__":
    build_folder, *files = (Path(argument).resolve() for argument in sys.argv[1:])
    sys.exit(main(build_folder, files))
