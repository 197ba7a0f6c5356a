"""Imports a script once, and then calls its `transform` for each batch from the engine.

Each line of a batch is a run: in JSON, a context and the arguments of some calls that share it. The
reply has a line for each call. If the call failed, its line is the reason as a JSON string. A reply
that grows large ends early, and the engine sends the other calls again.
"""

from __future__ import annotations

import decimal
import faulthandler
import gc
import inspect
import json
import signal
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from types import MappingProxyType, ModuleType
from typing import Any

from flowfile_channel import Channel
from flowfile_reading import MARK, decode, record_converter, spellings
from flowfile_writing import Refusal, cleaned, encode, has_only_text_keys, shape_of

MODULE = "flowfile_script"
# Enough for the exact product of two numbers of 38 digits. Python's default of 28 would round.
DECIMAL_DIGITS = 76
# The most records that one call may give, and the most bytes of JSON for them.
MOST_RESULTS = 1_000_000
MOST_RESULT_SIZE = 256 << 20
# A reply takes no further call once it has this size.
REPLY_SIZE = 4 << 20
# How many new lists and dicts start a collection. A batch makes thousands, and none is garbage.
GC_THRESHOLD = 20_000
FLOAT_HELP = (
    "; a number with a fraction is a Decimal, so write Decimal('1.5') in the script,"
    " or declare the field as `float` in the reader's `fields`"
)


class FlowFile:
    """What `transform` gets if the step has no `reader`."""

    __slots__ = ("attributes", "content")

    def __init__(self, content: bytes, attributes: dict[str, Any]) -> None:
        self.content = content
        self.attributes = attributes


class Script:
    def __init__(self, settings: dict[str, Any], channel: Channel) -> None:
        self.path: str = settings["path"] or "<code>"
        self.name: str = settings["name"]
        self.folder: str = settings["folder"]
        self.progress = channel.progress
        self.takes_attributes = False
        # How much the current reply may still grow.
        self.room = REPLY_SIZE
        self.transform: Callable[..., Any]

    def load(self, source: str | bytes, has_records: bool) -> None:
        module = sys.modules[MODULE] = ModuleType(MODULE)
        module.__file__ = self.path
        sys.path.insert(0, self.folder)
        sys.argv = [self.path]
        exec(compile(source, self.path, "exec", dont_inherit=True), vars(module))
        transform = getattr(module, "transform", None)
        if not callable(transform):
            raise Refusal("it defines no function `transform`")
        if inspect.iscoroutinefunction(transform) or inspect.isasyncgenfunction(transform):
            raise Refusal("`transform` must not be `async`")
        self.transform = transform
        try:
            signature = inspect.signature(transform)
        except ValueError:
            # A function that is written in C need not show its parameters.
            return
        self.takes_attributes = has_records and "attributes" in signature.parameters
        try:
            signature.bind(None, **{"attributes": None} if self.takes_attributes else {})
        except TypeError:
            forms = "`(record)` or `(record, attributes)`" if has_records else "`(flowfile)`"
            raise Refusal(f"the parameters of `transform` must be {forms}") from None

    def reason(self, error: BaseException) -> str:
        """The last line of the traceback, and the script's line that led there."""
        try:
            said = str(error)
        except Exception:
            said = ""
        if not isinstance(error, Refusal):
            name = type(error).__qualname__
            if type(error).__module__ not in ("builtins", MODULE):
                name = f"{type(error).__module__}.{name}"
            said = f"{name}: {said}" if said else name
            place, trace = "", error.__traceback__
            while trace:
                if trace.tb_frame.f_code.co_filename == self.path:
                    place = f" (line {trace.tb_lineno} of {self.name})"
                trace = trace.tb_next
            is_mixed = name == "TypeError" and "'decimal.Decimal'" in said and "'float'" in said
            said += place + (FLOAT_HELP if is_mixed else "")
        return said.encode(errors="backslashreplace").decode()

    def failed(self, error: BaseException) -> bytes:
        return json.dumps(self.reason(error)).encode()

    def records(self, runs: Iterable[Any], _: bytes) -> tuple[bytes, bytes]:
        """A line has the records that the call gave, with tabs between them. Where the engine
        asks for it, a vertical tab and the shape of a run's records follow the run's last line."""
        replies = []
        first = 1
        self.room = REPLY_SIZE
        for (plan, attributes, wants_shape), records in runs:
            call = self.transform
            if attributes is not None:
                call = bound(call, MappingProxyType(attributes))
            if plan:
                records = map(record_converter(plan), records)
            lines, results = self.call_each(call, records, first)
            first += len(lines)
            self.progress[0] = 0
            reply, written = self.checked(lines, results)
            if wants_shape:
                reply += b"\v" + json.dumps(shape_of(written)).encode()
            replies.append(reply)
            if self.room < 0:
                break
        return b"\n".join(replies), b""

    def call_each(
        self, call: Callable[[Any], Any], records: Iterable[Any], first: int
    ) -> tuple[list[bytes], list[Any]]:
        """The line of each call, and its record or list of records.

        A result is encoded at once, since the script may change the same object later."""
        lines: list[bytes] = []
        results: list[Any] = []
        progress, room, join = self.progress, self.room, "".join
        for progress[0], record in enumerate(records, first):
            try:
                result = call(record)
                if type(result) is dict:
                    try:
                        line = join(encode(result, 0)).encode()
                    except Exception:
                        line, result = encode_record(result)
                elif result is None:
                    line = b""
                else:
                    line, result = encode_several(result)
            except BaseException as error:
                line, result = self.failed(error), None
            lines.append(line)
            results.append(result)
            room -= len(line)
            if room < 0:
                if len(line) > MOST_RESULT_SIZE:
                    lines[-1], results[-1] = self.failed(too_large()), None
                break
        self.room = room
        return lines, results

    def checked(self, lines: list[bytes], results: list[Any]) -> tuple[bytes, list[Any]]:
        """The text of `lines`, and their records. A call fails here if a key is not a string."""
        reply, written = b"\n".join(lines), flattened(results)
        if has_only_text_keys(written, reply):
            return reply, written
        for at, result in enumerate(results):
            try:
                for record in flattened([result]):
                    cleaned(record)
            except Exception as error:
                lines[at], results[at] = self.failed(error), None
        return b"\n".join(lines), flattened(results)

    def flowfiles(self, runs: Iterable[Any], data: bytes) -> tuple[bytes, bytes]:
        """A line has the attributes that changed, and the size of the content if that changed."""
        lines, contents = [], []
        start, room = 0, REPLY_SIZE
        calls = (call for _, calls in runs for call in calls)
        for self.progress[0], (attributes, size) in enumerate(calls, 1):
            content = data[start : start + size]
            start += size
            flowfile = FlowFile(content, dict(attributes))
            try:
                result = self.transform(flowfile)
                if result is not None and result is not flowfile:
                    raise Refusal(
                        f"`transform` returned a value of type `{type(result).__name__}`; with no"
                        " `reader`, it must change `.content` and `.attributes` in place"
                    )
                changes = changed_attributes(attributes, flowfile.attributes)
                new = None if flowfile.content is content else content_of(flowfile)
                answer = [changes, None if new is None else len(new)]
                lines.append("".join(encode(answer, 0)).encode())
                contents.append(new or b"")
                room -= len(lines[-1]) + len(contents[-1])
            except BaseException as error:
                lines.append(self.failed(error))
            if room < 0:
                break
        return b"\n".join(lines), b"".join(contents)


