"""Reads PTX. A function's body is read only when a kernel needs it."""

from __future__ import annotations

import ast
import math
import operator
import re
import struct
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

from kernellab.compiler.interface.ptx import end_of_body, without_drift
from kernellab.devices.cpu.ptx.syntax import (
    Address,
    Constant,
    Function,
    Label,
    Negated,
    Origin,
    Register,
    Special,
    Statement,
    Symbol,
    Term,
    Variable,
    unsupported,
)

_NAME = r"[A-Za-z_$%][\w$]*"
_FILE = re.compile(r'^\s*\.file\s+(\d+)\s+"([^"]*)".*', re.M)
_COMMENT = re.compile(r"//.*|/\*[\s\S]*?\*/")
_TOP = re.compile(
    rf"\.(?:entry|func)\b\s*(?:\.attribute\([^)]*\)\s*)?(?:\((?P<results>[^)]*)\))?\s*(?P<name>{_NAME})\s*"
    r"(?:\((?P<parameters>[^)]*)\))?(?P<directives>[^;{]*)(?P<end>[;{])|"
    r"(?P<variable>\.(?:global|const|shared)\b[^;]*);"
)
_VARIABLE = re.compile(
    rf"\s*\.(?P<space>\w+)(?P<traits>(?:\s*\.(?:align\s+\d+|attribute\([^)]*\)|\w+))*)\s+(?P<name>{_NAME})"
    r"\s*(?P<shape>(?:\[\d*\]\s*)*)(?:=\s*(?P<initialiser>[\s\S]*))?"
)
_STATEMENT = re.compile(
    rf"\s*(?:(?P<brace>[{{}};])|\.loc\s(?P<loc>.*)|(?P<label>{_NAME})\s*:(?!:)|"
    rf"(?:@\s*(?P<guard>!?\s*{_NAME})\s+)?(?P<opcode>\.?\w+(?:\s*\.[\w:]+)*)\s*(?P<rest>[^;]*);)"
)
_OPERAND = re.compile(r"\{[^}]*\}|\[[^\]]*\]|\(\s*(?:[A-Za-z_$%][^)]*)?\)|[^,\s][^,]*")
_NUMERIC = "-~(0123456789"  # what a constant may start with
_SUM = re.compile(r"\s*(?:generic\()?([^\s+)-]+)\)?\s*(?:(?:\+|(?=-))(.+))?")
_OPERATORS: dict[type, Callable[..., int]] = {
    ast.USub: operator.neg,
    ast.Invert: operator.invert,
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.LShift: lambda a, b: a << b % 64,
    ast.RShift: operator.rshift,
}
_LIBRARY = re.compile(r"/(cub|thrust|cuda/std)/|/cooperative_groups")


def integer(text: str) -> int:
    """A literal, or the sums, products and bit operations of some, which macros leave in inline assembly."""
    python = re.sub(r"\b0(?=\d)", "0o", text.strip()).replace("U", "").replace("u", "")

    def value(node: ast.expr) -> int:
        match node:
            case ast.Constant(int(literal)):
                return literal
            case ast.UnaryOp(op, a) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](value(a))
            case ast.BinOp(a, op, b) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](value(a), value(b))
        raise ValueError(text)

    return int(python) if python.isdigit() else value(ast.parse(python, mode="eval").body)


def number(text: str, bits: int) -> Constant:
    """A literal. A real one takes the width of the instruction's floating-point type, `bits`."""
    prefix = text[:2].lower()
    if prefix == "0f" or (prefix == "0d" and bits == 64):
        exact = Constant(32 if prefix == "0f" else 64, int(text[2:], 16))
        if exact.bits == bits or bits != 64:
            return exact
    if prefix in ("0f", "0d"):
        value = struct.unpack(f">{prefix[1]}", bytes.fromhex(text[2:]))[0]
    elif re.fullmatch(r"-?[\d.]*(\.\d*|[eE][-+]?\d+)", text):
        value = float(text)
    else:
        return Constant(bits, integer(text) % (1 << bits))
    return Constant(bits, int.from_bytes(struct.pack(">d" if bits == 64 else ">f", value)))


