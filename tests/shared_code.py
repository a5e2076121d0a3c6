"""Check that the linker shares none of our code whose results depend on a file's flags.

Such code must have the namespace of its flags in its name. So an inline function without it
may neither compute with reals nor choose kernels. The arguments are x86 programs, built without
optimisation so that nothing is hidden by inlining.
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

CHOOSES_KERNELS = re.compile(
    r"typed_op|Catalogued|program_kernel|backward_ops_for|^_ZNK?8fuseflow\d+(sse|avx)"
)

HARMLESS = re.compile(
    # Estimates, which choose among plans or layouts of text that give the same values.
    r"NestBuilder|NestDraft|Planner::|LineMapper::run|Workers::tasks_|pixels_for_blocks|ElementFormat"
    r"|ScheduleBuilder::(set_cycles|add_copy)|SmallJob::|Product<.*>::cycles"
    # Single operations, which any flags leave exact.
    r"|Half::|BFloat16::|greater_of|lesser|wrapping_|adopted|number_array|parse_real|scalar_text|operator=="
    r"|FlowMemory<void>::sum|filled_like"
    # They choose only kernels that copy, cast, add, or compare integers.
    r"|Variable<|TensorArray|ListOp|CallingOp|WhileLoop|Backward::|apply_op|filled<|basic_ops|SavedModel|import_"
    r"|CaseOp|ensure_shape|placeholder_with_default|print<|OptimizerState|Hyperparameter|update_settings|detail::wire<"
)


def shared_functions(program: str) -> Iterator[tuple[str, str]]:
    """The name and the instructions of each of our inline functions that lacks the tag."""
    inline = set(
        re.findall(r" W (_ZZ*NK?[RO]?8fuseflow\w+)", subprocess.check_output(["nm", program], text=True))
    )
    listing = subprocess.check_output(["objdump", "--disassemble", "--no-show-raw-insn", program], text=True)
    parts = re.split(r"^[0-9a-f]+ <(\S+)>:$", listing, flags=re.MULTILINE)
    for name, code in zip(parts[1::2], parts[2::2], strict=True):
        if name in inline and not TAGGED.search(name):
            yield name, code


def main(programs: list[str]) -> int:
    functions = {name: code for program in programs for name, code in shared_functions(program)}
    faults = {name: "computes with reals" for name, code in functions.items() if ARITHMETIC.search(code)}
    for name, code in functions.items():
        if any(
            TAGGED.search(each) and CHOOSES_KERNELS.search(each) for each in re.findall(r"<(_Z\w+)>", code)
        ):
            faults[name] = "chooses kernels"
    names = subprocess.check_output(["c++filt"], input="\n".join(faults), text=True).splitlines()
    found = [
        f"{why}: {name}"
        for name, why in zip(names, faults.values(), strict=True)
        if not HARMLESS.search(name)
    ]
    print(*sorted(found), f"{len(functions)} shared functions checked", sep="\n")
    return int(bool(found) or not functions)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
