"""Build and run the README's program outside the checkout, in each way that docs/embedding.md gives."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT))

from tools.snippets import snippets  # noqa: E402

PROGRAM = next(snippets(ROOT / "README.md", "cpp")).code
OUTPUT = "[0.25 0.75][25. 75.]\n"
NEEDS_PREBUILT = "#ifndef FUSEFLOW_SEPARATE_COMPILATION\n#error The build is header-only\n#endif\n"
JOBS = f"-j{os.cpu_count()}"

# A dispatched runner takes long to build. So unless all is wanted, one with the ops that the other tests
# compiled is installed first, and then everything else as it is by default.
WITH_PLAIN_RUNNER = [["-Ddispatch=disabled"], ["-Ddispatch=auto", "-Drunner=disabled"]]
INSTALLATIONS = [[]] if os.environ.get("FUSEFLOW_INSTALL") == "all" else WITH_PLAIN_RUNNER

MESON_START = "project('app', 'cpp', default_options: ['cpp_std=c++20', 'debug=false'])\n"
CMAKE_START = "cmake_minimum_required(VERSION 3.16)\nproject(app CXX)\n"
MODEL_PROGRAM = """#include <iostream>
#include "HEADER"
int main() { std::cout << keyword::Model()(fuseflow::Array<float, fuseflow::Shape<1, 2>>{{1, 1}}); }
"""


def recipes(language: str, heading: str, page: str = "embedding") -> list[str]:
    found = snippets(ROOT / f"docs/{page}.md", language)
    return [snippet.code for snippet in found if snippet.name.startswith(heading)]


def run(folder: Path, *command: str | Path, **variables: str) -> str:
    done = subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True, text=True)
    if done.returncode:
        raise AssertionError(f"{command} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


class Packaging(unittest.TestCase):
    @classmethod
    def setUpClass(cls) -> None:
        """Commit the working tree to a repository of its own, and install from that one's archive."""
        cls.top = Path(tempfile.mkdtemp())
        cls.addClassCleanup(shutil.rmtree, cls.top)
        cls.repository = cls.top / "repository"
        for name in run(ROOT, "git", "ls-files", "--cached", "--others", "--exclude-standard").splitlines():
            if (ROOT / name).exists():
                (cls.repository / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(ROOT / name, cls.repository / name)
        git = [
            "git",
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.invalid",
            "-c",
            "commit.gpgsign=false",
        ]
        for step in (["init", "--initial-branch=main"], ["add", "."], ["commit", "-m", "Test"]):
            run(cls.repository, *git, *step)
        run(cls.repository, "meson", "setup", "build", "-Dtests=false", "-Drunner=disabled")
        run(cls.repository, "meson", "dist", "-C", "build", "--no-tests", "--formats=gztar")
        (archive,) = cls.repository.glob("build/meson-dist/*.tar.gz")
        run(cls.top, "tar", "-xf", archive)
        cls.version = archive.name.removeprefix("fuseflow-").removesuffix(".tar.gz")

        source = cls.top / f"fuseflow-{cls.version}"
        run(source, "meson", "setup", "build", "-Dtests=false", f"--prefix={cls.top / 'first'}")
        cls.default_commands = (source / "build/compile_commands.json").read_text()
        for options in INSTALLATIONS:
            run(source, "meson", "configure", "build", "-Dwerror=true", *options)
            run(source, "ninja", JOBS, "-C", "build")
            run(source, "meson", "install", "-C", "build")
        shutil.rmtree(source)
        cls.prefix = (cls.top / "first").rename(cls.top / "moved")
        cls.pkg_config = {"PKG_CONFIG_PATH": str(cls.prefix / "share/pkgconfig")}

    def test_a_warning_does_not_stop_an_installation(self) -> None:
        self.assertIn("fuseflow.cpp", self.default_commands)
        self.assertNotIn("-Werror", self.default_commands)

    def test_all_that_is_installed_is_dispatched(self) -> None:
        for step in json.loads(self.default_commands):
            self.assertIn("-DFUSEFLOW_DISPATCH", step["command"], step["file"])

    def project(self, files: dict[str, str]) -> Path:
        folder = Path(tempfile.mkdtemp(dir=self.top))
        for name, text in ({"app.cpp": PROGRAM} | files).items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(text.replace("URL", self.repository.as_uri()))
        return folder

    def check_cmake(self, recipe: str, *options: str, program: str = PROGRAM) -> Path:
        folder = self.project({"CMakeLists.txt": CMAKE_START + recipe, "app.cpp": program})
        run(folder, "cmake", "-B", "build", "-G", "Ninja", *options)
        run(folder, "cmake", "--build", "build")
        self.assertEqual(run(folder, "build/app"), OUTPUT)
        return folder

    def test_pkg_config(self) -> None:
        folder = self.project({})
        run(folder, "sh", "-ec", recipes("sh", "with_pkg_config")[0], **self.pkg_config)
        self.assertEqual(run(folder, "./app"), OUTPUT)

    def test_find_package(self) -> None:
        self.check_cmake(recipes("cmake", "with_cmake")[0], f"-DCMAKE_PREFIX_PATH={self.prefix}")

    def test_fetch_content(self) -> None:
        folder = self.check_cmake(recipes("cmake", "with_cmake")[1])
        self.assertEqual([file.name for file in folder.glob("build/**/*.o")], ["app.cpp.o"])

    def test_prebuilt_with_pkg_config(self) -> None:
        folder = self.project({"app.cpp": NEEDS_PREBUILT + PROGRAM})
        run(folder, "sh", "-ec", recipes("sh", "separate_compilation")[0], **self.pkg_config)
        self.assertEqual(run(folder, "./app"), OUTPUT)

    def test_prebuilt_with_cmake(self) -> None:
        for recipe in recipes("cmake", "with_cmake"):
            with self.subTest(recipe):
                finding = recipe[: recipe.index("add_executable")]
                linking = recipes("cmake", "separate_compilation")[0]
                prefix = f"-DCMAKE_PREFIX_PATH={self.prefix}"
                self.check_cmake(finding + linking, prefix, program=NEEDS_PREBUILT + PROGRAM)

    def test_subproject_builds_nothing_and_needs_only_eigen(self) -> None:
        wrap, build = recipes("ini", "with_meson")[0], recipes("meson", "with_meson")[0]
        folder = self.project({"subprojects/fuseflow.wrap": wrap, "meson.build": MESON_START + build})
        log = run(folder, "meson", "setup", "build", "--force-fallback-for=fuseflow")
        self.assertNotRegex(log, "doctest|xtensor|protozero|python")
        info = json.loads(
            run(folder, "meson", "introspect", "build", "--dependencies", "--tests", "--installed")
        )
        self.assertEqual({each["name"] for each in info["dependencies"]}, {"eigen3", "threads"})
        self.assertEqual((info["tests"], info["installed"]), ([], {}))
        run(folder, "ninja", "-C", "build")
        self.assertEqual([file.name for file in folder.glob("build/**/*.o")], ["app.cpp.o"])
        self.assertEqual(run(folder, "build/app"), OUTPUT)

    def test_the_runner_is_installed(self) -> None:
        model = ROOT / "examples/dense_network.pbtxt"
        self.assertIn(
            "ops without a kernel: none", run(self.top, self.prefix / "bin/fuseflow-run", model, "--list")
        )

    def check_model(self, header: str, files: dict[str, str], *configure: str) -> None:
        folder = self.project(files | {"app.cpp": MODEL_PROGRAM.replace("HEADER", header)})
        shutil.copytree(ROOT / "tests/train/saved_models/v2", folder / "saved_model")
        run(folder, *configure)
        run(folder, "ninja", "-C", "build")
        self.assertEqual(run(folder, "build/app"), "[[4.5 5.5]]")
        self.assertNotIn(header, run(folder, "ninja", "-C", "build", "-n"))
        (folder / "saved_model/variables/variables.index").touch()
        self.assertIn(header, run(folder, "ninja", "-C", "build", "-n"))

    def test_a_model_is_compiled_by_cmake(self) -> None:
        recipe = "find_package(fuseflow REQUIRED)\n" + recipes("cmake", "with_cmake", "compiled-models")[0]
        configure = ["cmake", "-B", "build", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={self.prefix}"]
        self.check_model("keyword.hpp", {"CMakeLists.txt": CMAKE_START + recipe}, *configure)

    def test_a_model_is_compiled_by_meson(self) -> None:
        files = {
            "subprojects/fuseflow.wrap": recipes("ini", "with_meson")[0],
            "meson.build": MESON_START + recipes("meson", "with_meson", "compiled-models")[0],
        }
        path = f"PATH={self.prefix / 'bin'}:{os.environ['PATH']}"
        self.check_model("saved_model.hpp", files, "env", path, "meson", "setup", "build")

    def test_versions_agree(self) -> None:
        self.assertEqual(
            run(self.top, "pkg-config", "--modversion", "fuseflow", **self.pkg_config), self.version + "\n"
        )
        config = (self.prefix / "include/fuseflow/core/config.hpp").read_text()
        for part, number in zip(("MAJOR", "MINOR", "PATCH"), self.version.split("."), strict=True):
            self.assertIn(f"#define FUSEFLOW_VERSION_{part} {number}\n", config)
        with self.assertRaisesRegex(AssertionError, "compatible"):
            self.check_cmake("find_package(fuseflow 99 REQUIRED)", f"-DCMAKE_PREFIX_PATH={self.prefix}")


if __name__ == "__main__":
    unittest.main(verbosity=2)
