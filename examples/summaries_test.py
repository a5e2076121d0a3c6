"""The ops and the rows that TensorFlow 1 gives for the same program: summaries_test.py PROGRAM."""

import subprocess
import sys
import tempfile
from pathlib import Path

VARIABLE = ["/initial_value:Const", ":VariableV2", "/Assign:Assign", "/read:Identity"]
SCOPES = {
    "variables": [name + part for name in ("global_step", "total_output") for part in VARIABLE],
    "transformation/input": ["input_placeholder_a:Placeholder"],
    "transformation/intermediate_layer": ["Const:Const", "product_b:Prod", "Const_1:Const", "sum_c:Sum"],
    "transformation/output": ["output:AddV2"],
    "update": ["AssignAdd:AssignAdd", "AssignAdd_1/value:Const", "AssignAdd_1:AssignAdd"],
    "summaries": ["Cast:Cast", "average:RealDiv"]
    + [
        f"{name}_summary{part}"
        for name in ("output", "total", "average")
        for part in ("/tags:Const", ":ScalarSummary")
    ],
    "global_ops": ["init:NoOp", "Merge/MergeSummary:MergeSummary"],
}
OUTPUTS = [26, 37, 16, 12, 59, 9, 32, 27, 2, 135]

with tempfile.TemporaryDirectory() as folder:
    ops, table = subprocess.check_output([sys.argv[1], folder], text=True).split("\n\n")
    (events,) = (file.read_bytes() for file in Path(folder).glob("events.out.tfevents.*"))
for name in ("output", "total", "average"):
    tag_then_number = f"summaries/{name}_summary\x15".encode()
    assert events.count(tag_then_number) == len(OUTPUTS), name
assert ops.split() == [f"{scope}/{op}" for scope, names in SCOPES.items() for op in names], ops
totals = [sum(OUTPUTS[:step]) for step in range(1, 11)]
rows = [f"{i + 1}\t{OUTPUTS[i]}\t{total}\t{total / (i + 1):g}" for i, total in enumerate(totals)]
assert table.splitlines()[1:] == rows, table
