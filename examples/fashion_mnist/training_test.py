"""The example on the real data set: training_test.py PROGRAM."""

import re
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

PROGRAM = sys.argv[1]


class Training(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def train(self, log: str, *options: str) -> str:
        return subprocess.check_output([PROGRAM, "--log", self.folder / log, *options], text=True)

    def accuracy(self, printed: str) -> float:
        return float(re.findall(r"test accuracy ([\d.]+)%", printed)[-1])

    def test_a_run_that_is_killed_ends_with_the_same_weights(self) -> None:
        self.assertGreaterEqual(self.accuracy(self.train("whole")), 86.5)
        for delay in (0, 0.05):
            with subprocess.Popen(
                [PROGRAM, "--log", self.folder / "killed", "--epochs", "1000"],
                stdout=subprocess.PIPE,
                text=True,
            ) as run:
                next(line for line in run.stdout if line.startswith("epoch"))
                time.sleep(delay)
                run.kill()
        self.assertIn("resuming from", self.train("killed", "--threads", "2"))
        whole, killed = (self.folder / log / "model-2345.data-00000-of-00001" for log in ("whole", "killed"))
        self.assertTrue(whole.read_bytes() == killed.read_bytes())
        kept = sorted(path.stem for path in (self.folder / "killed").glob("*.index"))
        self.assertEqual(kept, ["model-1876", "model-2345"])

    def test_the_convolutional_network_learns_and_its_checkpoint_is_its_own(self) -> None:
        self.assertGreaterEqual(
            self.accuracy(self.train("log", "--conv", "--epochs", "1", "--threads", "2")), 80
        )
        other = subprocess.run([PROGRAM, "--log", self.folder / "log"], capture_output=True, text=True)
        self.assertEqual(other.returncode, 1)
        self.assertIn("has no tensor 'hidden/bias'", other.stderr)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
