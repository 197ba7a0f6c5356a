"""The other side of the Avro and Parquet tests: `peers.py COMMAND FOLDER`."""

import datetime as dt
import io
import json
import sys
import uuid
from decimal import Decimal
from pathlib import Path

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq

ID = uuid.UUID("6ba7b810-9dad-11d1-80b4-00c04fd430c8")
NOON = dt.datetime(2026, 3, 2, 12, 0, 0, 123456)
# Each field: its name, its type in Avro, its type in Arrow, and its value.
FIELDS = [
    ("big", "long", pa.int64(), 9007199254740993),
    ("small", "int", pa.int8(), -5),
    ("double", "double", pa.float64(), 0.1),
    ("float", "float", pa.float32(), 0.1),
    ("nan", "double", pa.float64(), float("nan")),
    ("ok", "boolean", pa.bool_(), True),
    ("text", "string", pa.string(), 'Zoë "\n'),
    ("none", ["null", "string"], pa.string(), None),
    ("raw", "bytes", pa.binary(), b"\x00\xff"),
    ("id", {"type": "string", "logicalType": "uuid"}, pa.uuid(), ID),
    (
        "price",
        {"type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 3},
        pa.decimal128(30, 3),
        Decimal("-0.050"),
    ),
    ("day", {"type": "int", "logicalType": "date"}, pa.date32(), dt.date(9999, 12, 31)),
    ("time", {"type": "long", "logicalType": "time-micros"}, pa.time64("ns"), NOON.time()),
    (
        "at",
        {"type": "long", "logicalType": "timestamp-micros"},
        pa.timestamp("ns", "UTC"),
        NOON.replace(tzinfo=dt.timezone.utc),
    ),
    ("local", {"type": "long", "logicalType": "local-timestamp-micros"}, pa.timestamp("us"), NOON),
    (
        "state",
        {"type": "enum", "name": "State", "symbols": ["new", "paid"]},
        pa.dictionary(pa.int8(), pa.string()),
        "paid",
    ),
    ("past", {"type": "array", "items": "State"}, pa.list_(pa.string()), ["new", "new"]),
    ("counts", {"type": "map", "values": "long"}, pa.map_(pa.string(), pa.int64()), {"b": 1, "a": 2}),
    (
        "stops",
        {
            "type": "array",
            "items": {
                "type": "record",
                "name": "Stop",
                "fields": [{"name": "at", "type": {"type": "long", "logicalType": "local-timestamp-micros"}}],
            },
        },
        pa.list_(pa.struct([("at", pa.timestamp("ns"))])),
        [{"at": NOON}],
    ),
]


def write_avro(folder):
    fields = [{"name": name, "type": kind} for name, kind, _, _ in FIELDS]
    schema = {"type": "record", "name": "Order", "namespace": "shop", "fields": fields}
    record = {name: value for name, _, _, value in FIELDS}
    for codec in ["null", "deflate", "snappy", "zstandard", "bzip2", "xz"]:
        with open(folder / codec, "wb") as file:
            fastavro.writer(file, schema, [record] * 300, codec=codec, sync_interval=2000)
    link = {"type": "record", "name": "Link", "fields": [{"name": "next", "type": ["null", "Link"]}]}
    chain = None
    for _ in range(70):
        chain = {"next": chain}
    with open(folder / "deep", "wb") as file:
        fastavro.writer(file, link, [{"next": {"next": None}}, chain])
    text = {"type": "record", "name": "Text", "fields": [{"name": "text", "type": "string"}]}
    with open(folder / "bomb", "wb") as file:
        fastavro.writer(file, text, [{"text": "a" * 70_000_000}], codec="zstandard")
    one = io.BytesIO()
    fastavro.writer(one, text, [{"text": "a"}])
    whole = one.getvalue()
    marker = whole[-16:]
    (folder / "lz4").write_bytes(whole.replace(b"\x08null", b"\x06lz4"))
    with open(folder / "either", "wb") as file:
        fastavro.writer(file, [text, link], [{"text": "a"}, {"next": None}])
    (folder / "gap").write_bytes(whole + b"\0\0" + marker + whole[whole.index(marker) + 16 :])


def write_parquet(folder):
    def column(kind, value):
        return pa.array([value.bytes if value is ID else value] * 300, kind)

    table = pa.table({name: column(kind, value) for name, _, kind, value in FIELDS})
    for codec in ["none", "gzip", "snappy", "zstd", "lz4", "brotli"]:
        version = "2.0" if codec == "zstd" else "1.0"
        pq.write_table(table, folder / codec, compression=codec, row_group_size=128, data_page_version=version)
    pq.write_table(pa.table({"v": ["right"]}), folder / "checksum", compression="none", write_page_checksum=True)
    (folder / "checksum").write_bytes((folder / "checksum").read_bytes().replace(b"right", b"wrong", 1))


def read(path):
    """Prints the types and the rows of a file."""
    if path.read_bytes().startswith(b"Obj"):
        with open(path, "rb") as file:
            reader = fastavro.reader(file)
            kinds = {it["name"]: it["type"][1] for it in reader.writer_schema["fields"]}
            types = {name: it if isinstance(it, str) else it.get("logicalType", it["type"]) for name, it in kinds.items()}
            rows = list(reader)
    else:
        table = pq.ParquetFile(path).read()
        types = {field.name: str(field.type) for field in table.schema}
        rows = table.to_pylist()
    print(json.dumps({"types": types, "rows": rows}, default=lambda it: it.isoformat() if hasattr(it, "isoformat") else str(it)))


if __name__ == "__main__":
    {"avro": write_avro, "parquet": write_parquet, "read": read}[sys.argv[1]](Path(sys.argv[2]))
