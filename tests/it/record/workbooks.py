"""Writes workbooks with openpyxl and pandas, or prints the cells that openpyxl finds in one."""

import datetime as dt
import json
import sys
from pathlib import Path

import openpyxl
import pandas as pd
from openpyxl.utils.datetime import CALENDAR_MAC_1904


def save(path: Path, rows: list[list[object]], *, mac: bool = False, iso: bool = False) -> None:
    book = openpyxl.Workbook(iso_dates=iso)
    if mac:
        book.epoch = CALENDAR_MAC_1904
    for row in rows:
        book.active.append(row)
    book.save(path)


def write(folder: Path) -> None:
    times: list[list[object]] = [
        ["day", "at", "clock"],
        [dt.date(2024, 2, 29), dt.datetime(2024, 2, 29, 23, 59, 59, 250000), dt.time(9, 30)],
        [dt.date(1899, 7, 1), dt.datetime(9999, 12, 31), dt.time(0, 0)],
    ]
    save(folder / "1900", times)
    save(folder / "1904", times, mac=True)
    save(folder / "iso", times, iso=True)
    save(folder / "formula", [["a", "b"], [1, "=A2*2"], [2, dt.timedelta(hours=26, minutes=5)]])
    frame = pd.DataFrame({"zip": ["01067", None], "price": [0.1 + 0.2, 20.0]})
    frame.to_excel(folder / "pandas.xlsx", engine="openpyxl")


def show(path: Path) -> None:
    for row in openpyxl.load_workbook(path).active.iter_rows():
        print(json.dumps([f"{cell.data_type} {cell.value}" for cell in row]))


{"write": write, "show": show}[sys.argv[1]](Path(sys.argv[2]))
