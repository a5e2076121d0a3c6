"""Write the source file that compiles the OpList named by $FUSEFLOW_FAMILY: generate.py OUTPUT."""

import os
import re
import sys
from pathlib import Path

INCLUDE = Path(__file__).resolve().parents[2] / "include"
SOURCE = """#include <{header}>

#include <cstdint>

#include "support/catalog.hpp"

namespace fuseflow::detail {{
using FamilyUnderTest = {family};
}}

const fuseflow::OpSet& support::all_ops() {{
  static const fuseflow::OpSet ops =
      fuseflow::op_set<fuseflow::detail::FamilyUnderTest, float, double, std::int32_t, std::int64_t>();
  return ops;
}}
"""


def main(output: Path, family: str) -> None:
    headers = {
        name: header.relative_to(INCLUDE)
        for header in INCLUDE.rglob("*.hpp")
        for name in re.findall(r"^using (\w+Ops) =", header.read_text(), re.MULTILINE)
    }
    if family not in headers:
        sys.exit(f"there is no family '{family}'; they are {', '.join(sorted(headers))}")
    source = SOURCE.format(header=headers[family], family=family)
    # An unchanged file keeps its date, and so is not compiled again.
    if not output.exists() or output.read_text() != source:
        output.write_text(source)


if __name__ == "__main__":
    main(Path(sys.argv[1]), os.environ.get("FUSEFLOW_FAMILY", ""))
