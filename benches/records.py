#!/usr/bin/env python3
"""Takes one large file through each format, and shows that memory does not grow with it.

    cargo build --release && python3 benches/records.py

The baseline takes the same file through the store unread. The JSON lines must equal what this
script works out by itself, and each format must give the same CSV back. It needs free disk of about
ten times the file.
"""

import hashlib
import json
import random
import shutil
import sys
import tempfile
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from measure import MB, Cost, arguments, run, verdict

NAMES = ["id", "day", "name", "email", "country", "qty", "price", "note"]
NOTES = ["none", "gift wrap", "leave at door, ring bell", 'a 5" box', "für Zoë"]
DISTINCT_ROWS = 9973
DAYS = 365
READER = {
    "format": "csv",
    "fields": {"id": "int", "qty": "int", "price": "decimal(9,2)"},
}
FORMATS = ["jsonl", "json", "xml", "avro", "parquet"]
QUERIES = {
    "filter": "SELECT * FROM records WHERE qty > 1",
    "group": "SELECT day, sum(qty * price) AS total FROM records GROUP BY day",
    "sort": "SELECT * FROM records ORDER BY price, id",
}

Step = dict[str, object]


def tails() -> list[tuple[str, str]]:
    """What follows the id in a row: as CSV, and as JSON."""
    draw = random.Random(1)
    pairs = []
    for _ in range(DISTINCT_ROWS):
        buyer, note = draw.randrange(9999), draw.choice(NOTES)
        texts = [
            f"2026-{draw.randrange(DAYS):03}",
            f"Buyer {buyer}",
            f"buyer{buyer}@example.com",
            draw.choice(["US", "DE", "JP"]),
        ]
        numbers = [
            str(draw.randrange(1, 20)),
            f"{draw.randrange(100, 50000) / 100:.2f}",
        ]
        quoted = '"' + note.replace('"', '""') + '"'
        values = [
            *map(json.dumps, texts),
            *numbers,
            json.dumps(note, ensure_ascii=False),
        ]
        members = [
            f'"{name}":{value}' for name, value in zip(NAMES[1:], values, strict=True)
        ]
        pairs.append((",".join([*texts, *numbers, quoted]), ",".join(members)))
    return pairs


def blocks() -> Iterator[tuple[bytes, bytes]]:
    """Numbered rows without end, as CSV and as JSON lines."""
    pairs, start = tails(), 0
    while True:
        rows = "".join([f"{n},{row}\n" for n, (row, _) in enumerate(pairs, start)])
        lines = "".join(
            [f'{{"id":{n},{line}}}\n' for n, (_, line) in enumerate(pairs, start)]
        )
        yield rows.encode(), lines.encode()
        start += len(pairs)


def write_input(path: Path, size: int) -> tuple[int, str]:
    """The number of rows, and the hash of the JSON lines that they should give."""
    expected, rows = hashlib.sha1(), 0
    path.parent.mkdir()
    with path.open("wb") as file:
        file.write(",".join(NAMES).encode() + b"\n")
        for block, lines in blocks():
            if file.tell() >= size:
                break
            file.write(block)
            expected.update(lines)
            rows += DISTINCT_ROWS
    return rows, expected.hexdigest()


def through(
    binary: Path, folder: Path, source: str, step: Step | None, filename: str = "big"
) -> Cost:
    """Takes the files in the folder `source` through `step`, to a new folder `out`."""
    shutil.rmtree(folder / "out", ignore_errors=True)
    processors = {
        "read": {
            "type": "GetFile",
            "properties": {"directory": source, "min_age": "0s"},
        },
        **({"work": step} if step else {}),
        "save": {
            "type": "PutFile",
            "properties": {"directory": "out", "filename": filename},
        },
    }
    wires = [{"from": start, "to": end} for start, end in pairwise(processors)]
    flow = {"version": 1, "name": "big", "processors": processors, "connections": wires}
    path = folder / "flow.yaml"
    path.write_text(json.dumps(flow))
    cost = run([binary, "run", "--once", path, "--data-dir", folder / "store"])
    shutil.rmtree(folder / "store")
    return cost


def step(kind: str, to: str, reader: object = READER, **more: object) -> Step:
    properties = {"reader": reader, "writer": {"format": to}, **more}
    return {"type": kind, "properties": properties}


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha1").hexdigest()


def main() -> int:
    parser = arguments(__doc__)
    parser.add_argument("--megabytes", type=int, default=5000)
    parser.add_argument("--formats", nargs="*", choices=FORMATS, default=FORMATS)
    parser.add_argument("--queries", nargs="*", choices=QUERIES, default=list(QUERIES))
    args = parser.parse_args()
    peaks, checks = [], {}
    with tempfile.TemporaryDirectory(dir=args.scratch) as name:
        folder, out = Path(name), Path(name) / "out"
        rows, expected = write_input(folder / "in/big", args.megabytes * MB)
        baseline = through(args.binary, folder, "in", None)
        print(f"{rows:,} rows, {args.megabytes} MB\n  {'baseline':16} {baseline}")

        def measure(job: str, source: str, work: Step, filename: str = "big") -> None:
            cost = through(args.binary, folder, source, work, filename)
            peaks.append(cost.resident)
            ratio = cost.cpu / baseline.cpu
            print(f"  {job:16} {cost}, {ratio:.1f} x the baseline's CPU", flush=True)

        measure("csv to csv", "in", step("ConvertRecord", "csv"))
        as_csv = digest(out / "big")
        for to in args.formats:
            measure(f"csv to {to}", "in", step("ConvertRecord", to))
            if to == "jsonl":
                checks["the JSON lines are right"] = digest(out / "big") == expected
            out.rename(folder / to)
            measure(f"{to} to csv", to, step("ConvertRecord", "csv", {"format": to}))
            checks[f"{to} gives the rows back"] = digest(out / "big") == as_csv
            shutil.rmtree(folder / to)

        partition = step("PartitionRecord", "csv", by={"day": "${.day}"})
        measure(f"into {DAYS} days", "in", partition, "${day}.${record.count}")
        counts = [int(file.suffix[1:]) for file in out.iterdir()]
        checks["every row is in one day"] = (len(counts), sum(counts)) == (DAYS, rows)

        kept = sum(",1," not in row for row, _ in tails()) * rows // DISTINCT_ROWS
        for job in args.queries:
            query = step("QueryRecord", "csv", queries={"success": QUERIES[job]})
            measure(f"SQL: {job}", "in", query, "${record.count}")
            count = {"filter": kept, "group": DAYS, "sort": rows}[job]
            checks[f"the {job} has its rows"] = (out / str(count)).exists()
    return verdict({**checks, "under 256 MB": max(peaks) < 256 * MB})


if __name__ == "__main__":
    sys.exit(main())
