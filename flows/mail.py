"""Replaces an e-mail by its plain text, and notes who sent it and when."""

from email import message_from_bytes, policy
from typing import Any


def transform(flowfile: Any) -> None:
    mail = message_from_bytes(flowfile.content, policy=policy.default)
    body = mail.get_body(("plain",))
    if body is None:
        raise ValueError("the mail has no plain text")
    flowfile.content = body.get_content().encode()
    flowfile.attributes["sender"] = mail["From"].addresses[0].addr_spec
    if mail["Date"]:
        flowfile.attributes["day"] = mail["Date"].datetime.date()
