"""Files of every type, and whether their copies read the same.

binary_copies.py parquet|old|avro FOLDER  writes the files
binary_copies.py twins FOLDER             writes files in which two columns or members have one name
binary_copies.py same ORIGINALS COPIES    compares schemas and values, as each library reads them
binary_copies.py types ORIGINAL COPY      compares the columns of two Parquet files, of which the second has one more
binary_copies.py added ORIGINAL COPY      compares two Avro files, of which the second has one more field
"""

import datetime as dt
import json
import struct
import sys
import uuid
from decimal import Decimal
from pathlib import Path

import duckdb
import fastavro
import pandas
import polars
import pyarrow as pa
import pyarrow.parquet as pq

sys.dont_write_bytecode = True
sys.path.append(str(Path(__file__).parent.parent))
from oversized import levels, page, parquet_file

ID = uuid.UUID("6ba7b810-9dad-11d1-80b4-00c04fd430c8")
NOON = dt.datetime(2026, 3, 2, 12, 0, 0, 123456)
UTC_NOON = NOON.replace(tzinfo=dt.timezone.utc)
FLOATS = [0.1, -0.0, float("inf"), float("nan"), 5e-324, 1e21, 1 / 3]
POINT = pa.struct([pa.field("x", pa.int16(), nullable=False), ("at", pa.timestamp("ms", "Asia/Tokyo"))])
# Each column: its type, and some values. A null is added to each.
ARROW = {
    **{f"int{n}": (pa.type_for_alias(f"int{n}"), [-(2 ** (n - 1)), 2 ** (n - 1) - 1]) for n in [8, 16, 32, 64]},
    **{f"uint{n}": (pa.type_for_alias(f"uint{n}"), [0, 2**n - 1]) for n in [8, 16, 32, 64]},
    **{f"float{n}": (pa.type_for_alias(f"float{n}"), FLOATS) for n in [16, 32, 64]},
    **{f"at_{it}": (pa.timestamp(it, "Europe/Berlin"), [-1, 1_700_000_001]) for it in ["s", "ms", "us", "ns"]},
    **{f"local_{it}": (pa.timestamp(it), [-1, 1_700_000_001]) for it in ["s", "ms", "us", "ns"]},
    **{f"span_{it}": (pa.duration(it), [-1, 2**40]) for it in ["s", "ms", "us", "ns"]},
    **{f"time_{it}": (pa.time32(it), [0, 86_399]) for it in ["s", "ms"]},
    **{f"time_{it}": (pa.time64(it), [0, 86_399_000]) for it in ["us", "ns"]},
    "null": (pa.null(), []),
    "bool": (pa.bool_(), [True, False]),
    "date32": (pa.date32(), [dt.date(1, 1, 1), dt.date(9999, 12, 31)]),
    "date64": (pa.date64(), [dt.date(1969, 12, 31)]),
    "decimal32": (pa.decimal32(5, 2), [Decimal("-0.05")]),
    "decimal128": (pa.decimal128(38, 38), [Decimal("0." + "9" * 38)]),
    "decimal256": (pa.decimal256(60, 10), [Decimal("-" + "9" * 50 + ".5")]),
    "string": (pa.string(), ["", "01067", "null", ' "\\\n\0é😀 ', "=1+1"]),
    "large_string": (pa.large_string(), ["a"]),
    "string_view": (pa.string_view(), ["more than twelve bytes"]),
    "binary": (pa.binary(), [b"", b"\xff\0"]),
    "large_binary": (pa.large_binary(), [b"\xfe"]),
    "fixed": (pa.binary(16), [ID.bytes]),
    "uuid": (pa.uuid(), [ID.bytes]),
    "json": (pa.json_(), ['{"a": [1.10, null]}', '{\n"b": 1\n}', '"text"', "null", "7"]),
    "category": (pa.dictionary(pa.int8(), pa.string()), ["b", "a", "b"]),
    "list": (pa.list_(pa.list_(pa.float64())), [[], [None, [], FLOATS + [None]]]),
    "large_list": (pa.large_list(pa.string()), [["a", None]]),
    "vector": (pa.list_(pa.float32(), 2), [[0.1, None]]),
    "points": (pa.list_(POINT), [[{"x": 1, "at": 5}, None]]),
    "struct": (pa.struct([("point", POINT), ("none", pa.null())]), [{}, {"point": {"x": 1}}]),
    "map": (pa.map_(pa.string(), pa.list_(pa.binary())), [[], [("b", [b"\0"]), ("a", None)]]),
    "map_of_numbers": (pa.map_(pa.int32(), pa.map_(pa.date32(), pa.bool_())), [[(2, [(0, True)]), (1, [])]]),
}
DUCKDB = """
    select 1::tinyint a, 255::utinyint b, 18446744073709551615::ubigint c, 12::hugeint d, 1.5::decimal(4,1) e,
        1.25::decimal(18,3) f, -1.5::decimal(38,10) g, uuid '6ba7b810-9dad-11d1-80b4-00c04fd430c8' h,
        interval '14 months 3 days 4.5 seconds' i, [interval '1 day', null] j, '{"a": 1}'::json k,
        'b'::enum('a', 'b') l, time '24:00:00' m, timetz '12:00:00+02' n, timestamp_s '2020-01-01 01:02:03' o,
        timestamp_ns '2020-01-01 01:02:03.123456789' p, timestamptz '2020-01-01 01:02:03+05' q,
        'infinity'::date r, '-infinity'::timestamp s, '\\xAA'::blob t, {'id': h, 'wait': i, 'doc': k} u,
        map {1.5: [1], 2.5: null} v, map {{'a': 1}: 'b'} w, [1, 2]::int[2] x, union_value(n := 2)::union(n int, s text) y,
        date '0044-03-15 (BC)' z, null nothing
"""


