"""Works out constant expressions: literals, names, arithmetic and string templates, and nothing else."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from kernellab.notebook.finding import templates
from kernellab.notebook.finding.literals import Literal, literal_numbers
from kernellab.notebook.finding.statements import FILENAME
from kernellab.notebook.finding.text import Text, Unknown

MAX_NUMBER = 1 << 64
MAX_ITEMS = 256

_ARITHMETIC: dict[type[ast.operator], Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}
_EXPONENTIAL: dict[type[ast.operator], Callable[[Any, Any], Any]] = {
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
}


@dataclass(frozen=True)
class Imported:
    path: str  # "cupy.RawKernel"


@dataclass(frozen=True)
class Template:
    text: Text


@dataclass(frozen=True)
class Evaluator:
    """Strings come out as `Text`, lists and tuples as themselves, and a dict has plain keys."""

    names: Mapping[str, object]
    literals: Sequence[Literal]

    def value(self, node: ast.expr) -> object:
        """Raises `Unknown`, also for an expression that Python would refuse."""
        with _failures_unknown():
            return self._evaluate(node)

    def fill(self, template: Text) -> Text:
        """The value of an f-string."""
        with _failures_unknown():
            return templates.fill_braces(template, self._field)

    def _evaluate(self, node: ast.expr) -> object:
        match node:
            case ast.Constant(value=str(placeholder)):
                return Text.join(self._literal(self.literals[n]) for n in literal_numbers(placeholder))
            case ast.Constant(value=int() | float() | None):
                return node.value
            case ast.Name(id=name):
                known = self.names.get(name, Unknown(name))
                if isinstance(known, Unknown):
                    raise Unknown(*known.args)
                return known
            case ast.Tuple(elts=items):
                return tuple(map(self._evaluate, items))
            case ast.List(elts=items):
                return list(map(self._evaluate, items))
            case ast.Dict(keys=keys, values=values):
                return {self._key(key): self._evaluate(item) for key, item in zip(keys, values, strict=True)}
            case ast.ListComp() | ast.GeneratorExp():
                return self._comprehend(node)
            case ast.Subscript(value=owner, slice=index):
                container, key = self._evaluate(owner), self._evaluate(index)
                if isinstance(container, dict | list | tuple):
                    return container[key.value if isinstance(key, Text) else key]  # type: ignore[call-overload]
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return _combine(0, ast.Sub(), self._evaluate(operand))
            case ast.BinOp(left=left, op=op, right=right):
                return _combine(self._evaluate(left), op, self._evaluate(right))
            case ast.Attribute(value=owner, attr=name) if isinstance(
                module := self._evaluate(owner), Imported
            ):
                return Imported(f"{module.path}.{name}")
            case ast.Call():
                return self._call(node)
        raise Unknown("an expression")

    def _comprehend(self, node: ast.ListComp | ast.GeneratorExp) -> list[object]:
        if sum(isinstance(inner, ast.ListComp | ast.GeneratorExp) for inner in ast.walk(node)) > 1:
            raise Unknown("a nested comprehension")
        scopes = [self]
        for loop in node.generators:
            scopes = [inner for outer in scopes for inner in outer._turns(loop, MAX_ITEMS // len(scopes))]
        return [scope._evaluate(node.elt) for scope in scopes]

    def _turns(self, loop: ast.comprehension, limit: int) -> list[Evaluator]:
        match loop, self._evaluate(loop.iter):
            case ast.comprehension(target=ast.Name(id=name), ifs=[]), [*items] if len(items) <= limit:
                return [Evaluator({**self.names, name: item}, self.literals) for item in items]
        raise Unknown("a comprehension")

    def _key(self, node: ast.expr | None) -> str:
        key = node and self._evaluate(node)
        if not isinstance(key, Text):
            raise Unknown("a dict")
        return key.value

    def _literal(self, literal: Literal) -> Text:
        return self.fill(literal.text) if literal.is_template else literal.text

    def _field(self, field: str) -> object:
        if "'" in field or '"' in field:  # its strings have no places in the table of literals
            raise Unknown(field)
        return self._evaluate(ast.parse(field.strip(), FILENAME, mode="eval").body)

    def _call(self, call: ast.Call) -> object:
        match call.func:
            case ast.Attribute(value=owner, attr=name):
                receiver = self._evaluate(owner)
            case function:
                receiver, name = self._evaluate(function), ""
        args = [self._evaluate(argument) for argument in call.args]
        keywords: dict[str, object] = {}
        for keyword in call.keywords:
            value: Any = self._evaluate(keyword.value)
            keywords |= {keyword.arg: value} if keyword.arg else value
        if isinstance(receiver, Imported):
            return _call_function(f"{receiver.path}.{name}".rstrip("."), args, keywords)
        return _call_method(receiver, name, args, keywords)


@contextmanager
def _failures_unknown() -> Iterator[None]:
    try:
        yield
    except (ArithmeticError, LookupError, RecursionError, SyntaxError, TypeError, ValueError):
        raise Unknown("an expression") from None


def _combine(left: object, op: ast.operator, right: object) -> object:
    match left, op, right:
        case Text(), ast.Add(), Text():
            return Text.join([left, right])
        case Text() as template, ast.Mod(), _:
            return templates.fill_percents(template, right)
        case ((tuple() | list() as first), ast.Add(), (tuple() | list() as second)):
            if len(first) + len(second) <= MAX_ITEMS:
                return type(first)([*first, *second])
        case ((int() | float() as a), _, (int() | float() as b)) if max(abs(a), abs(b)) <= MAX_NUMBER:
            return (_ARITHMETIC | _EXPONENTIAL if b <= 64 else _ARITHMETIC)[type(op)](a, b)
    raise Unknown("an expression")


def _call_function(path: str, args: list[object], keywords: dict[str, object]) -> object:
    match path, args:
        case "textwrap.dedent", [Text() as text]:
            return templates.dedent(text)
        case "string.Template", [Text() as text]:
            return Template(text)
        case "builtins.tuple", [tuple() | list() as items]:
            return tuple(items)
        case "builtins.dict", []:
            return keywords
    raise Unknown(f"{path}()")


def _call_method(receiver: object, name: str, args: list[object], keywords: dict[str, object]) -> object:
    match receiver, name, args:
        case Text() as text, "format", _:
            return templates.fill_format(text, args, keywords)
        case Text() as text, "replace", [Text() as old, Text() as new] if old:
            return templates.replace(text, old, new)
        case Text() as text, "strip" | "lstrip" | "rstrip", []:
            return templates.strip(text, name)
        case Text() as text, "join", [tuple() | list() as items] if all(isinstance(i, Text) for i in items):
            return Text.join([part for item in items for part in (text, item)][1:])
        case Template(text), "substitute" | "safe_substitute", [] | [dict()]:
            return templates.fill_dollars(text, dict(*args, **keywords), safe=name != "substitute")
    raise Unknown(f"{name}()")
