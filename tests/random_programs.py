"""Random programs of views, writes, reductions and exports, and a way to compare them with NumPy.

A program is a list of Python statements, so a failing one can be read and pasted into a test. Each
statement is run with NumPy as it is drawn, which gives the shapes and values to draw the next for.
"""

import itertools
import math
from contextlib import ExitStack

import numpy as np
from hypothesis import strategies as st
from support import sample

import fuseray as fr

LENGTHS = [6, 33, 2, 1, 3, 8, 17, 32, 64, 130, 0]
DTYPES = ["i8", "f4", "i4", "f8", "u1", "i2", "?", "f2", "u8", "c8"]
MOST_ELEMENTS, MOST_ARRAYS = 40_000, 7


class Interpreter:
    """Runs statements on `v0`, `v1` and so on, and on the exported `e0`, `e1` and so on."""

    def __init__(self, xp):
        self.xp, self.names = xp, {}
        self.tools = {"xp": xp, "np": np, "sample": sample}
        self.tools |= {name: getattr(self, name) for name in ("own", "export", "start", "switch")}

    def run(self, statement):
        with np.errstate(all="ignore"):
            exec(statement, self.tools, self.names)


class WithNumPy(Interpreter):
    def __init__(self):
        super().__init__(np)

    def own(self, x):
        """NumPy's result for an overlapping write is only promised for a copy."""
        return x.copy()

    def export(self, x):
        return x[...]

    def start(self, *arrays):
        pass

    switch = start

    def run(self, statement):
        before = set(self.names)
        super().run(statement)
        # fuseray's results are in row-major order, which decides whether a reshape is a view.
        for name in set(self.names) - before:
            if not statement.endswith("# view"):
                self.names[name] = np.array(self.names[name], order="C")


class Foreign:
    """Hides that an array is fuseray's, so that it goes through DLPack."""

    def __init__(self, x):
        self.__dlpack__, self.__dlpack_device__ = x.__dlpack__, x.__dlpack_device__


class WithFuseray(Interpreter):
    def __init__(self):
        super().__init__(fr)
        self.in_stream, self.streams = ExitStack(), {}

    def own(self, x):
        return x

    def export(self, x):
        if x.device == "cpu":
            return np.from_dlpack(x)
        return fr.from_dlpack(Foreign(x) if x.device.language == "cuda" else x)

    start = staticmethod(fr.eval)

    def switch(self, number):
        self.in_stream.close()
        if number:
            self.in_stream.enter_context(self.streams.setdefault(number, fr.Stream()))


def check(program):
    """Run a program both ways. Compare the arrays that it reads, and at its end all that live."""
    theirs, mine = WithNumPy(), WithFuseray()

    def compare(name):
        got, want = np.asarray(mine.names[name]), theirs.names[name]
        np.testing.assert_array_equal(got, want, err_msg=name, strict=True)

    with mine.in_stream:
        for statement in program:
            if statement.startswith("# read"):
                compare(statement.split()[-1])
            else:
                theirs.run(statement)
                mine.run(statement)
        for name in theirs.names:
            compare(name)


