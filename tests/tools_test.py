"""The project's own checks must catch what they claim to: tools_test.py BUILD_FOLDER."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

TESTS = Path(__file__).resolve().parent
sys.path.insert(0, str(TESTS.parent))

from tools import check_layers, count_tests  # noqa: E402
from tools.compile_commands import commands_by_source  # noqa: E402


class Layers(unittest.TestCase):
    def faults(self, includes: dict[str, str], entries: tuple[str, ...] = ()) -> str:
        with tempfile.TemporaryDirectory() as root:
            for header, included in ({"fuse.hpp": "<tuple>"} | includes).items():
                Path(root, header).parent.mkdir(exist_ok=True)
                code = "" if header in entries else "struct Code;\n"
                Path(root, header).write_text(f"#include {included}\n{code}")
            return "\n".join(check_layers.check(Path(root)))

    def test_accepts_earlier_layers(self) -> None:
        self.assertEqual(
            self.faults({"ops/a.hpp": '"fuseflow/core/b.hpp"', "kernel/c.hpp": "<Eigen/Core>"}), ""
        )

    def test_refuses_later_layers(self) -> None:
        self.assertIn("later layer", self.faults({"core/a.hpp": '"fuseflow/ops/b.hpp"'}))
        self.assertIn("later layer", self.faults({"graph/a.hpp": "<fuseflow/fuseflow.hpp>"}))

    def test_refuses_eigen_outside_kernels(self) -> None:
        self.assertIn("Eigen", self.faults({"core/a.hpp": "<unsupported/Eigen/CXX11/Tensor>"}))

    def test_refuses_relative_includes_and_unknown_folders(self) -> None:
        self.assertIn("../graph", self.faults({"core/a.hpp": '"../graph/b.hpp"'}))
        self.assertIn("not a layer", self.faults({"misc/a.hpp": "<tuple>"}))

    def test_lets_only_a_header_without_code_name_later_layers(self) -> None:
        includes = {"ops/all.hpp": '"fuseflow/catalog/all.hpp"', "catalog/all.hpp": '"fuseflow/tf/b.hpp"'}
        self.assertEqual(self.faults(includes, entries=tuple(includes)), "")
        self.assertIn("not a layer", self.faults(includes, entries=("ops/all.hpp",)))
        self.assertIn("ops/all.hpp: includes", self.faults(includes, entries=("catalog/all.hpp",)))

    def test_refuses_entry_headers_inside_the_library(self) -> None:
        includes = {"ops/all.hpp": '"fuseflow/tf/b.hpp"', "ops/a.hpp": '"fuseflow/ops/all.hpp"'}
        self.assertIn("is an entry header", self.faults(includes, entries=("ops/all.hpp",)))

    def test_follows_fuse_through_other_headers(self) -> None:
        includes = {"fuse.hpp": '"fuseflow/all.hpp"', "all.hpp": '"fuseflow/graph/b.hpp"'}
        self.assertIn("reaches graph/b.hpp", self.faults(includes))


class Counting(unittest.TestCase):
    def test_counts_doctest_cases_not_assertions(self) -> None:
        output = (
            "[doctest] test cases:  9 |  7 passed | 2 failed | 0 skipped\n"
            "[doctest] assertions: 50 | 47 passed | 3 failed |\n"
        )
        self.assertEqual(count_tests.count(output, succeeded=False), (7, 2))

    def test_a_crash_is_a_failure(self) -> None:
        self.assertEqual(count_tests.count("", succeeded=False), (0, 1))
        self.assertEqual(count_tests.count("3 passed, 0 failed", succeeded=False), (3, 1))

    def test_sees_the_files_of_a_joined_program(self) -> None:
        commands = commands_by_source(Path(sys.argv[1]))
        self.assertIs(commands[TESTS / "ops/array_test.cpp"], commands[TESTS / "ops/reduce_test.cpp"])


class CompileFail(unittest.TestCase):
    def verdict(self, case: str, rest: str = "") -> str:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "case.cpp").write_text(f"#include <cstddef>\n{rest}\n#ifdef CASE\n{case}\n#endif\n")
            command = [sys.executable, str(TESTS / "compile_fail.py"), sys.argv[1], folder]
            return subprocess.run(command, capture_output=True, text=True).stdout

    def test_accepts_the_expected_error(self) -> None:
        self.assertEqual(self.verdict('static_assert(false, "no");  // error: no'), "2 passed, 0 failed\n")

    def test_refuses_a_case_that_compiles(self) -> None:
        self.assertIn("CASE: compiles", self.verdict("// error: no"))

    def test_is_not_fooled_by_its_own_comment(self) -> None:
        self.assertIn("does not say", self.verdict('static_assert(false, "no");  // error: other words'))

    def test_counts_errors(self) -> None:
        twice = 'static_assert(false, "no");\nstatic_assert(false, "no");  // error: no'
        self.assertIn("gives 2 errors", self.verdict(twice))
        self.assertIn("0 failed", self.verdict(twice + "\n// later: no"))

    def test_wants_the_text_in_the_first_error(self) -> None:
        case = 'static_assert(false, "one");  // error: two\nstatic_assert(false, "two");  // later: one'
        self.assertIn("does not say", self.verdict(case))

    def test_refuses_a_file_that_never_compiles(self) -> None:
        self.assertIn("no case defined", self.verdict("// error: no", rest='static_assert(false, "no");'))


if __name__ == "__main__":
    result = unittest.main(argv=sys.argv[:1], exit=False).result
    failed = len(result.failures) + len(result.errors)
    print(f"{result.testsRun - failed} passed, {failed} failed")
    sys.exit(int(failed > 0))
