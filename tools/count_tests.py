"""Print `N passed, N failed` for a Meson build folder's last test run, counting cases, not programs.

Also fails if a tests/<layer>/*_test.cpp file is in no target, since it would silently never run.
"""

import json
import re
import sys
from pathlib import Path

from tools.compile_commands import commands_by_source

ROOT = Path(__file__).resolve().parents[1]
TOTALS = re.compile(
    r"^(?:\[doctest\] test cases: +\d+ \| +)?(\d+) passed(?:,| \|) +(\d+) failed", re.MULTILINE
)


def count(output: str, succeeded: bool) -> tuple[int, int]:
    """Passes and failures of one program. One that prints no totals is one case; a crash is a failure."""
    totals = TOTALS.findall(output)
    passed, failed = map(int, totals[-1]) if totals else (int(succeeded), 0)
    return passed, failed if succeeded else max(failed, 1)


def unlisted_files(build: Path) -> list[Path]:
    options = json.loads((build / "meson-info/intro-buildoptions.json").read_text())
    off = [option["name"] for option in options if option["value"] in ("disabled", "auto")]
    left_out = {file for suite in off for file in ROOT.glob(f"tests/{suite}/*")}
    return sorted(set(ROOT.glob("tests/*/*_test.cpp")) - set(commands_by_source(build)) - left_out)


def main(build: Path) -> int:
    runs = [json.loads(line) for line in (build / "meson-logs/testlog.json").read_text().splitlines()]
    counts = [count(run.get("stdout", ""), run["result"] == "OK") for run in runs if run["result"] != "SKIP"]
    for file in unlisted_files(build):
        print(f"{file.relative_to(ROOT)} never runs: add it to tests/meson.build")
        counts.append((0, 1))
    passed, failed = map(sum, zip(*counts, strict=True))
    print(f"{passed} passed, {failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
