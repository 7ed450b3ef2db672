"""Types from the debugging information in PTX that was compiled with -G.

It is the one place where the compiler states a struct's fields, an enum's size, or the names of parameters
that a macro wrote. Reading it takes a second compile, so it is asked only what symbols cannot tell.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from kernellab.compiler.binary import CType
from kernellab.compiler.interface import types
from kernellab.compiler.interface.names import demangle

# By their numbers in the DWARF 2 standard. Tags:
ARRAY, CLASS, ENUM, PARAMETER, MEMBER, POINTER, REFERENCE, STRUCT = 1, 2, 4, 5, 13, 15, 16, 19
TYPEDEF, BASE_CLASS, CONST, FUNCTION, VARIABLE, VOLATILE, RESTRICT = 22, 28, 38, 46, 52, 53, 55
# Attributes:
NAME, SIZE, BIT_SIZE, VALUE, UPPER_BOUND, ORIGIN, COUNT, OFFSET = 3, 11, 13, 28, 47, 49, 55, 56
DECLARATION, SPECIFICATION, TYPE, SYMBOL = 60, 71, 73, 0x2007
# Forms, with the bytes of the value or of its length:
_FIXED_FORMS = {1: 8, 5: 2, 6: 4, 7: 8, 11: 1, 12: 1, 14: 4, 16: 4, 17: 1, 18: 2, 19: 4, 20: 8, 23: 4, 25: 0}
_BLOCK_FORMS = {3: 2, 4: 4, 10: 1}
STRING, SIGNED = 8, 13
MOST_FIELDS = 4096

Fields = tuple[tuple[int, str], ...]


@dataclass
class Node:
    tag: int
    attributes: dict[int, Any]
    children: list[Node] = field(default_factory=list)


class Section:
    def __init__(self, data: bytes) -> None:
        self.data, self.at = data, 0

    @classmethod
    def of(cls, ptx: str, name: str) -> Section:
        """Labels, which only the assembler could fill in, read as zero."""
        data = bytearray()
        for body in re.findall(rf"\.section\s+\.{name}\s*\{{(.*?)\}}", ptx, re.DOTALL):
            for bits, values in re.findall(r"\.b(\d+) (.*)", body):
                for value in values.split(","):
                    number = int(value) if value.strip().lstrip("-").isdigit() else 0
                    data += (number % (1 << int(bits))).to_bytes(int(bits) // 8, "little")
        return cls(bytes(data))

    def take(self, size: int) -> bytes:
        self.at += size
        return self.data[self.at - size : self.at]

    def number(self, *, signed: bool = False) -> int:
        value = shift = 0
        while True:
            (byte,) = self.take(1)
            value, shift = value | (byte & 127) << shift, shift + 7
            if byte < 128:
                return value - (1 << shift) * (signed and byte >= 64)

    def value(self, form: int) -> Any:
        if form in _FIXED_FORMS:
            return int.from_bytes(self.take(_FIXED_FORMS[form]), "little")
        if form in _BLOCK_FORMS:
            return self.take(int.from_bytes(self.take(_BLOCK_FORMS[form]), "little"))
        if form == STRING:
            return self.take(self.data.index(0, self.at) - self.at + 1)[:-1].decode(errors="replace")
        return self.number(signed=form == SIGNED)


def _read(ptx: str) -> dict[int, Node]:
    table, shapes = Section.of(ptx, "debug_abbrev"), {}
    while table.data and (code := table.number()):
        tag, has_children = table.number(), table.number()
        shapes[code] = (tag, has_children, list(iter(lambda: (table.number(), table.number()), (0, 0))))
    info, nodes, parents = Section.of(ptx, "debug_info"), {}, [Node(0, {})]
    info.take(11)  # the unit's header
    while (offset := info.at) < len(info.data) and parents:
        if not (code := info.number()):
            parents.pop()
            continue
        tag, has_children, forms = shapes[code]
        node = nodes[offset] = Node(tag, {attribute: info.value(form) for attribute, form in forms})
        parents[-1].children.append(node)
        parents += [node] * has_children
    return nodes


class DebugInfo:
    def __init__(self, ptx: str) -> None:
        self._nodes = _read(ptx)
        # The hidden namespaces in a symbol may differ between two compiles.
        self._symbols: dict[str, Node] = {}
        for node in self._nodes.values():
            if node.tag in (FUNCTION, VARIABLE) and (symbol := self._get(node, SYMBOL)):
                self._symbols[demangle(symbol)] = node

    def parameters(self, symbol: str) -> list[tuple[str | None, CType]]:
        if not (function := self._symbols.get(demangle(symbol))):
            return []
        nodes = (node for node in function.children if node.tag == PARAMETER)
        return [(self._get(node, NAME), self._describe(self._type_of(node))[0]) for node in nodes]

    def variable(self, symbol: str) -> tuple[CType, tuple[int, ...]] | None:
        node = self._symbols.get(demangle(symbol))
        return self._describe(self._type_of(node)) if node else None

    def _get(self, node: Node, attribute: int) -> Any:
        while attribute not in node.attributes:
            if not (other := node.attributes.get(ORIGIN) or node.attributes.get(SPECIFICATION)):
                return None
            node = self._nodes[other]
        return node.attributes[attribute]

    def _type_of(self, node: Node) -> Node | None:
        return self._nodes.get(self._get(node, TYPE))

    def _describe(self, node: Node | None, *, nested: bool = False) -> tuple[CType, tuple[int, ...]]:
        """A type, or an array's element type and its shape. Pointers inside structs are not followed."""
        if node is None:
            return types.VOID, ()
        if node.tag in (POINTER, REFERENCE):
            return types.pointer_to(types.VOID if nested else self._describe(self._type_of(node))[0]), ()
        if node.tag in (TYPEDEF, CONST, VOLATILE, RESTRICT, ARRAY):
            ctype, shape = self._describe(self._type_of(node), nested=nested)
            if node.tag == TYPEDEF and ctype.kind == "struct" and ctype.spelling.startswith("__C"):
                ctype = replace(ctype, spelling=node.attributes[NAME])  # it has no name but this
            counts = (c.attributes.get(COUNT, c.attributes.get(UPPER_BOUND, -1) + 1) for c in node.children)
            return types.constant(ctype) if node.tag == CONST else ctype, (*counts, *shape)
        name, size = demangle(node.attributes.get(NAME, "")), node.attributes.get(SIZE, 0)
        if "128-BIT" in name:
            name = "unsigned " * ("UNSIGNED" in name) + "__int128"
        if (known := types.named(name)) and known.size == size:
            return known, ()
        if node.tag == ENUM:
            values = [child.attributes.get(VALUE, 0) for child in node.children]
            signed = min(values, default=0) < 0 or (size > 1 and max(values, default=0) < 1 << size * 8 - 1)
            return CType(name, "scalar", size, size, f"{'' if signed else 'u'}int{size * 8}"), ()
        if not size:  # a function, or a struct that is only declared
            return replace(types.VOID, spelling=name or "void"), ()
        return self._struct(node, name, size), ()

    def _struct(self, node: Node, name: str, size: int) -> CType:
        parts = [
            c for c in node.children if c.tag in (MEMBER, BASE_CLASS) and DECLARATION not in c.attributes
        ]
        members = [(_offset(part), *self._describe(self._type_of(part), nested=True)) for part in parts]
        fields: Fields | None = None
        plain = node.tag in (STRUCT, CLASS) and not any(BIT_SIZE in part.attributes for part in parts)
        if (
            plain
            and size <= MOST_FIELDS * 8
            and all(t.kind != "struct" or t.fields is not None for _, t, _ in members)
        ):
            fields = tuple(leaf for member in members for leaf in _scalars(*member))
        return CType(
            name,
            "struct",
            size,
            max((ctype.alignment for _, ctype, _ in members), default=min(size, 16)),
            holds_pointer=any(ctype.holds_pointer or ctype.kind == "pointer" for _, ctype, _ in members),
            fields=fields,
        )


def _offset(member: Node) -> int:
    location = member.attributes.get(OFFSET, 0)
    return Section(location[1:]).number() if isinstance(location, bytes) else int(location)


def _scalars(offset: int, ctype: CType, shape: tuple[int, ...]) -> Iterator[tuple[int, str]]:
    if shape:
        stride = ctype.size * math.prod(shape[1:])
        for index in range(shape[0]):
            yield from _scalars(offset + index * stride, ctype, shape[1:])
    elif ctype.kind == "struct":
        yield from ((offset + at, dtype) for at, dtype in ctype.fields or ())
    elif ctype.kind == "vector" and ctype.dtype:
        lane = next(size for dtype, size in types.SCALARS.values() if dtype == ctype.dtype)
        yield from ((offset + at, ctype.dtype) for at in range(0, ctype.size, lane))
    else:
        yield offset, ctype.dtype or "uint64"