class Writer:
    """Draws statements. Only exact operations are used, so that every bit has to agree."""

    def __init__(self, draw):
        self.draw, self.numpy, self.numbers = draw, WithNumPy(), itertools.count()
        self.program = []

    def pick(self, *options):
        return options[self.draw(st.integers(0, len(options) - 1))]

    def number(self):
        return self.pick(1, 2, 3, 7, 40)

    def array(self, suits=lambda x: True, kind="v"):
        """Return a name and its value. The latest arrays come first, which builds long chains."""
        live = [(name, x) for name, x in self.numpy.names.items() if name[0] == kind and suits(x)]
        if not live:
            raise LookupError
        return self.pick(*live[::-1])

    def axis(self, x):
        return self.pick(*range(x.ndim))

    def key(self, shape):
        def item(n):
            slices = [":", "1:", ":-1", "::-1", f"{n // 3}::2", f":{n // 2}", "-2::-3", "2:-1"]
            return self.pick(*slices, *([str(n // 2), "-1"] if n else []))

        return "[" + ", ".join([*map(item, shape), "..."]) + "]"

    def shaped(self, shape):
        """Return an expression that broadcasts to a shape: mostly a view of a live array."""
        try:
            name, x = self.array(
                lambda x: x.ndim == len(shape) and all(np.greater_equal(x.shape, shape))
            )
        except LookupError:
            return f"xp.arange({shape[-1]})" if shape else "xp.asarray(5)"

        def window(whole, n):
            first = self.pick(0, whole - n, (whole - n) // 2)
            return self.pick(*[f"{first}:{first + n}"] * 4, f"{first}:{first + min(n, 1)}")

        key = "[" + ", ".join([*map(window, x.shape, shape), "..."]) + "]"
        turn = f"xp.flip({name}{key}, {self.axis(x)})" if shape else name
        return self.pick(name + key, name + key, turn)

    def indices(self, length):
        if not length:
            raise LookupError
        count, step = self.pick(3, 1, 40), self.number()
        listed = [(k * step) % (2 * length) - length for k in range(min(count, 4))]
        return self.pick(str(listed), f"xp.arange({count}) * {step} % {length}")

    def value(self, expression):
        with np.errstate(all="ignore"):
            return eval(expression, self.numpy.tools, self.numpy.names)

    def cast(self, expression, dtype):
        """Floats that an integer type cannot hold have no defined conversion."""
        x = self.value(expression)
        if x.dtype.kind == "c" and np.dtype(dtype).kind != "c":
            return self.cast(f"({expression}).{self.pick('real', 'imag')}", dtype)
        if x.dtype.kind == "f" and np.dtype(dtype).kind in "iu" and not (abs(x - 60) < 60).all():
            return f"({expression} > 1)"
        return expression

    def bind(self, expression, kind="v", view=False):
        result = self.value(expression)
        if np.size(result) > MOST_ELEMENTS or not np.ndim(result):
            raise LookupError
        return f"{kind}{next(self.numbers)} = {expression}" + "  # view" * view

    # Each method below returns a statement.

    def create(self):
        shape = tuple(self.pick(*LENGTHS) for _ in range(self.pick(2, 1, 3)))
        shape = shape if math.prod(shape) <= MOST_ELEMENTS else shape[:2]
        dtype = self.pick(*DTYPES)
        stored = f"xp.array(sample({shape}, {dtype!r}, {self.number()}))"
        counted = f"xp.arange({math.prod(shape)}).reshape({shape})"
        # A constant hides a wrong index, so no program starts from one.
        constant = [f"xp.full({shape}, 3, {dtype!r})"] if self.program else []
        return self.bind(self.pick(stored, stored, counted, *constant))

    def view(self):
        name, x = self.array()
        order = tuple(self.draw(st.permutations(range(x.ndim))))
        rows = self.pick(*(d for d in range(1, 40) if x.size % d == 0))
        ways = [self.key(x.shape)] * 3 + [f".transpose({order})"]
        ways += [f".reshape({rows}, {x.size // rows})"] * (x.size > 0)
        ways += ["[None]"] * (x.ndim < 4) + [".diagonal()"] * (x.ndim > 1)
        ways += [".imag", ".real"] * (x.dtype.kind == "c")
        ways += [f".view('u{x.itemsize}')"] * (x.dtype.kind == "i")
        expression = self.pick(*(name + way for way in ways))
        result = self.value(expression)
        return self.bind(expression, view=not result.size or np.may_share_memory(result, x))

    def combine(self):
        name, x = self.array()
        other, n = self.shaped(x.shape), self.number()
        kinds = x.dtype.kind + self.value(other).dtype.kind
        ways = [f"{name} + {other}", f"xp.where({other} != {n}, {name}, {other})"]
        ways += [f"{name}.copy()", f"xp.broadcast_to({name}, (2, *{name}.shape)) + {other}"]
        if "c" not in kinds:
            ways += [f"{name} * {n} - {other}", f"{name} * {other}", f"{name} < {other}"]
            ways += [f"xp.maximum({name}, {other})", f"{name} / {n}"]
        if set(kinds) <= {"i", "b"}:
            ways += [f"{name} // {n} ^ {other}", f"{other} % {n} - {name}"]
        return self.bind(self.pick(*ways))

    def convert(self):
        dtype = self.pick(*DTYPES)
        return self.bind(f"{self.cast(self.array()[0], dtype)}.astype({dtype!r})")

    def move(self):
        name, x = self.array(np.size)
        axis, n = self.axis(x), self.number()
        widths = [(n, 1) if each == axis else (0, 0) for each in range(x.ndim)]
        mode = self.pick("constant", "edge", "wrap", "reflect", "symmetric")
        return self.bind(
            self.pick(
                f"xp.roll({name}, {n}, {axis})",
                f"xp.pad({name}, {widths}, {mode!r})",
                f"xp.concatenate([{name}, xp.flip({name}, {axis})], {axis})",
            )
        )

    def reduce(self):
        name, x = self.array(lambda x: x.size and x.dtype.kind != "c")
        axis, whole = self.axis(x), self.cast(name, "i8")
        return self.bind(
            self.pick(
                f"{whole}.astype('i8').sum({axis}, keepdims={x.ndim < 3})",
                f"({name} == {name}.max({axis}, keepdims=True)) + {name}",
                f"{name}.argmin({axis}, keepdims=True)",
                f"{name} + ({name} > 0).sum()",
                f"{name}.min({axis})",
            )
        )

    def gather(self):
        name, x = self.array()
        axis = self.axis(x)
        indices = self.indices(x.shape[axis])
        ways = [f"{name}[{':, ' * axis}{indices}]", f"xp.take({name}, {indices}, {axis})"]
        return self.bind(self.pick(*ways, *ways, f"{name}[{name} != {self.number()}]"))

    def target(self):
        name, x = self.array(lambda x: x.flags.writeable)
        target = name + self.pick(self.key(x.shape), self.key(x.shape), "[...]")
        return target, self.value(target)

    def assign(self):
        target, x = self.target()
        source = self.pick(*[self.shaped(x.shape)] * 3, f"xp.asarray({self.number()})")
        source = self.cast(self.pick(source, f"({source} + {source})"), x.dtype)
        return f"{target} = own({source})"

    def update(self):
        target, x = self.target()
        source = f"{self.cast(self.shaped(x.shape), x.dtype)}.astype({x.dtype.str!r}, copy=False)"
        operators = {"b": ["^", "|"], "c": ["+", "-"]}.get(x.dtype.kind, ["+", "-", "*"])
        return f"{target} {self.pick(*operators)}= own({source})"

    def scatter(self):
        name, x = self.array(lambda x: x.flags.writeable and x.dtype.kind in "iuf")
        indices = self.indices(len(x))
        return self.pick(
            f"{name}[{name} > {self.number()}] = {self.number()}",
            f"{name}[{indices}] = own({name}[{indices}][::-1])",
            f"{name}[{name} > 2] *= 2",
        )

    def share(self):
        name, _ = self.array(lambda x: x.flags.writeable and x.size and min(x.strides) > 0)
        return self.bind(f"export({name})", "e", view=True)

    def write_from_outside(self):
        name, x = self.array(kind="e")
        return f"{name}{self.key(x.shape)} = {self.number()}"

    def delete(self):
        names = list(self.numpy.names)
        if len(names) < 3:
            raise LookupError
        return f"del {self.pick(*names)}"

    def evaluate(self):
        (first, _), (second, _) = self.array(), self.array()
        return self.pick(f"start({first})", f"start({first}, {second})", f"# read {first}")

    def change_stream(self):
        return f"switch({self.pick(1, 2, 0)})"

    def write(self, kind):
        try:
            statement = kind()
        except LookupError:
            return
        self.numpy.run(statement)
        self.program.append(statement)


@st.composite
def programs(draw):
    w = Writer(draw)
    kinds = [w.combine, w.view, w.assign, w.update] * 3
    kinds += [w.reduce, w.move, w.gather, w.convert, w.scatter, w.create, w.evaluate, w.delete]
    kinds += [w.share, w.write_from_outside, w.change_stream]
    w.write(w.create)
    for _ in range(draw(st.integers(8, 20))):
        w.write(w.delete if len(w.numpy.names) > MOST_ARRAYS else w.pick(*kinds))
    return w.program
