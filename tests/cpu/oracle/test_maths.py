"""CUDA's maths library against SciPy and mpmath, within the errors that its programming guide lists."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import partial

import mpmath
import numpy as np
import pytest
from scipy import special

from tests.cpu.oracle.effort import seeded
from tests.cpu.oracle.forms import Family, Form, Near, c_type, call, unlimited
from tests.cpu.oracle.references import always, rounded, to_integral
from tests.cpu.oracle.values import F32, F64, S32, S64, Limited, between, inf, is_negative, nan

mp = mpmath.mp.clone()
mp.prec = 160
ROWS = 70


def inverse_erfc(y):
    """mpmath has none, so Newton's method improves on SciPy's."""
    if y > 1:
        return -inverse_erfc(2 - y)
    x = mp.mpf(special.erfcinv(max(float(y), 1e-320)))
    for _ in range(4):
        tail = mp.erfc(x)
        x += mp.log(tail / y) * tail * mp.exp(x * x) * mp.sqrt(mp.pi) / 2
    return x


def scaled_erfc(x):
    return mp.erfc(x) * mp.exp(x * x) if x < 1e9 else 1 / (x * mp.sqrt(mp.pi))


def cube_root(x):
    return mp.sign(x) * mp.cbrt(abs(x))


def norm(*parts):
    return mp.sqrt(sum(x * x for x in parts))


def inverse(function):
    return lambda *operands: np.float64(1) / function(*operands)


def sine_of_half_turns(x):
    return float(mp.sinpi(x)) or math.copysign(0, x) if np.isfinite(x) else nan


def cosine_of_half_turns(x):
    return float(mp.cospi(x)) if np.isfinite(x) else nan


@dataclass(frozen=True)
class Function:
    ulps: tuple  # in float, and in double
    ordinary: Callable  # in double precision; it also settles zeros, infinities and NaN
    precise: Callable
    usual: tuple = (-10.0, 10.0)  # half of the operands come from this range
    arity: int = 1


UNIT, POSITIVE = (-1.0, 1.0), (0.0, 4.0)
FUNCTIONS = {
    "rsqrt": Function((2, 1), inverse(np.sqrt), lambda x: 1 / mp.sqrt(x), POSITIVE),
    "cbrt": Function((1, 1), np.cbrt, cube_root),
    "rcbrt": Function((1, 1), inverse(np.cbrt), lambda x: 1 / cube_root(x)),
    "hypot": Function((3, 2), math.hypot, norm, arity=2),
    "norm3d": Function((3, 2), math.hypot, norm, arity=3),
    "norm4d": Function((3, 2), math.hypot, norm, arity=4),
    "rhypot": Function((2, 1), inverse(math.hypot), lambda *x: 1 / norm(*x), arity=2),
    "rnorm3d": Function((2, 1), inverse(math.hypot), lambda *x: 1 / norm(*x), arity=3),
    "rnorm4d": Function((2, 1), inverse(math.hypot), lambda *x: 1 / norm(*x), arity=4),
    "exp": Function((2, 1), np.exp, mp.exp, (-110.0, 110.0)),
    "exp2": Function((2, 1), np.exp2, lambda x: 2**x, (-155.0, 130.0)),
    "exp10": Function((2, 1), special.exp10, lambda x: 10**x, (-46.0, 40.0)),
    "expm1": Function((1, 1), np.expm1, mp.expm1),
    "log": Function((1, 1), np.log, mp.log, POSITIVE),
    "log2": Function((1, 1), np.log2, lambda x: mp.log(x, 2), POSITIVE),
    "log10": Function((2, 1), np.log10, mp.log10, POSITIVE),
    "log1p": Function((1, 1), np.log1p, mp.log1p, (-1.0, 3.0)),
    "sin": Function((2, 2), np.sin, mp.sin),
    "cos": Function((2, 2), np.cos, mp.cos),
    "tan": Function((4, 2), np.tan, mp.tan),
    "sinpi": Function((2, 2), sine_of_half_turns, mp.sinpi),
    "cospi": Function((2, 2), cosine_of_half_turns, mp.cospi),
    "asin": Function((2, 2), np.arcsin, mp.asin, UNIT),
    "acos": Function((2, 2), np.arccos, mp.acos, UNIT),
    "atan": Function((2, 2), np.arctan, mp.atan),
    "atan2": Function((3, 2), np.arctan2, mp.atan2, arity=2),
    "sinh": Function((3, 2), np.sinh, mp.sinh),
    "cosh": Function((2, 1), np.cosh, mp.cosh),
    "tanh": Function((2, 1), np.tanh, mp.tanh),
    "asinh": Function((3, 3), np.arcsinh, mp.asinh),
    "acosh": Function((4, 3), np.arccosh, mp.acosh, (1.0, 5.0)),
    "atanh": Function((3, 2), np.arctanh, mp.atanh, UNIT),
    "pow": Function((4, 2), lambda x, y: np.power([x], [y])[0], mp.power, (0.0, 20.0), arity=2),
    "erf": Function((2, 2), special.erf, mp.erf, (-4.0, 4.0)),
    "erfc": Function((4, 5), special.erfc, mp.erfc),
    "erfcx": Function((4, 4), special.erfcx, scaled_erfc),
    "erfinv": Function((2, 5), special.erfinv, mp.erfinv, UNIT),
    "erfcinv": Function((4, 6), special.erfcinv, inverse_erfc, (0.0, 2.0)),
    "normcdf": Function((5, 5), special.ndtr, lambda x: mp.ncdf(min(x, 50))),
    "normcdfinv": Function((5, 8), special.ndtri, lambda p: -mp.sqrt(2) * inverse_erfc(2 * p), (0.0, 1.0)),
    "lgamma": Function((6, 4), special.gammaln, lambda x: mp.loggamma(x).real),
    "tgamma": Function((5, 10), special.gamma, mp.gamma, (-10.0, 36.0)),
    "cyl_bessel_i0": Function((6, 6), special.i0, partial(mp.besseli, 0)),
    "cyl_bessel_i1": Function((6, 6), special.i1, partial(mp.besseli, 1)),
}
BESSEL = {"j0": (mp.besselj, 0), "j1": (mp.besselj, 1), "y0": (mp.bessely, 0), "y1": (mp.bessely, 1)}
SIGN_OF_ZERO_IS_OPEN = {"erfinv", "erfcinv", "normcdfinv", "lgamma", "cospi", "cyl_bessel_i1"}


def named(name, kind):
    return name + "f" * (kind == F32)


def normal(operand):
    """Without subnormal numbers: floats are flushed, and the library tests some doubles as floats."""
    kind = unlimited(operand)
    return Limited(kind, map(kind.flush, operand.edges), lambda rng: kind.flush(operand.draw(rng)))


def mixed(kind, usual):
    spread = between(kind, *usual)
    edges = kind.edges[:18] + [kind.round(x) for x in (2.0, -3.0, math.pi, -math.pi / 2, 105615.0, 1e22)]
    return normal(Limited(kind, edges, lambda rng: rng.choice((kind, spread)).draw(rng)))


def within(kind, ulps, exact):
    """The guide counts ulps from the correctly rounded result."""
    nearest = kind.round(exact)
    if not math.isfinite(nearest):
        return nearest
    error = ulps * kind.ulp(nearest)
    allowed = [Near(nearest, error)]
    if kind.huge - abs(nearest) < error:
        allowed.append(math.copysign(inf, nearest))
    if always(kind) and abs(nearest) < kind.tiny + error:
        allowed.append(Near(0.0, 0))
    return allowed


def library(name, kind, slack, *operands):
    function = FUNCTIONS[name]
    if name == "lgamma" and -23.0001 < operands[0] < -2.2637:  # around its zeros the error is larger
        return None
    with np.errstate(all="ignore"):
        value = float(function.ordinary(*map(np.float64, operands)))
    finite = all(map(math.isfinite, operands))
    if not finite and name in ("lgamma", "cyl_bessel_i0", "cyl_bessel_i1"):  # SciPy departs from C here
        return operands[0] if name.endswith("1") else abs(operands[0])
    # SciPy gives up on these a little before the result leaves the range of a double.
    early = name in ("erfc", "normcdf", "cyl_bessel_i0", "cyl_bessel_i1") and abs(operands[0]) < 720
    early |= name == "tgamma" and -200 < operands[0] < 0 and not math.isnan(value)
    if (
        kind == F64
        and finite
        and any(operands)
        and (0 < abs(value) < inf or early or name.startswith(("rh", "rn")))
    ):
        precise = float(function.precise(*map(mp.mpf, operands)))
        value = math.copysign(precise, value)
    if slack and not all(x == 0 or not abs(x) < 2**-60 for x in (*operands, value)):
        return None  # with subnormal numbers flushed, steps on the way to a small result are lost
    if value == 0 and (name in SIGN_OF_ZERO_IS_OPEN or (finite and all(operands) and name != "sinpi")):
        return Near(0.0, function.ulps[kind == F64] * kind.ulp(0))
    return value if value == 0 else within(kind, function.ulps[kind == F64] + slack, value)


def bessel(kind, function, order, x):
    """Beyond 8 the guide bounds the absolute error alone."""
    value = float(function(order, x))
    if x < 8 and order < 2:
        return within(kind, 9 if kind == F32 else 7, value)
    return Near(value, (2.2e-6 if kind == F32 else 5e-12) * max(1, abs(value)))


def through_pointer(form, code):
    return Form(code, code, form.result, form.operands, form.reference)


def approximate_functions(kind, slack=0, without=()):
    forms = {}
    for name, function in FUNCTIONS.items():
        if name not in without:
            operands = (mixed(kind, function.usual),) * function.arity
            forms[name] = call(named(name, kind), kind, operands, partial(library, name, kind, slack))
    yield from forms.values()
    other = f"{c_type(kind)} other;"
    for suffix in ("", "pi"):
        if "sin" + suffix in forms:
            both = named("sincos" + suffix, kind)
            yield through_pointer(forms["sin" + suffix], f"{other} {both}(a, &d, &other);")
            yield through_pointer(forms["cos" + suffix], f"{other} {both}(a, &other, &d);")
    for name in ("norm", "rnorm"):
        code = f"{c_type(kind)} parts[] = {{a, b, c}}; d = {named(name, kind)}(3, parts);"
        yield Form(code, code, kind, (between(kind, -9.0, 9.0),) * 3, partial(library, name + "3d", kind, 2))


def bessel_functions(kind):
    wide = (between(kind, 0.01, 16.0),)
    for name, (function, order) in BESSEL.items():
        yield call(named(name, kind), kind, wide, partial(bessel, kind, function, order))
    yield call(f"{named('jn', kind)}(3, a)", kind, wide, partial(bessel, kind, mp.besselj, 3))
    yield call(f"{named('yn', kind)}(3, a)", kind, wide, partial(bessel, kind, mp.bessely, 3))


def leftover(function, a, b):
    try:
        return function(a, b)
    except ValueError:
        return nan


def half_away(a):
    return math.copysign(math.floor(abs(Fraction(a)) + Fraction(1, 2)), a) if math.isfinite(a) else a


def scaled(kind, a, n):
    return kind.round(Fraction(a) * Fraction(2) ** n) if a and math.isfinite(a) else a


def next_after(kind, a, b):
    number = np.float32 if kind == F32 else np.float64
    with np.errstate(all="ignore"):
        value = float(np.nextafter(number(a), number(b)))
    return Near(0.0, 0) if a == b == 0 else value


def maybe_flushed(kind, reference):
    def allowed(*operands):
        value = reference(*operands)
        return Near(0.0, kind.tiny) if isinstance(value, float) and 0 < abs(value) < kind.tiny else value

    return allowed if always(kind) else reference


def exact_functions(kind):
    operand = normal(kind) if always(kind) else kind

    def function(name, arity, reference, result=kind):
        return call(named(name, kind), result, (operand,) * arity, maybe_flushed(result, reference))

    def statements(code, result, arity, reference):
        code = code.replace("(", "f(", kind == F32)
        return Form(code, code, result, (operand,) * arity, maybe_flushed(result, reference))

    def ordinary(reference):
        return lambda *operands: (
            reference(*operands) if all(x and math.isfinite(x) for x in operands) else None
        )

    def whole(rounding):
        return lambda a: int(rounding(a)) if abs(a) < 2**62 else None

    for name, mode in {"rint": "rn", "nearbyint": "rn", "trunc": "rz", "floor": "rm", "ceil": "rp"}.items():
        yield function(name, 1, partial(to_integral, mode))
    for name, arity in {"sqrt": 1, "fma": 3}.items():
        yield function(name, arity, partial(rounded, name, always(kind), kind))
    yield call("(a / b)", kind, (kind, kind), partial(rounded, "div", always(kind), kind))
    yield function("round", 1, half_away)
    yield function("llrint", 1, whole(round), S64)
    yield function("lrint", 1, whole(round), S64)
    yield function("llround", 1, whole(half_away), S64)
    yield function("lround", 1, whole(half_away), S64)
    yield function("fabs", 1, abs)
    yield function("copysign", 2, math.copysign)
    yield function("fmin", 2, lambda a, b: Near(0.0, 0) if a == b == 0 else float(np.fmin(a, b)))
    yield function("fmax", 2, lambda a, b: Near(0.0, 0) if a == b == 0 else float(np.fmax(a, b)))
    yield function("fdim", 2, lambda a, b: 0.0 if a <= b else rounded("sub", always(kind), kind, a, b))
    yield function("fmod", 2, partial(leftover, math.fmod))
    yield function("remainder", 2, partial(leftover, math.remainder))
    yield function("nextafter", 2, partial(next_after, kind))
    yield function("logb", 1, lambda a: float(math.frexp(a)[1] - 1) if 0 < abs(a) < inf else abs(a) or -inf)
    yield function("ilogb", 1, ordinary(lambda a: math.frexp(a)[1] - 1), S32)
    powers = Limited(S32, (0, 1, -1, 3000, -3000), lambda rng: rng.randint(-kind.top, kind.top) * 3 // 2)
    for name in ("ldexp", "scalbn", "scalbln"):
        yield call(named(name, kind), kind, (operand, powers), maybe_flushed(kind, partial(scaled, kind)))
    yield statements("int n; d = frexp(a, &n);", kind, 1, lambda a: math.frexp(a)[0])
    yield statements("frexp(a, &d);", S32, 1, ordinary(lambda a: math.frexp(a)[1]))
    yield statements(
        "d = modf(a, &b);".replace("d =", f"{c_type(kind)} b; d ="), kind, 1, lambda a: math.modf(a)[0]
    )
    yield statements("modf(a, &d);", kind, 1, lambda a: math.modf(a)[1])
    yield statements("int n; d = remquo(a, b, &n);", kind, 2, partial(leftover, math.remainder))
    low_bits = ordinary(lambda a, b: abs(round(Fraction(a) / Fraction(b))) % 8)
    yield statements("remquo(a, b, &d); d = abs(d) % 8;", S32, 2, low_bits)
    for name, test in {"isnan": math.isnan, "isinf": math.isinf, "isfinite": math.isfinite}.items():
        yield call(f"!!{name}(a)", S32, (kind,), test)
    yield call("!!signbit(a)", S32, (kind,), lambda a: None if math.isnan(a) else is_negative(a))


def logarithm(function, absolute, ulps):
    return lambda a: Near(function(a), 2**absolute) if 0.5 <= a <= 2 else within(F32, ulps, function(a))


CIRCLE, WIDE = between(F32, -3.1415, 3.1415), between(F32, 0.001, 6.0)
# The intrinsics that --use_fast_math puts in place of these functions: their operands and their errors.
FAST = {
    "exp": ((between(F32, -87.0, 88.0),), lambda a: within(F32, 2 + int(abs(1.173 * a)), math.exp(a))),
    "exp10": ((between(F32, -37.0, 38.0),), lambda a: within(F32, 2 + int(abs(2.97 * a)), 10**a)),
    "log": ((WIDE,), logarithm(math.log, -21.41, 3)),
    "log2": ((WIDE,), logarithm(math.log2, -22, 2)),
    "log10": ((WIDE,), logarithm(math.log10, -24, 3)),
    "sin": ((CIRCLE,), lambda a: Near(math.sin(a), 2**-21.41)),
    "cos": ((CIRCLE,), lambda a: Near(math.cos(a), 2**-21.19)),
    # The errors of these two follow from those of their parts.
    "tan": ((between(F32, -1.4, 1.4),), lambda a: Near(math.tan(a), 2**-20 / math.cos(a) ** 2)),
    "pow": ((WIDE, CIRCLE), lambda a, b: Near(a**b, a**b * 2**-21 * (1 + abs(b) * (1 + abs(math.log2(a)))))),
}


def fast_functions(prefix):
    for name, (operands, reference) in FAST.items():
        yield call(f"{prefix}{name}f", F32, operands, reference)
    yield Form("sincosf", f"float c; {prefix}sincosf(a, &d, &c);", F32, *FAST["sin"])
    yield call("__fdividef" if prefix else "(a / b)", F32, (CIRCLE, WIDE), lambda a, b: within(F32, 2, a / b))


def fast_library():
    yield from fast_functions("")
    yield call("tanhf", F32, (CIRCLE,), lambda a: Near(math.tanh(a), abs(math.tanh(a)) * 2**-11))
    yield call("sqrtf", F32, (WIDE,), lambda a: within(F32, 1, math.sqrt(a)))
    # The rest keep their algorithms, but divide and take roots approximately.
    yield from approximate_functions(F32, slack=2, without={*FAST, "tanh"})


FAST_MATH = ("--use_fast_math",)
FAMILIES = {
    "float": Family([*approximate_functions(F32), *exact_functions(F32), *fast_functions("__")]),
    "double": Family([*approximate_functions(F64), *exact_functions(F64)]),
    "fast float": Family(fast_library(), FAST_MATH),
    "fast double": Family(approximate_functions(F64), FAST_MATH),
}
BESSELS = Family([*bessel_functions(F32), *bessel_functions(F64)])


@pytest.mark.parametrize("family", FAMILIES)
@seeded(2)
def test_maths_library(device, family, seed):
    FAMILIES[family].check(seed, ROWS)


@seeded(2)
def test_bessel_functions(device, seed):
    BESSELS.check(seed, ROWS // 2)
