"""Reads a folder of Parquet files as one table, with the default settings of DuckDB and of Polars.

Prints DuckDB's type for each column and the rows as text, after checking that Polars has the same rows.
"""

import json
import sys

import duckdb
import polars


def main(folder: str) -> None:
    table = duckdb.read_parquet(f"{folder}/*.parquet")
    rows = polars.from_arrow(table.to_arrow_table())
    theirs = polars.read_parquet(f"{folder}/*.parquet")
    assert isinstance(rows, polars.DataFrame)
    assert rows.rows() == theirs.rows(), (rows, theirs)
    types = {name: str(kind) for name, kind in zip(table.columns, table.types, strict=True)}
    duckdb.execute("SET TimeZone = 'UTC'")
    texts = table.project("COLUMNS(*)::VARCHAR").fetchall()
    json.dump({"types": types, "rows": texts}, sys.stdout)


if __name__ == "__main__":
    main(sys.argv[1])
