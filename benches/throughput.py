#!/usr/bin/env python3
"""The speed of flowfile at its default settings, beside syslog-ng, Miller and SQLite.

    cargo build --release && python3 benches/throughput.py

It makes the inputs, runs every job in turn for several rounds, checks what each wrote, and prints
medians and ratios. It fetches syslog-ng with Debian's apt-get, and Miller with micromamba unless
`mlr` is installed. A peer that it cannot get is left out, with a message.
"""

import json
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import peers
from measure import MB, Cost, arguments, run, verdict

REPO = Path(__file__).resolve().parent.parent
FLOWS = REPO / "tests/cases/flows"
Command = Sequence[str | Path]


@dataclass
class Job:
    """`command` is given an empty folder. Jobs that share `same_as` must write the same records."""

    items: int
    command: Callable[[Path], Command]
    same_as: str | None = None
    never_ends: bool = False
    costs: list[Cost] = field(default_factory=list)

    def median(self, figure: Callable[[Cost], float]) -> float:
        return statistics.median(map(figure, self.costs))

    @property
    def rate(self) -> float:
        return self.items / self.median(lambda cost: cost.wall)


class LineCounter:
    """Counts the lines of growing files, reading each byte once."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.lines = folder, 0
        self.read: dict[Path, int] = {}

    def count(self) -> int:
        for path in self.folder.glob("*"):
            with open(path, "rb") as file:
                file.seek(self.read.get(path, 0))
                while part := file.read(1 << 20):
                    self.lines += part.count(b"\n")
                self.read[path] = file.tell()
        return self.lines


def digest(folder: Path) -> dict[str, tuple[int, int]]:
    """For each output file its number of records, and a checksum of every 97th in its place."""
    found = {}
    for path in sorted(folder.glob("*")):
        count = checksum = 0
        with open(path, "rb") as file:
            for count, line in enumerate(file, 1):
                if count % 97 == 1:
                    checksum = zlib.crc32(
                        json.dumps(json.loads(line), sort_keys=True).encode(), checksum
                    )
        found[path.name] = (count, checksum)
    return found


def jobs(binary: Path, tools: Path, inputs: Path, lines: int) -> dict[str, Job]:
    def flow(
        name: str, *options: str, files: Path | None = None
    ) -> Callable[[Path], Command]:
        def command(work: Path) -> Command:
            paths = (
                ["-p", f"input={files}", "-p", f"output={work / 'out'}"]
                if files
                else []
            )
            flow_file = FLOWS / f"{name}.yaml"
            return [
                binary,
                "run",
                "--once",
                flow_file,
                "--data-dir",
                work / "store",
                *paths,
                *options,
            ]

        return command

    def on_one_core(command: Callable[[Path], Command]) -> Callable[[Path], Command]:
        return lambda work: ["taskset", "-c", "0", *command(work)]

    def miller(work: Path) -> Command:
        (work / "out").mkdir()
        keep = ["--icsv", "--ojsonl", "-S", "filter", '$country == "US"', "then", "tee"]
        return [
            peers.miller(tools),
            *keep,
            work / "out/us.jsonl",
            "then",
            "nothing",
            small / "orders.csv",
        ]

    def baseline(
        kind: str, numbers: Callable[[], tuple[int, int]]
    ) -> Callable[[Path], Command]:
        script = REPO / "benches/peers.py"
        return lambda work: [sys.executable, script, kind, work, *map(str, numbers())]

    def disk_alone(name: str) -> Job:
        """The disk's part in the last run of another job."""
        job = all_jobs[name]
        moved = baseline("stream", lambda: (job.costs[-1].written, job.costs[-1].read))
        return Job(job.items, moved)

    def hop(count: int, batch: int) -> Job:
        return Job(count, flow("hop", "-p", f"count={count}", "-p", f"batch={batch}"))

    small, large, hops = inputs / "1", inputs / "10", lines * 5 // 2
    all_jobs = {
        "syslog-ng": Job(
            lines,
            lambda work: peers.syslog_ng(tools, small / "access.log", work),
            "logs",
            True,
        ),
        "Miller": Job(lines, miller, "csv"),
        "csv-filter": Job(lines, flow("csv-filter", files=small), "csv"),
        "csv-filter x10": Job(10 * lines, flow("csv-filter", files=large)),
        "windows": Job(lines, flow("windows", files=small)),
        "windows many keys": Job(lines // 4, flow("windows", files=inputs / "keys-1")),
        "windows ten times the keys": Job(
            lines // 4 * 10, flow("windows", files=inputs / "keys-10")
        ),
        "hop": hop(hops, 1000),
        "hop x10": hop(10 * hops, 1000),
        "hop SQLite": Job(lines // 4, baseline("sqlite", lambda: (lines // 4, 1000))),
        "hop plain writes": Job(
            hops,
            baseline("disk", lambda: (all_jobs["hop"].costs[-1].written, hops // 1000)),
        ),
        "hop batch=1": hop(lines // 4, 1),
        "hop batch=1 SQLite": Job(
            lines // 400, baseline("sqlite", lambda: (lines // 400, 1))
        ),
    }
    for name in ("logs-records", "logs-lines"):
        all_jobs[name] = Job(lines, flow(name, files=small), "logs")
        all_jobs[f"{name} 1 thread"] = Job(
            lines, flow(name, "--threads", "1", files=small), "logs"
        )
        all_jobs[f"{name} 1 core"] = Job(
            lines, on_one_core(flow(name, files=small)), "logs"
        )
        all_jobs[f"{name} x10"] = Job(10 * lines, flow(name, files=large))
    for name in ("logs-records", "logs-records x10", "csv-filter x10"):
        all_jobs[f"{name} disk alone"] = disk_alone(name)
    return all_jobs


def make_inputs(inputs: Path, lines: int, large: bool) -> None:
    """`1` holds the seeded inputs, and `10` the same ten times over."""
    if not (inputs / "1").exists():
        script = REPO / "benches/make_inputs.py"
        subprocess.run([sys.executable, script, inputs / "1", str(lines)], check=True)
    if large and not (inputs / "10").exists():
        (inputs / "10").mkdir()
        for name, header in (("access.log", 0), ("orders.csv", 1)):
            with open(inputs / "10" / name, "wb") as out:
                for copy in range(10):
                    with open(inputs / "1" / name, "rb") as file:
                        if copy and header:
                            file.readline()
                        shutil.copyfileobj(file, out)


def make_keys(folder: Path, rows: int) -> None:
    """Orders within one minute, two for each country, so that every window is open at once."""
    if folder.exists():
        return
    folder.mkdir()
    with open(folder / "orders.csv", "w") as out:
        out.write("ts,country,price\n")
        for row in range(rows):
            country = zlib.crc32(str(row % (rows // 2)).encode())
            out.write(f"2026-01-01T00:00:{row * 60 // rows:02}Z,{country:08x},9.99\n")


def cache_input(name: str, inputs: Path) -> None:
    """Has every job, at either size, start with its input in the page cache."""
    folder = inputs / ("10" if "x10" in name else "1")
    for readers, file in (
        ("logs|syslog", "access.log"),
        ("csv|Miller|windows$", "orders.csv"),
    ):
        if re.match(readers, name) and "disk alone" not in name:
            subprocess.run(
                ["cat", folder / file], stdout=subprocess.DEVNULL, check=True
            )


def measure(job: Job, work: Path, expected: dict[str, object]) -> None:
    work.mkdir()
    command, counter = job.command(work), LineCounter(work / "out")
    subprocess.run(["sync"], check=True)
    job.costs.append(
        run(
            command,
            until=(lambda: counter.count() >= job.items) if job.never_ends else None,
        )
    )
    if job.same_as and len(job.costs) == 1:
        found = digest(work / "out")
        if not found or expected.setdefault(job.same_as, found) != found:
            sys.exit(f"{command} wrote {found}, and another {expected[job.same_as]}")
    shutil.rmtree(work)


def goals(done: dict[str, Job]) -> dict[str, bool]:
    """Prints each ratio whose two jobs were run."""
    wanted: list[tuple[str, str, float | None]] = [
        ("logs-records", "syslog-ng", 7),
        ("logs-lines", "syslog-ng", 3),
        ("csv-filter", "Miller", 3),
        ("windows", "csv-filter", 0.5),
        ("windows ten times the keys", "windows many keys", 0.5),
        ("hop", "syslog-ng", 10),
        ("hop batch=1", "syslog-ng", 0.8),
        ("hop", "hop SQLite", None),
        ("hop", "hop plain writes", None),
        ("hop batch=1", "hop batch=1 SQLite", None),
        *(
            (it.removesuffix(" disk alone"), it, None)
            for it in done
            if "disk alone" in it
        ),
        *((name, f"{name} 1 thread", 1.6) for name in ("logs-records", "logs-lines")),
        *((name, f"{name} 1 core", None) for name in ("logs-records", "logs-lines")),
        *(
            (name, name.removesuffix(" x10"), 0.85)
            for name in done
            if name.endswith(" x10")
        ),
    ]
    held = {}
    for ours, theirs, least in wanted:
        if ours in done and theirs in done:
            ratio = done[ours].rate / done[theirs].rate
            if least is None:
                print(f"       {ours} / {theirs} = {ratio:.2f}")
            else:
                held[f"{ours} / {theirs} = {ratio:.2f}, at least {least}"] = (
                    ratio >= least
                )
    for name, job in done.items():
        if name.endswith(" x10"):
            held[f"{name} within 128 MB"] = (
                max(cost.resident for cost in job.costs) <= 128 * MB
            )
        if name.endswith(" keys"):
            held[f"{name} within 256 MB"] = (
                max(cost.resident for cost in job.costs) <= 256 * MB
            )
    return held


def main() -> int:
    parser = arguments(__doc__)
    parser.add_argument("--lines", type=int, default=2_000_000, help="of each input")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--only", default="", metavar="REGEX", help="run the jobs that match"
    )
    parser.add_argument(
        "--cache", type=Path, default=REPO / "target/bench", help="for peers and inputs"
    )
    args = parser.parse_args()
    inputs = args.cache.resolve() / f"inputs-{args.lines}"
    chosen = jobs(args.binary.resolve(), args.cache.resolve(), inputs, args.lines)
    chosen = {name: job for name, job in chosen.items() if re.search(args.only, name)}
    for name, fetch in (
        ("syslog-ng", peers.unpack_syslog_ng),
        ("Miller", peers.miller),
    ):
        try:
            if name in chosen:
                fetch(args.cache.resolve())
        except (OSError, subprocess.CalledProcessError) as error:
            print(f"{name} is left out, because it could not be fetched: {error}")
            del chosen[name]
    make_inputs(
        inputs, args.lines, any(re.match("(logs|csv).* x10", name) for name in chosen)
    )
    if any(name.endswith(" keys") for name in chosen):
        for factor in (1, 10):
            make_keys(inputs / f"keys-{factor}", args.lines // 4 * factor)
    expected: dict[str, object] = {}
    with tempfile.TemporaryDirectory(dir=args.scratch) as scratch:
        for _ in range(args.rounds):
            for name, job in chosen.items():
                cache_input(name, inputs)
                measure(job, Path(scratch).resolve() / "work", expected)
    print(
        f"{'':28}{'items':>12}{'a second':>12}{'seconds':>9}{'CPU s':>8}{'peak MB':>9}{'written MB':>12}{'read MB':>9}"
    )
    for name, job in chosen.items():
        times = (
            f"{job.median(lambda it: it.wall):9.2f}{job.median(lambda it: it.cpu):8.2f}"
        )
        sizes = f"{job.median(lambda it: it.resident) / MB:9.0f}{job.median(lambda it: it.written) / MB:12,.0f}"
        read = job.median(lambda it: it.read) / MB
        print(f"{name:28}{job.items:12,}{job.rate:12,.0f}{times}{sizes}{read:9,.0f}")
    return verdict(goals(chosen))


if __name__ == "__main__":
    sys.exit(main())
