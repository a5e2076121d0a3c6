"""The example across ranks, on the real data set: distributed_test.py PROGRAM MPIRUN [FLAG...]."""

import array
import os
import re
import signal
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

PROGRAM, *MPIRUN = sys.argv[1:]
EPOCHS = os.environ.get("FUSEFLOW_EPOCHS", "1")


class Distributed(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def command(self, ranks: int, log: str, *options: str) -> list[str]:
        start = [*MPIRUN, "-n", str(ranks), PROGRAM, "--distributed"] if ranks > 1 else [PROGRAM]
        return [*start, "--log", str(self.folder / log), *options]

    def train(self, ranks: int, log: str, *options: str) -> str:
        return subprocess.check_output(self.command(ranks, log, *options), text=True, timeout=600)

    def accuracy(self, printed: str) -> float:
        return float(re.findall(r"test accuracy ([\d.]+)%", printed)[-1])

    def assert_same_weights(self, first: str, second: str, step: int) -> None:
        """20 steps move a weight by up to 0.02."""
        files = (self.folder / log / f"model-{step}.data-00000-of-00001" for log in (first, second))
        ours, theirs = (array.array("f", file.read_bytes()) for file in files)
        largest = max(abs(a - b) for a, b in zip(ours, theirs, strict=True))
        print(f"{second}: the weights differ by at most {largest:.1e}")
        self.assertLess(largest, 2e-5)

    def test_the_weights_follow_those_of_one_process(self) -> None:
        self.train(1, "alone", "--steps", "20")
        for ranks in (2, 3, 4):  # 3 does not divide the batch
            self.train(ranks, f"ranks_{ranks}", "--steps", "20")
            self.assert_same_weights("alone", f"ranks_{ranks}", 20)
            self.assertEqual(len(list((self.folder / f"ranks_{ranks}").glob("events.*"))), 1)
        self.train(4, "resumed", "--steps", "10")
        self.assertIn("resuming from", self.train(2, "resumed", "--steps", "20"))
        self.assert_same_weights("alone", "resumed", 20)

    def test_the_accuracy_is_that_of_one_process(self) -> None:
        alone, two, four = (self.accuracy(self.train(n, str(n), "--epochs", EPOCHS)) for n in (1, 2, 4))
        print(f"accuracy: {alone} alone, {two} on two ranks, {four} on four")
        self.assertLessEqual(max(abs(two - alone), abs(four - alone)), 0.5)

    def test_a_job_that_loses_a_rank_ends_and_resumes_on_more(self) -> None:
        command = self.command(2, "log", "--epochs", "1000")
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as job:
            next(line for line in job.stdout if "test accuracy" in line)
            ranks = Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split()
            os.kill(int(ranks[-1]), signal.SIGKILL)
            self.assertNotEqual(job.wait(timeout=60), 0)
        saved = int(re.findall(r"model-(\d+)", (self.folder / "log/checkpoint").read_text())[0])
        printed = self.train(3, "log", "--steps", str(saved + 10))
        self.assertIn(f"model-{saved}\n", printed)
        self.assertGreater(self.accuracy(printed), 80)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