def bound(transform: Callable[..., Any], attributes: Mapping[str, str]) -> Callable[[Any], Any]:
    return lambda record: transform(record, attributes=attributes)


def flattened(results: list[Any]) -> list[Any]:
    records = [result for result in results if result is not None]
    if list not in set(map(type, records)):
        return records
    return [one for it in records for one in (it if type(it) is list else [it])]


def encode_record(record: Any) -> tuple[bytes, Any]:
    """The JSON of a record, and the dict that it was made from."""
    if isinstance(record, dict):
        with suppress(Exception):
            return "".join(encode(record, 0)).encode(), record
    record = cleaned(record)
    return "".join(encode(record, 0)).encode(), record


def encode_several(result: Any) -> tuple[bytes, list[Any]]:
    if isinstance(result, (Mapping, str, bytes)) or not isinstance(result, Iterable):
        result = [result]
    lines, records = [], []
    size = 0
    for record in result:
        if not isinstance(record, Mapping):
            raise Refusal(
                f"`transform` gave a value of type `{type(record).__name__}` as a record; it must"
                " return a dict, a list of dicts, or None"
            )
        line, record = encode_record(record)
        lines.append(line)
        records.append(record)
        size += len(line)
        if len(records) > MOST_RESULTS or size > MOST_RESULT_SIZE:
            raise too_large()
    return b"\t".join(lines), records


def too_large() -> Refusal:
    limits = f"{MOST_RESULTS:,} records or {MOST_RESULT_SIZE >> 20} MiB"
    return Refusal(f"`transform` gave more than {limits} for one record")


def changed_attributes(before: dict[str, str], after: Any) -> Any:
    """The new value of each attribute that changed, or None for one that was removed."""
    if not isinstance(after, Mapping):
        raise Refusal(f"`.attributes` must be a dict, not of type `{type(after).__name__}`")
    removed = {name: None for name in before if name not in after}
    changed = {name: it for name, it in after.items() if before.get(name) is not it}
    return removed | cleaned(changed)


def content_of(flowfile: FlowFile) -> bytes:
    content: object = flowfile.content
    if isinstance(content, str):
        return content.encode()
    if isinstance(content, (bytes, bytearray, memoryview)):
        return bytes(content)
    raise Refusal(f"`.content` must be bytes or text, not of type `{type(content).__name__}`")


def prepare() -> None:
    faulthandler.enable()
    # A signal is no fault of the record. It must end the worker, so that the call is made again.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if hasattr(sys, "set_int_max_str_digits"):
        sys.set_int_max_str_digits(0)
    decimal.DefaultContext.prec = decimal.getcontext().prec = DECIMAL_DIGITS
    gc.set_threshold(GC_THRESHOLD)


def main() -> None:
    channel = Channel()
    prepare()
    if not (frame := channel.receive()):
        return
    settings = json.loads(frame[0])
    script = Script(settings, channel)
    try:
        script.load(frame[1] if settings["path"] else frame[1].decode(), settings["has_records"])
    except BaseException as error:
        return channel.send(json.dumps({"Err": script.reason(error)}).encode())
    channel.send(json.dumps({"Ok": [script.takes_attributes, MARK]}).encode())
    work = script.records if settings["has_records"] else script.flowfiles
    while frame := channel.receive():
        reply = work((decode(run.decode()) for run in frame[0].split(b"\n")), frame[1])
        spellings.clear()
        with suppress(Exception):
            sys.stderr.flush()
        channel.send(*reply)
