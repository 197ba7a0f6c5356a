#!/usr/bin/env python3
"""Loads a million CSV rows into PostgreSQL, beside psql's own `\\copy`, and then through two crashes.

    cargo build --release && python3 benches/postgres.py

It starts a server of its own, at default settings. After each job the table must equal one that
psql loaded. In the last job the engine is killed, and then the server is stopped with no checkpoint
and started again, each in the middle of the load.
"""

import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from measure import MB, Cost, arguments, free_ports, require, run, verdict

COLUMNS = {
    "id": "bigint PRIMARY KEY",
    "placed": "timestamptz NOT NULL",
    "name": "text",
    "country": "varchar(2)",
    "qty": "int CHECK (qty > 0)",
    "price": "numeric(10, 2)",
    "note": "text",
}
NOTES = ["none", "gift wrap", '"leave at door, ring bell"', '"a 5"" box"', "für Zoë"]
FILES = 10
NOBODY = 65_534
TABLE = ", ".join(f"{name} {kind}" for name, kind in COLUMNS.items())
EMPTY = f"DROP TABLE IF EXISTS orders; CREATE TABLE orders ({TABLE});"
STALE = f"{EMPTY} INSERT INTO orders SELECT id, placed FROM expected"
DIFFERENCES = """SELECT count(*) FROM orders o FULL JOIN expected e USING (id)
    WHERE o::text IS DISTINCT FROM e::text"""


class Server:
    """PostgreSQL on loopback, with its files in `folder`."""

    def __init__(self, folder: Path) -> None:
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))
        found = debian[-1] if debian else shutil.which("pg_ctl")
        if not found:
            sys.exit("this benchmark needs PostgreSQL's server, which is not installed")
        self.pg_ctl, self.folder = found, folder
        self.user = NOBODY if os.geteuid() == 0 else None
        folder.mkdir()
        if self.user:
            folder.parent.chmod(0o755)
            os.chown(folder, self.user, -1)
        port = free_ports(1)[0]
        self.url = f"postgres://bench@127.0.0.1:{port}/postgres"
        self.options = f"-h 127.0.0.1 -p {port} -k ''"
        self.control("init", "-o", "-U bench -A trust -E UTF8 --locale=C")
        self.start()

    def control(self, *words: str) -> None:
        command = [str(self.pg_ctl), "-s", "-D", "data", *words]
        subprocess.run(command, cwd=self.folder, user=self.user, check=True)

    def start(self) -> None:
        self.control("start", "-l", "log", "-t", "600", "-o", self.options)

    def crash(self) -> None:
        self.control("stop", "-m", "immediate")

    def psql(self, *commands: str) -> list[str]:
        flags = [
            "-XAtq1",
            "-v",
            "ON_ERROR_STOP=1",
            "-c",
            "SET client_min_messages = error",
        ]
        return ["psql", self.url, *flags, *(f"-c{command}" for command in commands)]

    def ask(self, *commands: str) -> str:
        return subprocess.check_output(self.psql(*commands), text=True).strip()