def write_parquet(folder):
    def column(kind, values):
        return pa.array((values + [None] * 8)[:8], kind)

    table = pa.table({name: column(*it) for name, it in ARROW.items()})
    for name in table.column_names:
        pq.write_table(table.select([name]), folder / f"arrow-{name}")
    pq.write_table(table, folder / "arrow", row_group_size=3, write_page_checksum=True)
    pq.write_table(table, folder / "bare", store_schema=False, compression="brotli", data_page_version="2.0")
    pq.write_table(table.slice(0, 0), folder / "empty")
    pq.write_table(table.select(["points", "list"]), folder / "old-lists", use_compliant_nested_type=False)
    times = pa.table({"at": [-1, 1_700_000_000_123_456_789, None]}).cast(pa.schema([("at", pa.timestamp("ns"))]))
    times = times.append_column("all", pa.array([[1], None, []], pa.list_(pa.timestamp("ns"))))
    pq.write_table(times, folder / "int96", use_deprecated_int96_timestamps=True)
    required = pa.field("id", pa.int32(), nullable=False, metadata={"PARQUET:field_id": "7", "unit": "m"})
    pq.write_table(pa.table([[1, 2]], schema=pa.schema([required], {"by": "me"})), folder / "required")
    frame = pandas.DataFrame({"n": pandas.array([1, None], "Int8"), "c": pandas.Categorical([None, "low"], ["none", "low", "high"], True)})
    frame.set_axis(["x", "y"]).to_parquet(folder / "pandas")
    kinds = {"e": polars.Enum(["b", "a"]), "c": polars.Categorical, "a": polars.Array(polars.Int8, 1)}
    polars.DataFrame({"e": ["a"], "c": ["c"], "a": [[1]]}, schema=kinds).write_parquet(folder / "polars")
    duckdb.sql(f"copy ({DUCKDB}) to '{folder / 'duckdb'}' (format parquet)")
    duckdb.sql(f"copy ({DUCKDB}) to '{folder / 'duckdb-2'}' (format parquet, parquet_version v2, field_ids auto)")
    duckdb.sql(f"copy (select {{'a': [1]}}::variant v) to '{folder / 'variant'}' (format parquet)")
    duckdb.sql(f"copy (select 'POINT (1 2)'::geometry g) to '{folder / 'geometry'}' (format parquet)")


