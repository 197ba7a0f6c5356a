"""The programs that flowfile is compared with, each set up for the same job as one of its flows.

    python3 benches/peers.py sqlite FOLDER COUNT BATCH
    python3 benches/peers.py disk FOLDER BYTES SYNCS
    python3 benches/peers.py stream FOLDER WRITTEN READ

run the baselines, each as a process of its own so that it can be measured.
"""

import mmap
import os
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

SYSLOG_PACKAGES = (
    "syslog-ng-core libivykis0 libjson-c5 libnet1 libpcre3 libwrap0 libglib2.0-0"
)
PATTERN = (
    r'^(?P<client>[^ ]+) [^ ]+ (?P<user>[^ ]+) \[(?P<ts>[^\]]+)\] "(?P<method>[^ ]+) (?P<path>[^ ]+) [^"]*" '
    r'(?P<status>[0-9]+) (?P<bytes>[0-9]+) "(?P<referer>[^"]*)" "(?P<agent>[^"]*)"$'
)
SYSLOG_CONFIG = """@version: 3.38
options {{ stats-freq(0); flush-lines(1000); }};
template json {{
  template("$(format-json client=$client user=$user ts=$ts method=$method path=$path \
status=int64($status) bytes=int64($bytes) referer=$referer agent=$agent)\\n");
}};
destination ok {{ file("{out}/ok.jsonl" template(json) {buffer}); }};
destination err {{ file("{out}/err.jsonl" template(json) {buffer}); }};
log {{
  source {{ file("{log}" flags(no-parse) log-fetch-limit(1000) log-iw-size(10000)); }};
  parser {{ regexp-parser(patterns('{pattern}')); }};
  if ("$status" < "400") {{ destination(ok); }} else {{ destination(err); }};
  flags(flow-control);
}};
"""


def miller(tools: Path) -> Path:
    """The `mlr` on the path, or else conda-forge's."""
    if found := shutil.which("mlr"):
        return Path(found)
    if not (tools / "miller").exists():
        create = [
            "micromamba",
            "create",
            "-qy",
            "-p",
            str(tools / "miller"),
            "-c",
            "conda-forge",
        ]
        subprocess.run([*create, "miller"], check=True, stdout=subprocess.DEVNULL)
    return tools / "miller/bin/mlr"


def unpack_syslog_ng(tools: Path) -> Path:
    """The folder of Debian's syslog-ng, which is not installed, so that it is not the system's logger."""
    root = tools / "syslog-ng"
    if not (root / "usr/sbin/syslog-ng").exists():
        root.mkdir(parents=True, exist_ok=True)
        subprocess.run(
            ["apt-get", "-qq", "download", *SYSLOG_PACKAGES.split()],
            cwd=root,
            check=True,
        )
        for package in root.glob("*.deb"):
            subprocess.run(["dpkg", "-x", package, root], check=True)
    return root


def syslog_ng(tools: Path, log: Path, work: Path) -> list[str | Path]:
    """The command that has syslog-ng turn `log` into `work`/out/{ok,err}.jsonl."""
    root = unpack_syslog_ng(tools)
    (work / "out").mkdir(parents=True)
    buffer = f'disk-buffer(reliable(yes) disk-buf-size(1073741824) dir("{work}"))'
    config = SYSLOG_CONFIG.format(
        out=work / "out", log=log, pattern=PATTERN, buffer=buffer
    )
    (work / "conf").write_text(config)
    folders = [
        root / "usr/lib/syslog-ng",
        *root.glob("usr/lib/*-gnu"),
        *root.glob("lib/*-gnu"),
    ]
    return [
        *("env", "LD_LIBRARY_PATH=" + ":".join(map(str, folders))),
        *(
            root / "usr/sbin/syslog-ng",
            "--foreground",
            "--no-caps",
            "--cfgfile",
            work / "conf",
        ),
        *(
            "--module-path",
            root / "usr/lib/syslog-ng/3.38",
            "--persist-file",
            work / "persist",
        ),
        *("--pidfile", work / "pid", "--control", work / "control"),
    ]


def sqlite_hop(folder: Path, count: int, batch: int) -> None:
    """The five steps of the hop flow on a table, each batch of each a durable transaction."""
    db = sqlite3.connect(folder / "queue.db", isolation_level=None)
    db.executescript(
        "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL;"
        "CREATE TABLE items (id INTEGER PRIMARY KEY, step INTEGER, attributes TEXT, content BLOB)"
    )
    pairs = ", ".join(f"'key{key}', 'value-{key}-' || n" for key in range(8))
    steps = [
        (
            "WITH RECURSIVE s(n) AS (SELECT :first UNION ALL SELECT n + 1 FROM s WHERE n < :last) "
            f"INSERT INTO items SELECT n, 0, json_object({pairs}), randomblob(256) FROM s"
        ),
        *(
            f"UPDATE items SET step = {step}, attributes = json_set(attributes, '$.step{step}', "
            f"json_extract(attributes, '$.key{step}')) WHERE id BETWEEN :first AND :last"
            for step in (1, 2, 3)
        ),
        "DELETE FROM items WHERE id BETWEEN :first AND :last",
    ]
    for first in range(0, count, batch):
        for step in steps:
            db.execute(step, {"first": first, "last": min(first + batch, count) - 1})
    if db.total_changes != 5 * count:
        sys.exit(f"SQLite changed {db.total_changes} rows, not {5 * count}")


def plain_writes(folder: Path, size: int, syncs: int) -> None:
    """Appends `size` bytes to a file, in so many parts with an fdatasync after each."""
    part = os.urandom(size // syncs)
    with open(folder / "plain", "wb", buffering=0) as file:
        for _ in range(syncs):
            file.write(part)
            os.fdatasync(file.fileno())


def disk_alone(folder: Path, written: int, read: int) -> None:
    """Writes so many bytes, and reads so many back, each in the fastest way that was found.

    Writes go past the page cache. Reads go through it for its read-ahead, and leave nothing there.
    """
    part, window = mmap.mmap(-1, 1 << 20), 8 << 20
    part.write(os.urandom(len(part)))
    file = os.open(folder / "plain", os.O_WRONLY | os.O_CREAT | os.O_DIRECT)
    size = sum(os.write(file, part) for _ in range(0, written, len(part)))
    os.fdatasync(file)
    file = os.open(folder / "plain", os.O_RDONLY)
    os.posix_fadvise(file, 0, 0, os.POSIX_FADV_SEQUENTIAL)
    for done in range(0, read, len(part)):
        end = done % size + os.preadv(file, [part], done % size)
        if end % window == 0:
            os.posix_fadvise(file, end - window, window, os.POSIX_FADV_DONTNEED)


if __name__ == "__main__":
    baselines = {"sqlite": sqlite_hop, "disk": plain_writes, "stream": disk_alone}
    baselines[sys.argv[1]](Path(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4]))
