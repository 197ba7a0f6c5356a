#!/usr/bin/env python3
"""Fills DetectDuplicate with keys, restarts on them, and then sends one FlowFile a second.

    cargo build --release && python3 benches/state.py

The state holds each key's hash, so the keys come in a random order. A restart is timed from the start
of the process until a FlowFile with a known key has been written out as a duplicate. The kills strike
while more keys are added at full speed.
"""

import json
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from measure import MB, Cost, arguments, run, verdict

STEP = 7919
LOOKUPS = 200_000
KILL_AFTER = [0.7, 1.3, 2.1, 3.4]
SETTLE_SECONDS = 10
PATIENCE_SECONDS = 60
SAVE = {
    "type": "PutFile",
    "properties": {
        "directory": "out",
        "filename": "duplicates.txt",
        "if_exists": "append",
        "terminator": "\n",
    },
}


def source(count: int, key: str, text: str | None = None) -> dict[str, object]:
    properties = {"count": count, "attributes": {"key": key}}
    return {
        "type": "GenerateFlowFile",
        "properties": properties | ({"text": text} if text else {}),
    }


@dataclass
class Bench:
    binary: Path
    folder: Path
    count: int
    """How many keys the state is filled with."""
    probes: int = 0
    """How many FlowFiles have tested a key. Those with even numbers have known keys."""

    def command(self, more: int = 0, ticks: bool = False) -> list[str | Path]:
        """Runs the flow. It adds `more` keys at full speed, and one a second if it `ticks`."""
        known = f"${{generate.index:multiply({STEP}):mod({self.count})}}"
        new = "${generate.index:prepend('new ')}"
        probe = f"${{generate.index:mod(2):equals(0):ifElse({known}, {new})}}"
        tick = source(10**9 if ticks else 0, "tick ${generate.index}")
        sources = {
            "fill": source(self.count, "${generate.index}"),
            "more": source(more, "more ${generate.index}"),
            "probe": source(self.probes, probe, "${generate.index}"),
            "tick": tick | {"schedule": {"every": "1s"}},
        }
        detect = {
            "type": "DetectDuplicate",
            "properties": {"key": "${key}"},
            "drop": ["non-duplicate"],
        }
        flow = {
            "version": 1,
            "name": "state",
            "processors": sources | {"detect": detect, "save": SAVE},
            "connections": [{"from": name, "to": "detect"} for name in sources]
            + [{"from": "detect.duplicate", "to": "save"}],
        }
        path = self.folder / "flow.yaml"
        path.write_text(json.dumps(flow))
        store = self.folder / "store"
        return [self.binary, "run", path, "--data-dir", store, "--log-level", "warn"]

    def once(self) -> Cost:
        return run([*self.command(), "--once"])

    def duplicates(self) -> list[int]:
        path = self.folder / "out/duplicates.txt"
        return [int(it) for it in path.read_text().split()] if path.exists() else []

    def is_judged_rightly(self) -> bool:
        return self.duplicates() == list(range(0, self.probes, 2))

    def restart(self) -> Cost:
        self.probes += 2
        deadline = time.monotonic() + PATIENCE_SECONDS
        cost = run(
            self.command(),
            until=lambda: self.is_judged_rightly() or time.monotonic() > deadline,
        )
        if not self.is_judged_rightly():
            sys.exit(f"after a restart, the duplicates are wrong: {self.duplicates()}")
        return cost

    def restart_after_kill(self, seconds: float) -> list[Cost]:
        """The run that is killed, and the restart."""
        return [run(self.command(more=10**12), kill_after=seconds), self.restart()]

    def written_each_minute(self, seconds: float) -> float:
        """The bytes that the engine sends to the disk at one FlowFile a second."""
        command = self.command(ticks=True)
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as engine:

            def written() -> int:
                counters = Path(f"/proc/{engine.pid}/io").read_text()
                return int(re.findall(r"(?m)^write_bytes: (\d+)", counters)[0])

            try:
                time.sleep(SETTLE_SECONDS)
                before = written()
                time.sleep(seconds)
                return (written() - before) * 60 / seconds
            finally:
                engine.terminate()

    def store_bytes(self) -> int:
        files = (self.folder / "store").rglob("*")
        return sum(it.stat().st_size for it in files if it.is_file())


def measure(bench: Bench, seconds: float, goals: dict[str, bool]) -> float:
    """Prints the figures for one size, and gives the seconds that each key took."""
    count = bench.count
    fill = bench.once()
    print(f"{count:,} keys, {bench.store_bytes() / MB:.0f} MB on disk")
    print(f"  fill                  {fill}, {fill.written / MB:.0f} MB written")
    print(f"  {fill.wall / count * 1e6:.2f} µs for each key")
    restart = bench.restart()
    print(f"  restart               {restart}")
    written = bench.written_each_minute(seconds)
    print(f"  one FlowFile a second {written / MB:7.2f} MB written each minute")
    kills = [bench.restart_after_kill(after) for after in KILL_AFTER]
    slowest = max((restart for _, restart in kills), key=lambda cost: cost.wall)
    print(f"  restart after SIGKILL {slowest} (the slowest of {len(kills)})")
    bench.probes += LOOKUPS
    lookups = bench.once()
    print(f"  {LOOKUPS:,} lookups       {lookups}, half of them known keys")

    costs = [fill, restart, lookups, *(cost for kill in kills for cost in kill)]
    resident = max(cost.resident for cost in costs)
    goals[f"{count:,}: exact duplicates"] = bench.is_judged_rightly()
    goals[f"{count:,}: under 256 MB ({resident / MB:.0f})"] = resident < 256 * MB
    goals[f"{count:,}: restarts in under 2 s"] = max(restart.wall, slowest.wall) < 2
    goals[f"{count:,}: writes under 1 MB a minute"] = written < MB
    return fill.wall / count


def main() -> int:
    parser = arguments(__doc__)
    parser.add_argument("counts", type=int, nargs="*", default=[5_000_000, 50_000_000])
    parser.add_argument(
        "--seconds", type=float, default=120, help="how long to measure the writes"
    )
    args = parser.parse_args()
    goals: dict[str, bool] = {}
    each = []
    for count in args.counts:
        with tempfile.TemporaryDirectory(dir=args.scratch) as folder:
            bench = Bench(args.binary, Path(folder), count)
            each.append(measure(bench, args.seconds, goals))
    if len(each) > 1:
        growth = each[-1] / each[0]
        goals[f"time for each key grows at most 2 x ({growth:.2f})"] = growth <= 2
    return verdict(goals)


if __name__ == "__main__":
    sys.exit(main())
