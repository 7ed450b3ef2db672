"""Writes random C++ that has no undefined behaviour, and so must mean the same on the host and the device."""

import random

INTEGERS = ("i8", "u8", "i16", "u16", "i32", "u32", "i32", "u32", "i64", "u64")
REALS = ("float", "double")
TYPES = INTEGERS + REALS

# Signed overflow, division by zero, long shifts and casts out of range are all kept away here.
# So are subnormal floats, which the device flushes.
PRELUDE = """
typedef signed char i8; typedef unsigned char u8; typedef short i16; typedef unsigned short u16;
typedef int i32; typedef unsigned u32; typedef long long i64; typedef unsigned long long u64;
struct Record { u8 tag; i16 pair[2]; float real; u64 wide; };
template <class T> DEVICE T quotient(T a, T b) { return b == 0 || b == (T)-1 ? a : (T)(a / b); }
template <class T> DEVICE T rest(T a, T b) { return b == 0 || b == (T)-1 ? a : (T)(a % b); }
template <class T> DEVICE T least(T a, T b) { return a < b ? a : b; }
template <class T> DEVICE T most(T a, T b) { return a > b ? a : b; }
template <class T> DEVICE i64 whole(T x) { return x > (T)-1e18 && x < (T)1e18 ? (i64)x : 7; }
DEVICE float normal(float x) { return fabsf(x) < 1e-30f ? 0 : x; }
DEVICE double divide(double a, double b) { return a / b; }
DEVICE float divide(float a, float b) { return FLOAT_QUOTIENT(a, b); }
DEVICE u32 rotate(u32 x, u32 n) { return x << (n & 31) | x >> (-n & 31); }
DEVICE u64 mix(u64 hash, u64 x) { return (hash ^ x ^ hash >> 29) * 0x9e3779b97f4a7c15ull; }
DEVICE u64 bits_of(double x) { u64 b = 1; if (x == x) memcpy(&b, &x, 8); return b; }
CONSTANT i32 table[8] = {3, -1, 4, -1000000, 59, 265358979, -32, 0};
"""


