"""Seeded random programs with loops, and their comparison with plain Python, bit for bit.

    python tests/loop_programs.py 0 50000      runs those seeds, and prints the ones that differ

The programs alias their arrays, change their variables' types, overflow, and fail midway. They
leave out what may round otherwise under `jit`: sums of inexact floats, and functions such as `exp`.
"""

import itertools
import linecache
import math
import os
import random
import sys
import warnings

import numpy as np

import fuseray as fr

VECTORS, MATRICES, NUMBERS = ("a", "b", "c"), ("p", "q"), ("x", "y", "z")
DTYPES = ("f8", "f8", "f8", "f4", "i8", "i4", "u1", "c16", "?")
_numbers = itertools.count()


def define(text, name="f", **names):
    """Run source text so that its functions have source, and return one of them."""
    filename = f"<program {next(_numbers)}>"
    linecache.cache[filename] = len(text), None, text.splitlines(keepends=True), filename
    namespace = {"np": np, "math": math, "combinations": itertools.combinations, **names}
    exec(compile(text, filename, "exec"), namespace)
    return namespace[name]


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.counters, self.in_helper = [], False
        self.recklessness = self.random.choice((0, 0, 0.02, 0.1))

    def pick(self, *options):
        """Choose among texts, and functions that make one. The last is apt to fail."""
        chosen = self.random.choice(options)
        return chosen() if callable(chosen) else chosen

    def dares(self):
        return self.random.random() < self.recklessness

    def index(self):
        i = self.pick(*self.counters, "1")
        if self.dares():
            return self.pick(f"{i} + 9", f"2 * {i}", "x", f"-{i} - 4", "n")
        return self.pick(
            i, i, f"{i} - 1", f"-{i}", "0", "-1", f"({i} * 3) % n", f"k[{i}]", f"n - 1 - {i}"
        )

    def span(self, kind):
        """Slices of one kind have one length."""
        i = self.counters[-1] if self.counters else "2"
        if self.dares():
            return self.pick(f"{i}:{i} + 3", f"-{i}:", "1:")
        return self.pick(
            *(
                (":", "::-1", ":n"),
                ("1:", ":-1", "-2::-1"),
                ("2:", "1:-1", ":-2"),
                (f":{i}", f"n - {i}:", f"1:{i} + 1"),
                ("::2", "::-2"),
            )[kind]
        )

    def number(self, depth=0):
        if depth > 2 or self.random.random() < 0.3:
            return self.pick(
                *NUMBERS, *self.counters, "2", "3", "0.5", "-1.25", "G", "o.t",
                lambda: f"{self.pick(*VECTORS)}[{self.index()}]",
                lambda: f"{self.pick(*VECTORS)}[{self.index()}]",
                lambda: f"{self.pick(*MATRICES)}[{self.index()}, {self.index()}]",
            )  # fmt: skip

        def inner():
            return self.number(depth + 1)

        if self.dares():
            operator = self.pick("/", "//", "%", "<<", "&", "* 10**17 *")
            return self.pick(
                f"({inner()} {operator} {inner()})", f"int({inner()})", f"math.sqrt({inner()})"
            )
        return self.pick(
            *[lambda: f"({inner()} {self.pick(*'++-*')} {inner()})"] * 6,
            lambda: f"({inner()} {self.pick('/', '//', '%')} {self.pick('3', '-2', '2.5')})",
            lambda: f"{self.pick('min', 'max')}({inner()}, {inner()})",
            lambda: f"({inner()} if {self.condition(depth + 1)} else {inner()})",
            lambda: f"{self.pick('abs', '-', 'float', 'np.abs', 'np.float32')}({inner()})",
            lambda: f"({self.index()} {self.pick(*'&|^', '>>')} 5)",
            lambda: f"({self.vector(0, 2)} > 1).{self.pick('sum', 'any', 'argmax')}()",
            lambda: f"(k[{self.span(3)}] @ k[{self.span(3)}])",
            lambda: f"{self.pick(*VECTORS)}.{self.pick('argmin', 'argmax')}()",
            lambda: self.pick("np.random.rand()", "np.random.randint(n)", "np.random.normal()"),
            lambda: f"w[{self.index()}]",
            lambda: self.pick("o.s.pop()", "o.s[-1]", "len(o.s)", f"o.s[{self.index()}]"),
            lambda: f"o.d.get({self.index()}, {inner()})",
            lambda: f"o.others[{self.index()}].t",
            lambda: self.pick(f"half({inner()})", f"o({inner()})", f"sorted(w)[{self.index()}]"),
            lambda: self.pick("max(", "min(", "any(") + self.clauses(inner()),
            lambda: inner() if self.in_helper else f"pure({inner()}, {inner()})",
        )

    def clauses(self, item):
        items = self.pick("range(n)", "range(2)", "w", "b[1:]", f"range({self.index()}, n + 1)")
        test = self.pick("", "", f" if {self.condition(2)}", " if e != 1")
        return f"{item} + e for e in {items}{test})"

    def condition(self, depth=1):
        def simple():
            return (
                f"{self.number(depth + 1)} {self.pick('<', '>', '==', '!=', '>=')} {self.number(2)}"
            )

        return self.pick(
            simple, simple, lambda: f"{simple()} {self.pick('and', 'or')} not {simple()}"
        )

    def place(self, kind):
        return self.pick(
            lambda: f"{self.pick(*VECTORS)}[{self.span(kind)}]",
            lambda: f"{self.pick(*VECTORS)}[{self.span(kind)}]",
            lambda: f"{self.pick(*MATRICES)}[{self.index()}, {self.span(kind)}]",
            lambda: f"{self.pick(*MATRICES)}[{self.span(kind)}, {self.index()}]",
        )

    def vector(self, kind, depth=0):
        if depth > 2 or self.random.random() < 0.3:
            return self.pick(*VECTORS) if kind == 0 and depth % 2 else self.place(kind)

        def inner():
            return self.vector(kind, depth + 1)

        return self.pick(
            *[lambda: f"({inner()} {self.pick(*'++-*')} {inner()})"] * 3,
            *[lambda: f"({inner()} {self.pick(*'+-*')} {self.number(2)})"] * 2,
            lambda: f"(abs({inner()}) / abs({self.number(2)}))",  # Complex quotients may differ.
            lambda: f"np.where({inner()} > 2, {inner()}, {self.number(3)})",
            lambda: f"np.roll({inner()}, {self.index()})",
            lambda: f"{inner()}.copy()",
            lambda: f"({self.vector(0, depth + 1)})[{self.span(kind)}]",
            lambda: f"{self.pick(*VECTORS)}[k[{self.span(kind)}]]",
            lambda: f"({self.matrix(kind, 0, 2)} > 1).sum(axis=1)",
            lambda: self.pick("np.sort({} > 1)", "np.vectorize(pure)({}, 2.5)").format(inner()),
        )

    def matrix(self, down, across, depth=0):
        if depth > 1 or self.random.random() < 0.3:
            return self.pick(*MATRICES, "p.T") + f"[{self.span(down)}, {self.span(across)}]"
        return self.pick(
            lambda: f"({self.matrix(down, across, 1)} - {self.matrix(down, across, 2)})",
            lambda: f"({self.matrix(down, across, 2)} + {self.vector(across, 2)})",
            lambda: f"({self.vector(down, 2)}[:, None] * {self.matrix(down, across, 2)})",
            lambda: f"np.roll({self.matrix(down, across, 2)}, 1, axis={self.pick('0', '1')})",
        )

    def simple_statement(self):
        kind, other = self.random.randrange(5), self.random.randrange(5)
        v, u, x = self.pick(*VECTORS), self.pick(*VECTORS), self.pick(*NUMBERS)
        equals, p = self.pick("=", "=", "+=", "-=", "*="), self.pick(*MATRICES)
        return self.pick(
            *[lambda: f"{x} {equals} {self.number()}"] * 2,
            *[lambda: f"{v}[{self.index()}] {equals} {self.number()}"] * 2,
            *[lambda: f"{self.place(kind)} {equals} {self.vector(kind)}"] * 3,
            lambda: f"{p}[{self.index()}, {self.index()}] {equals} {self.number()}",
            lambda: (
                f"{p}[{self.span(kind)}, {self.span(other)}] {equals} {self.matrix(kind, other)}"
            ),
            *[lambda: f"{v} {equals} {self.vector(0)}"] * 2,
            lambda: f"{p} = {self.matrix(0, 0)}",
            lambda: f"{v}, {u} = {u}, {v}",
            lambda: "{0}[{1}], {0}[{2}] = {0}[{2}], {0}[{1}]".format(v, self.index(), self.index()),
            lambda: f"{v}[{u} > 2] {equals} " + self.pick(self.number, f"c[{u} > 2] * 2"),
            lambda: f"{v}[k[:2]] = {self.number()}",
            lambda: f"log.append({self.pick(self.number, v, f'{v} * 2')})",
            lambda: f"log.append({self.pick(f'{v}[{u} > 3]', f'({x}, {v}[1:])')})",
            lambda: f"x = x * 3**20 + 1 if {self.condition()} else x // 2",
            lambda: f"x = n\nif {self.condition()}: x *= 2**60; x -= n",
            lambda: self.pick("o.s.append({})", "o.s += [{}, x]").format(self.number()),
            lambda: f"o.d[{self.index()}] = {self.number()}",
            lambda: f"o.others[{self.index()}].t {equals} {self.number()}",
            lambda: f"log.append(list({self.clauses(self.number(2))})",
            lambda: self.pick("w = w[:]", f"w = [{x}] * n", "w, o.s = o.s, w", "log.append(w)"),
            lambda: f"note({self.pick(x, v)})",
            lambda: f"note({x})\nnote({v}[{self.index()}])\nnote({u} * 2)",
            lambda: f"{self.pick('G', 'o.t', f'w[{self.index()}]')} {equals} {self.number()}",
            lambda: f"np.add({v}, {self.vector(0)}, out={u})",
            lambda: (
                "pass"
                if self.in_helper
                else f"{x} = writes({v}, {u}, c, p, q, x, y, z, n, k, w, o, log)"
            ),
        )

    def block(self, depth, is_in_loop):
        lines = []
        for _ in range(self.random.randint(1, 3)):
            roll = self.random.random()
            if depth < 2 and roll < (0.25 if is_in_loop else 0.6):
                lines += self.loop(depth)
            elif depth < 3 and roll < 0.4:
                lines += [f"if {self.condition()}:", *self.indented(depth, is_in_loop)]
                if is_in_loop and roll < 0.3:
                    lines.append("    " + self.pick("break", "continue", "return x"))
                if self.random.random() < 0.4:
                    lines += ["else:", *self.indented(depth, is_in_loop)]
            elif depth < 3 and roll > 0.94:
                lines += self.handled(depth, is_in_loop)
            else:
                lines += self.simple_statement().split("\n")
        return lines

    def handled(self, depth, is_in_loop):
        body = self.indented(depth, is_in_loop)
        if self.random.random() < 0.2:
            return ["with np.errstate(all='ignore'):", *body]
        caught = self.pick("", " IndexError", " (ArithmeticError, ValueError)", " Exception")
        handler = self.pick("x = 0.5", "log.append(y)", "raise", *["continue"] * is_in_loop)
        ending = ["else:", *self.indented(depth + 1, is_in_loop)] * (self.random.random() < 0.3)
        return ["try:", *body, f"except{caught}:", f"    {handler}", *ending]

    def indented(self, depth, is_in_loop):
        return ["    " + line for line in self.block(depth + 1, is_in_loop)]

    def nearly_independent(self, i):
        """Return a loop's body whose turns may or may not meet."""

        def at():
            return self.pick(*[i] * 6, f"{i} - 1", f"n - 1 - {i}", "0", f"k[{i}]", self.index)

        def element(across):
            return self.pick(
                f"{self.pick(*VECTORS)}[{at()}]",
                f"{self.pick(*MATRICES)}[{at()}, {across}]",
                f"{self.pick(*MATRICES)}[{across}, {at()}]",
            )

        across, equals = self.pick("1", "u", ":", f":{i}"), self.pick("=", "+=")
        first = self.pick(element(across), "t", "x", f"1 // ({i} - 3)")
        lines = [f"{element(across)} {equals} {first} - {element(across)}"]
        if across == "u":
            lines = [f"for u in range({self.pick('n', i)}):", "    " + lines[0]]
        lines.insert(0, f"{self.pick('t', 't', 'x')} = t = {element('2')} * 2")
        return ["    " + line for line in lines]

    def nearly_a_stencil(self):
        """Return a loop's body that may or may not be a pipeline."""

        def statement():
            down, across = self.pick((1, 1), (1, 0), (2, 1), (2, 2), (0, 0), (0, 4))
            equals, p = self.pick("=", "+="), self.pick(*MATRICES)
            target = f"{p}[{self.span(down)}, {self.span(across)}]"
            terms = [
                f"{self.pick(*MATRICES)}[{self.span(down)}, {self.span(across)}]" for _ in "ab"
            ]
            edge = f"{p}[{self.pick('0', '-1', ':, 0')}] = {self.pick('p[1]', 'q[-2]', 'x', 'a')}"
            return self.pick(*[f"{target} {equals} {' - '.join(terms)}"] * 3, edge)

        return ["    " + statement() for _ in range(self.random.randint(1, 3))]

    def loop(self, depth):
        i, outer = "ij"[depth], self.pick(*self.counters, "3")
        head = self.pick(
            f"for {i} in range(n):",
            f"for {i} in range(1, n - 1):",
            f"for {i} in range({outer}):",
            f"for {i} in range(n - 1, {outer}, -2):",
            f"for {i}, y in enumerate({self.pick(*VECTORS, 'w')}):",
            f"for {i}, z in zip(k, b[1:]):",
            self.pick(f"for {i} in (0, 2):", f"for _, {i} in combinations(range({outer}), 2):"),
            f"{i} = 0\nwhile {i} < n - 1:\n    {i} += 1",
        )
        self.counters.append(i)
        is_plain = self.random.random() < 0.25
        body = self.nearly_independent(i) if is_plain else self.indented(depth, is_in_loop=True)
        body = self.nearly_a_stencil() if self.random.random() < 0.1 else body
        self.counters.pop()
        ending = ["else:", f"    x = {self.number()}"] if self.random.random() < 0.1 else []
        return [*head.split("\n"), *body, *ending]

    def program(self):
        head = "(a, b, c, p, q, x, y, z, n, k, w, o, log):\n    global G"
        main = self.indented(-1, False)
        self.in_helper = True
        ending = self.pick("x, y, z, a, b, p", "a is b, c, x", "y", "q")
        return "\n".join([
            "def note(value):\n    NOTES.append(str(value))",
            "half = lambda u: u / 2 if u else np.random.rand()",
            "def pure(u, v):\n    if u > v:\n        return u - v",
            f"    return {self.pick('v', '1', 'u * v')}",
            "def writes" + head, *self.indented(0, False), "    return y",
            "def f" + head, *main, f"    return {ending}", "",
        ])  # fmt: skip


