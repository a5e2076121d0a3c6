"""How a Meson build folder compiles each source file."""

import json
import re
import shlex
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Command:
    """To be run in the build folder. It names no input or output."""

    compiler: list[str]
    flags: list[str]


def sources_in(file: Path) -> list[Path]:
    """The files that Meson has joined into this one, or else the file itself."""
    names = re.findall(r"#include<(.+)>", file.read_text()) if "-unity" in file.name else [file]
    return [Path(name).resolve() for name in names]


def commands_by_source(build: Path) -> dict[Path, Command]:
    commands: dict[Path, Command] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"].replace(" -isystem ", " -isystem"))
        first = next(index for index, word in enumerate(words) if word.startswith("-"))
        compiler = [word for word in words[:first] if Path(word).name not in ("ccache", "sccache")]
        command = Command(compiler, words[first : words.index("-MD")])
        commands |= dict.fromkeys(sources_in(build / entry["file"]), command)
    return commands
