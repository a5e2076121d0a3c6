"""Runs each job of endings.cpp on three ranks, and checks its exit status and what it prints.

Usage: endings_test.py PROGRAM MPIRUN [FLAG...]
"""

import subprocess
import sys

LEFT = "rank 1 has left the communicator"

# For each job: its exit status, and how often each text is printed.
ENDINGS: dict[str, tuple[int, dict[str, int]]] = {
    "throw_with_two_communicators": (0, {LEFT: 2}),
    "exit_with_two_communicators": (0, {LEFT: 2}),
    "fail_while_others_run": (3, {LEFT: 2}),
    "fail_while_others_call_mpi": (3, {}),
    "start_on_a_thread": (0, {"counted 3": 6}),
    "exit_in_a_child": (0, {"counted 3": 3}),
    "run_on_two_threads": (0, {"counted 150": 6}),
    "share_a_communicator": (0, {"another thread is using this communicator": 3, "counted 3": 3}),
    "serialized": (0, {"another thread is using MPI": 3, "counted 3": 3, "MPI has been finalized": 3}),
}


def main() -> int:
    program, *mpirun = sys.argv[1:]
    failures = 0
    for name, (status, texts) in ENDINGS.items():
        # mpirun itself ends a job that hangs, so that no rank is left behind.
        command = [*mpirun, "--timeout", "60", "-n", "3", program, name]
        job = subprocess.run(command, capture_output=True, text=True, check=False)
        if job.returncode != status or any(job.stdout.count(text) != count for text, count in texts.items()):
            failures += 1
            print(f"{name}: expected status {status} and {texts}, but got {job.returncode} and:")
            print(job.stdout, job.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
