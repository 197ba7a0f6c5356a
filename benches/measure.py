"""Running the release binary, and what each run cost."""

import argparse
import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

MB = 1_000_000
ENDED = os.WEXITED | os.WNOHANG | os.WNOWAIT


@dataclass(frozen=True)
class Cost:
    """Of one whole process: seconds on the clock, seconds of processor, peak resident bytes."""

    wall: float
    cpu: float
    resident: int
    written: int
    """Bytes that it sent to the disk."""
    read: int
    """Bytes that it read from the disk, and not from the page cache."""

    def __str__(self) -> str:
        return f"{self.wall:7.2f} s {self.cpu:7.2f} s CPU {self.resident / MB:5.0f} MB"


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    binary = Path(__file__).parent.parent / "target/release/flowfile"
    parser.add_argument("--binary", type=Path, default=binary)
    parser.add_argument("--scratch", type=Path, help="a folder on the disk to measure")
    return parser


def require(*programs: str) -> None:
    """Ends the benchmark with a plain message if one of `programs` is not installed."""
    for program in programs:
        if not shutil.which(program):
            sys.exit(f"this benchmark needs `{program}`, which is not in PATH")


def run(
    command: Sequence[str | Path],
    kill_after: float | None = None,
    until: Callable[[], bool] | None = None,
) -> Cost:
    """Runs `command` to a successful end; or sends it SIGKILL after so many seconds, or `until`."""
    start = time.monotonic()
    errors = None if kill_after is None else subprocess.DEVNULL
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors)
    is_killed = kill_after is not None or until is not None
    time.sleep(kill_after or 0)
    while until and not until() and not os.waitid(os.P_PID, child.pid, ENDED):
        time.sleep(0.05)
    if is_killed:
        os.kill(child.pid, 9)
    _, status, used = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode != (-9 if is_killed else 0):
        sys.exit(f"{command} ended with status {child.returncode}")
    cpu = used.ru_utime + used.ru_stime
    written, read = used.ru_oublock * 512, used.ru_inblock * 512
    return Cost(time.monotonic() - start, cpu, used.ru_maxrss * 1024, written, read)


def free_ports(count: int) -> list[int]:
    """Different ports of loopback on which nothing listens."""
    with ExitStack() as held:
        probes = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
        return [held.enter_context(probe).getsockname()[1] for probe in probes]


def is_listening(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def verdict(goals: dict[str, bool]) -> int:
    """Prints which goals hold, and gives the exit status."""
    for goal, holds in goals.items():
        print("ok    " if holds else "MISSED", goal)
    return 0 if all(goals.values()) else 1
