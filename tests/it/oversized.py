"""Writes small files that stand for gigabytes, and some that are fine: `oversized.py FORMAT FOLDER`."""

import gzip
import json
import struct
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

LONG = "x" * 1_000_000


def unsigned(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + unsigned(number >> 7)


def signed(number):
    return unsigned(number << 1)


def thrift(fields):
    """A struct in the compact encoding, from its fields by their numbers."""

    def typed(value):
        if isinstance(value, dict):
            return 12, thrift(value)
        if isinstance(value, list):
            items = [typed(item) for item in value]
            kind = items[0][0] if items else 12
            return 9, bytes([0xF0 | kind]) + unsigned(len(items)) + b"".join(it[1] for it in items)
        if isinstance(value, str):
            return 8, unsigned(len(value)) + value.encode()
        return (6, signed(value[0])) if isinstance(value, tuple) else (5, signed(value))

    pairs = [(number, *typed(value)) for number, value in fields.items()]
    return b"".join(bytes([kind]) + signed(number) + data for number, kind, data in pairs) + b"\0"


def parquet_file(schema, chunk=b"", groups=()):
    footer = thrift({1: 1, 2: schema, 3: (len(groups),), 4: list(groups)})
    return b"PAR1" + chunk + footer + struct.pack("<I", len(footer)) + b"PAR1"


def one_row(chunk, kind=6, repetition=0, codec=0, names=("v",)):
    """A file of one row, each of whose columns is made of the pages in `chunk`."""
    size = (len(chunk),)
    meta = {1: kind, 2: [0], 3: ["v"], 4: codec, 5: (1,), 6: size, 7: size, 9: (4,)}
    schema = [{4: "root", 5: len(names)}] + [{1: kind, 3: repetition, 4: name} for name in names]
    return parquet_file(schema, chunk, [{1: [{2: (4,), 3: meta}] * len(names), 2: size, 3: (1,)}])


def page(data, values=1, encoding=0, unpacked=None):
    header = {1: 0, 2: unpacked or len(data), 3: len(data), 5: {1: values, 2: encoding, 3: 3, 4: 3}}
    return thrift(header) + data


def levels(*runs):
    data = b"".join(unsigned(count << 1) + bytes([level]) for level, count in runs)
    return struct.pack("<I", len(data)) + data


def booleans(count):
    return page(levels((0, 1), (1, count - 1)) + levels((1, count)) + levels((1, count)), count, 3)


def write_parquet(folder):
    def write(name, table, **options):
        pq.write_table(pa.table(table), folder / name, compression="zstd", store_schema=False, **options)

    def copies(count):
        return pa.DictionaryArray.from_arrays([0] * count, [LONG])

    offsets = [0, 0, 1, 5001]
    for version in ["1.0", "2.0"]:
        lists = pa.ListArray.from_arrays(offsets, copies(5001))
        write(f"copies-{version}", {"v": lists}, data_page_version=version, write_statistics=False)
    pairs = pa.MapArray.from_arrays(offsets, list(range(5001)), copies(5001))
    write("map", {"v": pairs}, row_group_size=1, write_statistics=False)
    members = pa.StructArray.from_arrays([pa.array([True] * 5001)], [LONG])
    write("members", {"v": pa.ListArray.from_arrays(offsets, members)})
    write("prefixes", {"v": [[], [LONG], [LONG] * 9]}, use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY")

    fine = {
        "v": [[[f"text {n}"] * (n % 40), []] if n % 7 else None for n in range(600)],
        "s": [f"text {n}" if n % 7 else None for n in range(600)],
    }
    for version in ["1.0", "2.0"]:
        small = {"data_page_version": version, "data_page_size": 500, "write_batch_size": 50, "row_group_size": 400}
        write(f"fine-dictionary-{version}", fine, **small)
        for encoding in ["PLAIN", "DELTA_LENGTH_BYTE_ARRAY", "DELTA_BYTE_ARRAY"]:
            write(f"fine-{encoding}-{version}", fine, use_dictionary=False, column_encoding=encoding, **small)

    leaves = [{1: 1, 3: 0, 4: f"c{n}"} for n in range(5000)]
    files = {
        "booleans": one_row(booleans(100_000_000), kind=0, repetition=2),
        "wide": one_row(booleans(1_000_000), kind=0, repetition=2, names=[f"c{n}" for n in range(200)]),
        "page": one_row(page(b"\0", unpacked=2**31 - 1), codec=1),
        "dictionary": one_row(thrift({1: 2, 2: 0, 3: 0, 7: {1: 2**31 - 1, 2: 0}}) + page(b"\0\2", encoding=8)),
        "gzip": one_row(page(gzip.compress(bytes(10_000_000)) * 400, unpacked=9), codec=2),
        "brotli": one_row(page(pa.compress(bytes(300 << 20), "brotli", asbytes=True), unpacked=9), codec=4),
        "lengths": one_row(page(unsigned(128) + unsigned(4) + unsigned(2**40) + b"\0", encoding=6)),
        "children": parquet_file([{4: "root", 5: 2**31 - 1}]),
        "names": parquet_file([{4: "root", 5: 1}, {3: 0, 4: LONG, 5: len(leaves)}] + leaves),
    }
    for name, data in files.items():
        (folder / name).write_bytes(data)


def write_avro(folder):
    def write(name, items, record, space=""):
        def sized(data):
            return signed(len(data)) + data

        field = {"name": "v", "type": {"type": "array", "items": items}}
        schema = json.dumps({"type": "record", "name": "R", "namespace": space, "fields": [field]})
        header = b"Obj\1" + signed(1) + sized(b"avro.schema") + sized(schema.encode()) + b"\0"
        (folder / name).write_bytes(header + bytes(16) + signed(1) + sized(record) + bytes(16))

    write("symbols", {"type": "enum", "name": "E", "symbols": [LONG]}, signed(5000) + bytes(5001))
    write("nulls", "null", signed(2**60) + b"\0")
    write("names", [{"type": "fixed", "name": f"f{n}", "size": 1} for n in range(5000)], b"\0", space=LONG)
    large = {"type": "fixed", "name": "Large", "size": 2**30}
    write("room", ["null", large], signed(9) + bytes(10))
    doubled = {"type": "fixed", "name": "T0", "size": 0}
    for n in range(1, 30):
        fields = [{"name": "a", "type": doubled}, {"name": "b", "type": f"T{n - 1}"}]
        doubled = {"type": "record", "name": f"T{n}", "fields": fields}
    write("doubled", doubled, b"\0")
    write("fine", "null", signed(2) + b"\0")


if __name__ == "__main__":
    {"avro": write_avro, "parquet": write_parquet}[sys.argv[1]](Path(sys.argv[2]))