class Holder:
    def __init__(self, t, n=0):
        self.t, self.s, self.d = t, [0.5, 1] * n, {}
        self.others = [self, *map(Holder, range(n))] if n else []

    def __call__(self, u):
        return self.t - u


def arguments(seed, n):
    """Return new arguments, of which some may be the same array or parts of one."""
    choose, numbers = random.Random(seed).choice, np.random.default_rng(seed)
    dtypes = choose((DTYPES, ("f8",), ("f8",), ("f8", "f4"), ("i8", "i4")))

    def array(*shape):
        return (numbers.integers(0, 24, shape) / choose((1, 4))).astype(choose(dtypes))

    p, wide = array(n, n), array(2 * n)
    q = choose((array(n, n), array(n, n), array(n, n).T, p, p.T, array(n, 2 * n)[:, ::2]))
    a = choose((array(n), wide[:n]))
    b, c = (
        choose((array(n), array(n), array(n), a, wide[1 : n + 1], wide[::-2], p[1])) for _ in "bc"
    )
    x, y, z = (
        choose((0, 1, 0.5, -3, 2.0, np.float64(1.5), np.float32(2), np.int32(7))) for _ in "xyz"
    )
    w = [choose((1.5, 2.0, -0.5)) for _ in range(n)]
    return (
        a,
        b,
        c,
        p,
        q,
        x,
        y,
        z,
        n,
        numbers.integers(0, n - 1, n),
        w,
        Holder(choose((0, 0.5)), n),
        [],
    )


