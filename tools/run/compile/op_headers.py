"""List the types that each header of ops defines, as C++ initialisers.

op_headers.py INCLUDE_FOLDER OUTPUT
"""

import re
import sys
from pathlib import Path

DEFINITION = re.compile(r"^struct (\w+)(?: :| \{)", re.MULTILINE)


def main(include: Path, output: Path) -> None:
    text = "".join(
        f'{{"{name}", "{header.relative_to(include).as_posix()}"}},\n'
        for header in sorted(include.glob("fuseflow/ops/*.hpp"))
        for name in DEFINITION.findall(header.read_text(encoding="utf-8"))
    )
    # An unchanged file keeps its time, so that nothing is rebuilt.
    if not output.exists() or output.read_text(encoding="utf-8") != text:
        output.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
