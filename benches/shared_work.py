#!/usr/bin/env python3
"""What a connection with `via` costs, and what faults do to it. It needs `nats-server`.

    cargo build --release && python3 benches/shared_work.py

One flow splits a file of numbered lines and appends them to another. It runs
1. on one engine with a local connection, and then through the broker, for the rates;
2. on three engines, of which one is frozen and killed, for the time until the others have its share;
3. on three engines, with a kill of the one that sends, of one that receives, and of the broker.
Last, the holder of a lease is killed. Every process is on this machine, with default settings.
"""

import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TypeVar

from measure import arguments, free_ports, is_listening, require, run, verdict

T = TypeVar("T")
PATIENCE = 600
BUS = 'services: {bus: {type: Nats, properties: {url: "nats://127.0.0.1:PORT"}}}'
HEAD = """version: 1
name: bench
processors:
  save: {type: PutFile, properties: {directory: ., filename: out, if_exists: append, terminator: "\\n"}}
"""
SHARED = """  read: {type: GetFile, properties: {directory: in, min_age: 0s}}
  split: {type: SplitText}
connections: [{from: read, to: split}, {from: split, to: save, via: bus}]
"""
LEASED = """  make:
    type: GenerateFlowFile
    lease: bus
    schedule: {every: 20ms}
    properties: {text: "${generate.index}"}
connections: [{from: make, to: save}]
"""


def until(is_so: Callable[[], bool]) -> float:
    """Waits, and gives the seconds that it took."""
    start = time.monotonic()
    while not is_so():
        if time.monotonic() > start + PATIENCE:
            sys.exit("waited in vain")
        time.sleep(0.05)
    return time.monotonic() - start


class Process:
    """A child that can be killed and started again."""

    def __init__(self, command: list[str], stack: ExitStack) -> None:
        self.command = command
        self.start()
        stack.callback(self.kill)

    def start(self) -> None:
        quiet = subprocess.DEVNULL
        self.child = subprocess.Popen(self.command, stdout=quiet, stderr=quiet)

    def kill(self) -> None:
        self.child.kill()
        self.child.wait()

    def restart(self) -> None:
        self.kill()
        self.start()


class Site:
    """A broker, and the folders of some engines that run one flow."""

    def __init__(self, binary: Path, root: Path, flow: str, stack: ExitStack) -> None:
        self.port = free_ports(1)[0]
        self.binary, self.stack = binary, stack
        self.nodes = [root / name for name in "abc"]
        for node in self.nodes:
            (node / "in").mkdir(parents=True)
            bus = BUS.replace("PORT", str(self.port)) if "bus" in flow else ""
            (node / "flow.yaml").write_text(HEAD + flow + bus)
            (node / "out").touch()
        options = ["-a", "127.0.0.1", "-p", str(self.port), "-js", "-sd", str(root)]
        self.broker = Process(["nats-server", *options], stack)
        until(lambda: is_listening(self.port))

    def command(self, node: Path) -> list[str]:
        flow, store = node / "flow.yaml", node / "store"
        return [str(self.binary), "run", str(flow), "--data-dir", str(store)]

    def engines(self) -> list[Process]:
        return [Process(self.command(node), self.stack) for node in self.nodes]

    def feed(self, numbers: range) -> None:
        new = self.nodes[0] / "new"
        new.write_text("".join(f"{number:09}\n" for number in numbers))
        new.rename(self.nodes[0] / "in" / str(numbers.start))

    def counts(self) -> list[int]:
        """The lines that each engine has written, if they are those of `feed`."""
        return [(node / "out").stat().st_size // 10 for node in self.nodes]

    def lines(self) -> list[str]:
        return [
            line for node in self.nodes for line in (node / "out").read_text().split()
        ]

    def has_written(self, count: int) -> bool:
        return sum(self.counts()) >= count

    def has(self, count: int) -> bool:
        return self.has_written(count) and len(set(self.lines())) >= count


def rate(site: Site, count: int) -> float:
    site.feed(range(count))
    cost = run([*site.command(site.nodes[0]), "--once", "--log-level", "error"])
    if not site.has(count):
        sys.exit("lines are missing")
    print(f"{site.nodes[0].parent.name:6}{count / cost.wall:12,.0f} lines/s {cost}")
    return count / cost.wall


def takeover(site: Site) -> float:
    """A frozen engine is still sent its share, and acknowledges none of it."""
    frozen, fed = site.engines()[2], 0
    while min(site.counts()) == 0:
        site.feed(range(fed, fed := fed + 30))
        until(partial(site.has, fed))
    time.sleep(0.5)
    frozen.child.send_signal(signal.SIGSTOP)
    site.feed(range(fed, fed + 900))
    until(lambda: site.has(fed + 300))
    frozen.kill()
    seconds = until(lambda: site.has(fed + 900))
    print(f"a killed engine's share was taken up after {seconds:.1f} s")
    return seconds


def faults(site: Site, count: int) -> bool:
    sender, receiver, _ = site.engines()
    site.feed(range(count))
    for fifths, victim in enumerate([sender, receiver, site.broker], 1):
        until(partial(site.has_written, count * fifths // 5))
        victim.restart()
    until(lambda: site.has(count))
    # What was taken and not acknowledged comes again after `takeover`.
    time.sleep(15)
    lines = site.lines()
    shares = " / ".join(f"{share / len(lines):.0%}" for share in site.counts())
    print(f"three kills: {len(lines) - count:,} repeats in {count:,}; shares {shares}")
    return set(lines) == {f"{number:09}" for number in range(count)}


def succession(site: Site) -> float:
    engines = site.engines()
    until(lambda: len(site.lines()) > 100)
    holder = site.counts().index(max(site.counts()))
    engines[holder].kill()
    before = len(site.lines())
    seconds = until(lambda: len(site.lines()) > before)
    repeats = len(site.lines()) - len(set(site.lines()))
    print(f"a killed holder's lease was taken after {seconds:.1f} s; {repeats} repeats")
    return seconds


def main() -> int:
    parser = arguments(__doc__)
    parser.add_argument("--lines", type=int, default=500_000)
    args = parser.parse_args()
    require("nats-server")

    def trial(name: str, flow: str, work: Callable[[Site], T]) -> T:
        with ExitStack() as stack:
            scratch = stack.enter_context(tempfile.TemporaryDirectory(dir=args.scratch))
            return work(Site(args.binary.resolve(), Path(scratch, name), flow, stack))

    direct = SHARED.replace(", via: bus", "")
    local = trial("local", direct, lambda site: rate(site, args.lines))
    shared = trial("via", SHARED, lambda site: rate(site, args.lines))
    print(f"via has {shared / local:.1%} of the local rate")
    share = trial("takeover", SHARED, takeover)
    is_whole = trial("faults", SHARED, lambda site: faults(site, args.lines))
    lease = trial("lease", LEASED, succession)
    return verdict(
        {
            "no line is lost": is_whole,
            "a killed engine's share is taken up within 30 s": share < 30,
            "its lease is too": lease < 30,
        }
    )


if __name__ == "__main__":
    sys.exit(main())
