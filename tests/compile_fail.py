"""Check that misuses of the library fail to compile, each with one readable diagnostic.

Every .cpp file of the folder must compile as it stands, and holds cases of this form:

    #ifdef MISMATCHED_SHAPES
      // error: shapes cannot be broadcast
      auto z = x + y;
    #endif

With that macro defined, the compiler must print the text after each `error:` comment, and report exactly
one error. A case that cannot help more says `// errors: 2` (at most two) or `// errors: any`.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

TESTS = Path(__file__).resolve().parent
sys.path.insert(0, str(TESTS.parent))

from tools.compile_commands import commands_by_source  # noqa: E402

CASE = re.compile(r"^#ifdef (\w+)(.*?)^#endif", re.MULTILINE | re.DOTALL)
LEADING_INCLUDES = re.compile(r"(?:\s*(?://.*|#include <.*)\n)*")
ERROR = re.compile(r"^\S.*?:\d+: (?:fatal )?error: ", re.MULTILINE)


@dataclass(frozen=True)
class Case:
    file: Path
    macro: str | None = None  # None: the file as it stands
    messages: tuple[str, ...] = ()
    most_errors: float = 0


@dataclass(frozen=True)
class Compiler:
    command: list[str]
    directory: Path

    def run(self, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [*self.command, "-w", "-fdiagnostics-color=never", *arguments],
            cwd=self.directory,
            env=os.environ | {"LC_ALL": "C"},
            capture_output=True,
            text=True,
        )


def compiler_of(build: Path) -> Compiler:
    """The compiler and flags with which this build folder compiles the prebuilt library."""
    command = commands_by_source(build)[TESTS.parent / "src/fuseflow.cpp"]
    return Compiler([*command.compiler, *command.flags, f"-I{TESTS}"], build)


def cases_of(file: Path) -> list[Case]:
    cases = [Case(file)]
    for macro, body in CASE.findall(file.read_text()):
        messages = tuple(text.strip() for text in re.findall(r"// error: (.+)", body))
        if not messages:
            sys.exit(f"{file}: case {macro} has no `// error: <text>` comment")
        limit = re.search(r"// errors: (\d+|any)", body)
        cases.append(Case(file, macro, messages, float(limit[1].replace("any", "inf")) if limit else 1))
    return cases


def precompile_includes(compiler: Compiler, files: list[Path], scratch: Path) -> dict[Path, Path]:
    """Map each file to a precompiled header of its leading includes, which is most of a case's cost."""
    by_text: dict[str, Path] = {}
    headers = {}
    for file in files:
        leading = LEADING_INCLUDES.match(file.read_text())
        text = "".join(re.findall(r"^#include <.*?>", leading[0] if leading else "", re.MULTILINE))
        if text not in by_text:
            header = by_text[text] = scratch / f"includes_{len(by_text)}.hpp"
            header.write_text(text.replace(">", ">\n"))
            # Should this fail, the compiler reads the plain header and the cases report why.
            compiler.run("-x", "c++-header", header, "-o", f"{header}.gch")
        headers[file] = by_text[text]
    return headers


def fault_of(case: Case, compiler: Compiler, header: Path) -> str | None:
    define = [f"-D{case.macro}"] if case.macro else []
    result = compiler.run("-fsyntax-only", "-include", header, *define, case.file)
    # The compiler quotes source lines, so it may echo the very comment that we look for.
    output = re.sub(r"// error: .*", "", result.stderr)
    if case.macro is None:
        return f"does not compile with no case defined\n{output}" if result.returncode else None
    if result.returncode == 0:
        return "compiles"
    if missing := [message for message in case.messages if message not in output]:
        return f"does not say {missing[0]!r}\n{output}"
    errors = len(ERROR.findall(output))
    if not 1 <= errors <= case.most_errors:
        return f"gives {errors} errors, expected at most {case.most_errors:g}\n{output}"
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("build", type=Path, help="a Meson build folder, for its compiler and flags")
    parser.add_argument("cases", type=Path, help="a folder of .cpp files, or one file")
    arguments = parser.parse_args()

    path = arguments.cases.resolve()
    files = [path] if path.is_file() else sorted(path.glob("*.cpp"))
    if not files:
        sys.exit(f"{path} holds no .cpp file")
    cases = [case for file in files for case in cases_of(file)]
    compiler = compiler_of(arguments.build)
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(os.cpu_count()) as pool:
        headers = precompile_includes(compiler, files, Path(scratch))
        faults = list(pool.map(lambda case: fault_of(case, compiler, headers[case.file]), cases))

    for case, fault in zip(cases, faults, strict=True):
        if fault:
            print(f"FAILED {case.file.name} {case.macro or ''}: {fault}")
    passed = faults.count(None)
    print(f"{passed} passed, {len(cases) - passed} failed")
    return int(passed < len(cases))


if __name__ == "__main__":
    sys.exit(main())
