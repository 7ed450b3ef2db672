"""What the PTX ISA says of floating-point operations and their modifiers."""

import math

from tests.cpu.oracle.values import (
    F32,
    MODES,
    exact_fma,
    exact_product,
    exact_quotient,
    exact_root,
    is_negative,
    nan,
)

EXACT = {
    "add": lambda mode, a, b: exact_fma(a, 1.0, b, mode),
    "sub": lambda mode, a, b: exact_fma(b, -1.0, a, mode),
    "mul": lambda mode, a, b: exact_product(a, b),
    "fma": lambda mode, a, b, c: exact_fma(a, b, c, mode),
    "mad": lambda mode, a, b, c: exact_fma(a, b, c, mode),
    "div": lambda mode, a, b: exact_quotient(a, b),
    "rcp": lambda mode, a: exact_quotient(1.0, a),
    "sqrt": lambda mode, a: exact_root(a),
    "abs": lambda mode, a: abs(a),
    "neg": lambda mode, a: -a,
}


def mode_of(modifiers):
    return next((mode for mode in (*MODES, "rna") if mode in modifiers), "rn")


def finish(kind, modifiers, exact):
    """The results allowed for an exact value, after rounding, `.ftz`, `.sat`, `.satfinite` and `.relu`."""
    allowed = [value := kind.round(exact, mode_of(modifiers))]
    if "ftz" in modifiers:
        allowed = [kind.flush(value)]
        if abs(value) == kind.tiny and abs(exact) < kind.tiny:  # the ISA does not say which comes first
            allowed.append(math.copysign(0, value))
    if "satfinite" in modifiers and math.isinf(value):
        allowed = [math.copysign(kind.huge, value)]
    if "sat" in modifiers:
        return [min(x, 1.0) if x > 0 else 0.0 for x in allowed]
    if "relu" in modifiers and value <= 0:
        return [0.0, *(x for x in allowed if x == 0)]
    return allowed


def rounded(name, modifiers, kind, *operands):
    if "ftz" in modifiers:
        operands = map(kind.flush, operands)
    return finish(kind, modifiers, EXACT[name](mode_of(modifiers), *operands))


def extremum(modifiers, kind, a, b):
    if "ftz" in modifiers:
        a, b = kind.flush(a), kind.flush(b)
    numbers = [x for x in (a, b) if not math.isnan(x)]
    if len(numbers) < (2 if "NaN" in modifiers else 1):
        return nan
    pick = min if "min" in modifiers else max
    if "xorsign" in modifiers:
        size = pick(map(abs, numbers))
        return -size if is_negative(a) != is_negative(b) else size
    return pick(numbers, key=lambda x: (x, not is_negative(x)))


def to_integer(mode, value):
    """A finite float, rounded to a whole number."""
    return {"rn": round, "rz": math.trunc, "rm": math.floor, "rp": math.ceil}[mode](value)


def to_integral(mode, value):
    return math.copysign(to_integer(mode, value), value) if math.isfinite(value) else value


def to_clamped(result, source, mode, value):
    if math.isnan(value):
        return 1 << result.bits - 1 if 64 in (result.bits, source.bits) else 0
    return result.clamp(value if math.isinf(value) else to_integer(mode, value))


def always(kind):
    """The modifiers that C++ code gets unasked: as in CuPy, subnormal floats are flushed."""
    return {"ftz"} if kind == F32 else set()


def flushed(kind, reference):
    return (lambda *operands: reference(*map(kind.flush, operands))) if always(kind) else reference
