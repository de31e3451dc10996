"""Writes api.md from the public names' signatures and docstrings. Run it as `python docs/write_api.py`."""

import ast
import inspect
import textwrap
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import get_args, is_typeddict

import offline_lowrank
from offline_lowrank.api import keywords
from offline_lowrank.results.record import Record

PAGE = Path(__file__).with_name("api.md")
_WIDTH = 120
_OPENING = """# Python reference

These are the names that `offline_lowrank` exports. [Running](running.md) explains the options that the functions share.
This page is written from the docstrings by `python docs/write_api.py`."""
_FIELDS = """## The fields of results

These classes are the parts of [`result.json`](formats.md#resultjson). You reach them through a result, and need not
import them. An `Interval` is a pair of numbers."""


def page() -> str:
    public = [getattr(offline_lowrank, name) for name in offline_lowrank.__all__]
    classes = [each for each in public if inspect.isclass(each)]
    parts = [_OPENING, "## Functions", *(text for each in public if each not in classes for text in _function(each))]
    shared = (f"`{name}`" for kind in vars(keywords).values() if is_typeddict(kind) for name in _annotations(kind))
    parts += [
        "## Shared keywords",
        textwrap.fill(f"Their types are {', '.join(dict.fromkeys(shared))}.", _WIDTH).replace("~", " "),
    ]
    parts += ["## Classes", *(text for each in classes for text in _class(each))]
    records = [each for each in _records(classes) if each not in classes]
    return "\n\n".join([*parts, _FIELDS, *(text for each in records for text in _class(each))]) + "\n"


def _node(named: object) -> ast.stmt:
    return ast.parse(textwrap.dedent(inspect.getsource(named))).body[0]


def _annotations(kind: type) -> list[str]:
    return [ast.unparse(each).replace(" ", "~") for each in _node(kind).body]


def _function(function: object) -> Iterator[str]:
    node = _node(function)
    if node.args.kwarg:  # the shared keywords, whose types stand once
        own, node.args.kwarg = {each.arg for each in (*node.args.args, *node.args.kwonlyargs)}, None
        for name, shared in inspect.signature(function).parameters.items():
            if name not in own:
                node.args.kwonlyargs.append(ast.arg(name))
                node.args.kw_defaults.append(ast.Name(getattr(shared.default, "__name__", repr(shared.default))))
    yield f"### `{node.name}`"
    yield f"```text\n{textwrap.fill(_signature(node), _WIDTH, subsequent_indent='    ').replace('~', ' ')}\n```"
    yield from filter(None, [ast.get_docstring(node)])


def _signature(node: ast.FunctionDef) -> str:
    """With `~` for the spaces at which a line must not break."""
    arguments = ast.unparse(node.args).removeprefix("self").removeprefix(", ")
    returns = f" -> {ast.unparse(node.returns).strip(chr(39))}" if node.returns else ""
    return f"{node.name}({arguments}){returns}".replace(" ", "~").replace(",~", ", ")


def _class(kind: type) -> Iterator[str]:
    node = _node(kind)
    yield f"### `{node.name}`"
    yield from filter(None, [ast.get_docstring(node)])
    if bases := [base.__name__ for base in kind.__bases__ if _is_record(base)]:
        yield f"It has all of {', '.join(f'[`{name}`](#{name.lower()})' for name in bases)}."
    if rows := list(_members(node)):
        yield "\n".join(f"- {name}" + f". {' '.join(text.split())}" * bool(text) for name, text in rows)


def _members(node: ast.ClassDef) -> Iterator[tuple[str, str]]:
    for own, following in pairwise([*node.body, None]):
        if isinstance(own, ast.AnnAssign) and not own.target.id.startswith("_"):
            text = following.value.value if isinstance(following, ast.Expr) else ""
            yield f"`{own.target.id}: {ast.unparse(own.annotation)}`", text
        if isinstance(own, ast.FunctionDef) and (own.name == "__init__" or not own.name.startswith("_")):
            decorators, text = " ".join(map(ast.unparse, own.decorator_list)), ast.get_docstring(own) or ""
            if "property" in decorators:
                yield f"`{own.name}: {ast.unparse(own.returns)}`", text
            elif not decorators and (text or own.name == "__init__"):
                yield f"`{_signature(own).replace('~', ' ').replace('__init__', node.name)}`", text


def _is_record(kind: object) -> bool:
    return inspect.isclass(kind) and issubclass(kind, Record) and kind is not Record


def _records(classes: list[type]) -> list[type]:
    """The classes that these lead to, by their bases and their fields, in the order of their names."""
    found, waiting = set(), list(classes)
    while waiting:
        waiting += get_args(kind := waiting.pop())
        if _is_record(kind) and kind not in found:
            found.add(kind)
            waiting += [*kind.__bases__, *(field.annotation for field in kind.model_fields.values())]
    return sorted(found, key=lambda kind: kind.__name__)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
