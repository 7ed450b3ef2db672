"""The functions that a GPU's driver supplies: printf, assert, malloc and free."""

from __future__ import annotations

import math
import os
import re
import struct
from collections.abc import Callable
from typing import Any

from kernellab.devices.cpu.faults import fault
from kernellab.devices.cpu.ptx.layout import LINK_BYTES
from kernellab.devices.cpu.scene import Scene, lanes

MAX_OUTPUT = 1 << 20
_CONVERSION = re.compile(rb"%([-+ #0]*)(\*|\d*)(?:\.(\*|\d*))?(hh|h|ll|l|z|j|t|L)?([diuoxXeEfFgGaAcsp%])")


class Services:
    def __init__(self, scene: Scene) -> None:
        self._scene, self._output, self._printed = scene, bytearray(), 0
        scene.workspace.machine.muted = 0

    def serve(self) -> None:
        scene, program = self._scene, self._scene.workspace.program
        service = getattr(
            self, "_" + program.instruction_at(scene.pc).opcode.removeprefix("service.").strip("_")
        )
        for lane in lanes(scene.warp.mask):
            area = scene.call_area(lane, deeper=1)
            if not area:
                raise fault(scene, lane, "overflowed its stack. Check that the recursion ends.")
            service(lane, area[LINK_BYTES:].cast("Q")[::2])
        scene.warp.ip += program.pc_after(scene.pc) - scene.pc

    def flush(self) -> None:
        while self._output:
            del self._output[: os.write(1, self._output)]

    def _string(self, address: int, lane: int, limit: int = MAX_OUTPUT) -> bytes:
        if not address:
            return b"(null)"
        if not (view := self._scene.view(address, lane)):
            raise fault(self._scene, lane, f"gave printf a string at {address:#x}, which is in no array.")
        return bytes(view[:limit]).partition(b"\0")[0]

    def _vprintf(self, lane: int, slots: memoryview) -> None:
        values, position, count = self._scene.view(slots[2], lane), 0, 0

        def take(code: str) -> Any:
            nonlocal position, count
            size = struct.calcsize(code)
            position, count = -(-position // size) * size + size, count + 1
            if position > len(values):
                raise fault(
                    self._scene, lane, "gave printf fewer or smaller arguments than its format asks for."
                )
            return struct.unpack_from(code, values, position - size)[0]

        def string(address: int, limit: int) -> bytes:
            return self._string(address, lane, limit)

        text = _CONVERSION.sub(lambda found: _convert(found, take, string), self._string(slots[1], lane))
        slots[0] = count
        if not self._scene.workspace.machine.muted:
            self._output += text
            self._printed += len(text)
            self._scene.workspace.machine.muted = self._printed > MAX_OUTPUT

    def _assertfail(self, lane: int, slots: memoryview) -> None:
        raise fault(
            self._scene, lane, f"failed assert({self._string(slots[0], lane).decode(errors='replace')})."
        )

    def _malloc(self, lane: int, slots: memoryview) -> None:
        slots[0] = self._scene.space.malloc(slots[1])

    def _free(self, lane: int, slots: memoryview) -> None:
        if slots[0] and not self._scene.space.free(slots[0]):
            raise fault(self._scene, lane, "freed memory that malloc did not give, or that was freed before.")


def _convert(
    found: re.Match[bytes], take: Callable[[str], Any], string: Callable[[int, int], bytes]
) -> bytes:
    """One conversion, by C's rules, which differ from Python's in the corners."""
    flags, length, kind = found[1].decode(), found[4] or b"", found[5].decode()
    if kind == "%":
        return b"%"
    width = take("i") if found[2] == b"*" else int(found[2] or 0)
    precision = take("i") if found[3] == b"*" else -1 if found[3] is None else int(found[3] or 0)
    flags, width, precision = (
        flags + "-" * (width < 0),
        min(abs(width), MAX_OUTPUT),
        min(precision, MAX_OUTPUT),
    )
    prefix, zero_padded = "", False
    sign = "+" if "+" in flags else " " * (" " in flags)
    if kind in "cs":
        body = bytes([take("I") & 255]) if kind == "c" else string(take("Q"), precision % (MAX_OUTPUT + 1))
    elif kind == "p":
        body = (f"{address:#x}" if (address := take("Q")) else "(nil)").encode()
    elif kind in "diuoxX":
        bits = {b"hh": 8, b"h": 16, b"": 32}.get(length, 64)
        value = take("Q" if bits == 64 else "I") % (1 << bits)
        if kind in "di":
            value -= value >> bits - 1 << bits
            prefix = "-" if value < 0 else sign
        digits = format(abs(value), kind if kind in "oxX" else "d").lstrip("0").zfill(abs(precision))
        if "#" in flags and kind in "xX" and value:
            prefix = "0" + kind
        body, zero_padded = (
            (
                digits.lstrip("0").zfill(len(digits) + (digits[:1] != "0"))
                if "#" in flags and kind == "o"
                else digits
            ).encode(),
            precision < 0,
        )
    else:
        value = take("d")
        prefix, zero_padded = "-" if math.copysign(1, value) < 0 else sign, math.isfinite(value)
        if kind in "aA":
            digits = re.sub(r"\.?0*p", "p", abs(value).hex())
            body = (digits.upper() if kind == "A" else digits).encode()
        else:
            body = (
                f"%{'#' * ('#' in flags)}.{6 if precision < 0 else precision}{kind}" % abs(value)
            ).encode()
    if "-" in flags:
        return (prefix.encode() + body).ljust(width)
    if "0" in flags and zero_padded:
        return prefix.encode() + body.rjust(width - len(prefix), b"0")
    return (prefix.encode() + body).rjust(width)
