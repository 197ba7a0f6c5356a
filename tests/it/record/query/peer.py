"""`make SEED` prints records. `compare SQL...` checks the files q0/a, q1/a... against DuckDB's results on records.csv."""

import csv
import random
import sys
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal, InvalidOperation

import duckdb

TYPES = {"id": "BIGINT", "k": "VARCHAR", "qty": "BIGINT", "price": "DECIMAL(12,3)", "t": "TIMESTAMPTZ"}


def make(seed: int) -> None:
    draw = random.Random(seed)
    out = csv.writer(sys.stdout, lineterminator="\n")
    out.writerow(TYPES)
    for number in range(1, 301):
        qty = draw.randint(-10, 30) if draw.random() > 0.1 else ""
        price = Decimal(draw.randint(-5000, 50000)).scaleb(-draw.randint(2, 3)) if draw.random() > 0.1 else ""
        moment = datetime(2024, 1, 1, tzinfo=UTC) + timedelta(minutes=draw.randrange(500_000))
        zone = timezone(timedelta(hours=draw.randint(-11, 11)))
        out.writerow([number, draw.choice(["ab", "Cd", "e", "fé"]), qty, price, moment.astimezone(zone).isoformat()])


def comparable(value: object) -> Decimal | str:
    text = "" if value is None else str(value)
    try:
        return Decimal(text)
    except InvalidOperation:
        return text


def compare(queries: list[str]) -> None:
    duckdb.execute("SET TimeZone = 'UTC'")
    duckdb.execute("CREATE TABLE records AS FROM read_csv('records.csv', columns = $1, header = true)", [TYPES])
    for number, query in enumerate(queries):
        result = duckdb.sql(query)
        theirs = [[comparable(value) for value in row] for row in [result.columns, *result.fetchall()]]
        with open(f"q{number}/a", encoding="utf-8", newline="") as file:
            ours = [[comparable(value) for value in row] for row in csv.reader(file)]
        differences = [pair for pair in zip(ours, theirs, strict=False) if pair[0] != pair[1]]
        assert ours == theirs, (query, len(ours), len(theirs), differences[:3])


if __name__ == "__main__":
    if sys.argv[1] == "make":
        make(int(sys.argv[2]))
    else:
        compare(sys.argv[2:])
