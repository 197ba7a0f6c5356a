"""From Python's own types to the engine's JSON."""

from __future__ import annotations

import json.encoder
import math
import re
from binascii import b2a_base64
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from itertools import chain
from typing import Any
from uuid import UUID

from flowfile_reading import MARK, Verbatim, spellings

# How deep values may lie inside one another. The engine has the same limit.
MOST_DEPTH = 64
# A Decimal is written without an exponent, unless that takes more zeros than this.
MOST_ZEROS = 100
MINUTE = timedelta(minutes=1)
PLAIN = frozenset([str, int, bool, type(None), float, Decimal])
# What `encode` makes of a key that is a number, a boolean or None.
ODD_KEY = re.compile(rb'"(?:[-\d][-+.\de]*|true|false|null)":')


class Refusal(Exception):
    """Something of the script's that the engine cannot take. The message is the whole reason."""


class NotFinite(str):
    """The text of a float that JSON has no number for."""


def spell(value: Any) -> str:
    """The string that stands for a value which JSON lacks."""
    if spellings and id(value) in spellings:
        return spellings[id(value)][1]
    if isinstance(value, Decimal):
        if not value.is_finite():
            raise Refusal(f"is {value!r}, which is not a finite number")
        text = str(value)
        if "E" in text and abs(value.adjusted()) <= MOST_ZEROS:
            text = f"{value:f}"
        return MARK + text
    if isinstance(value, datetime):
        if (value.utcoffset() or MINUTE) % MINUTE:
            # RFC 3339 has no offsets with seconds, which zones had long ago.
            value = value.astimezone(timezone.utc)
        return str(value.isoformat()).replace("+00:00", "Z")
    if isinstance(value, time) and value.tzinfo:
        raise Refusal("is a time of day with a zone; use a datetime, or drop the zone")
    if isinstance(value, (date, time)):
        return value.isoformat()
    if isinstance(value, (bytes, bytearray, memoryview)):
        return b2a_base64(bytes(value), newline=False).decode()
    if isinstance(value, UUID):
        return str(value)
    raise Refusal(f"is of type `{type(value).__name__}`, which cannot be written")


def make_encoder() -> Callable[[Any, int], Iterable[str]]:
    """`JSONEncoder` builds its C encoder anew for each value, which takes longer than a record."""
    if make := getattr(json.encoder, "c_make_encoder", None):
        string = json.encoder.encode_basestring
        encoder: Callable[[Any, int], Iterable[str]] = make(
            None, spell, string, None, ":", ",", False, False, False
        )
        return encoder
    slow = json.JSONEncoder(
        default=spell, ensure_ascii=False, allow_nan=False, separators=(",", ":")
    )
    return lambda value, _: slow.iterencode(value)


# Raises an exception for what needs `cleaned`. It does not check keys or text.
encode = make_encoder()


def check_text(text: str) -> None:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        half = ascii(text[error.start])
        raise Refusal(f"has the lone surrogate {half}, which is not text") from None


def cleaned(value: Any, path: tuple[object, ...] = (), outer: tuple[int, ...] = ()) -> Any:
    """A copy of `value` that `encode` takes. If there is none, the error names the field."""
    try:
        if isinstance(value, Enum):
            value = value.value
        if type(value).__module__ == "numpy":
            value = value.tolist()
        if isinstance(value, float) and not math.isfinite(value):
            return NotFinite("NaN" if math.isnan(value) else float(value))
        if not isinstance(value, (Mapping, list, tuple)):
            if isinstance(value, str):
                check_text(value)
            elif value is not None and not isinstance(value, (int, float)):
                spell(value)
            return value
        if id(value) in outer:
            raise Refusal("contains itself")
        if len(outer) > MOST_DEPTH:
            path = path[:1]
            raise Refusal(f"has values more than {MOST_DEPTH} deep inside one another")
        for key in value if isinstance(value, Mapping) else ():
            if not isinstance(key, str):
                raise Refusal(f"has the key {key!r}, which is not a string")
            check_text(key)
    except Refusal as error:
        place = f"`{'.'.join(map(str, path))}` in the result" if path else "the result"
        raise Refusal(f"{place} {error}") from None
    outer += (id(value),)
    if isinstance(value, Mapping):
        return {key: cleaned(it, (*path, key), outer) for key, it in value.items()}
    return [cleaned(it, (*path, at), outer) for at, it in enumerate(value)]


def has_only_text_keys(records: list[Any], encoded: bytes) -> bool:
    """`encode` turns the key 1 into "1". This looks at many records, a level at a time."""
    is_flat = encoded.count(b"{") == len(records)
    if not is_flat and not ODD_KEY.search(encoded):
        return True
    dicts = records
    lists: list[Any] = []
    for _ in range(MOST_DEPTH + 1):
        if not all(isinstance(key, str) for key in set().union(*dicts)):
            return False
        if is_flat or not (dicts or lists):
            return True
        values = chain.from_iterable(chain(map(dict.values, dicts), lists))
        inner = [value for value in values if type(value) not in PLAIN]
        dicts = [value for value in inner if isinstance(value, dict)]
        lists = [value for value in inner if isinstance(value, (list, tuple))]
    return False


# The first that fits is the kind of a value.
KINDS: list[tuple[type | tuple[type, ...], str | None]] = [
    (Verbatim, None),
    ((float, NotFinite), "float"),
    (str, "string"),
    (bool, "bool"),
    (int, "int"),
    (Decimal, "decimal"),
    (datetime, "datetime"),
    (date, "date"),
    (time, "time"),
    ((bytes, bytearray, memoryview), "bytes"),
    (UUID, "uuid"),
    (dict, "object"),
    ((list, tuple), "list"),
]


@lru_cache(maxsize=256)
def kind_of(cls: type) -> str | None:
    return next((kind for bases, kind in KINDS if issubclass(cls, bases)), None)


def shape_of(values: list[Any], depth: int = 0) -> dict[str, Any]:
    """The kinds of `values` and of what lies inside them, which JSON's text does not show."""
    kinds = set(map(kind_of, set(map(type, values)))) - {None}
    if "datetime" in kinds:
        kinds.remove("datetime")
        moments = (value for value in values if isinstance(value, datetime))
        kinds.update("timestamp" if it.tzinfo else "datetime" for it in moments)
    shape: dict[str, Any] = {"kinds": list(kinds)}
    if "list" in kinds and depth <= MOST_DEPTH:
        lists = (value for value in values if isinstance(value, (list, tuple)))
        shape["element"] = shape_of(list(chain.from_iterable(lists)), depth + 1)
    if "object" in kinds and depth <= MOST_DEPTH:
        members = defaultdict(list)
        for value in values:
            if isinstance(value, dict):
                for name, member in value.items():
                    members[name].append(member)
        shape["members"] = {name: shape_of(it, depth + 1) for name, it in members.items()}
    return shape
