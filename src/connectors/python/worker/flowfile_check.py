"""Reads a script for the checker, and runs none of it."""

from __future__ import annotations

import ast
import json
import os
import symtable
import warnings
from collections.abc import Iterator

from flowfile_channel import Channel
from flowfile_purity import is_pure

# With these, a script can make a global name that its text does not show.
DYNAMIC = {"eval", "exec", "globals", "locals", "setattr", "vars", "__import__"}
MOST_NEIGHBOURS = 1000


def may_define_transform(tree: ast.Module) -> bool:
    for node in ast.walk(tree):
        if isinstance(node, ast.Global) and "transform" in node.names:
            return True
        if isinstance(node, ast.alias) and node.name == "*":
            return True
        if isinstance(node, ast.Name) and node.id in DYNAMIC:
            return True
        if isinstance(node, ast.Attribute) and node.attr in ("modules", "__dict__"):
            return True
    names = symtable.symtable(ast.unparse(tree), "script", "exec").get_identifiers()
    return "transform" in names or "__getattr__" in names


def imported(tree: ast.Module, package: list[str]) -> Iterator[list[str]]:
    """The parts of each name that may be a module which `tree` imports."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) + 1 - node.level] if node.level else []
            base = base + (node.module.split(".") if node.module else [])
            yield from (base + [alias.name] for alias in node.names)


def neighbours(tree: ast.Module, folder: str) -> list[str]:
    """The files below `folder` that the script imports, or that those files import."""
    found: set[str] = set()
    names = list(imported(tree, []))
    while names and len(found) < MOST_NEIGHBOURS:
        name = names.pop()
        if len(name) > 1:
            names.append(name[:-1])
        stem = os.path.join(folder, *name)
        for path, package in [(stem + ".py", name[:-1]), (stem + "/__init__.py", name)]:
            if path in found or not os.path.isfile(path):
                continue
            found.add(path)
            try:
                with open(path, "rb") as file:
                    names.extend(imported(ast.parse(file.read()), package))
            except (OSError, SyntaxError, ValueError):
                # The worker reports this, if the script really imports the file.
                pass
    return sorted(found)


def examine(source: str | bytes, folder: str) -> dict[str, object]:
    try:
        # Only the compiler finds some mistakes, such as a `return` outside a function.
        compile(source, "script", "exec", dont_inherit=True)
        tree = ast.parse(source)
    except SyntaxError as error:
        return {"mistake": {"message": error.msg, "line": error.lineno or None}}
    except ValueError as error:
        return {"mistake": {"message": str(error)}}
    files = neighbours(tree, folder)
    return {
        "lacks_transform": not may_define_transform(tree),
        "neighbours": files,
        "is_pure": not files and is_pure(tree),
    }


def main() -> None:
    warnings.simplefilter("ignore")
    channel = Channel()
    if frame := channel.receive():
        script = json.loads(frame[0])
        source = frame[1] if script["path"] else frame[1].decode()
        channel.send(json.dumps(examine(source, script["folder"])).encode())