def _declare(text: str) -> Variable | None:
    found = _VARIABLE.match(text)
    typed = found and re.search(r"\.((?:[busf]|bf)(\d+))(x2)?\b", found["traits"])
    if not (found and typed):  # a texture or surface reference
        return None
    traits, initialiser = found["traits"], found["initialiser"] or ""
    item = int(typed[2]) // 8 * (2 if typed[3] else 1)
    lanes, aligned = re.search(r"\.v(\d)", traits), re.search(r"\.align\s+(\d+)", traits)
    open_length = initialiser.count(",") + 1 if initialiser else 0
    shape = [int(length or open_length) for length in re.findall(r"\[(\d*)\]", found["shape"])]
    unit = item * int(lanes[1] if lanes else 1)
    alignment = int(aligned[1]) if aligned and ".ptr" not in traits else unit
    size = unit * math.prod(shape)
    return Variable(found["name"], found["space"], alignment, size, item, initialiser, typed[1])


class Ptx:
    """A module. Only the lines of the file called `filename` are the user's."""

    def __init__(self, text: str, filename: str) -> None:
        self.files = dict[str, str](_FILE.findall(text))
        self.filename = filename
        self.variables: dict[str, Variable] = {}
        self.declared: set[str] = set()
        self.clustered: set[str] = set()  # the kernels whose blocks come in clusters
        self._texts: dict[str, tuple[str, str, str]] = {}
        self.shared: dict[tuple[str, str], Variable] = {}  # declared in functions
        text, position = _COMMENT.sub("", _FILE.sub("", without_drift(text))), 0
        while found := _TOP.search(text, position):
            position = found.end()
            if found["variable"]:
                if variable := _declare(found["variable"]):
                    self.variables[variable.name] = variable
                continue
            self.declared.add(found["name"])
            if ".explicitcluster" in found["directives"]:
                self.clustered.add(found["name"])
            if found["end"] == "{":
                start, position = position, end_of_body(text, position) - 1
                self._texts[found["name"]] = found["results"], found["parameters"], text[start:position]

    def defines(self, name: str) -> bool:
        return name in self._texts

    def values_of(self, name: str) -> int:
        """How many results and parameters a function has."""
        return sum((part or "").count(".param") for part in self._texts[name][:2])

    def function(self, name: str) -> Function:
        """A fresh copy, with registers of its own."""
        return _BodyReader(self, name).read(*self._texts[name])

    def contents(self, variable: Variable) -> list[Constant | Symbol | tuple[Symbol, int]]:
        """An initialiser's items. In a packed struct an item may be one byte of an address: `0xff00(x)`."""
        items: list[Constant | Symbol | tuple[Symbol, int]] = []
        for item in re.findall(r"[^\s,{}][^,{}]*", variable.initialiser):
            if masked := re.fullmatch(r"(0[xX]\w+)\((.*)\)\s*", item):
                items.append((self._symbol(masked[2]), int(masked[1], 16).bit_length() // 8 - 1))
            elif item[0] in _NUMERIC:
                items.append(number(item.strip(), 8 * variable.item_size))
            else:
                items.append(self._symbol(item))
        return items

    def _symbol(self, text: str) -> Symbol:
        found = _SUM.fullmatch(text)
        assert found
        return Symbol(self.variables.get(found[1], found[1]), integer(found[2] or "0"))


@dataclass
class _Scope:
    names: dict[str, Term] = field(default_factory=dict)
    families: dict[str, int] = field(default_factory=dict)  # `%r<9>` is "%r", with its width


@cache
def _literal_bits(opcode: str) -> int:
    types = re.findall(r"\.(?:[busf]|bf)(\d+)", opcode)
    if opcode.startswith("cvt."):
        types = types[-1:]
    return 64 if "64" in types or (".wide" in opcode and opcode.startswith("mad")) else 32


class _BodyReader:
    def __init__(self, module: Ptx, name: str) -> None:
        self._module, self._name = module, name
        self._scopes = [_Scope()]
        self._locals: list[Variable] = []
        self._origin = Origin()
        self._origins: dict[tuple[str, ...], Origin] = {}

    def read(self, results: str | None, parameters: str | None, text: str) -> Function:
        returned, taken = (
            [v for p in (part or "").split(",") if (v := self._variable(p))] for part in (results, parameters)
        )
        # Labels are used before they are declared, so operands wait until every scope is complete.
        waiting: list[tuple[re.Match[str], list[_Scope], Origin] | Label] = []
        for found in _STATEMENT.finditer(text):
            opcode = found["opcode"]
            if opcode is None:
                if found["loc"]:
                    self._locate(found["loc"])
                elif found["label"]:
                    waiting.append(label := Label(found["label"]))
                    self._scopes[0].names[label.name] = label
                elif found["brace"] != ";":
                    self._scopes = [_Scope(), *self._scopes] if found["brace"] == "{" else self._scopes[1:]
            elif opcode[0] != "." or opcode == ".branchtargets":
                waiting.append((found, self._scopes, self._origin))
            elif opcode.startswith(".reg"):
                self._registers(opcode, found["rest"])
            elif opcode.startswith((".local", ".shared", ".param")):
                self._variable(found[0].rstrip(";"))
        body: list[Statement | Label] = []
        for item in waiting:
            statement = item if isinstance(item, Label) else self._statement(*item)
            if isinstance(statement, Statement) and statement.opcode == ".branchtargets":
                label = body.pop()  # type: ignore[assignment]
                label.choices = [choice for [choice] in statement.operands if isinstance(choice, Label)]
            else:
                body.append(statement)
        return Function(self._name, returned, taken, body, self._locals)

    def _variable(self, text: str) -> Variable | None:
        if variable := _declare(text):
            if variable.space == "shared":
                variable = self._module.shared.setdefault((self._name, variable.name), variable)
            self._scopes[0].names[variable.name] = Symbol(variable)
            if variable.space == "local":
                self._locals.append(variable)
        return variable

    def _registers(self, declaration: str, names: str) -> None:
        typed = re.fullmatch(r"\.reg\s*\.(?:pred|(?:[busf]|bf)(8|16|32|64)(x2)?)", declaration)
        if not typed:
            raise unsupported(" ".join(declaration.split()), self._origin.line)
        bits, scope = int(typed[1] or 1) * (2 if typed[2] else 1), self._scopes[0]
        for name, family in re.findall(rf"({_NAME})\s*(<?)", names):
            if family:
                scope.families[name] = bits
            else:
                scope.names[name] = Register(bits, name)

    def _locate(self, text: str) -> None:
        """Code in a header belongs to the user's line that it was inlined into."""
        own, _, inlined_at = text.partition("inlined_at")
        file, line, column = own.split(",")[0].split()[:3]
        name, module = self._module.files.get(file, ""), self._module
        caller = self._origins.get(tuple(inlined_at.split()), Origin())
        if name == module.filename:
            origin = Origin(int(line))
        else:
            origin = Origin(caller.line, caller.library or bool(_LIBRARY.search(name)))
        self._origin = self._origins[file, line, column] = Origin(
            origin.line or self._origin.line, origin.library
        )

    def _statement(self, found: re.Match[str], scopes: list[_Scope], origin: Origin) -> Statement:
        self._scopes = scopes
        opcode = "".join(found["opcode"].split())
        bits = _literal_bits(opcode)
        try:
            texts = _OPERAND.findall(found["rest"])
            operands = [self._operand(text, bits) for text in texts]
            if opcode.startswith("slct"):  # its last operand has a type of its own
                operands[-1] = self._operand(texts[-1], 32)
            guard = self._term(found["guard"], bits) if found["guard"] else None
        except (ValueError, OverflowError, SyntaxError):
            raise unsupported(opcode, origin.line) from None
        assert guard is None or isinstance(guard, Register | Negated)
        return Statement(opcode, operands, origin, guard)

    def _operand(self, text: str, bits: int) -> list[Term]:
        if text[0] == "{" or re.match(r"\(\s*[A-Za-z_$%)]", text):
            return [self._term(part, bits) for part in text[1:-1].split(",") if part.strip()]
        if text[0] == "[":
            found = _SUM.fullmatch(text[1:-1])
            base = found and self._term(found[1], 64)
            if not (found and isinstance(base, Register | Constant | Symbol)):
                raise ValueError(text)
            return [Address(base, integer(found[2]) if found[2] else 0)]
        return [self._term(part, bits) for part in ([text] if text[0] in _NUMERIC else text.split("|"))]

    def _term(self, text: str, bits: int) -> Term:
        text = text.strip()
        if text[0] in _NUMERIC:
            return number(text, bits)
        for scope in self._scopes:
            if term := scope.names.get(text):
                return term
            if scope.families and (width := scope.families.get(text.rstrip("0123456789"))):
                return scope.names.setdefault(text, Register(width, text))
        if text[0] == "!" and isinstance(predicate := self._term(text[1:], bits), Register):
            return Negated(predicate)
        if text[0] == "%":
            return Special(text[1:])
        if text in ("_", "WARP_SZ"):
            return Register(64) if text == "_" else Constant(32, 32)
        if text in self._module.variables or text in self._module.declared:
            return Symbol(self._module.variables.get(text, text))
        found = _SUM.fullmatch(text)
        if found and found[2] and isinstance(symbol := self._term(found[1], bits), Symbol):
            return Symbol(symbol.target, integer(found[2]))
        raise ValueError(text)
