#!/usr/bin/env python3
"""Takes a million records through a Python function, in one file and in many small ones.

    cargo build --release && python3 benches/python.py

The flow is tests/cases/flows/python.yaml. The baseline is a plain Python loop that calls the same
function between `json.loads` and `json.dumps`, and syncs nothing. Both must give the same records in
the same order. The memory is the sum of the peaks of the engine and of each process that it starts.
"""

import json
import random
import shutil
import sys
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path

from measure import MB, Cost, arguments, require, run, verdict

CASES = Path(__file__).parent.parent / "tests/cases/flows"
NAMES = ["ada lovelace", "grace hopper", "émilie du châtelet", "alan turing"]
LOOP = """
import json, os, sys
sys.path.insert(0, sys.argv[1])
from score import transform
with open(sys.argv[3], "w") as out:
    for name in sorted(os.listdir(sys.argv[2])):
        with open(os.path.join(sys.argv[2], name)) as lines:
            for line in lines:
                try:
                    record = transform(json.loads(line))
                except Exception:
                    continue
                if record is not None:
                    out.write(json.dumps(record) + "\\n")
"""


def write_input(folder: Path, records: int, per_file: int) -> int:
    """Returns how many of the records make the function raise an exception."""
    draw = random.Random(1)
    folder.mkdir()
    for start in range(0, records, per_file):
        with (folder / f"{start:09}.jsonl").open("w") as file:
            for number in range(start, min(start + per_file, records)):
                record = {
                    "id": number,
                    "name": draw.choice(NAMES),
                    "qty": draw.randrange(-1, 50, 2) if number % 10_000 else 0,
                    "price": draw.randrange(100, 50_000) / 100,
                    "tags": ["new", "gift"][: number % 3],
                }
                file.write(json.dumps(record, ensure_ascii=False) + "\n")
    return len(range(0, records, 10_000))


def descendants(pid: str) -> list[str]:
    found = []
    for children in Path("/proc", pid, "task").glob("*/children"):
        for child in children.read_text().split():
            found += [child, *descendants(child)]
    return found


def with_memory(command: Sequence[str | Path]) -> tuple[Cost, int]:
    """What `command` cost, and the most that the peaks of its live processes added up to."""
    most = 0
    has_ended = threading.Event()

    def watch() -> None:
        nonlocal most
        while not has_ended.wait(0.1):
            # A process can end while it is being read.
            with suppress(OSError, IndexError):
                texts = [Path("/proc", it, "status") for it in descendants("self")]
                peaks = [it.read_text().split("VmHWM:")[1].split()[0] for it in texts]
                most = max(most, sum(map(int, peaks)) * 1024)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    cost = run(command)
    has_ended.set()
    watcher.join()
    return cost, max(most, cost.resident)


def have_same_records(ours: Path, theirs: Path) -> bool:
    with ours.open() as left, theirs.open() as right:
        pairs = zip_longest(left, right, fillvalue="null")
        return all(json.loads(one) == json.loads(other) for one, other in pairs)


def compare(binary: Path, folder: Path, records: int, per_file: int) -> dict[str, bool]:
    source, out, plain = folder / "in", folder / "out", folder / "plain.jsonl"
    bad = write_input(source, records, per_file)
    baseline = run(["python3", "-B", "-c", LOOP, CASES, source, plain])
    places = ["-p", f"input={source}", "-p", f"output={out}"]
    store = f"--data-dir={folder / 'store'}"
    flow = CASES / "python.yaml"
    cost, memory = with_memory([binary, "run", "--once", flow, store, *places])
    rejects = (out / "rejects.jsonl").read_text().count("ZeroDivisionError")
    is_right = rejects == bad and have_same_records(out / "scored.jsonl", plain)
    for name in ["in", "out", "store"]:
        shutil.rmtree(folder / name)
    title = f"files of {per_file:,} records"
    print(f"{records:,} records in {title}")
    print(f"  plain loop {baseline}  {records / baseline.wall:9,.0f} records/s")
    print(f"  flowfile   {cost}  {records / cost.wall:9,.0f} records/s")
    print(f"  {baseline.wall / cost.wall:.2f} x, {memory / MB:.0f} MB with the workers")
    return {
        f"{title}: the same records in the same order": is_right,
        f"{title}: at least the rate of the plain loop": cost.wall <= baseline.wall,
        f"{title}: under 200 MB with the workers": memory < 200 * MB,
    }


def main() -> int:
    parser = arguments(__doc__)
    parser.add_argument("--records", type=int, default=1_000_000)
    parser.add_argument(
        "--small", type=int, default=100, help="records in a small file"
    )
    args = parser.parse_args()
    require("python3")
    goals: dict[str, bool] = {}
    with tempfile.TemporaryDirectory(dir=args.scratch) as name:
        for per_file in [args.records, args.small]:
            goals |= compare(args.binary, Path(name), args.records, per_file)
    return verdict(goals)


if __name__ == "__main__":
    sys.exit(main())
