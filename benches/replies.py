#!/usr/bin/env python3
"""Requests a second of a flow that computes its answer, against one that only stores each request.

    cargo build --release && python3 benches/replies.py

It needs wrk. The two flows are `reply.yaml` and `webhook.yaml` in `tests/cases/flows`, and they take
turns under the same load. The rate of 404s, which store nothing, shows that wrk is not the limit.
"""

import statistics
import subprocess
import sys
import tempfile
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from measure import MB, arguments, free_ports, require, verdict
from webhook import SCRIPT, Load, load, peak_resident

CASES = Path(__file__).parent.parent / "tests/cases/flows"
BODY = '{"qty": 3}'


@contextmanager
def serving(
    binary: Path, folder: Path, flow: str, *more: str
) -> Iterator[tuple[str, int]]:
    """Runs `flow` on a store of its own. Gives its URL and its process id."""
    address = f"127.0.0.1:{free_ports(1)[0]}"
    command: list[str | Path] = [
        binary.resolve(),
        "run",
        CASES.resolve() / f"{flow}.yaml",
    ]
    command += ["--data-dir", flow, "-p", f"address={address}", *more]
    with subprocess.Popen(
        command, cwd=folder, stderr=subprocess.PIPE, text=True
    ) as engine:
        try:
            if not any("listening on" in line for line in engine.stderr or []):
                sys.exit(f"{flow} did not listen")
            yield f"http://{address}", engine.pid
        finally:
            engine.kill()


def answers_rightly(url: str) -> bool:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(url, BODY.encode()) as answer:
        return bool(answer.status == 201 and answer.read() == b'{"double":6}')


def rate(run: Load) -> float:
    return run.rate(run.answers - run.refused)


def report(connections: int, flow: str, runs: list[Load]) -> float:
    """Prints the run with the middle rate, and gives that rate."""
    middle = statistics.median_low(map(rate, runs))
    latency = next(run for run in runs if rate(run) == middle).latency()
    print(f"{connections:4} connections, {flow:8} {middle:9,.0f} /s  {latency}")
    return middle


def main() -> int:
    parser = arguments(__doc__)
    parser.add_argument("--seconds", type=int, default=5, help="of each load")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--connections", type=int, nargs="+", default=[1, 64, 256])
    args = parser.parse_args()
    require("wrk")
    goals: dict[str, bool] = {}
    with (
        tempfile.TemporaryDirectory(dir=args.scratch) as scratch,
        serving(args.binary, Path(scratch), "webhook", "-p", "output=out") as (
            webhook,
            _,
        ),
        serving(args.binary, Path(scratch), "reply") as (reply, pid),
    ):
        folder = Path(scratch)
        script = SCRIPT.replace('string.rep("x", SIZE)', f"'{BODY}'")
        (folder / "post.lua").write_text(script)
        goals["the answer is right"] = answers_rightly(f"{reply}/quote")
        failed = 0
        for connections in args.connections:
            bare = load(folder, f"{reply}/none", connections, args.seconds)
            print(
                f"{connections:4} connections, 404      {bare.rate(bare.answers):9,.0f} /s"
            )
            stored, answered = [], []
            for _ in range(args.runs):
                stored.append(
                    load(folder, f"{webhook}/events", connections, args.seconds)
                )
                answered.append(
                    load(folder, f"{reply}/quote", connections, args.seconds)
                )
            baseline = report(connections, "webhook", stored)
            ratio = report(connections, "reply", answered) / baseline
            goal = f"with {connections} connections, reply has {ratio:.2f} x the rate of webhook"
            goals[f"{goal} (at least 0.5)"] = ratio >= 0.5
            failed += sum(run.refused + run.broken for run in answered)
        goals["every request to reply gets its answer"] = failed == 0
        print(f"peak memory of reply {peak_resident(pid) / MB:.0f} MB")
    return verdict(goals)


if __name__ == "__main__":
    sys.exit(main())
