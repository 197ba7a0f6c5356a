#!/usr/bin/env python3
"""Publishes numbered messages to a broker, and consumes them again.

    cargo build --release --features full && python3 benches/brokers.py

It starts Mosquitto on loopback. With `--kafka HOST:PORT` it also uses the topic `bench` of that
cluster, which must exist and be empty. The baseline makes the same FlowFiles and discards them.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from measure import MB, Cost, arguments, free_ports, is_listening, require, run, verdict

Block = dict[str, object]


@contextmanager
def mosquitto(folder: Path) -> Iterator[str]:
    """The URL of a broker that queues any number of messages in memory."""
    port = free_ports(1)[0]
    settings = folder / "mosquitto.conf"
    lines = ["allow_anonymous true", "max_queued_messages 0", "set_tcp_nodelay true"]
    settings.write_text("\n".join([f"listener {port} 127.0.0.1", *lines, ""]))
    command = ["mosquitto", "-c", str(settings)]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
        try:
            while not is_listening(port):
                if server.poll() is not None:
                    sys.exit("mosquitto did not start")
                time.sleep(0.05)
            yield f"mqtt://127.0.0.1:{port}"
        finally:
            server.terminate()


def once(
    binary: Path, store: Path, service: Block, first: Block, second: Block
) -> Cost:
    """Runs a flow of two processors."""
    wire: Block = {"from": "first", "to": "second"}
    if second["type"] == "Hold":
        wire["back_pressure"] = "none"
    flow = {
        "version": 1,
        "name": "bench",
        "services": service and {"broker": service},
        "processors": {"first": first, "second": second},
        "connections": [wire],
    }
    path = store.with_suffix(".yaml")
    path.write_text(json.dumps(flow))
    return run([binary, "run", "--once", path, "--data-dir", store])


def queued(binary: Path, store: Path) -> int:
    command = [str(binary), "status", "--json", "--data-dir", str(store)]
    queues = json.loads(subprocess.check_output(command))["queues"]
    return sum(queue["count"] for queue in queues)


def main() -> int:
    parser = arguments(__doc__)
    parser.add_argument("--count", type=int, default=1_000_000)
    parser.add_argument("--size", type=int, default=100, help="bytes in a message")
    parser.add_argument("--kafka", metavar="HOST:PORT")
    args = parser.parse_args()
    require("mosquitto")
    properties = {"count": args.count, "size": f"{args.size} B"}
    make: Block = {"type": "GenerateFlowFile", "properties": properties}
    goals = {}
    with (
        tempfile.TemporaryDirectory(dir=args.scratch) as name,
        mosquitto(Path(name)) as url,
    ):
        folder = Path(name)
        baseline = once(args.binary, folder / "base", {}, make, {"type": "Discard"})
        print(f"{args.count:,} messages of {args.size} bytes")
        print(f"  {'baseline':13}{baseline}")
        kinds: dict[str, tuple[Block, Block]] = {
            "MQTT": ({"type": "Mqtt", "properties": {"url": url}}, {})
        }
        if args.kafka:
            cluster: Block = {"type": "Kafka", "properties": {"brokers": args.kafka}}
            kinds["Kafka"] = (cluster, {"group": "bench"})
        for kind, (service, more) in kinds.items():
            to = {"service": "broker", "topic": "bench"}
            of = {"service": "broker", "topics": ["bench"], **more}
            publish: Block = {"type": f"Publish{kind}", "properties": to}
            consume: Block = {"type": f"Consume{kind}", "properties": of}
            hold: Block = {"type": "Hold"}
            store = folder / f"from-{kind}"
            # The broker must know the subscription first.
            once(args.binary, store, service, consume, hold)
            costs = {
                "Publish": once(args.binary, folder / kind, service, make, publish),
                "Consume": once(args.binary, store, service, consume, hold),
            }
            for verb, cost in costs.items():
                rate, ratio = args.count / cost.wall, cost.cpu / baseline.cpu
                print(
                    f"  {verb + kind:13}{cost} {rate:9,.0f}/s {ratio:5.1f} x baseline CPU"
                )
                goals[f"{verb}{kind} in at most 128 MB"] = cost.resident <= 128 * MB
            goals[f"{kind}: each arrived once"] = (
                queued(args.binary, store) == args.count
            )
    return verdict(goals)


if __name__ == "__main__":
    sys.exit(main())