def write_old(folder):
    """Layouts that today's libraries read, but do not write. The numbers are those of `parquet.thrift`."""

    def write(name, schema, *columns):
        chunks, about = b"", []
        for path, kind, repetitions, definitions, values in columns:
            both = b"".join(levels(*[(level, 1) for level in it]) for it in [repetitions, definitions] if it)
            chunk = page(both + values, len(definitions))
            size, start = (len(chunk),), (4 + len(chunks),)
            meta = {1: kind, 2: [0], 3: path.split("."), 4: 0, 5: (len(definitions),), 6: size, 7: size, 9: start}
            about.append({2: start, 3: {**meta, 11: (0,)}})
            chunks += chunk
        group = {1: about, 2: (len(chunks),), 3: (1,)}
        (folder / name).write_bytes(parquet_file([{4: "root", 5: 1}, *schema], chunks, [group]))

    def leaf(name, more, kind, value):
        write(name, [{1: kind, 3: 1, 4: "v", **more}], ("v", kind, [], [1], value))

    two = struct.pack("<2i", 1, 2)
    write("repeated", [{1: 1, 3: 2, 4: "v"}], ("v", 1, [0, 1], [1, 1], two))
    lists = [{3: 0, 4: "v", 5: 1, 6: 3}, {3: 2, 4: "array", 5: 1, 6: 3}, {1: 1, 3: 2, 4: "array"}]
    write("two-levels", lists, ("v.array.array", 1, [0, 1], [2, 2], two))
    keys = [{3: 0, 4: "v", 5: 1, 6: 1}, {3: 2, 4: "key_value", 5: 1}, {1: 1, 3: 0, 4: "key"}]
    write("only-keys", keys, ("v.key_value.key", 1, [0, 1], [1, 1], two))
    pairs = [keys[0], {3: 2, 4: "map", 5: 2, 6: 2}, {1: 1, 3: 1, 4: "key"}, {1: 1, 3: 1, 4: "value"}]
    write("optional-keys", pairs, *[(f"v.map.{it}", 1, [0, 1], [2, 2], two) for it in ["key", "value"]])
    leaf("enum", {6: 4}, 6, b"\1\0\0\0a")
    leaf("bson", {6: 20}, 6, b"\5\0\0\0\5\0\0\0\0")
    leaf("decimal", {6: 5, 7: 2, 8: 4}, 6, b"\1\0\0\0\xff")
    leaf("wide-decimal", {2: 20, 6: 5, 7: 2, 8: 4}, 7, b"\xff" * 20)
    leaf("timestamp", {6: 9}, 2, struct.pack("<q", 1))
    leaf("time", {6: 7}, 1, struct.pack("<i", 1))
    leaf("unknown", {10: {2555: {}}}, 1, struct.pack("<i", 1))


def record(name, /, **fields):
    return {"type": "record", "name": name, "fields": [{"name": key, "type": it} for key, it in fields.items()]}


def logical(kind, name, /, **more):
    return {"type": kind, "logicalType": name, **more}


# Each field: its type, and some values. A pair names the branch of a union.
AVRO = {
    "null": ("null", [None]),
    "int": ("int", [-(2**31)]),
    "long": (["long", "null"], [2**63 - 1, None]),
    "float": ("float", FLOATS),
    "double": ("double", FLOATS),
    "bytes": ("bytes", [b"", b"\xff"]),
    "state": ({"type": "enum", "name": "State", "symbols": ["new", "paid"], "default": "new"}, ["paid"]),
    "hash": ({"type": "fixed", "name": "other.Hash", "size": 2}, [b"\0\xff"]),
    "price": (logical("bytes", "decimal", precision=50, scale=2), [Decimal("-1.50"), Decimal("0.00")]),
    "cost": (logical("fixed", "decimal", name="Cost", size=4, precision=9, scale=1), [Decimal("-1.5")]),
    "id": (logical("string", "uuid"), [ID]),
    "raw_id": (logical("fixed", "uuid", name="Id", size=16), [ID.bytes]),
    "wait": (logical("fixed", "duration", name="Wait", size=12), [b"\1\0\0\0\2\0\0\0\xff\xff\xff\xff"]),
    "day": (logical("int", "date"), [NOON.date()]),
    "time": (logical("int", "time-millis"), [dt.time(1, 2, 3, 4000)]),
    "at": (logical("long", "timestamp-millis"), [-1]),
    "local": (logical("long", "local-timestamp-micros"), [NOON]),
    "nanos": (logical("long", "timestamp-nanos"), [1]),
    "odd": (logical("string", "date"), ["no date"]),
    "counts": ({"type": "map", "values": ["null", "State"]}, [{}, {"b": "new", "a": None}]),
    "stop": (["null", record("Stop", hash="other.Hash", nothing=record("Nothing"))], [None, {"hash": b"ab", "nothing": {}}]),
    "stops": ({"type": "array", "items": "Stop"}, [[], [{"hash": b"ab", "nothing": {}}]]),
    "one": (["string"], ["a"]),
    "any": (
        ["null", "string", "bytes", "int", "State", "float", "double", logical("long", "timestamp-micros")],
        [None, "AQID", b"\1\2\3", 1, ("shop.State", "new"), ("float", 0.1), ("double", 0.1), ("long", UTC_NOON)],
    ),
    "events": (
        {"type": "array", "items": [record("Opened", n="int"), record("Closed", n=["string", "bytes"])]},
        [[("shop.Closed", {"n": b""}), ("shop.Opened", {"n": 1}), ("shop.Closed", {"n": ""})]],
    ),
}


