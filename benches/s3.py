#!/usr/bin/env python3
"""A large object to S3 and back: the time, and the engine's peak memory.

    cargo build --release --features s3 && python3 benches/s3.py

It starts SeaweedFS (`weed`, in PATH) on loopback. The baseline is curl, which sends the same file
in one request with no checksum, and keeps no durable copy on the way.
"""

import filecmp
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from measure import MB, arguments, free_ports, require, run, verdict

KEY, SECRET = "bench", "bench-secret"
HEAD = f"""version: 1
name: s3
services:
  bucket:
    type: S3
    properties: {{endpoint: "URL", bucket: bench, access_key: {KEY}, secret_key: {SECRET}}}
"""
UP = """processors:
  read: {type: GetFile, properties: {directory: in}}
  put: {type: PutS3Object, properties: {service: bucket}}
connections: [{from: read, to: put}]
"""
DOWN = """processors:
  name: {type: GenerateFlowFile, properties: {count: 1, attributes: {filename: large}}}
  fetch: {type: FetchS3Object, properties: {service: bucket}}
  save: {type: PutFile, properties: {directory: out}}
connections: [{from: name, to: fetch}, {from: fetch, to: save}]
"""
CURL = [
    *("curl", "--silent", "--fail", "--noproxy", "*", "--user", f"{KEY}:{SECRET}"),
    *("--aws-sigv4", "aws:amz:us-east-1:s3"),
    *("--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD"),
]


@contextmanager
def seaweed(folder: Path) -> Iterator[str]:
    """Gives the endpoint of a server that has the bucket `bench`."""
    folder.mkdir()
    keys = [{"accessKey": KEY, "secretKey": SECRET}]
    identity = {"name": "bench", "credentials": keys, "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    parts = ["s3", "master", "volume", "filer"]
    flags = [f"-{part}.port{kind}" for part in parts for kind in ("", ".grpc")]
    ports = free_ports(len(flags))
    command = [
        *("weed", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"),
        *("-master.telemetry=false", "-master.volumeSizeLimitMB=1024"),
        "-master.peers=none",
        *("-volume.max=50", "-s3", "-s3.config=s3.json", "-s3.port.iceberg=0"),
        *(f"{flag}={port}" for flag, port in zip(flags, ports, strict=True)),
    ]
    url, quiet = f"http://127.0.0.1:{ports[0]}", subprocess.DEVNULL
    with subprocess.Popen(command, cwd=folder, stdout=quiet, stderr=quiet) as server:
        try:
            deadline = time.monotonic() + 120
            put = [*CURL, "--request", "PUT"]
            # One of a new server's first writes takes it many seconds.
            warm = ["--data", "x" * 100_000, f"{url}/bench/warm"]
            for request in ([f"{url}/bench"], warm, warm, warm):
                while subprocess.run([*put, *request], check=False).returncode:
                    if time.monotonic() > deadline:
                        sys.exit("SeaweedFS did not start")
                    time.sleep(0.2)
            yield url
        finally:
            server.kill()


def main() -> int:
    parser = arguments(__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    args = parser.parse_args()
    require("weed", "curl")
    with tempfile.TemporaryDirectory(dir=args.scratch) as scratch:
        folder, most = Path(scratch), 0
        large, copy = folder / "in/large", folder / "copy"
        large.parent.mkdir()
        with large.open("wb") as file:
            file.writelines(os.urandom(MB) for _ in range(args.megabytes))
        with seaweed(folder / "server") as url:
            ways: list[tuple[str, str, list[str | Path]]] = [
                ("up", UP, ["--upload-file", large]),
                ("down", DOWN, ["--output", copy]),
            ]
            for name, body, options in ways:
                flow = folder / f"{name}.yaml"
                flow.write_text(HEAD.replace("URL", url) + body)
                ours = run(
                    [args.binary, "run", "--once", flow, "--data-dir", folder / name]
                )
                curl = run([*CURL, *options, f"{url}/bench/by-curl"])
                copy.unlink(missing_ok=True)
                most = max(most, ours.resident)
                print(f"{name:4} flowfile {ours}  {ours.wall / curl.wall:.1f} x curl")
                print(f"{name:4} curl     {curl}")
        is_same = filecmp.cmp(large, folder / "out/large", shallow=False)
    return verdict(
        {
            "the object comes back the same": is_same,
            "each way takes at most 128 MB": most <= 128 * MB,
        }
    )


if __name__ == "__main__":
    sys.exit(main())
