"""fuseflow-run, as a user calls it: runner_test.py PROGRAM."""

import json
import shutil
import struct
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PROGRAM = sys.argv[1]
GRAPH = """
node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
node { name: "i" op: "Placeholder" attr { key: "dtype" value { type: DT_INT32 } } }
node { name: "layer/square" op: "Square" input: "x" }
node { name: "layer/y" op: "Neg" input: "layer/square" }
node { name: "sound" op: "Mystery" input: "x" }
"""


def npy(descr: str, code: str, *values: float) -> bytes:
    header = f"{{'descr': '{descr}', 'fortran_order': False, 'shape': ({len(values)},), }}".ljust(117) + "\n"
    return b"\x93NUMPY\1\0" + struct.pack(f"<H118s{len(values)}{code}", len(header), header.encode(), *values)


class Runner(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        (self.folder / "g.pb").write_text(GRAPH)
        (self.folder / "x=.npy").write_bytes(npy("<f8", "d", 1, 2))

    def call(self, words: str, status: int = 0) -> str:
        result = subprocess.run(
            [Path(PROGRAM).resolve(), *words.split()], cwd=self.folder, capture_output=True, text=True
        )
        self.assertEqual(result.returncode, status, result.stderr)
        return result.stderr if status else result.stdout

    def test_a_float64_feed_is_narrowed(self) -> None:
        self.call("g.pb --feed x:0=x=.npy --fetch layer/y:0=y.npy --threads=2 --no-optimize")
        self.assertEqual((self.folder / "y.npy").read_bytes(), npy("<f4", "f", -1, -4))

    def test_an_int64_feed_is_narrowed_only_if_it_fits(self) -> None:
        (self.folder / "i.npy").write_bytes(npy("<i8", "q", -5))
        self.assertEqual(self.call("g.pb --feed i=i.npy --fetch i"), "i:0 =\n[-5]\n")
        (self.folder / "i.npy").write_bytes(npy("<i8", "q", 2**31))
        self.assertIn("does not fit the int32", self.call("g.pb --feed i=i.npy --fetch i", 1))
        self.assertIn("expected int32, but got float64", self.call("g.pb --feed i=x=.npy --fetch i", 1))

    def test_a_float64_feed_is_narrowed_only_if_it_fits(self) -> None:
        (self.folder / "f.npy").write_bytes(npy("<f8", "d", 0.1, float("inf")))
        self.assertIn("inf", self.call("g.pb --feed x=f.npy --fetch x"))
        (self.folder / "f.npy").write_bytes(npy("<f8", "d", 0.1, 1e300))
        self.assertIn("does not fit the float32", self.call("g.pb --feed x=f.npy --fetch x", 1))

    def test_list(self) -> None:
        listing = self.call("g.pb --list")
        for part in (
            "inputs:\n  x:0  float32  <unknown>\n",
            "  layer/y:0",
            "kernel:\n  Mystery for float32\n",
        ):
            self.assertIn(part, listing)

    def test_explain_bench_and_dot(self) -> None:
        printed = self.call("g.pb --feed x=x=.npy --fetch layer/y --explain --bench --dot g.dot")
        self.assertRegex(printed, r"(?s)^kernel 1: .*layer/square \(Square\).*median")
        self.assertEqual((self.folder / "g.dot").read_text().count("kernel 1"), 2)

    def test_gradient(self) -> None:
        self.call("g.pb --feed x=x=.npy --gradient layer/y:0,x:0=dx.npy")
        self.assertEqual((self.folder / "dx.npy").read_bytes(), npy("<f4", "f", -2, -4))
        self.assertIn("Mystery", self.call("g.pb --feed x=x=.npy --gradient sound,x", 1))

    def test_profile_trace_and_numerics(self) -> None:
        self.assertIn(
            "layer/square, layer/y",
            self.call("g.pb --feed x=x=.npy --fetch layer/y --profile --trace t.json"),
        )
        (kernel,) = json.loads((self.folder / "t.json").read_text())["traceEvents"]
        self.assertEqual(kernel["name"], "layer/square, layer/y")
        (self.folder / "huge.npy").write_bytes(npy("<f4", "f", 1e30))
        self.assertRegex(
            self.call("g.pb --feed x=huge.npy --fetch layer/y --check-numerics", 1),
            "'layer/square'.*infinity",
        )

    def test_saved_models_and_checkpoints(self) -> None:
        shutil.copytree(ROOT / "tests/train", self.folder / "train")
        self.assertIn(
            "signature serving_default:\n  input x  serving_default_x:0",
            self.call("train/saved_models/v2 --list"),
        )
        self.assertIn("theirs are serve", self.call("train/saved_models/v1 --tag gpu --list", 1))
        self.assertEqual(
            self.call("train/releases/0.1/model-3.meta --fetch global_step"), "global_step:0 =\n3\n"
        )
        self.assertIn("absent.index", self.call("train/releases/0.1/model-3.meta --restore absent --list", 1))

    def test_signatures(self) -> None:
        shutil.copytree(ROOT / "tests/train/saved_models/v2", self.folder / "m")
        (self.folder / "x.npy").write_bytes(npy("<f4", "f", 1, 1).replace(b"(2,), } ", b"(1, 2),}"))
        self.assertEqual(len(self.call("m --list").splitlines()), 4)
        self.assertIn("/Relu:0  float32", self.call("m --list-all"))
        self.assertEqual(self.call("m --feed x=x.npy"), "y =\n[[4.5 5.5]]\n")
        self.assertIn("[[4. 6.]]", self.call("m --signature serving_default --feed x=x.npy --fetch matmul"))
        self.assertIn("[[1.5 0.5]]", self.call("m --feed matmul=x.npy"))
        self.assertIn("must be fed for input 'x'", self.call("m", 1))
        self.assertIn("the signature's inputs are 'x'", self.call("m --feed image=x.npy", 1))
        self.assertIn("it has 'serving_default'", self.call("m --signature other", 1))
        self.assertRegex(self.call("m --profile"), r"(?s)op types\n.* MatMul")
        output = self.call("m --freeze frozen.pb").split()[-1]
        self.assertIn("[[4.5 5.5]]", self.call(f"frozen.pb --feed serving_default_x=x.npy --fetch {output}"))

    def test_the_same_model_compiles_to_the_same_bytes(self) -> None:
        for folder in ("a", "b"):
            shutil.copytree(ROOT / "tests/train/saved_models/recurrent", self.folder / folder / "m")
        self.call("a/m --compile a/class.hpp --depfile rule")
        self.call("b/m/saved_model.pb --compile b/class.hpp --threads 2")
        header = (self.folder / "a/class.hpp").read_text()
        self.assertEqual(header, (self.folder / "b/class.hpp").read_text())
        for part in ('// "m"', '//   "ids": int32 (?, ?)', "namespace model_class {", "lstm"):
            self.assertIn(part, header)
        rule = "a/class.hpp: a/m/saved_model.pb a/m/variables/variables.index\n"
        self.assertEqual((self.folder / "rule").read_text(), rule)

    def test_names_in_a_header_stay_text(self) -> None:
        graph = (
            shutil.copytree(ROOT / "tests/train/saved_models/recurrent", self.folder / "m*\\")
            / "saved_model.pb"
        )
        graph.write_bytes(graph.read_bytes().replace(b"\n\5state", b'\n\5*/"\n\\'))
        self.call("m*\\ --compile m.hpp")
        header = (self.folder / "m.hpp").read_text()
        self.assertEqual(header.count(r'"\052/\042\012\134"'), 2)
        self.assertIn(r'// "m\052\134"', header)

    def test_what_cannot_be_compiled_is_named_and_leaves_the_old_header(self) -> None:
        shutil.copytree(ROOT / "tests/train/saved_models/tables", self.folder / "m")
        (self.folder / "m.hpp").write_text("old")
        before = set(self.folder.iterdir())
        for words, status, message in (
            ("m", 1, r"node '.*' \(\w+\) cannot be compiled"),
            ("g.pb --fetch sound", 1, "Mystery"),
            ("g.pb", 2, "needs a --fetch"),
            ("g.pb --fetch layer/y --namespace a::int", 2, "cannot be a namespace"),
            ("g.pb --fetch layer/y --shape i=3", 1, "'i', which is not an input"),
            ("g.pb --fetch layer/y --shape x=3,a", 2, "--shape takes"),
        ):
            self.assertRegex(self.call(words + " --compile m.hpp", status), message)
        self.assertEqual((set(self.folder.iterdir()), (self.folder / "m.hpp").read_text()), (before, "old"))

    def test_faults_name_their_kind(self) -> None:
        self.assertIn("Unimplemented: ", self.call("g.pb --feed x=x=.npy --fetch sound", 1))
        self.assertIn("InvalidArgument: a value must be fed", self.call("g.pb --fetch layer/y", 1))
        self.assertIn("NotFound: cannot read 'absent.pb'", self.call("absent.pb --list", 1))
        self.assertIn("corrupt", self.call("x=.npy --list", 1))

    def test_usage(self) -> None:
        self.assertIn("--fetch", self.call("--help"))
        for words in (
            "",
            "g.pb",
            "g.pb --list --thread 2",
            "g.pb --list --threads 0",
            "g.pb --fetch",
            "g.pb --feed x",
            "g.pb g.pb --list",
        ):
            self.assertIn("see --help", self.call(words, 2))

    def test_values_keep_their_commas(self) -> None:
        self.call("--fetch=layer/y=a,b.npy --feed=x=x=.npy g.pb")
        self.assertTrue((self.folder / "a,b.npy").exists())

    def test_the_table_of_ops_is_current(self) -> None:
        table = (ROOT / "docs/op-table.md").read_text()
        self.assertEqual(table[table.index("| Op |") :], self.call("--ops"), "run ./dev op-table")


if __name__ == "__main__":
    outcome = unittest.main(argv=sys.argv[:1], exit=False).result
    failed = len(outcome.failures) + len(outcome.errors)
    print(f"{outcome.testsRun - failed} passed, {failed} failed")
    sys.exit(int(failed > 0))
