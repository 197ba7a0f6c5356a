"""`write FORMAT FILE` writes a file with many types. `show FORMAT FILE` prints types and values."""

import sys
from datetime import date, datetime, time, timezone
from decimal import Decimal
from uuid import UUID

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq

AT = datetime(2024, 4, 3, 9, 30, 0, 123000, timezone.utc)
PARQUET = [
    (pa.int8(), -128),
    (pa.uint64(), 2**64 - 1),
    (pa.float32(), 0.1),
    (pa.float64(), float("nan")),
    (pa.float64(), 1e-300),
    (pa.decimal128(38, 10), Decimal("1234567890123456789012345678.0000000010")),
    (pa.decimal256(60, 0), Decimal(10**59)),
    (pa.bool_(), True),
    (pa.large_string(), "é"),
    (pa.binary(2), b"\x00\xff"),
    (pa.date32(), date(1, 1, 1)),
    (pa.date32(), 4_000_000),
    (pa.time32("ms"), time(9, 30, 0, 1000)),
    (pa.time64("ns"), 1),
    (pa.timestamp("ms"), 1),
    (pa.timestamp("ns", "Europe/Berlin"), 1_712_136_600_123_456_789),
    (pa.list_(pa.decimal128(5, 2)), [Decimal("1.50"), None]),
    (pa.list_(pa.int16()), []),
    (pa.struct([("at", pa.timestamp("ns")), ("x", pa.float32())]), {"at": 1, "x": 2.5}),
    (pa.map_(pa.int32(), pa.float64()), [(1, 1e-7)]),
    (pa.int32(), None),
    (pa.null(), None),
]
AVRO = [
    ("int", 7),
    ("float", 0.5),
    ("bytes", b"\xff"),
    (["null", "string"], None),
    ({"type": "enum", "name": "size", "symbols": ["S", "L"]}, "L"),
    ({"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}, Decimal("1.50")),
    ({"type": "long", "logicalType": "timestamp-millis"}, AT),
    ({"type": "string", "logicalType": "uuid"}, UUID(int=5)),
    ({"type": "array", "items": {"type": "int", "logicalType": "date"}}, [AT.date()]),
    ({"type": "map", "values": "double"}, {"a b": 1.5}),
]


def write(kind: str, path: str) -> None:
    if kind == "parquet":
        columns = [pa.array([value, None], ty) for ty, value in PARQUET]
        pq.write_table(pa.table({f"f{at}": it for at, it in enumerate(columns)}), path)
        return
    fields = [{"name": f"f{at}", "type": ty} for at, (ty, _) in enumerate(AVRO)]
    record = {f"f{at}": value for at, (_, value) in enumerate(AVRO)}
    with open(path, "wb") as file:
        fastavro.writer(file, {"type": "record", "name": "row", "fields": fields}, [record])


def show(kind: str, path: str) -> None:
    if kind == "parquet":
        table = pq.read_table(path)
        for field in table.schema:
            print(f"{field.name}: {field.type}")
        for column in table.columns:
            print(column.to_string())
        return
    with open(path, "rb") as file:
        reader = fastavro.reader(file)
        print(reader.writer_schema, *reader, sep="\n")


if __name__ == "__main__":
    {"write": write, "show": show}[sys.argv[1]](*sys.argv[2:])
