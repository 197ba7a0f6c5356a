#!/usr/bin/env python3
"""Requests a second and their latency, with each synced before its answer.

    cargo build --release && python3 benches/webhook.py

It needs wrk. The flow appends each body to a file. The first baseline is the same listener
answering 404, which stores nothing. The second is a loop that writes and syncs one body at a time,
which is the most that a server without group commit could do on this disk.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from measure import MB, arguments, free_ports, require, verdict

FLOW = """version: 1
name: webhook
processors:
  listen: {type: ListenHTTP, properties: {address: PORT, path: /events}}
  save:
    type: PutFile
    properties: {directory: ., filename: all, if_exists: append, terminator: "\\n"}
connections: [{from: listen, to: save}]
"""
SCRIPT = """wrk.method = "POST"
wrk.body = string.rep("x", SIZE)
function done(summary, latency)
  local e = summary.errors
  print("result", summary.requests, summary.duration, e.status,
    e.connect + e.read + e.write + e.timeout, latency:percentile(50), latency:percentile(99))
end
"""


@dataclass(frozen=True)
class Load:
    answers: int
    microseconds: int
    refused: int
    broken: int
    p50: int
    p99: int

    def rate(self, count: int) -> float:
        return count * 1e6 / self.microseconds

    def latency(self) -> str:
        return f"p50 {self.p50 / 1000:6.2f} ms  p99 {self.p99 / 1000:6.2f} ms"


def load(folder: Path, url: str, connections: int, seconds: int) -> Load:
    command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "-s", "post.lua", url]
    said = subprocess.run(
        command, cwd=folder, check=True, capture_output=True, text=True
    ).stdout
    return Load(*map(int, said.partition("result")[2].split()))


def syncs_a_second(folder: Path, size: int) -> float:
    with open(folder / "synced", "wb", buffering=0) as file:
        start, count = time.monotonic(), 0
        while time.monotonic() < start + 2:
            file.write(b"x" * size)
            os.fdatasync(file.fileno())
            count += 1
    return count / (time.monotonic() - start)


def peak_resident(pid: int) -> int:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024


def main() -> int:
    parser = arguments(__doc__)
    parser.add_argument("--seconds", type=int, default=10, help="of each load")
    parser.add_argument("--size", type=int, default=200, help="of a body, in bytes")
    parser.add_argument("--connections", type=int, nargs="+", default=[1, 64, 256])
    args = parser.parse_args()
    require("wrk")
    port = free_ports(1)[0]
    with tempfile.TemporaryDirectory(dir=args.scratch) as scratch:
        folder, url = Path(scratch), f"http://127.0.0.1:{port}"
        (folder / "flow.yaml").write_text(FLOW.replace("PORT", str(port)))
        (folder / "post.lua").write_text(SCRIPT.replace("SIZE", str(args.size)))
        syncs = syncs_a_second(folder, args.size)
        print(f"one sync for each body {syncs:9,.0f} /s")
        command = [str(args.binary.resolve()), "run", "flow.yaml"]
        taken, broken = 0, 0
        with subprocess.Popen(
            command, cwd=folder, stderr=subprocess.PIPE, text=True
        ) as engine:
            try:
                if not any("listening on" in line for line in engine.stderr or []):
                    sys.exit("the engine did not listen")
                for connections in args.connections:
                    bare = load(folder, f"{url}/none", connections, args.seconds)
                    real = load(folder, f"{url}/events", connections, args.seconds)
                    stored = real.answers - real.refused
                    rate, bare_rate = real.rate(stored), bare.rate(bare.answers)
                    taken, broken = taken + stored, broken + real.broken
                    print(
                        f"{connections:4} connections, 404  {bare_rate:9,.0f} /s  {bare.latency()}\n"
                        f"{connections:4} connections, 200  {rate:9,.0f} /s  {real.latency()}"
                        f"  {rate / bare_rate:.2f} x the 404s, {rate / syncs:.1f} x the syncs,"
                        f" {real.refused} refused"
                    )
                print(f"peak memory {peak_resident(engine.pid) / MB:.0f} MB")
            finally:
                engine.kill()
        subprocess.run(
            [*command, "--once"], cwd=folder, check=True, capture_output=True
        )
        saved = (folder / "all").stat().st_size // (args.size + 1)
    return verdict(
        {
            f"after SIGKILL the file has {saved} bodies, for {taken} answers of 200": (
                saved >= taken > 0
            ),
            "no connection breaks or times out": broken == 0,
        }
    )


if __name__ == "__main__":
    sys.exit(main())
