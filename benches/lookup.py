#!/usr/bin/env python3
"""Looks up CSV records in a small file, a large file, SQLite, PostgreSQL and an HTTP API.

    cargo build --release && python3 benches/lookup.py

The baseline is UpdateRecord, which adds the same field to the same records with no lookup. The API
takes 5 ms for each request, and its baseline is one request at a time. Every output is checked.
"""

import json
import shutil
import sqlite3
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from measure import MB, Cost, arguments, require, run, verdict
from postgres import Server

SMALL_ROWS = 10_000
DATABASE_ROWS = 1_000_000
API_KEYS = 1000
API_DELAY = 0.005
# A prime, so that the keys come in no useful order.
STRIDE = 1_000_003
BY_ID: dict[str, object] = {"key": "${.key}", "column": "id", "add": ["name"]}


def name_of(key: object) -> str:
    return f"Customer {key}"


def keys(count: int, distinct: int) -> Iterator[int]:
    return (at * STRIDE % distinct for at in range(count))


class Api(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        time.sleep(API_DELAY)
        body = json.dumps({"name": name_of(self.path[1:])}).encode()
        self.send_response_only(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class Bench:
    def __init__(self, binary: Path, folder: Path, records: int) -> None:
        self.binary, self.folder, self.records = binary, folder, records
        (folder / "in").mkdir()

    def table(self, rows: int) -> dict[str, object]:
        """Writes a table's file, and gives the properties that look up in it."""
        with (self.folder / "table.csv").open("w") as out:
            out.write("id,name\n")
            out.writelines(f"{key},{name_of(key)}\n" for key in range(rows))
        return {"file": "table.csv", "file_reader": {"format": "csv"}, **BY_ID}

    def measure(
        self, properties: dict[str, object], distinct: int, database: str = ""
    ) -> Cost:
        """Runs one step on records that have so many `distinct` keys."""
        for old in ["store", "out"]:
            shutil.rmtree(self.folder / old, ignore_errors=True)
        with (self.folder / "in/a.csv").open("w") as out:
            out.write("key,qty\n")
            out.writelines(f"{key},1\n" for key in keys(self.records, distinct))
        (self.folder / "flow.yaml").write_text(json.dumps(flow(properties, database)))
        places = [self.folder / "flow.yaml", "--data-dir", self.folder / "store"]
        cost = run([self.binary, "run", "--once", *map(str, places)])
        with (self.folder / "out/a.csv").open() as lines:
            next(lines)
            for line, key in zip(lines, keys(self.records, distinct), strict=True):
                if line != f"{key},1,{name_of(key)}\n":
                    sys.exit(f"the output for the key {key} is wrong: {line}")
        return cost


def flow(properties: dict[str, object], database: str) -> object:
    formats = {"reader": {"format": "csv"}, "writer": {"format": "csv"}}
    step: dict[str, object] = {
        "type": "UpdateRecord",
        "properties": formats | properties,
    }
    if "add" in properties:
        step |= {"type": "LookupRecord", "drop": ["unmatched"]}
    service = {"type": "Database", "properties": {"url": database}}
    read = {"type": "GetFile", "properties": {"directory": "in", "min_age": "0s"}}
    save = {"type": "PutFile", "properties": {"directory": "out"}}
    return {
        "version": 1,
        "name": "bench",
        "services": {"main": service} if database else {},
        "processors": {"read": read, "step": step, "save": save},
        "connections": [{"from": "read", "to": "step"}, {"from": "step", "to": "save"}],
    }


def in_databases(bench: Bench) -> dict[str, Cost]:
    create = "CREATE TABLE t (id integer PRIMARY KEY, name text)"
    fill = f"""WITH RECURSIVE n (id) AS (SELECT 0 UNION ALL SELECT id + 1 FROM n WHERE id < {DATABASE_ROWS})
        INSERT INTO t SELECT id, '{name_of("")}' || id FROM n"""
    with closing(sqlite3.connect(bench.folder / "main.db")) as sqlite:
        sqlite.executescript(f"{create}; {fill}")
    table: dict[str, object] = {"service": "main", "table": "t", **BY_ID}
    costs = {}
    server = Server(bench.folder / "server")
    try:
        server.ask(create, fill, "ANALYZE t")
        for name, url in [("SQLite", "sqlite:main.db"), ("PostgreSQL", server.url)]:
            for distinct in [SMALL_ROWS, DATABASE_ROWS]:
                costs[f"{name}, {distinct:,} keys"] = bench.measure(
                    table, distinct, url
                )
    finally:
        server.crash()
    return costs


def at_api(bench: Bench) -> list[Cost]:
    """With one request in flight, and with the default number."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Api) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/${{.key}}"
        api: dict[str, object] = {"url": url, "add": ["name"]}
        costs = [bench.measure(it, API_KEYS) for it in [api | {"max_requests": 1}, api]]
        server.shutdown()
    return costs


def main() -> int:
    parser = arguments(__doc__)
    parser.add_argument("--records", type=int, default=5_000_000)
    parser.add_argument(
        "--rows", type=int, default=20_000_000, help="of the large file"
    )
    args = parser.parse_args()
    require("psql")
    with tempfile.TemporaryDirectory(dir=args.scratch) as scratch:
        bench = Bench(args.binary.resolve(), Path(scratch).resolve(), args.records)
        baseline = bench.measure({"set": {"name": name_of("${.key}")}}, SMALL_ROWS)
        costs = {"no lookup": baseline}
        for rows in [SMALL_ROWS, args.rows // 10, args.rows]:
            costs[f"file, {rows:,} rows"] = bench.measure(bench.table(rows), rows)
        _, small, medium, large = costs.values()
        costs |= in_databases(bench)
        serial, parallel = at_api(bench)
    for name, cost in costs.items():
        print(
            f"{name:28} {cost}  {baseline.wall / cost.wall:.2f} x the rate with no lookup"
        )
    print(f"{'API, one request at a time':28} {serial}")
    print(f"{'API':28} {parallel}  {serial.wall / parallel.wall:.2f} x that rate")
    peak = max(cost.resident for cost in [*costs.values(), parallel])
    return verdict(
        {
            "a small file runs at half the rate with no lookup, or more": small.wall
            <= 2 * baseline.wall,
            "ten times the rows take at most twenty times as long": large.wall
            <= 20 * medium.wall,
            "every job stays under 256 MB": peak < 256 * MB,
        }
    )


if __name__ == "__main__":
    sys.exit(main())
