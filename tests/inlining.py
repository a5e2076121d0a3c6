"""A kernel must be one function, since a call in its loop spills every register: inlining.py LIBRARY."""

import re
import subprocess
import sys

ENTRY_POINTS = {
    "MapKernel::run",
    "MapKernel::map_parts",
    "MapKernel::stream_tile",
    "ReduceKernel::along",
    "ReduceKernel::across",
}
KERNEL_CODE = re.compile(r"\b(MapKernel|ReduceKernel|Evaluator|Pack|TensorEvaluator|TensorExecutor)\b")


def short_name(symbol: str) -> str:
    """The name without template arguments, parameters or our namespaces."""
    count = 1
    while count:
        symbol, count = re.subn(r"<[^<>]*>|\([^()]*\)| \[clone [^]]*]", "", symbol)
    return re.sub(r"fuseflow::detail::\w+::", "", symbol)


def main(library: str) -> None:
    listing = subprocess.run(["nm", "--demangle", library], capture_output=True, text=True, check=True).stdout
    functions = re.findall(r"^\w+ [tTW] (.*)", listing, re.MULTILINE)
    found = {name for name in map(short_name, functions) if KERNEL_CODE.search(name)}
    if found != ENTRY_POINTS:
        sys.exit(f"Not inlined: {sorted(found - ENTRY_POINTS)}\nMissing: {sorted(ENTRY_POINTS - found)}")


if __name__ == "__main__":
    main(sys.argv[1])
