#!/usr/bin/env python3
"""Takes the same lines through TailFile and through ListenSyslog, into one file.

    cargo build --release && python3 benches/logs.py

Each result must equal the input byte for byte. The baseline is GetFile and SplitText. Syslog is sent
over one TCP connection on loopback.
"""

import filecmp
import json
import shutil
import socket
import sys
import tempfile
import threading
import time
from itertools import pairwise
from pathlib import Path

from measure import MB, Cost, arguments, free_ports, run, verdict

HOST = "127.0.0.1"
SAVE = {
    "directory": "out",
    "filename": "all",
    "if_exists": "append",
    "terminator": "\n",
}


def write_input(path: Path, lines: int) -> None:
    """Numbered messages of about 100 bytes."""
    path.parent.mkdir()
    head = "<134>Mar  2 10:00:00 web-1 shop[812]: GET /orders"
    with path.open("w") as file:
        for n in range(lines):
            file.write(
                f"{head}/{n:09} 200 {n * 7919 % 65521} bytes for client {n % 977}\n"
            )


def send(path: Path, port: int) -> None:
    while True:
        with socket.socket() as connection, path.open("rb") as file:
            if connection.connect_ex((HOST, port)) == 0:
                connection.sendfile(file)
                return
        time.sleep(0.01)


def through(
    binary: Path, log: Path, steps: list[tuple[str, object]], port: int | None
) -> tuple[Cost, bool]:
    """What the flow cost, and whether its output equals its input."""
    folder = log.parent.parent
    processors = {
        kind.lower(): {"type": kind, "properties": properties}
        for kind, properties in [*steps, ("PutFile", SAVE)]
    }
    wires = [{"from": start, "to": end} for start, end in pairwise(processors)]
    flow = {
        "version": 1,
        "name": "logs",
        "processors": processors,
        "connections": wires,
    }
    path, out, size = folder / "flow.yaml", folder / "out/all", log.stat().st_size
    path.write_text(json.dumps(flow))
    command: list[str | Path] = [binary, "run", path, "--data-dir", folder / "store"]
    if port is None:
        cost = run([*command, "--once"])
    else:
        threading.Thread(target=send, args=(log, port), daemon=True).start()
        cost = run(command, until=lambda: out.exists() and out.stat().st_size >= size)
    is_equal = filecmp.cmp(log, out, shallow=False)
    for name in ["store", "out"]:
        shutil.rmtree(folder / name)
    return cost, is_equal


def main() -> int:
    parser = arguments(__doc__)
    parser.add_argument("--lines", type=int, default=2_000_000)
    args = parser.parse_args()
    files, port = {"directory": "in", "glob": "app.log"}, free_ports(1)[0]
    jobs: dict[str, tuple[list[tuple[str, object]], int | None]] = {
        "baseline": ([("GetFile", files), ("SplitText", {})], None),
        "TailFile": ([("TailFile", files)], None),
        "TailFile, lines: 1000": ([("TailFile", {**files, "lines": 1000})], None),
        "ListenSyslog": ([("ListenSyslog", {"address": f"{HOST}:{port}"})], port),
    }
    with tempfile.TemporaryDirectory(dir=args.scratch) as name:
        log = Path(name) / "in/app.log"
        write_input(log, args.lines)
        print(f"{args.lines:,} lines, {log.stat().st_size / MB:.0f} MB")
        results = {job: through(args.binary, log, *how) for job, how in jobs.items()}
    for job, (cost, _) in results.items():
        rate, ratio = args.lines / cost.wall, cost.cpu / results["baseline"][0].cpu
        print(f"  {job:22} {cost} {rate:12,.0f} a second {ratio:5.2f} x baseline CPU")
    return verdict(
        {
            "byte for byte": all(is_equal for _, is_equal in results.values()),
            "at most 128 MB": all(
                cost.resident <= 128 * MB for cost, _ in results.values()
            ),
        }
    )


if __name__ == "__main__":
    sys.exit(main())