def write_input(folder: Path, rows: int) -> list[Path]:
    draw = random.Random(1)
    folder.mkdir()
    paths = [folder / f"{number}.csv" for number in range(FILES)]
    for number, path in enumerate(paths):
        with path.open("w", encoding="utf-8") as out:
            out.write(",".join(COLUMNS) + "\n")
            for row in range(rows * number // FILES, rows * (number + 1) // FILES):
                placed = f"2026-03-{1 + row % 28:02}T10:00:00.{draw.randrange(10**6):06}+01:00"
                buyer = (
                    f"Buyer {draw.randrange(9999)},{draw.choice(['US', 'DE', 'JP'])}"
                )
                amounts = f"{draw.randrange(1, 20)},{draw.randrange(50_000) / 100:.2f}"
                out.write(f"{row},{placed},{buyer},{amounts},{draw.choice(NOTES)}\n")
    return paths


class Bench:
    def __init__(self, binary: Path, folder: Path, server: Server, rows: int) -> None:
        self.binary, self.folder, self.server, self.rows = binary, folder, server, rows
        self.files = write_input(folder / "in", rows)
        server.ask(f"CREATE TABLE expected ({TABLE})", *self.copies("expected"))

    def copies(self, table: str) -> list[str]:
        return [f"\\copy {table} FROM '{path}' CSV HEADER" for path in self.files]

    def flow(self, first: object, second: object) -> list[str | Path]:
        """The command that runs two processors once, on a new store."""
        shutil.rmtree(self.folder / "store", ignore_errors=True)
        service = {"type": "Database", "properties": {"url": self.server.url}}
        flow = {
            "version": 1,
            "name": "bench",
            "services": {"main": service},
            "processors": {"first": first, "second": second},
            "connections": [{"from": "first", "to": "second"}],
        }
        (self.folder / "flow.yaml").write_text(json.dumps(flow))
        places = [self.folder / "flow.yaml", "--data-dir", self.folder / "store"]
        return [self.binary, "run", "--once", *map(str, places)]

    def load(self, mode: str) -> list[str | Path]:
        read = {"type": "GetFile", "properties": {"directory": "in"}}
        target = {"service": "main", "table": "orders", "mode": mode}
        properties = {**target, "reader": {"format": "csv"}}
        return self.flow(read, {"type": "PutDatabaseRecord", "properties": properties})

    def poll(self) -> list[str | Path]:
        source = {"service": "main", "table": "orders", "writer": {"format": "csv"}}
        read = {"type": "QueryDatabaseTable", "properties": source}
        shutil.rmtree(self.folder / "out", ignore_errors=True)
        return self.flow(read, {"type": "PutFile", "properties": {"directory": "out"}})

    def staged_upsert(self) -> list[str]:
        """What one does by hand, since `\\copy` cannot upsert."""
        changes = ", ".join(f"{name} = excluded.{name}" for name in list(COLUMNS)[1:])
        return self.server.psql(
            "CREATE TEMP TABLE stage (LIKE orders)",
            *self.copies("stage"),
            f"INSERT INTO orders TABLE stage ON CONFLICT (id) DO UPDATE SET {changes}",
        )

    def measure(self, setup: str, command: Callable[[], list[str | Path]]) -> Cost:
        self.server.ask(setup, "CHECKPOINT")
        cost = run(command())
        if self.server.ask(DIFFERENCES) != "0":
            sys.exit("the table is wrong")
        return cost

    def has_polled_all(self) -> bool:
        pages = (self.folder / "out").iterdir()
        ids = [
            row.split(",")[0] for it in pages for row in it.read_text().splitlines()[1:]
        ]
        return sorted(map(int, ids)) == list(range(self.rows))

    def is_loaded(self, files: int) -> bool:
        last = self.rows * files // FILES - 1
        return self.server.ask(f"SELECT qty FROM orders WHERE id = {last}") != ""

    def survives(self) -> dict[str, bool]:
        """Upserts over a table that has every other row, in an old version."""
        self.server.ask(f"{STALE} WHERE id % 2 = 0")
        command = self.load("upsert")
        run(command, until=lambda: self.is_loaded(1))
        was_killed_early = not self.is_loaded(FILES)
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as engine:
            while engine.poll() is None and not self.is_loaded(FILES // 2):
                time.sleep(0.02)
            self.server.crash()
            was_crashed_early = engine.poll() is None
            self.server.start()
        is_right = engine.returncode == 0 and self.server.ask(DIFFERENCES) == "0"
        return {
            "both crashes came during the load": was_killed_early and was_crashed_early,
            "the table is right after them": is_right,
        }


def compare(bench: Bench, rounds: int) -> dict[str, bool]:
    psql = bench.server.psql
    out = f"\\copy (TABLE orders ORDER BY id) TO '{bench.folder / 'all.csv'}' CSV"
    # Each has the job to compare it with, and the SQL that prepares the table.
    jobs: dict[str, tuple[str, str, Callable[[], list[str | Path]]]] = {
        "\\copy": ("\\copy", EMPTY, lambda: [*psql(*bench.copies("orders"))]),
        "insert": ("\\copy", EMPTY, lambda: bench.load("insert")),
        "upsert, new keys": ("\\copy", EMPTY, lambda: bench.load("upsert")),
        "staged upsert": ("\\copy", STALE, lambda: [*bench.staged_upsert()]),
        "upsert, old keys": ("staged upsert", STALE, lambda: bench.load("upsert")),
        "\\copy to": ("\\copy to", "ANALYZE orders", lambda: [*psql(out)]),
        "poll": ("\\copy to", "ANALYZE orders", bench.poll),
    }
    costs: dict[str, list[Cost]] = {name: [] for name in jobs}
    for _ in range(rounds):
        for name, (_, setup, command) in jobs.items():
            costs[name].append(bench.measure(setup, command))
    walls = {name: statistics.median(it.wall for it in costs[name]) for name in jobs}
    for name, (baseline, _, _) in jobs.items():
        peak = max(it.resident for it in costs[name]) / MB
        ratio = f"{walls[baseline] / walls[name]:.2f} x {baseline}"
        print(
            f"{name:18} {bench.rows / walls[name]:10,.0f} rows/s {peak:4.0f} MB  {ratio}"
        )
    is_near = walls["upsert, new keys"] * 0.7 <= walls["\\copy"]
    return {
        "a poll gives each row once": bench.has_polled_all(),
        "new rows upsert at 0.7 of the rate of \\copy, or more": is_near,
    }


def main() -> int:
    parser = arguments(__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    require("psql")
    with tempfile.TemporaryDirectory(dir=args.scratch) as scratch:
        folder = Path(scratch).resolve()
        server = Server(folder / "server")
        try:
            bench = Bench(args.binary.resolve(), folder, server, args.rows)
            goals = compare(bench, args.rounds) | bench.survives()
        finally:
            server.crash()
    return verdict(goals)


if __name__ == "__main__":
    sys.exit(main())
