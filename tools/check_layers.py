"""Check that the library's headers include only what their layer may.

- A folder includes only itself and the folders above it in LAYERS.
- An entry header is a public name for other headers, and holds no code. It may include any header, and no
  header of a layer may include it.
- Only kernel/ and interop/ include Eigen.
- fuse.hpp and compiled.hpp reach nothing of graph/ or later, however indirectly.
"""

import posixpath
import re
import sys
from collections.abc import Iterator
from pathlib import Path

LAYERS = (  # noqa: SIM905
    "core simd kernel engine ops trace fuse compiled graph plan session variable flow tf grad "
    "io debug train summary interop cuda dist"
).split()
EIGEN_USERS = ("kernel", "interop")
INCLUDE = re.compile(r'^\s*#\s*include\s*([<"])(.+?)[>"]', re.MULTILINE)
ENTRY_LINE = re.compile(r'(//.*|#include "fuseflow/.*|#(pragma|undef) .*)?')


def layer_of(header: str) -> int:
    """The headers outside the layers' folders come last."""
    folder = header.split("/")[0]
    return LAYERS.index(folder) if folder in LAYERS else len(LAYERS)


def is_entry(text: str) -> bool:
    return all(ENTRY_LINE.fullmatch(line) for line in text.splitlines())


def faults_of(header: str, text: str, entries: set[str]) -> Iterator[str]:
    folder, slash, _ = header.partition("/")
    if slash and folder not in LAYERS and header not in entries:
        yield f"holds code, but {folder}/ is not a layer; move the code, or add the folder to LAYERS"
    for bracket, name in INCLUDE.findall(text):
        if name.startswith(("Eigen/", "unsupported/Eigen/", "eigen3/")):
            if folder not in EIGEN_USERS:
                yield f"includes {name}, but only kernel/ and interop/ may include Eigen"
        elif not name.startswith("fuseflow/"):
            if bracket == '"':
                yield f'includes "{name}"; write "fuseflow/<layer>/<file>", or <...> for other libraries'
        elif header not in entries:
            included = posixpath.normpath(name).removeprefix("fuseflow/")
            if slash and included in entries:
                yield f"includes {name}, which is an entry header; include the headers that it names"
            elif layer_of(included) > layer_of(header):
                yield f"includes {name}, which is in a later layer"


def reachable(start: str, headers: dict[str, str]) -> set[str]:
    found, pending = {start}, [start]
    while pending:
        names = (name for _, name in INCLUDE.findall(headers.get(pending.pop(), "")))
        new = {name.removeprefix("fuseflow/") for name in names if name.startswith("fuseflow/")} - found
        found |= new
        pending += new
    return found - {start}


def check(root: Path) -> list[str]:
    """Every broken rule under `root`, the library's include/fuseflow folder."""
    files = sorted(file for file in root.rglob("*") if file.is_file())
    headers = {file.relative_to(root).as_posix(): file.read_text() for file in files}
    entries = {name for name, text in headers.items() if is_entry(text)}
    faults = [
        f"{name}: {fault}" for name, text in headers.items() for fault in faults_of(name, text, entries)
    ]
    if "fuse.hpp" not in headers:
        faults.append(f"fuse.hpp: not found in {root}")
    for entry in ("fuse.hpp", "compiled.hpp"):
        too_late = (name for name in reachable(entry, headers) if layer_of(name) >= LAYERS.index("graph"))
        faults += [f"{entry}: reaches {name}, but must work without a Graph" for name in sorted(too_late)]
    return faults


def main() -> int:
    faults = check(Path(__file__).resolve().parents[1] / "include/fuseflow")
    print("\n".join(faults) or "The layers are in order.")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
