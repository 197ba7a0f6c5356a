"""Cuts an invoice into instalments, which are 30 days apart. The last one takes the remainder."""

import os
from collections.abc import Iterator
from datetime import timedelta
from decimal import ROUND_DOWN, Decimal
from typing import Any

FIRST_DUE = timedelta(days=int(os.environ["FIRST_DUE"]))
CENT = Decimal("0.01")


def transform(record: dict[str, Any]) -> Iterator[dict[str, Any]]:
    total, months = record["total"], record["months"]
    if months < 1:
        raise ValueError(f"an invoice cannot be paid in {months} months")
    share = (total / months).quantize(CENT, ROUND_DOWN)
    for month in range(months):
        is_last = month == months - 1
        yield {
            "invoice": record["invoice"],
            "due": record["issued"] + FIRST_DUE + timedelta(days=30 * month),
            "amount": total - share * month if is_last else share,
        }
