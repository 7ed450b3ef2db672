"""Joins a kernel and the functions that it calls into one graph.

A call becomes a jump. Each function has its own registers, each call depth has a frame of local memory for
arguments, and a recursive call saves the caller's registers there.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict

from kernellab.devices.cpu.native.state import DEPTH_SHIFT, MAX_DEPTH
from kernellab.devices.cpu.ptx.graph import Atom, BasicBlock, arrange, components, senses, skip_empty
from kernellab.devices.cpu.ptx.layout import Layout, array_start, packed
from kernellab.devices.cpu.ptx.lowering import Body, Call, Context
from kernellab.devices.cpu.ptx.reader import Ptx
from kernellab.devices.cpu.ptx.skipping import mark_skips, may_hide_a_return
from kernellab.devices.cpu.ptx.syntax import (
    Constant,
    Origin,
    Register,
    Statement,
    Symbol,
    Variable,
    unsupported,
)
from kernellab.hardware.gpus import round_up

_DEEPER = Constant(64, 1 << DEPTH_SHIFT)
_LINK = array_start(0)  # where a frame holds the number of the call that made it


class Linked:
    """A whole kernel, whose `blocks` are in their final order."""

    def __init__(self, ptx: Ptx, symbol: str, layout: Layout, line: int, source: str) -> None:
        if symbol in ptx.clustered:
            raise unsupported("__cluster_dims__", line)
        self._ptx, self._layout, function = ptx, layout, ptx.function(symbol)
        self.arguments, self.argument_bytes = packed(function.parameters)
        self._context = context = Context(layout, self.arguments)
        kernel = Body(context, function, Origin(line), is_kernel=True)
        self.frame, self.entry = context.frame, kernel.entry
        self._bodies: dict[tuple[str, Origin], Body] = {}
        self._callees = self._resolve(kernel)

        groups = list(
            components([kernel], lambda body: [b for _, callees in self._callees[body] for _, b in callees])
        )
        self._returns: dict[Body, list[BasicBlock]] = defaultdict(list)
        self.depth_limit = len(groups) + 1
        for group in groups:
            for body in group:
                self._link_calls(body, group)
        for body in self._bodies.values():
            self._link_returns(body)

        calls_poll = any(senses(i) for body in self._bodies.values() for b in body.blocks for i in b.code)
        ordered = []
        # Callees come first, so that lanes in a call catch up with the lanes that went past it.
        for body in (body for group in groups for body in group):
            skip_empty(body.blocks)
            ordered += (blocks := arrange(body.blocks, calls_poll))
        if not may_hide_a_return(source, line, blocks):
            mark_skips(blocks)  # the kernel's own, which came last
        stubs = set(context.stubs)
        self.blocks = sorted(ordered, key=lambda block: block not in stubs)

    def _body(self, name: str, caller: Origin) -> Body:
        """A function from a header is copied for each line that calls it, and belongs to that line."""
        if not self._ptx.defines(name):
            raise unsupported(name, caller.line)
        if body := self._bodies.get((name, Origin())) or self._bodies.get((name, caller)):
            return body
        function = self._ptx.function(name)
        is_users = any(isinstance(item, Statement) and item.origin.line for item in function.body)
        body = self._bodies[name, Origin() if is_users else caller] = Body(self._context, function, caller)
        return body

    def _pointed_to(self) -> list[str]:
        """The functions whose addresses the code takes, or finds in variables."""
        mentioned, seen = self._context.mentioned, set[Variable | str]()
        for target in mentioned:
            if (
                target not in seen
                and isinstance(target, Variable)
                and re.search(r"\b[A-Za-z_]", target.initialiser)
            ):
                items = (item for item in self._ptx.contents(target) if not isinstance(item, Constant))
                mentioned += [(item if isinstance(item, Symbol) else item[0]).target for item in items]
            seen.add(target)
        return sorted(target for target in seen if isinstance(target, str) and self._ptx.defines(target))

    def _resolve(self, kernel: Body) -> dict[Body, list[tuple[Call, list[tuple[str, Body]]]]]:
        """What each call may reach. Each new function may bring more."""

        def candidates(call: Call) -> list[str]:
            if isinstance(call.callee, str):
                return [call.callee]
            return [name for name in self._pointed_to() if self._ptx.values_of(name) == call.values]

        callees: dict[Body, list[tuple[Call, list[tuple[str, Body]]]]] = {}
        while len(callees) <= len(self._bodies):
            callees = {
                body: [
                    (c, [(name, self._body(name, c.origin)) for name in candidates(c)]) for c in body.calls
                ]
                for body in (kernel, *self._bodies.values())
            }
        return callees

    def _link_calls(self, body: Body, group: list[Body]) -> None:
        frame, saved = self.frame, list[tuple[Register, list[Atom]]]()
        if any(callee in group for _, callees in self._callees[body] for _, callee in callees):
            self.depth_limit, kept = MAX_DEPTH, _lasting_registers(body)
            area = self._layout.add_local(round_up(body.frame_end, 8), 8 * len(kept))
            saved = [(register, [frame, area + 8 * at]) for at, register in enumerate(kept)]
        for call, callees in self._callees[body]:
            body.block, body.origin = call.start, call.origin
            starts = [call.start]
            if isinstance(call.callee, Register):
                starts = [BasicBlock() for _ in callees]
                for start, (name, _) in zip(starts, callees, strict=True):
                    body.branch_if_equal(call.callee, self._layout.address(Symbol(name)), start)
                body.add("trap.pointer")
                body.end("exit")
                body.blocks += starts
            for body.block, (_, callee) in zip(starts, callees, strict=True):
                self._jump_in(body, callee, saved if callee in group else [])
                body.end("goto", to=[call.following])

    def _jump_in(self, body: Body, callee: Body, saved: list[tuple[Register, list[Atom]]]) -> None:
        frame, caller, returns = self.frame, body.block, self._returns[callee]
        for register, place in saved:
            body.add(f"st.local.b{max(register.bits, 32)}", place, [register])
        body.add("add.s64", [frame], [frame], [_DEEPER])
        body.add("st.local.b32", [frame, _LINK], [Constant(32, len(returns))])
        body.end("goto", to=[callee.entry], spelling="call")
        caller.resumes = body.begin()
        returns.append(caller.resumes)
        body.add("sub.s64", [frame], [frame], [_DEEPER])
        for register, place in saved:
            body.add(f"ld.local.b{max(register.bits, 32)}", [register], place)

    def _link_returns(self, body: Body) -> None:
        body.begin(body.exit)
        body.add("ld.local.b32", [link := Register(32)], [self.frame, _LINK])
        for number, resumes in enumerate(self._returns[body]):
            body.branch_if_equal(link, number, resumes)
        body.end("exit")


def _lasting_registers(body: Body) -> list[Register]:
    """Those that more than one basic block uses."""
    uses = Counter(
        atom
        for block in body.blocks
        for atom in dict.fromkeys(a for i in block.code for operand in i.operands for a in operand)
    )
    uses.update(call.callee for call in body.calls if isinstance(call.callee, Register))
    return [atom for atom, count in uses.items() if count > 1 and isinstance(atom, Register) and atom.name]
