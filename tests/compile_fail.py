"""Check that misuses of the library fail to compile, each with one readable diagnostic.

Every .cpp file of the folder must compile as it stands, and holds cases of this form:

    #ifdef MISMATCHED_SHAPES
      // error: shapes cannot be broadcast
      auto z = x + y;
    #endif

With that macro defined, the compiler must report exactly one error, with the text after `error:`. A case may
expect one more error for each `// later:` comment, and text anywhere in the output with `// names:`. A case
that says `// cascades` may give any errors after those.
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
INCLUDE = re.compile(r"^#include <.*>\n", re.MULTILINE)
ERROR = re.compile(r"^\S.*?:\d+: (?:fatal )?error: (.*)", re.MULTILINE)


@dataclass(frozen=True)
class Case:
    file: Path
    macro: str | None = None  # None: the file as it stands
    errors: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    cascades: bool = False


@dataclass(frozen=True)
class Compiler:
    command: list[str]
    directory: Path

    def run(self, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [*self.command, "-w", "-O0", "-fdiagnostics-color=never", *arguments],
            cwd=self.directory,
            env=os.environ | {"LC_ALL": "C"},
            capture_output=True,
            text=True,
        )


def compiler_of(build: Path) -> Compiler:
    """The compiler and flags with which this build folder compiles the prebuilt library."""
    command = commands_by_source(build)[TESTS.parent / "src/fuseflow.cpp"]
    return Compiler([*command.compiler, *command.flags, f"-I{TESTS}", "-Itests"], build)


def cases_of(file: Path) -> list[Case]:
    cases = [Case(file)]
    for macro, body in CASE.findall(file.read_text()):
        errors = re.findall(r"// (?:error|later): (.+)", body)
        if not errors:
            sys.exit(f"{file}: case {macro} has no `// error: <text>` comment")
        names = re.findall(r"// names: (.+)", body)
        cases.append(Case(file, macro, tuple(errors), tuple(names), "// cascades" in body))
    return cases


def first_include(file: Path) -> str:
    return "".join(INCLUDE.findall(file.read_text())[:1])


def precompiled(compiler: Compiler, include: str, header: Path) -> Path:
    """A precompiled header of a file's first include, which is most of a case's cost."""
    header.write_text(include)
    # Should this fail, the compiler reads the plain header and the cases report why.
    compiler.run("-x", "c++-header", header, "-o", f"{header}.gch")
    return header


def fault_of(case: Case, compiler: Compiler, header: Path) -> str | None:
    define = [f"-D{case.macro}"] if case.macro else []
    result = compiler.run("-fsyntax-only", "-include", header, *define, case.file)
    # The compiler quotes source lines, so it may echo the very comment that we look for.
    output = re.sub(r"// (error|later|names): .*", "", result.stderr)
    errors = ERROR.findall(output)[: len(case.errors) if case.cascades else None]
    if case.macro is None:
        return f"does not compile with no case defined\n{output}" if result.returncode else None
    if result.returncode == 0:
        return "compiles"
    if len(errors) != len(case.errors):
        return f"gives {len(errors)} errors, expected {len(case.errors)}\n{output}"
    missing = [text for text, error in zip(case.errors, errors, strict=True) if text not in error]
    missing += [name for name in case.names if name not in output]
    return f"does not say {missing[0]!r}\n{output}" if missing else None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("build", type=Path, help="a Meson build folder, for its compiler and flags")
    parser.add_argument("cases", type=Path, help="a folder of .cpp files, or one file")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="compilers to run at once")
    arguments = parser.parse_args()

    path = arguments.cases.resolve()
    files = [path] if path.is_file() else sorted(path.glob("*.cpp"))
    if not files:
        sys.exit(f"{path} holds no .cpp file")
    cases = [case for file in files for case in cases_of(file)]
    compiler = compiler_of(arguments.build)
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(arguments.jobs) as pool:
        includes = {file: first_include(file) for file in files}
        headers = {
            text: pool.submit(precompiled, compiler, text, Path(scratch) / f"includes_{number}.hpp")
            for number, text in enumerate(set(includes.values()))
        }
        faults = list(pool.map(lambda c: fault_of(c, compiler, headers[includes[c.file]].result()), cases))

    for case, fault in zip(cases, faults, strict=True):
        if fault:
            print(f"FAILED {case.file.name} {case.macro or ''}: {fault}")
    passed = faults.count(None)
    print(f"{passed} passed, {len(cases) - passed} failed")
    return int(passed < len(cases))


if __name__ == "__main__":
    sys.exit(main())
