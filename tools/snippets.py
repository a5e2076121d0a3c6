"""The manual's code, for the tests that compile and run it.

snippets.py FOLDER writes each C++ block to FOLDER/<page>/<heading>.inc, and prints the pages. Later blocks
under one heading end in _2, _3 and so on. Without FOLDER it fails if any block is included by no test.
"""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK_OR_HEADING = re.compile(r"^```(\w*)\n(.*?)^```$|^#+ ([^\n]+)$", re.MULTILINE | re.DOTALL)


@dataclass
class Snippet:
    name: str
    line: int
    code: str


def snippets(page: Path, language: str) -> Iterator[Snippet]:
    text = page.read_text()
    heading = ""
    seen: Counter[str] = Counter()
    for match in BLOCK_OR_HEADING.finditer(text):
        if match[3]:
            heading = "_".join(re.findall(r"\w+", match[3].lower()))
        elif match[1] == language:
            seen[heading] += 1
            name = heading if seen[heading] == 1 else f"{heading}_{seen[heading]}"
            yield Snippet(name, text.count("\n", 0, match.start(2)) + 1, match[2])


def include_name(page: Path, snippet: Snippet) -> str:
    return f"{page.stem.lower()}/{snippet.name}.inc"


def write(folder: Path) -> None:
    wanted = {
        folder
        / include_name(page, snippet): f'#line {snippet.line} "{page.relative_to(ROOT)}"\n{snippet.code}'
        for page in PAGES
        for snippet in snippets(page, "cpp")
    }
    for stale in set(folder.glob("*/*.inc")) - wanted.keys():
        stale.unlink()
    for file, code in wanted.items():
        # An unchanged file keeps its date, so that its test is not built again.
        if not file.exists() or file.read_text() != code:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(code)


def untested() -> list[str]:
    tests = "".join(file.read_text() for file in ROOT.glob("tests/**/*.cpp"))
    names = (include_name(page, snippet) for page in PAGES for snippet in snippets(page, "cpp"))
    return [name for name in names if f'#include "manual/{name}"' not in tests]


if __name__ == "__main__":
    if len(sys.argv) > 1:
        write(Path(sys.argv[1]))
        print(*PAGES, sep="\n")
    elif missing := untested():
        sys.exit("\n".join(f'no test has #include "manual/{name}"' for name in missing))