class Function:
    """One function. Whatever it computes ends up in `hash`, which it returns."""

    def __init__(self, rng, name, callees, size):
        self.rng, self.name, self.callees, self.left = rng, name, callees, size
        self.variables = {f"v{i}": rng.choice(TYPES) for i in range(6)}
        self.element = rng.choice(TYPES)
        self.counters, self.exits, self.serial = [], [], 0

    def place(self, depth):
        """Something to read or assign, and its type."""
        rng = self.rng
        if depth <= 0 or rng.random() < 0.65:
            return rng.choice(list(self.variables.items()))
        index = self.value("u32", depth - 1)
        return rng.choice(
            [
                (f"cells[{index} % 5]", self.element),
                (f"outer[{index} & 3]", "u32"),
                (f"((u8*)outer)[{index} & 15]", "u8"),
                (f"record.pair[{index} & 1]", "i16"),
                rng.choice([("record.tag", "u8"), ("record.real", "float"), ("record.wide", "u64")]),
            ]
        )

    def constant(self, kind):
        rng = self.rng
        if kind in REALS:
            return (
                f"({kind}){rng.choice((0.0, 1.0, -0.5, 3.0, rng.uniform(-9, 9), rng.uniform(-1e9, 1e9)))!r}"
            )
        power = 1 << rng.randrange(64 if "64" in kind else 32)
        number = rng.choice((rng.randrange(12), power, power - 1, -rng.randrange(9), rng.getrandbits(64)))
        return f"({kind}){number % 2**64}ull"

    def value(self, kind, depth):
        rng = self.rng
        if depth <= 0 or rng.random() < 0.15:
            if rng.random() < 0.2:
                return self.constant(kind)
            if self.counters and rng.random() < 0.2:
                return f"({kind}){rng.choice(self.counters)}"
            text, source = self.place(depth)
        else:
            source = kind if rng.random() < 0.7 else rng.choice(TYPES)
            text = self.operation(source, depth - 1)
        if kind == "float" and source == "double":
            return f"normal({text})"
        return f"({kind})whole({text})" if source in REALS and kind not in REALS else f"({kind})({text})"

    def operation(self, kind, depth):
        rng = self.rng
        a, b = self.value(kind, depth), self.value(kind, depth)
        shapes = ["least({a}, {b})", "most({a}, {b})", "{test} ? {a} : {b}", "{test}"]
        if kind in REALS:
            shapes += [
                "{a} + {b}",
                "{a} - {b}",
                "{a} * {b}",
                "divide({a}, {b})",
                "-{a}",
                "fma({a}, {b}, {a})",
            ]
            shapes += ["sqrt(fabs({a}))", "floor({a})", "rint({a})"]
        else:
            shapes += ["({u}){a} + ({u}){b}", "({u}){a} - ({u}){b}", "({u}){a} * ({u}){b}", "-({u}){a}"] * 2
            shapes += ["{a} & {b}", "{a} | {b}", "{a} ^ {b}", "~{a}", "quotient({a}, {b})", "rest({a}, {b})"]
            shapes += [
                "({u}){a} << ({b} & {top})",
                "{a} >> ({b} & {top})",
                "{a} >> {n} & {m}",
                "({u}){a} << {n}",
            ]
            shapes += ["{a} / {m}", "{a} % {m}", "rotate({a}, {b})", "table[{a} & 7]"]
            shapes += ["(i64)(i32){a} * (i32){b} >> {n}"]
        shape = rng.choice(shapes)
        unsigned, top = ("u64", 63) if "64" in kind else ("u32", 31)
        test = self.condition(depth) if "{test}" in shape else ""
        text = shape.format(
            a=a, b=b, u=unsigned, top=top, n=rng.randint(1, top), m=rng.choice((3, 7, 8, 10, 255)), test=test
        )
        return f"normal({text})" if kind == "float" else f"({kind})({text})"

    def condition(self, depth):
        rng = self.rng
        if depth > 0 and rng.random() < 0.3:
            return (
                f"({self.condition(depth - 1)} {rng.choice(('&&', '||', '!='))} !{self.condition(depth - 1)})"
            )
        if rng.random() < 0.35:  # splits the warp, whatever has become of the variables
            test = f"(hash >> {rng.randrange(20, 60)} & {rng.choice((1, 3, 7))}) == 0"
            return (
                f"(__builtin_expect({test}, {rng.randrange(2)}) != 0)" if rng.random() < 0.3 else f"({test})"
            )
        kind = rng.choice(TYPES)
        relation = rng.choice(("<", "<=", ">", ">=", "<", ">", "==", "!="))
        return f"({self.value(kind, depth)} {relation} {self.value(kind, depth)})"

    def small(self, limit):
        return f"(u32)(mix(hash, {self.value('u32', 1)}) >> 40) % {limit}"

    def fresh(self, stem):
        self.serial += 1
        return f"{stem}{self.serial}"

    def observe(self, text, kind):
        return f"hash = mix(hash, {'bits_of' * (kind in REALS)}({text}));"

    def assignment(self):
        text, kind = self.place(1)
        return f"{{ {kind} t = {self.value(kind, 3)}; {text} = t; {self.observe('t', kind)} }}"

    def block(self, depth, *exits):
        before, self.exits = self.exits, [*self.exits, *exits]
        statements = [self.statement(depth - 1) for _ in range(self.rng.randint(1, 3))]
        self.exits = before
        return "{\n" + "\n".join(statements) + "\n}"

    def loop(self, depth):
        counter, limit = self.fresh("i"), self.rng.choice((self.small(5), self.small(9), "3"))
        self.counters.append(counter)
        body = self.block(depth, "break;", "continue;")
        self.counters.pop()
        shape = self.rng.choice(
            [
                "for (; {i} < n; {i}++) {body}",
                '_Pragma("unroll 1") for (; {i} < n; {i}++) {body}',
                "while ({i}++ < n && ({i} < 2 || {test})) {body}",
                "do {body} while (++{i} < n);",
                # A loop with two ways in, which no structured statement makes.
                "if {test} goto in_{i}; do {{ hash += 5; in_{i}: {body} }} while (++{i} < n);",
            ]
        )
        loop = shape.format(i=counter, body=body, test=self.condition(1))
        return f"{{ u32 {counter} = 0, n = {limit}; {loop} }}"

    def switch(self, depth):
        rng = self.rng
        labels = [f"case {n}:" for n in rng.sample(range(10), rng.randint(2, 8))] + ["default:"]
        rng.shuffle(labels)
        arms = [
            f"{label} {self.block(depth, 'break;') if rng.random() < 0.3 else f'hash = hash * 5 + {i};'}"
            + " break;" * (rng.random() < 0.7)
            for i, label in enumerate(labels)
        ]
        return f"switch ({self.small(10)}) {{\n" + "\n".join(arms) + "\n}"

    def call(self):
        rng = self.rng
        first, second = rng.choice(self.callees), rng.choice(self.callees)
        callee = rng.choice((first, first, f"({self.condition(0)} ? {first} : {second})", self.name))
        pointer = rng.choice(("outer", "mine", f"{self.condition(0)} ? outer : mine"))
        call = f"record = {callee}(hash, record, p, fuel - 1);"
        return f"if (fuel > 0) {{ u32* p = {pointer}; {call} hash ^= record.wide; }}"

    def statement(self, depth):
        rng = self.rng
        self.left -= 1
        choice = rng.randrange(12) if depth > 0 and self.left > 0 else rng.randrange(7, 12)
        if choice < 2:
            otherwise = f" else {self.block(depth)}" if choice else ""
            return f"if {self.condition(2)} {self.block(depth)}{otherwise}"
        if choice < 5:
            return self.loop(depth)
        if choice == 5:
            return self.switch(depth)
        if choice == 6:
            label = self.fresh("past")
            return f"{self.block(depth, f'goto {label};')} {label}: hash += 3;"
        if choice == 7 and self.exits:
            leave = rng.choice([*self.exits, *self.exits, "{ record.wide = hash; return record; }"])
            return f"if {self.condition(1)} {leave}"
        return self.call() if choice == 8 and self.callees else self.assignment()

    def body(self):
        while self.left > 0:
            yield self.statement(3)

    def __str__(self):
        inlining = self.rng.choice(("", "NOINLINE"))
        lines = [f"DEVICE {inlining} Record {self.name}(u64 hash, Record record, u32* outer, int fuel) {{"]
        for name, kind in self.variables.items():
            start = f"(i32)hash * ({kind})0.001" if kind in REALS else f"({kind})((i64)hash >> (hash >> 58))"
            lines.append(f"hash = mix(hash, 1); {kind} {name} = {start};")
        lines.append(f"{self.element} cells[5] = {{1, 2, 3}}; u32 mine[4] = {{9, (u32)hash}};")
        lines += self.body()
        lines += [self.observe(name, kind) for name, kind in self.variables.items()]
        lines += [self.observe("cells[hash % 5]", self.element), self.observe("mine[hash & 3]", "u32")]
        return "\n".join([*lines, "record.wide = hash; return record; }"])


class LongLoop(Function):
    """Arithmetic that repeats for so long that the CPU device compiles it. Lanes drop out on the way."""

    def place(self, depth):
        return super().place(0)

    def body(self):
        yield '_Pragma("unroll 1") for (u32 n = 300000 + hash % 100000; n; n--) {'
        yield from (self.assignment() for _ in range(self.left))
        yield f"if (hash >> 60 > 2) {self.assignment()} }}"


def program(seed, functions=4, size=14, kind=Function):
    """Source that defines `u64 run(u64 x, u32* scratch)`, where `scratch` has four words."""
    rng, names = random.Random(seed), [f"f{i}" for i in range(functions)]
    parts = [str(kind(rng, name, names[:i], size)) for i, name in enumerate(names)]
    calls = " ".join(f"record = {name}(mix(x, record.wide), record, scratch, 2);" for name in names)
    ending = "mix(mix(record.wide, bits_of(record.real)), record.tag + record.pair[0] * 3 + record.pair[1])"
    run = f"DEVICE u64 run(u64 x, u32* scratch) {{ Record record = {{}}; {calls} return {ending}; }}"
    return "\n".join([PRELUDE, *parts, run])
