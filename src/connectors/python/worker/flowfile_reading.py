"""From the engine's JSON to Python's own types."""

from __future__ import annotations

import json
import os
import re
from binascii import a2b_base64
from collections.abc import Callable
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from functools import lru_cache
from typing import Any
from uuid import UUID

# Python's JSON encoder can write a Decimal only as a string. That string starts with this mark,
# which the engine takes out together with the quotes. No data can foresee it.
MARK = "~" + os.urandom(6).hex()

# By its `id`, each value of this batch that Python would write in another way than it came, and
# how it came. The entry keeps the value alive, so that no other value gets that `id`.
spellings: dict[int, tuple[object, str]] = {}

MOMENT = re.compile(
    r"(?:(\d{4})-(\d\d)-(\d\d).)?(\d\d):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?"
    r"(?:([Zz])|([-+])(\d\d):?(\d\d)?:?(\d\d)?)?(?:\[.*)?"
)


class Verbatim(str):
    """The text of a value that Python's type cannot hold, such as a date in the year 10000."""


class NanoDatetime(datetime):
    """A datetime with digits finer than microseconds, which are in `nanosecond`."""

    nanosecond = 0

    def _carry(self, other: Any) -> Any:
        if isinstance(other, NanoDatetime):
            other.nanosecond = self.nanosecond
        return other

    def __add__(self, other: Any) -> Any:
        return self._carry(super().__add__(other))

    __radd__ = __add__

    def __sub__(self, other: Any) -> Any:
        return self._carry(super().__sub__(other))

    def astimezone(self, tz: Any = None) -> Any:
        return self._carry(NanoDatetime.of(super().astimezone(tz)))

    def replace(self, *parts: Any, **named: Any) -> Any:
        other = NanoDatetime.of(super().replace(*parts, **named))
        return other if "microsecond" in named else self._carry(other)

    def isoformat(self, sep: str = "T", timespec: str = "auto") -> str:
        if timespec != "auto" or not self.nanosecond:
            return super().isoformat(sep, timespec)
        text = super().isoformat(sep, "microseconds")
        return f"{text[:26]}{self.nanosecond:03}{text[26:]}"

    def __reduce_ex__(self, protocol: Any) -> Any:
        return (*super().__reduce_ex__(protocol), vars(self))

    @classmethod
    def of(cls, moment: datetime) -> NanoDatetime:
        return cls.combine(moment.date(), moment.timetz())


def fraction(text: str) -> Decimal:
    number = Decimal(text)
    if "e" in text or "E" in text:
        spellings[id(number)] = number, MARK + text
    return number


decode = json.JSONDecoder(parse_float=fraction).decode


def read_moment(text: str) -> datetime | time:
    """Reads the forms of ISO 8601 that `fromisoformat` refuses or cuts in some version."""
    found = MOMENT.fullmatch(text)
    if not found:
        raise ValueError(text)
    year, month, day, hour, minute, second, digits, utc, sign, *offset = found.groups(0)
    micros, nanos = divmod(int(f"{digits:0<9}"[:9]), 1000)
    zone = timezone.utc if utc else None
    if sign:
        hours, minutes, seconds = map(int, offset)
        ahead = timedelta(hours=hours, minutes=minutes, seconds=seconds)
        zone = timezone(-ahead if sign == "-" else ahead)
    clock = time(int(hour), int(minute), int(second), micros, zone)
    if not year:
        return clock
    moment = datetime.combine(date(int(year), int(month), int(day)), clock)
    if not nanos:
        return moment
    fine = NanoDatetime.of(moment)
    fine.nanosecond = nanos
    return fine


def to_datetime(text: str) -> datetime | time:
    try:
        has_nanos = text[19:20] in ".," and text[20:27].isdigit() and len(text) > 26
        moment = read_moment(text) if has_nanos else datetime.fromisoformat(text)
    except ValueError:
        moment = read_moment(text)
    spellings[id(moment)] = moment, text
    return moment


def to_time(text: str) -> datetime | time:
    moment = read_moment(text)
    spellings[id(moment)] = moment, text
    return moment


def to_uuid(text: str) -> UUID:
    value = UUID(text)
    spellings[id(value)] = value, text
    return value


# For each type, its conversion and the types of JSON's values that it converts.
SCALARS: dict[str, tuple[Callable[[Any], object], tuple[type, ...]]] = {
    "int": (int, (str,)),
    "bool": ("true".__eq__, (str,)),
    "decimal": (Decimal, (int, str)),
    "float": (float, (Decimal, int, str)),
    "date": (date.fromisoformat, (str,)),
    "time": (to_time, (str,)),
    "datetime": (to_datetime, (str,)),
    "bytes": (a2b_base64, (str,)),
    "uuid": (to_uuid, (str,)),
}


def converter(plan: Any) -> Callable[[Any], Any]:
    """`plan` is a type's name, a list of one plan, or a dict of plans."""
    if isinstance(plan, list):
        each = converter(plan[0])
        return lambda value: list(map(each, value)) if type(value) is list else value
    if isinstance(plan, dict):
        return members_converter({name: converter(it) for name, it in plan.items()})
    make, sources = SCALARS[plan]

    def convert(value: Any) -> Any:
        if type(value) not in sources:
            return value
        try:
            return make(value)
        except (ValueError, ArithmeticError):
            return Verbatim(value) if type(value) is str else value

    return convert


def members_converter(members: dict[str, Callable[[Any], Any]]) -> Callable[[Any], Any]:
    def convert(value: Any) -> Any:
        if type(value) is dict:
            for name, member in members.items():
                if name in value:
                    value[name] = member(value[name])
        elif type(value) is list:
            for name, member in members.items():
                if name.isdecimal() and int(name) < len(value):
                    value[int(name)] = member(value[int(name)])
        return value

    return convert


@lru_cache(maxsize=64)
def record_converter(plan: str) -> Callable[[Any], Any]:
    return converter(json.loads(plan))
