"""Each instruction set's matrix products must prefetch their next panel: prefetches.py PROGRAM.

No result shows it if a compiler drops that, but large products then wait for memory.
"""

import re
import subprocess
import sys


def main(program: str) -> None:
    listing = subprocess.check_output(["objdump", "-dC", "--no-show-raw-insn", program], text=True)
    parts = re.split(r"^[0-9a-f]+ <(.+)>:$", listing, flags=re.MULTILINE)
    prefetching = [name for name, code in zip(parts[1::2], parts[2::2], strict=True) if "prefetcht1" in code]
    for namespace in ("sse2_dispatch", "avx2", "avx512"):
        if not any(f"::{namespace}::MatMulTiles<float" in name for name in prefetching):
            sys.exit(f"The products of {namespace} do not prefetch")


if __name__ == "__main__":
    main(sys.argv[1])
