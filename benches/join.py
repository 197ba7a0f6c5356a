#!/usr/bin/env python3
"""Joins orders with their payments, and then does the same with ten times the keys.

    cargo build --release && python3 benches/join.py

The payments come in another order than the orders. A tenth of each side has no partner. It needs
about 1 GB of free disk for each million keys of the smaller run.
"""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from measure import MB, Cost, arguments, run, verdict

FLOW = Path(__file__).parent.parent / "tests/cases/flows/join.yaml"
LINES_PER_FILE = 50_000
STRIDE = 1_000_003
"""A prime, so that its multiples visit each key once."""


def write(folder: Path, count: int, key_of: Callable[[int], int]) -> None:
    folder.mkdir(parents=True)
    for start in range(0, count, LINES_PER_FILE):
        keys = map(key_of, range(start, min(start + LINES_PER_FILE, count)))
        lines = (f'{{"order_id":{key},"amount":{key % 997}.50}}\n' for key in keys)
        (folder / f"{start:010}.jsonl").write_text("".join(lines))


def count_lines(path: Path) -> int:
    with path.open("rb") as file:
        return sum(1 for _ in file)


def join(binary: Path, scratch: Path | None, keys: int) -> tuple[Cost, bool]:
    """What the flow cost, and whether each output has the right number of records."""
    alone = keys // 10
    with tempfile.TemporaryDirectory(dir=scratch) as name:
        folder = Path(name)
        write(folder / "in/orders", keys, lambda n: n)
        write(folder / "in/payments", keys, lambda n: alone + n * STRIDE % keys)
        paths = ["-p", f"input={folder}/in", "-p", f"output={folder}/out"]
        cost = run(
            [binary, "run", "--once", FLOW, "--data-dir", folder / "store", *paths]
        )
        counts = [
            count_lines(folder / f"out/{it}.jsonl")
            for it in ["paid", "unpaid", "stray"]
        ]
    print(f"{keys:12,} keys {cost} {cost.wall / keys * 1e6:6.2f} µs a key")
    return cost, counts == [keys - alone, alone, alone]


def main() -> int:
    parser = arguments(__doc__)
    parser.add_argument("--keys", type=int, default=500_000)
    args = parser.parse_args()
    small, is_small_right = join(args.binary, args.scratch, args.keys)
    large, is_large_right = join(args.binary, args.scratch, 10 * args.keys)
    return verdict(
        {
            "the right counts": is_small_right and is_large_right,
            "ten times the keys cost at most twice the time for each": large.wall
            <= 20 * small.wall,
            "under 256 MB": max(small.resident, large.resident) < 256 * MB,
        }
    )


if __name__ == "__main__":
    sys.exit(main())
