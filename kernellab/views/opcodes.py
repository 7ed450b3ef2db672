"""What common PTX and SASS instructions do, in plain words."""

from __future__ import annotations

import re

# PTX spellings | SASS spellings | meaning. The longest spelling that starts an opcode wins.
_TABLE = """
ld.global | LDG | Load from global memory. Fast when a warp's addresses are adjacent.
st.global | STG | Store to global memory. Fast when a warp's addresses are adjacent.
ld.shared | LDS | Load from shared memory. Lanes that hit the same bank take turns.
st.shared | STS | Store to shared memory. Lanes that hit the same bank take turns.
ld.local | LDL | Load from the thread's local memory: a spill, or an array that did not fit registers.
st.local | STL | Store to the thread's local memory: a spill, or an array that did not fit registers.
ld.param | | Read one of the parameters.
st.param | | Pass an argument to a function, or return its result.
ld.const | LDC | Load from constant memory, where the kernel's parameters are too.
| ULDC LDCU | Load a constant or a parameter once for the whole warp.
ld | LD | Load through a generic pointer, whose memory space is found at run time.
st | ST | Store through a generic pointer, whose memory space is found at run time.
cp.async | LDGSTS | Copy from global to shared memory without waiting, and without using registers.
ldmatrix | LDSM | The warp loads small matrices from shared memory, laid out for the tensor cores.
wmma.load wmma.store | | The warp moves a matrix tile between memory and its registers.
mma wmma.mma | HMMA IMMA DMMA | The warp multiplies and adds small matrices on the tensor cores.
mov | MOV UMOV IMAD.MOV CS2R | Copy a value, or a special register such as the thread's index.
| S2R S2UR | Read a special register, such as the thread's or the block's index.
cvta | | Convert between a generic address and one in a named memory space. Usually free.
cvt | I2F I2FP F2I F2F F2FP I2I FRND | Convert between number types, or round to a whole number.
add | IADD IADD3 UIADD3 VIADD IMAD.IADD FADD DADD HADD2 | Add.
sub | | Subtract.
mul.wide | IMAD.WIDE | Multiply 32-bit integers into 64 bits: usually an index becoming an address.
mul | FMUL DMUL HMUL2 | Multiply.
mad | IMAD UIMAD | Multiply integers and add.
fma | FFMA DFMA HFMA2 | Multiply and add with one rounding: two floating-point operations in one instruction.
| LEA ULEA | Shift and add, to work out an address.
div rem | | Divide. No one instruction does this: ptxas expands it into a sequence.
rcp sqrt rsqrt ex2 lg2 sin cos tanh | MUFU | A special function, on a unit that is slower than the adders.
| FCHK | Check whether a division needs the slow, exact path.
min max | IMNMX FMNMX VIMNMX | The smaller or the larger of two values.
abs neg | IABS | Absolute value, or change of sign.
and or xor not | LOP3 ULOP3 PLOP3 | Bitwise logic. LOP3 does any function of three inputs at once.
shl shr shf | SHF USHF IMAD.SHL | Shift bits: how a multiply or divide by a power of two is done.
bfe bfi prmt | PRMT BMSK SGXT | Pick out or put in some bits or bytes.
popc clz bfind brev | POPC FLO BREV | Count, find or reverse bits.
setp | ISETP UISETP FSETP DSETP HSETP2 | Compare, and set a predicate that later instructions can depend on.
selp | SEL FSEL USEL | Choose one of two values by a predicate, with no branch.
bra brx | BRA BRX | Jump. If the lanes of a warp disagree, the two paths take turns.
| BSSY BSYNC | Mark where lanes that have split up will meet again.
call | CALL | Call a function that was not inlined.
ret exit | EXIT RET | End the thread, or return from a function.
bar.warp | WARPSYNC | Wait for the named lanes of the warp: __syncwarp.
bar barrier | BAR | Wait for every thread of the block: __syncthreads.
membar fence | MEMBAR | Make this thread's earlier writes visible before its later ones.
atom | ATOM ATOMG ATOMS | Read, change and write one address in one step. Threads that share it take turns.
red | RED REDG | An atomic update whose old value is not needed.
shfl | SHFL | Read a register of another lane in the warp, without going through memory.
vote | VOTE VOTEU | Gather one bit from each lane of the warp.
redux | REDUX | Reduce an integer across the warp in one instruction.
match | MATCH | Find the lanes that hold the same value.
trap | BPT | Stop the kernel with an error.
| NOP | Nothing. It pads the code.
"""
_MEANINGS = {
    spelling: meaning.strip()
    for ptx, sass, meaning in (row.split("|") for row in _TABLE.strip().splitlines())
    for spelling in (ptx + sass).split()
}
_INSTRUCTION = re.compile(r"([\s{]*(?:@\S+\s+)?)([A-Za-z][\w.:]*+)(?<!:)(.*)")


def split_instruction(text: str) -> tuple[str, str, str] | None:
    """What precedes the opcode, the opcode, and the operands. None for labels, directives and braces."""
    match = _INSTRUCTION.fullmatch(text)
    return (match[1], match[2], match[3]) if match else None


def meaning(opcode: str) -> str | None:
    parts = [part for part in opcode.split(".") if part not in ("volatile", "relaxed", "acquire", "release")]
    spellings = (".".join(parts[:count]) for count in range(len(parts), 0, -1))
    return next(filter(None, map(_MEANINGS.get, spellings)), None)
