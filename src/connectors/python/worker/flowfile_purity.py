"""Tells from a script's text whether one call can affect another. In doubt, it can.

State outlasts a call only in something that the next call can reach: a global name, a default
argument, an attribute of a function, a module, or the world outside. Each rule closes one of these.
"""

from __future__ import annotations

import ast
from importlib import import_module

# The standard modules whose functions and classes keep nothing, but for those in IMPURE_NAMES.
PURE_MODULES = {
    *("__future__", "base64", "bisect", "cmath", "collections", "copy", "datetime"),
    *("decimal", "fractions", "hashlib", "hmac", "html", "ipaddress", "itertools"),
    *("json", "math", "operator", "re", "statistics", "string", "textwrap", "typing"),
    *("unicodedata", "urllib.parse", "zoneinfo"),
}
IMPURE_NAMES = {
    # They reach outside the process.
    *("breakpoint", "help", "input", "main", "open", "print"),
    # They keep settings.
    *("get_overloads", "getcontext", "localcontext", "reset_tzpath", "setcontext"),
    # They reach objects by names that the text need not show.
    *("ForwardRef", "Formatter", "attrgetter", "delattr", "eval", "exec"),
    *("get_type_hints", "getattr", "globals", "locals", "methodcaller", "setattr", "vars"),
    *("ag_frame", "cr_frame", "gi_frame"),
}
# Given constants, these make a constant.
CONSTANT_MAKERS = {"Decimal", "decimal.Decimal", "frozenset", "re.compile"}


def is_constant(node: ast.expr | None) -> bool:
    """Whether a value at the top level is immutable, if all the earlier ones are."""
    if isinstance(node, ast.Tuple):
        return all(map(is_constant, node.elts))
    if isinstance(node, ast.UnaryOp):
        return is_constant(node.operand)
    if isinstance(node, ast.BinOp):
        return is_constant(node.left) and is_constant(node.right)
    if isinstance(node, ast.Call):
        arguments = [*node.args, *(keyword.value for keyword in node.keywords)]
        parts = [
            part
            for it in arguments
            for part in (it.elts if isinstance(it, (ast.List, ast.Set)) else [it])
        ]
        return ast.unparse(node.func) in CONSTANT_MAKERS and all(map(is_constant, parts))
    if isinstance(node, ast.Attribute):
        return is_constant(node.value)
    return node is None or isinstance(node, (ast.Constant, ast.Name))


def defines_only_constants(statement: ast.stmt) -> bool:
    """Whether a statement at the top level leaves behind nothing that can change."""
    names: list[str | None]
    values: list[ast.expr | None]
    header: list[ast.AST | None] = [statement]
    if isinstance(statement, (ast.Import, ast.ImportFrom)):
        names, values = [alias.asname for alias in statement.names], []
    elif isinstance(statement, ast.FunctionDef) and not statement.decorator_list:
        header = [statement.args, statement.returns]
        names, values = [statement.name], [*statement.args.defaults, *statement.args.kw_defaults]
    elif isinstance(statement, (ast.Assign, ast.AnnAssign)):
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        if not all(isinstance(target, ast.Name) for target in targets):
            return False
        names, values = [ast.unparse(target) for target in targets], [statement.value]
    else:
        return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    if any(maker.split(".")[0] in names for maker in CONSTANT_MAKERS):
        return False
    evaluated = (node for part in header if part for node in ast.walk(part))
    has_walrus = any(isinstance(node, ast.NamedExpr) for node in evaluated)
    return not has_walrus and all(map(is_constant, values))


def is_pure_member(module: str, name: str) -> bool:
    """A module also holds other modules, and tables that can be changed."""
    if module not in PURE_MODULES or name.startswith("_") or name in IMPURE_NAMES:
        return False
    member = getattr(import_module(module), name, None)
    return module == "__future__" or callable(member) or isinstance(member, (str, int, float))


def uses_only_pure_members(tree: ast.Module) -> bool:
    """Whether the script takes only pure members from modules, and never a module as a value."""
    modules: dict[str, str] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            module = "." * node.level + (node.module or "")
            if not all(is_pure_member(module, alias.name) for alias in node.names):
                return False
        elif isinstance(node, ast.Import):
            for alias in node.names:
                is_ambiguous = (
                    modules.setdefault(alias.asname or alias.name, alias.name) != alias.name
                )
                if is_ambiguous or alias.name not in PURE_MODULES or "." in alias.name:
                    return False
    for node in ast.walk(tree):
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.Name) and child.id in modules:
                member = node.attr if isinstance(node, ast.Attribute) else ""
                if not is_pure_member(modules[child.id], member):
                    return False
    return True


def may_keep_state(node: ast.AST) -> bool:
    if isinstance(node, ast.Name):
        return node.id in IMPURE_NAMES or node.id.startswith("__")
    if isinstance(node, ast.Attribute):
        is_changed = not isinstance(node.ctx, ast.Load)
        return is_changed or node.attr in IMPURE_NAMES or node.attr.startswith("_")
    # A class in a `match` reads attributes too. Python 3.9 has no such node.
    return type(node).__name__ in ("Global", "MatchClass")


def is_pure(tree: ast.Module) -> bool:
    return (
        all(map(defines_only_constants, tree.body))
        and not any(map(may_keep_state, ast.walk(tree)))
        and uses_only_pure_members(tree)
    )
