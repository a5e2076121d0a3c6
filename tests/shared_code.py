"""Check that the linker shares none of our code whose results depend on a file's flags.

Such code must have the namespace of its flags in its name. So an inline function or variable without it
may neither compute with reals nor refer to one with it. The arguments are x86 objects or archives.
"""

import re
import subprocess
import sys
from collections.abc import Iterator

TAGS = [
    isa + fma + fast
    for isa in ("sse2", "avx", "avx2", "avx512")
    for fma in ("", "_fma")
    for fast in ("", "_fast_math")
]
TAGGED = re.compile("|".join(f"{len(tag)}{tag}" for tag in TAGS))
ARITHMETIC = re.compile(r"\tv?(add|sub|mul|div|sqrt|min|max|u?comi|cmp[a-z]*|fn?m(add|sub)\d+)[sp][sd] ")

# These only estimate times, to choose among plans that give the same results.
ESTIMATES = re.compile(r"NOTHING")


def sections(*command: str) -> Iterator[tuple[str, str]]:
    """The name and the text of each section that holds one of our shared symbols without the tag."""
    listing = subprocess.check_output(["objdump", *command], text=True)
    parts = re.split(
        r"^(?:Disassembly of section |RELOCATION RECORDS FOR \[)(\S+?)\]?:$", listing, flags=re.MULTILINE
    )
    for section, text in zip(parts[1::2], parts[2::2], strict=True):
        name = section[section.find("._Z") + 1 :]
        if re.match(r"_Z(T[VI]|Z)*NK?[RO]?8fuseflow", name) and not TAGGED.search(name):
            yield name, text


def main(files: list[str]) -> int:
    code = dict(sections("--disassemble", "--no-show-raw-insn", *files))
    faults = {name: "computes with reals" for name, text in code.items() if ARITHMETIC.search(text)}
    for name, text in sections("--reloc", *files):
        if any(TAGGED.search(symbol) for symbol in re.findall(r"_Z\w+", text)):
            faults[name] = "refers to code for one set of flags"
    names = subprocess.check_output(["c++filt"], input="\n".join(faults), text=True).splitlines()
    found = [
        f"{why}: {name}"
        for name, why in zip(names, faults.values(), strict=True)
        if not ESTIMATES.search(name)
    ]
    print(*sorted(found), f"{len(code)} shared functions checked", sep="\n")
    return int(bool(found) or not code)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