def write_avro(folder):
    def write(name, schema, records, codec="null"):
        with open(folder / name, "wb") as file:
            fastavro.writer(file, schema, records, codec=codec)

    order = {**record("Order", **{name: kind for name, (kind, _) in AVRO.items()}), "namespace": "shop", "doc": "An order."}
    order["fields"][1].update(doc="A count.", default=5, aliases=["n"])
    records = [{name: values[n % len(values)] for name, (_, values) in AVRO.items()} for n in range(8)]
    for codec in ["null", "deflate", "snappy", "zstandard", "bzip2", "xz"]:
        write(codec, order, records, codec)
    write("empty", order, [])
    write("no-fields", record("Nothing"), [{}, {}])
    chain = None
    for n in range(25):
        chain = {"n": n, "next": chain}
    write("chain", record("Link", n="int", next=["null", "Link"]), [chain])
    leaf = {"left": None, "right": None, "more": []}
    tree = record("Tree", left=["null", "Tree"], right=["null", "Tree"], more={"type": "array", "items": "Tree"})
    write("tree", tree, [{**leaf, "left": {**leaf, "more": [leaf]}}])


def write_twins(folder):
    pq.write_table(pa.table([[1], [2], [3]], names=["a", "a", "b"]), folder / "parquet")
    twins = pa.StructArray.from_arrays([[1], [2]], names=["a", "a"])
    pq.write_table(pa.table({"b": pa.ListArray.from_arrays([0, 1], twins)}), folder / "nested")
    with open(folder / "avro", "wb") as file:
        fields = [{"name": name, "type": "int"} for name in "aab"]
        fastavro.writer(file, {**record("Twins"), "fields": fields}, [{"a": 1, "b": 3}])


def by_fastavro(path):
    with open(path, "rb") as file:
        reader = fastavro.reader(file, return_named_type=True)
        return json.loads(reader.metadata["avro.schema"]), repr(list(reader))


def by_pyarrow(path):
    table = pq.ParquetFile(path).read()
    schema = table.schema.to_string(truncate_metadata=False, element_size_limit=10**6)
    return schema, [it.combine_chunks().to_string(window=10**6, container_window=10**6) for it in table.columns]


def by_duckdb(path):
    table = duckdb.read_parquet(str(path))
    return table.columns, str(table.types), table.select("columns(*)::varchar").fetchall()


def by_polars(path):
    frame = polars.read_parquet(path)
    assert frame.height == pq.ParquetFile(path).read().num_rows, "Polars trusts a wrong count in the footer"
    return str(frame.schema), repr([it.to_physical().to_list() for it in frame])


def same_but_for_a_field(original, copy):
    """The copy has the field `added` as well."""
    with open(original, "rb") as one, open(copy, "rb") as other:
        expected, found = (fastavro.reader(it, return_named_type=True) for it in [one, other])
        for key in ["name", "doc"]:
            assert found.writer_schema[key] == expected.writer_schema[key]
        assert found.writer_schema["fields"][1] == expected.writer_schema["fields"][1]
        # A UUID is written as a string.
        expected = [{**it, "raw_id": ID, "added": "a"} for it in expected]
        found = list(found)
        assert repr(found) == repr(expected), f"{found}\n{expected}"


def same_but_for_a_column(original, copy):
    """The copy has the column `added` as well."""
    assert polars.read_parquet(copy).drop("added").schema == polars.read_parquet(original).schema
    expected, found = (pq.read_schema(it) for it in [original, copy])
    assert all(field.equals(found.field(field.name), check_metadata=True) for field in expected)


def same(originals, copies):
    differences = []
    for original in sorted(originals.iterdir()):
        is_avro = original.read_bytes().startswith(b"Obj")
        readers = 0
        for read in [by_fastavro] if is_avro else [by_pyarrow, by_duckdb, by_polars]:
            try:
                expected = read(original)
            except BaseException:
                continue  # Each library lacks some types, and Polars panics on those.
            readers += 1
            found = read(copies / original.name)
            if found != expected:
                differences.append(f"{original.name} {read.__name__}:\n{expected!s:.2000}\n{found!s:.2000}")
        assert readers, f"nothing reads {original.name}"
    assert not differences, "\n".join(differences)


if __name__ == "__main__":
    commands = {"parquet": write_parquet, "old": write_old, "avro": write_avro, "twins": write_twins}
    commands |= {"same": same, "added": same_but_for_a_field, "types": same_but_for_a_column}
    commands[sys.argv[1]](*map(Path, sys.argv[2:]))
