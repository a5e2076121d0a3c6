"""The table of GPU times, and how they compare with the targets."""

from statistics import geometric_mean

Row = dict[str, dict[str, float]]  # by variant, then by measure

PEERS = ("torch", "jax", "eigen", "cudnn")
MEASURES = ("queued", "call")

# The one large row that arithmetic limits, and not memory.
COMPUTE_BOUND = "pairwise_distance_large"

# A call of several kernels costs the host a launch for each. These rows have one.
ONE_KERNEL = ("diamond_1k", "gelu", "adam", "softmax_narrow", "layer_norm", "scalar_diamond")


def shares_of_copy(rows: dict[str, Row]) -> dict[str, float]:
    return {
        name: row["fuse"]["copy"] / row["fuse"]["queued"]
        for name, row in rows.items()
        if name.endswith("_large") and name != COMPUTE_BOUND and "fuse" in row
    }


def print_table(rows: dict[str, Row]) -> None:
    print("Microseconds: for a step among many that are queued / for one call and its wait.\n")
    print("| Row | fuse | On the host | Session | " + " | ".join(PEERS) + " | Share of copy speed |")
    print("|---" * (len(PEERS) + 5) + "|")
    shares = shares_of_copy(rows)
    for name, row in rows.items():
        times = {variant: f"{each['queued']:.1f} / {each['call']:.1f}" for variant, each in row.items()}
        cells = [
            name,
            times.get("fuse", ""),
            f"{row['fuse']['host']:.1f}" if "fuse" in row else "",
            f"{row['session']['call']:.1f}" if "session" in row else "",
            *(times.get(peer, "") for peer in PEERS),
            f"{shares[name]:.0%}" if name in shares else "",
        ]
        print("| " + " | ".join(cells) + " |")


def print_target(target: str, values: dict[str, float], limit: float, *, is_least: bool = False) -> None:
    ranked = sorted(values, key=values.__getitem__, reverse=not is_least)
    missed = [name for name in ranked if (values[name] < limit if is_least else values[name] > limit)]
    worst = ", ".join(f"{name} {values[name]:.2f}" for name in missed or ranked[:1])
    verdict = f"MISSED by {worst}" if missed else f"met, worst {worst}" if values else "not measured"
    print(f"- {target}, at {'least' if is_least else 'most'} {limit:.2f}: {verdict}")


def print_targets(rows: dict[str, Row]) -> None:
    rows = {name: row for name, row in rows.items() if "fuse" in row}
    print()
    print_target("Share of a copy's bandwidth", shares_of_copy(rows), 0.9, is_least=True)
    for measure in MEASURES:
        gains = [row["torch"][measure] / row["fuse"][measure] for row in rows.values() if "torch" in row]
        mean = {f"the geometric mean of {len(gains)} rows": geometric_mean(gains)} if gains else {}
        print_target(f"Speed over torch.compile's, {measure}", mean, 1.2, is_least=True)
        ratios = {
            name: row["fuse"][measure] / min(row[peer][measure] for peer in PEERS if peer in row)
            for name, row in rows.items()
            if row.keys() & PEERS
        }
        print_target(f"Time over the best peer's, {measure}", ratios, 1.15)
    host = {name: row["fuse"]["host"] for name, row in rows.items() if name in ONE_KERNEL}
    print_target("Microseconds on the host for a warm call of one kernel", host, 5)
