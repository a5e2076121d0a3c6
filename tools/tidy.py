"""Run clang-tidy on all C++ code, or on the given files: tidy.py BUILD_FOLDER [FILE...].

The library's headers are checked once, together, in a generated source file. Every other file sees them
as system headers and skips the bodies of the templates that it does not instantiate, which halves the time.
"""

import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SOURCE_FOLDERS = ("src", "tests", "examples", "benchmarks", "tools")
SKIP_UNUSED_TEMPLATES = ["-fdelayed-template-parsing", "-Wno-delayed-template-parsing-in-cxx20"]


def flags_by_file(build: Path) -> dict[Path, list[str]]:
    flags = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        first = next(index for index, word in enumerate(words) if word.startswith("-"))
        flags[(build / entry["file"]).resolve()] = words[first : words.index("-MD")]
    return flags


def write_all_headers(build: Path) -> Path:
    headers = sorted((ROOT / "include").rglob("*.hpp"))
    source = build / "all_headers.cpp"
    source.write_text("".join(f'#include "{header.relative_to(ROOT / "include")}"\n' for header in headers))
    return source


def tidy(build: Path, file: Path, flags: list[str]) -> bool:
    command = ["clang-tidy-19", "--quiet", f"--config-file={ROOT / '.clang-tidy'}", str(file), "--", *flags]
    result = subprocess.run(command, cwd=build, capture_output=True, text=True)
    # Late parsing changes name lookup, which some valid code (xsimd 8, for one) does not survive.
    if "[clang-diagnostic-error]" in result.stdout and SKIP_UNUSED_TEMPLATES[0] in flags:
        return tidy(build, file, [flag for flag in flags if flag not in SKIP_UNUSED_TEMPLATES])
    verdict = f"FAILED\n{result.stdout}{result.stderr}" if result.returncode else "ok"
    print(f"clang-tidy {os.path.relpath(file, ROOT)}: {verdict}", flush=True)
    return result.returncode == 0


def main(build: Path, chosen: list[Path]) -> int:
    known = flags_by_file(build)
    # Files that Meson does not compile (compile-fail cases, compile-time probes) take a test's flags.
    test_flags = next(flags for file, flags in known.items() if file.parent == ROOT / "tests/core")
    header_only_flags = [flag for flag in test_flags if flag != "-DFUSEFLOW_SEPARATE_COMPILATION"]

    sources = [file for folder in SOURCE_FOLDERS for file in sorted((ROOT / folder).rglob("*.cpp"))]
    opt_in = known[ROOT / "src/cuda.cpp"] + known[ROOT / "benchmarks/mpi/main.cpp"]
    libraries = [flag for flag in opt_in if flag.startswith(("-isystem", "-DOMPI"))]
    jobs = {write_all_headers(build): header_only_flags + libraries}
    skip_library = [f"-isystem{ROOT / 'include'}", *SKIP_UNUSED_TEMPLATES]
    jobs |= {file: known.get(file, [*test_flags, "-w"]) + skip_library for file in sources}
    if unknown := [file for file in chosen if file not in jobs]:
        sys.exit(f"{unknown[0]} is not a source file; {build / 'all_headers.cpp'} stands for the headers")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        clean = list(pool.map(lambda file: tidy(build, file, jobs[file]), chosen or jobs))
    return int(not all(clean))


if __name__ == "__main__":
    build_folder, *files = (Path(argument).resolve() for argument in sys.argv[1:])
    sys.exit(main(build_folder, files))