def outcome(function, args):
    """Return all that a call gives or changes."""
    np.random.seed(0)
    namespace = function.__globals__
    namespace.update(G=1, NOTES=[])
    with warnings.catch_warnings(action="ignore"):
        try:
            result = function(*args)
        except Exception as error:
            frames, entry = [], error.__traceback__.tb_next
            while entry:
                frames.append((entry.tb_frame.f_code.co_name, entry.tb_lineno))
                entry = entry.tb_next
            result = type(error), str(error), frames
    return result, args, namespace["G"], namespace["NOTES"], np.random.rand()


def difference(a, b, where="outcome"):
    """Say where two values differ in type, bits or layout, or return None."""
    if type(a) is not type(b):
        return f"{where} is {type(a).__name__}, not {type(b).__name__}: {a!r} for {b!r}"
    if isinstance(a, Holder):
        return difference(*((e.t, e.s, e.d, e.others[1:]) for e in (a, b)), where + ".fields")
    if isinstance(a, tuple | list) and len(a) == len(b):
        inner = (
            difference(*pair, f"{where}[{at}]") for at, pair in enumerate(zip(a, b, strict=True))
        )
        return next(filter(None, inner), None)
    if isinstance(a, np.ndarray):
        layouts = [(e.dtype, e.shape, e.flags.c_contiguous, e.flags.f_contiguous) for e in (a, b)]
        if layouts[0] != layouts[1]:
            return f"{where} has {layouts[0]}, not {layouts[1]}"
        a, b = a.tolist(), b.tolist()
    return None if repr(a) == repr(b) else f"{where} is {a!r}, not {b!r}"[:600]


def check(seed):
    """Return what differs for a seed, if anything. The second size takes general code."""
    text = Writer(seed).program()
    plain, compiled = define(text), fr.jit(define(text))
    for n in random.Random(seed).sample((4, 5, 9, 16, 19), 1 + seed % 2):
        got, expected = (outcome(each, arguments(seed, n)) for each in (compiled, plain))
        if found := difference(got, expected):
            return f"seed {seed}, n = {n}: {found}\n{text}"
    return None


if __name__ == "__main__":
    os.environ.update(FUSERAY_JIT="always", FUSERAY_VERIFY="1")
    sys.set_int_max_str_digits(0)  # Results are compared by their text.
    failures = 0
    with fr.trace() as counts:
        for each in range(int(sys.argv[1]), int(sys.argv[2])):
            os.environ["FUSERAY_FAIL_GUARD"] = str(each // 3 % 12) if each % 3 == 0 else ""
            if found := check(each):
                failures += 1
                print(found, flush=True)
    print(f"{failures} differ; regions were entered {counts.regions} times")
    sys.exit(bool(failures))
