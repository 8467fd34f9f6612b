"""Draw statements, and whole programs. Every bit of every array has to agree with NumPy's."""

import itertools
import math

import numpy as np

from .expressions import Expressions
from .interpreters import THREADS

LENGTHS = [6, 33, 2, 1, 3, 8, 17, 32, 64, 130, 6, 33, 3, 17, 0]
AT_THRESHOLDS = [
    *[(16383,), (16384,), (16386,), (127, 129), (128, 128), (130, 130), (8192, 2), (26, 26, 26)],
    *[(32767,), (32770,), (181, 181), (183, 183), (3, 10923), (10923, 3), (32, 32, 32)],
    *[(131071,), (256, 256), (362, 363), (210, 210, 3)],
]
"""Around the sizes from which work is compiled, gets other kernels, and is shared among threads."""
DTYPES = ["i8", "f4", "i4", "f8", "u1", "i2", "?", "f2", "u8", "c8", "f8", "i8"]
MOST_ARRAYS = 7


def is_real(x):
    return x.dtype.kind != "c"


class Statements(Expressions):
    """Each public method returns a statement."""

    def __init__(self, seed, is_large):
        super().__init__(seed)
        self.is_large, self.numbers = is_large, itertools.count()

    def _bind(self, expression, kind="v"):
        result = self.value(expression)
        if np.size(result) > (300_000 if self.is_large else 40_000) or not np.ndim(result):
            raise LookupError
        return f"{kind}{next(self.numbers)} = {expression}"

    def _bind_in_row_order(self, expression):
        """For a result whose layout NumPy leaves open. That decides whether a reshape is a view."""
        if not np.ndim(self.value(expression)):
            raise LookupError
        return self._bind(f"xp.ascontiguousarray({expression})")

    def _shape(self):
        if self.is_large and self.random.random() < 0.8:
            return self.pick(*AT_THRESHOLDS)
        shape = tuple(self.pick(*LENGTHS) for _ in range(self.pick(2, 1, 3)))
        return shape if math.prod(shape) <= 40_000 else shape[:2]

    # New arrays

    def create(self):
        shape, dtype, order = self._shape(), self.pick(*DTYPES), self.pick(*"CCCF")
        stored = f"xp.array(sample({shape}, {dtype!r}, {self.number()}), order={order!r})"
        counted = f"xp.arange({math.prod(shape)}).reshape({shape})"
        # A constant hides a wrong index, so no program starts from one.
        constant = [f"xp.full({shape}, 3, {dtype!r}, {order!r})"] if self.numpy.arrays() else []
        return self._bind(self.pick(stored, stored, counted, *constant))

    def view(self):
        name, x = self.array()
        order = tuple(self.random.sample(range(x.ndim), x.ndim))
        rows = self.pick(*(d for d in range(1, 40) if x.size % d == 0))
        ways = [self.key(x.shape)] * 4 + [f".transpose({order})", ".T"]
        ways += [f".reshape({rows}, {x.size // rows})", ".ravel()", ".ravel('F')"] * (x.size > 0)
        ways += ["[None]"] * (x.ndim < 4) + [".diagonal()"] * (x.ndim > 1)
        ways += [".imag", ".real"] * (x.dtype.kind == "c")
        ways += [f".view('u{x.itemsize}')"] * (x.dtype.kind == "i")
        ways += [".view('u1')"] * (x.dtype.kind in "iu" and x.flags.c_contiguous)
        ways += [".view('f4')"] * (x.dtype == "c8" and x.flags.c_contiguous)
        return self._bind(name + self.pick(*ways))

    def combine(self):
        name, x = self.array()
        other, n = self.shaped(x.shape), self.number()
        kinds = x.dtype.kind + self.value(other).dtype.kind
        ways = [f"{name} + {other}", f"xp.where({other} != {n}, {name}, {other})"]
        ways += [f"{name}.copy()", f"xp.broadcast_to({name}, (2, *{name}.shape)) + {other}"]
        ways += [f"{other} + {name}", f"np.add({name}, {other})"]
        if "c" not in kinds:
            ways += [f"{name} * {n} - {other}", f"{name} * {other}", f"{name} < {other}"]
            ways += [f"xp.maximum({name}, {other})", f"{name} / {n}", f"abs({name})"]
            ways += [f"xp.clip({name}, 1, {n + 1})"]
        if set(kinds) <= {"i", "b"}:
            ways += [f"{name} // {n} ^ {other}", f"{other} % {n} - {name}"]
        return self._bind(self.pick(*ways))

    def transcend(self):
        name, _ = self.array(lambda x: x.dtype.kind in "fc")
        return self._bind(f"rounded({self.pick('exp', 'sin', 'tanh', 'square')!r}, {name})")

    def convert(self):
        dtype = self.pick(*DTYPES)
        return self._bind(f"{self.cast(self.array()[0], dtype)}.astype({dtype!r})")

    def move(self):
        name, x = self.array(np.size)
        axis, n = self.axis(x), self.number()
        widths = [(n, 1) if each == axis else (0, 0) for each in range(x.ndim)]
        mode = self.pick("constant", "edge", "wrap", "reflect", "symmetric")
        ways = [f"xp.roll({name}, {n}, {axis})", f"xp.pad({name}, {widths}, {mode!r})"]
        ways += [f"xp.concatenate([{name}, xp.flip({name}, {axis})], {axis})"]
        ways += [f"xp.repeat({name}, 2, {axis})", f"xp.tile({name}, 2)"]
        ways += [f"xp.stack([{name}, {name} + {name}], {self.pick(axis, -1)})"] * (x.ndim < 4)
        ways += [f"xp.diff({name}, axis={axis})"] + [f"xp.tril({name}, 1)"] * (x.ndim > 1)
        return self._bind_in_row_order(self.pick(*ways))

    def reduce(self):
        name, x = self.array(lambda x: x.size and is_real(x))
        axis, whole = self.axis(x), f"{self.cast(name, 'i8')}.astype('i8')"
        ways = [f"{whole}.sum({axis}, keepdims={x.ndim < 3})", f"{name}.min({axis})"]
        ways += [f"({name} == {name}.max({axis}, keepdims=True)) + {name}"]
        ways += [f"{name}.argmin({axis}, keepdims=True)", f"{name} + ({name} > 0).sum()"]
        ways += [f"{whole}.cumsum({axis})", f"xp.sort({name}, {axis})"]
        ways += [f"xp.argsort({name}, {axis}, stable=True)", f"({name} > 1).any({axis})"]
        ways += [f"{whole} @ xp.arange({3 * x.shape[-1]}).reshape(-1, 3)"]
        return self._bind_in_row_order(self.pick(*ways))

    def gather(self):
        name, x = self.array()
        axis = self.axis(x)
        indices = self.indices(x.shape[axis])
        if np.size(self.value(indices)) * x.size > 300_000 * x.shape[axis]:
            raise LookupError
        ways = [f"{name}[{':, ' * axis}{indices}]", f"xp.take({name}, {indices}, {axis})"]
        ways += [f"{name}[{name} != {self.number()}]", f"{name}[{self.mask(x.shape[:1])}]"]
        return self._bind_in_row_order(self.pick(*ways))

    def resize(self):
        """The same work comes with other sizes, for which its plan is used again."""
        name, x = self.array(lambda x: 0 < x.size < 70_000 and x.dtype.kind == "i")

        def part():
            lengths = [min(n, self.pick(n, n - 1, n // 2, 1, 2, 3, 16, 17) or 1) for n in x.shape]
            return f"{name}[{', '.join(self.pick(f':{n}', f'-{n}:') for n in lengths)}]"

        parts = ", ".join(part() for _ in range(6))
        return self._bind(f"xp.concatenate([start(t).ravel() for t in [{parts}] {self.chain()}])")

    def map_items(self):
        name, _ = self.array(lambda x: x.ndim > 1 and 0 < x.size < 70_000 and x.dtype.kind == "i")
        return self._bind_in_row_order(
            f"mapped(lambda t: [t for t in [t] {self.chain()}][0], {name})"
        )

    # Writes

    def assign(self):
        target, x = self.target("vvvn")
        source = self.pick(*[self.shaped(x.shape)] * 3, f"xp.asarray({self.number()})")
        source = self.cast(self.pick(source, f"({source} + {source})"), x.dtype)
        if x.ndim == 1 and self.value(source).strides != x.strides:
            # NumPy overlooks such an overlap, and small arrays are left to it.
            source += ".copy()"
        return f"{target if target[-1] == ']' else target + '[...]'} = own({source})"

    def assign_element(self):
        name, x = self.array(lambda x: x.size and x.flags.writeable)
        place = [self.pick(0, n // 2, -1) for n in x.shape]
        return f"{name}{place} = {self.pick(self.number(), self.cast(self.element(), x.dtype))}"

    def update(self):
        target, x = self.target("vvvn")
        operators = {"b": ["^", "|"], "c": ["+", "-"]}.get(x.dtype.kind, ["+", "-", "*"])
        return f"{target} {self.pick(*operators)}= own({self.like(x)})"

    def write_by_function(self):
        target, x = self.target("vvvn", is_real)
        a, b, mask = self.like(x), self.like(x), f"own({self.mask(x.shape)})"
        ways = [f"xp.add(own({a}), own({b}), out={target})", f"{target}.fill({self.number()})"]
        ways += [f"xp.maximum({target}, own({a}), out={target}, where={mask})"]
        ways += [f"np.add(own({a}), own({b}), out={target}, where={mask})"]
        ways += [f"xp.copyto({target}, own({a}), where={mask})"]
        ways += [f"xp.putmask({target}, {mask}, own({a}))"]
        ways += [f"{target}.sort({self.axis(x)})"] if x.ndim else []
        ways += [f"xp.fill_diagonal({target}, {self.number()})"] * (x.ndim == 2)
        return self.pick(*ways)

    def scatter(self):
        name, x = self.array(lambda x: x.flags.writeable and x.dtype.kind in "iuf")
        indices, mask = self.indices(len(x)), f"own({self.mask(x.shape)})"
        if np.size(self.value(indices)) * x.size > 300_000 * len(x):
            raise LookupError
        ways = [f"{name}[{name} > {self.number()}] = {self.number()}", f"{name}[{name} > 2] *= 2"]
        ways += [f"{name}[{indices}] = own({name}[{indices}][::-1])", f"{name}[{indices}] += 1"]
        ways += [f"{name}[{mask}] = {name}[{mask}][::-1]", f"{name}.flat[::{self.number()}] = 5"]
        ways += [f"xp.add.at({name}, {indices}, {name}.dtype.type(1))"] * (x.dtype.kind != "f")
        return self.pick(*ways)

    def step(self):
        """A step of a stencil, which reads the array that it writes or another."""
        name, x = self.array(lambda x: x.flags.writeable and min(x.shape) > 2 and x.dtype != bool)
        source, _ = self.array(lambda y: (y.shape, y.dtype) == (x.shape, x.dtype))

        def shifted(*slices):
            return "[" + ", ".join(self.pick(*slices) for _ in x.shape) + "]"

        a, b = (source + shifted(":-2", "2:", "1:-1") for _ in range(2))
        return f"{name}{shifted('1:-1')} {self.pick('=', '=', '+=')} {a} - {b}"

    def repeat(self):
        """A loop meets cached plans, and a long one is cut."""
        name, x = self.array(lambda x: x.dtype.kind in "iu")
        chained = f"{name} = xp.ascontiguousarray({name} * 3 + {self.like(x)})"
        body = [self.pick(self.update, self.step, lambda: chained)() for _ in range(2)]
        return f"for _ in range({self.pick(2, 3, 5, 12, 110)}): {'; '.join(body)}"

    def write_in_threads(self):
        """Each thread has its own rows of an array."""
        name, x = self.array(lambda x: x.flags.writeable and x.dtype.kind in "iuf")
        rows, mine = f"{name}[k::{THREADS}]", f"xp.arange({len(x)}) % {THREADS} == k"
        whole = f"xp.broadcast_to(({mine}).reshape(-1, *{(1,) * (x.ndim - 1)}), {x.shape})"
        ways = [f"{rows}.__iadd__(k + 1)", f"{rows}.__setitem__(..., {rows}[::-1] * 2)"]
        ways += [f"{name}.__setitem__({mine}, k)", f"{name}.__setitem__({whole}, k)"]
        ways += [f"xp.add({name}, k, out={name}, where={whole})"]
        return f"in_threads(lambda k: [{self.pick(*ways)}, {self.pick(*ways)}])"

    # Memory that others have

    def create_for_numpy(self):
        shape = self.pick(self.array()[1].shape, self._shape())
        return self._bind(f"sample({shape}, {self.pick(*DTYPES)!r}, {self.number()})", "n")

    def borrow(self):
        name, x = self.array(np.size, "ne")
        return self._bind(f"borrow({name}{self.pick('', self.key(x.shape))})")

    def share(self):
        name, _ = self.array(lambda x: x.flags.writeable and x.size)
        return self._bind(f"export({name}, {self.pick('dlpack', 'buffer', 'asarray')!r})", "e")

    def write_from_outside(self):
        name, x = self.array(lambda x: x.flags.writeable, "en")
        return f"{name}{self.key(x.shape)} = {self.number()}"

    # When work runs

    def delete(self):
        names = list(self.numpy.arrays())
        if len(names) < 3:
            raise LookupError
        return f"del {self.pick(*names)}"

    def evaluate(self):
        (first, _), (second, _) = self.array(), self.array()
        return self.pick(f"start({first})", f"start({first}, {second})", f"# read {first}")

    def change_stream(self):
        return f"switch({self.pick(1, 2, 0)})"


def program(seed, is_large=False, on_cpu=True):
    """Return the statements for a seed. Only the CPU can borrow NumPy's memory."""
    s = Statements(seed, is_large)
    kinds = [s.combine, s.view, s.assign, s.update] * 3
    kinds += [s.reduce, s.move, s.gather, s.convert, s.transcend, s.create, s.evaluate, s.delete]
    kinds += [s.scatter, s.assign_element, s.write_by_function, s.step, s.repeat]
    kinds += [s.resize, s.map_items]
    kinds += [s.create_for_numpy, s.share, s.write_from_outside, s.change_stream]
    kinds += [s.write_in_threads, *[s.borrow] * on_cpu]
    statements, length = [], s.random.randint(8, 20)
    while len(statements) < length:
        count = len(s.numpy.arrays())
        try:
            s.array()
            kind = s.delete if count > MOST_ARRAYS else s.pick(*kinds)
        except LookupError:
            kind = s.create
        try:
            statement = kind()
        except LookupError:
            continue
        s.numpy.run(statement)
        statements.append(statement)
    return statements
