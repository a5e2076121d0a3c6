"""The checks of a real GPU, with scripts in place of the programs. They must survive whatever those do."""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# Its row "b" kills it while the file "broken" exists. It notes each row that it begins.
BENCHMARK = """
import json, os, pathlib, re, sys
here = pathlib.Path(__file__).parent
if sys.argv[1] == "--describe":
    print(json.dumps([{"name": name, "formula": "diamond"} for name in "abc"]))
for row in re.findall("[abc]", sys.argv[1]) if sys.argv[1] != "--describe" else ():
    print(json.dumps({"row": row}), flush=True)
    print(row, end="", file=(here / "begun").open("a"), flush=True)
    if row == "b" and (here / "broken").exists():
        os._exit(9)
    times = {"call": 7, "queued": 2, "host": 3, "copy": 1, "checksum": 5}
    print(json.dumps({"row": row, "variant": "fuse", **times}), flush=True)
"""


class Kit(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.build = Path(folder.name)

    def program(self, name: str, text: str) -> Path:
        path = self.build / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)
        return path

    def python(self, *words: object) -> subprocess.CompletedProcess[str]:
        command = [sys.executable, *map(str, words)]
        environment = os.environ | {"PYTHONPATH": str(self.build)}
        return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)

    def check(self, script: str, *words: str) -> subprocess.CompletedProcess[str]:
        self.program("tests/cuda/gpu_tests", f"#!/bin/sh\ncd {self.build}\n{script}\n")
        return self.python("tools/gpu/check.py", "real", "--build", self.build, *words)

    def test_tells_a_program_that_cannot_load_from_a_missing_gpu(self) -> None:
        unloadable = self.check("echo libcudnn.so.9: cannot open; exit 127")
        self.assertEqual((unloadable.returncode, unloadable.stdout.count("FAILED")), (1, 1))
        self.assertIn("libcudnn.so.9", unloadable.stdout)
        self.assertEqual(self.check("exit 77").returncode, 77)

    def test_finds_the_libraries_of_wheels(self) -> None:
        library = self.program("nvidia/cudnn/lib/libcudnn.so.9", "")
        script = f'echo "$LD_LIBRARY_PATH" | grep -qF {library.parent}'
        self.assertEqual(self.check(script, "tests").returncode, 0)

    def test_stops_at_its_deadline_and_resumes(self) -> None:
        script = 'if [ "$FUSEFLOW_SHARD" = 7/8 ]; then sleep 100; fi'
        first = self.check(script, "tests", "ops", "--deadline=5", "--jobs=2")
        self.assertEqual(first.returncode, 2)
        self.assertRegex(
            (self.build / "gpu-results/report.txt").read_text(), "(?s)tests: passed.*ops: unfinished"
        )
        second = self.check('echo "$FUSEFLOW_SHARD" >>ran', "tests", "ops", "--resume")
        self.assertEqual((second.returncode, (self.build / "ran").read_text().split()), (0, ["7/8"]))

    def test_a_row_that_dies_loses_no_other_and_alone_runs_again(self) -> None:
        samples = self.build / "samples.jsonl"
        bench = ("-m", "benchmarks.cuda", self.program("bench", f"#!{sys.executable}{BENCHMARK}"))
        broken = self.program("broken", "")
        first = self.python(*bench, "--samples", samples)
        self.assertEqual(first.returncode, 1)
        self.assertRegex(first.stdout, r"(?s)\| a \| 2.0 / 7.0.*\| c \| 2.0 / 7.0.*- b/.* FAILED")
        self.assertEqual([json.loads(line)["row"] for line in samples.read_text().splitlines()], list("abc"))
        broken.unlink()
        self.assertEqual(self.python(*bench, "--samples", samples).returncode, 0)
        self.assertEqual((self.build / "begun").read_text(), "abcb")


if __name__ == "__main__":
    unittest.main()
