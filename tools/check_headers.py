"""Compile the main public headers alone (with `all`, every header), and the library under strict warnings."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
LIBRARY = ROOT / "include/fuseflow"
GUARDED = (
    "*.hpp",
    "ops/all.hpp",
    "interop/eigen.hpp",
    "interop/xtensor.hpp",
    "interop/dlpack.hpp",
    "io/dot.hpp",
    "io/graph_def.hpp",
    "io/npy.hpp",
)
MIN_AND_MAX = "#include <cstddef>\n#define min(a, b) 0\n#define max(a, b) 0\n"
STRICT = """
    -Werror -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wno-sign-conversion -Wold-style-cast -Wcast-align
    -Wcast-qual -Wdouble-promotion -Wformat=2 -Wnon-virtual-dtor -Woverloaded-virtual -Wsuggest-override
    -Wundef -Wzero-as-null-pointer-constant -Wextra-semi -Wimplicit-fallthrough -Wmissing-declarations
    -Wredundant-decls
""".split()  # noqa: SIM905
OLD_TEMPLATE_MATCHING = [
    "-fno-relaxed-template-template-args",
    "-Wno-deprecated-no-relaxed-template-template-args",
]


def compiles(title: str, command: list[str], source: str) -> bool:
    done = subprocess.run(
        [*command, "-x", "c++", "-"], input=source, cwd=ROOT, capture_output=True, text=True
    )
    print(f"{title}: " + (f"FAILED\n{done.stderr}" if done.returncode else "ok"), flush=True)
    return done.returncode == 0


def main(everything: bool) -> int:
    folders = subprocess.check_output(["pkg-config", "--cflags-only-I", "eigen3", "ompi-c"], text=True)
    toolkit = Path(shutil.which("nvcc") or "").parents[1]
    flags = ["-std=c++20", "-fsyntax-only", "-Iinclude", "-DOMPI_SKIP_MPICXX", f"-isystem{toolkit}/include"]
    flags += [folder.replace("-I", "-isystem", 1) for folder in folders.split()]

    strict = '#include "tests/embedding/strict.cpp"\n'
    jobs = [
        ("strict g++", ["g++", *flags, *STRICT], strict),
        ("strict clang", ["clang++-19", "-march=native", *flags, *STRICT, *OLD_TEMPLATE_MATCHING], strict),
        ("strict clang, libc++", ["clang++-19", "-stdlib=libc++", *flags, *STRICT], strict),
        ("strict g++, dispatched", ["g++", "-DFUSEFLOW_DISPATCH", *flags, *STRICT], strict),
    ]
    guarded = {header for pattern in GUARDED for header in LIBRARY.glob(pattern)}
    for header in sorted(LIBRARY.glob("**/*.hpp") if everything else guarded):
        name = f"fuseflow/{header.relative_to(LIBRARY)}"
        jobs.append(
            (name, ["g++", "-w", *flags], f"{MIN_AND_MAX if header in guarded else ''}#include <{name}>\n")
        )
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return int(not all(list(pool.map(lambda job: compiles(*job), jobs))))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] == ["all"]))
