"""Times compiled models and their builds. `./dev bench-compiled` calls this."""

import argparse
import os
import re
import subprocess
import time
from pathlib import Path

os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"

import numpy as np
import tensorflow as tf

from benchmarks.compiled import models

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
SMALLEST_PROGRAM = """#include "model.hpp"
int main(int, char** words) {
  float** data = reinterpret_cast<float**>(words);
  return !model::Model().into(fuseflow::view<%s>(data[1]), fuseflow::view<%s>(data[2]));
}
"""


def export(name: str, folder: Path) -> None:
    model = models.MODELS[name]()
    signature = [tf.TensorSpec(model.inputs[0].shape, name="x")]
    model.export(str(folder / "saved_model"), verbose=False, input_signature=signature)
    np.concatenate([weight.ravel() for weight in model.get_weights()]).tofile(folder / "weights")
    x = np.random.default_rng(0).standard_normal((1, *model.inputs[0].shape[1:]), np.float32)
    np.save(folder / "x.npy", x)
    np.save(folder / "y.npy", model(x))


def build(source: Path, program: Path, *flags: str | Path) -> tuple[float, float]:
    """The seconds and the gigabytes that g++ takes."""
    eigen = subprocess.check_output(["pkg-config", "--cflags", "eigen3"], text=True).split()
    start = time.perf_counter()
    compiler = subprocess.Popen(
        ["g++", "-std=c++20", "-O2", f"-I{ROOT}/include", *eigen, source, *flags, "-o", program]
    )
    _, status, usage = os.wait4(compiler.pid, 0)
    if status:
        raise SystemExit(f"{source} did not compile")
    return time.perf_counter() - start, usage.ru_maxrss / 2**20


def measure_build(folder: Path) -> tuple[float, float, float]:
    """Seconds, gigabytes, and the kilobytes of the stripped program beyond its weights."""
    extents = tuple(", ".join(map(str, np.load(folder / name).shape)) for name in ("y.npy", "x.npy"))
    (folder / "smallest.cpp").write_text(SMALLEST_PROGRAM % extents)
    seconds, memory = build(folder / "smallest.cpp", folder / "smallest", "-s")
    weights = int(re.findall(r"weights: (\d+) bytes", (folder / "model.hpp").read_text())[0])
    return seconds, memory, ((folder / "smallest").stat().st_size - weights) / 1e3


def measure_calls(name: str, folder: Path, installed: Path) -> list[float]:
    """Microseconds: compiled, in a Session, and perhaps by hand."""
    peer = f"by_hand::{models.BY_HAND[name]}" if name in models.BY_HAND else "void"
    main = f"int main(int, char** words) {{ return race::run<model::Model, {peer}>(words[1]); }}\n"
    (folder / "race.cpp").write_text(f'#include "model.hpp"\n#include "race.hpp"\n{main}')
    libraries = [
        installed / each for each in ("tools/run/libhot_ops.a", "tools/run/libother_ops.a", "libfuseflow.a")
    ]
    flags = [
        "-march=native",
        "-DNDEBUG",
        "-DFUSEFLOW_SEPARATE_COMPILATION",
        f"-I{HERE}",
        f"-I{ROOT}/tools/run",
    ]
    build(folder / "race.cpp", folder / "race", *flags, *libraries)
    return [float(word) for word in subprocess.check_output([folder / "race", folder]).split()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("installed", type=Path, help="the build folder of fuseflow-run")
    parser.add_argument("cache", type=Path, help="where the exported models are kept")
    parser.add_argument("names", nargs="*", default=list(models.MODELS), help=", ".join(models.MODELS))
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(models.MODELS):
        parser.error(f"there is no model {', '.join(sorted(unknown))}")
    arguments.cache.mkdir(parents=True, exist_ok=True)
    eigen_seconds = min(
        build(ROOT / "benchmarks/compile_time/eigen.cpp", arguments.cache / "eigen")[0] for _ in range(3)
    )
    print("| Model | Compiled, µs | Session, µs | Eigen, µs | Build, s | Over Eigen's | GB | Code, KB |")
    print("|---" + "|--:" * 7 + "|")
    for name in arguments.names:
        folder = arguments.cache / name
        if not (folder / "y.npy").exists():
            export(name, folder)
        command = [
            arguments.installed / "fuseflow-run",
            folder / "saved_model",
            "--compile",
            folder / "model.hpp",
        ]
        subprocess.run(command, check=True)
        seconds, memory, size = measure_build(folder)
        times = [
            *(
                f"{each:.3g}" if each < 1e3 else f"{each:,.0f}"
                for each in measure_calls(name, folder, arguments.installed)
            ),
            "-",
        ]
        costs = f"{seconds:.1f} | {seconds / eigen_seconds:.1f} | {memory:.2f} | {size:.0f}"
        print(f"| {name} | {' | '.join(times[:3])} | {costs} |", flush=True)


if __name__ == "__main__":
    main()
