"""Draw operands that suit the arrays that are alive.

Each statement is run with NumPy as it is drawn, which gives the shapes and values to draw the next
for. Where nothing suits, `LookupError` is raised, and another kind of statement is drawn.
"""

import random

import numpy as np

from .interpreters import WithNumPy

FOR_ANY_SHAPE = [
    *["t * 3 + 1", "t[::-1] - t", "t.T", "t[..., ::2]", "t[..., None] * xp.arange(3)"],
    *["t - t.max({axis}, keepdims=True)", "t.sum({axis}, keepdims=True)", "t + t.sum()"],
    *["t.argmax({axis}, keepdims=True)", "t.cumsum({axis})", "xp.sort(t, {axis})", "t.ravel()"],
    *["xp.roll(t, {n}, {axis}) - t", "xp.roll(t, len(t) // 2, {axis})", "xp.roll(t, {n})"],
    *["xp.pad(t, 1, {mode!r})", "xp.pad(t, (len(t) % 5, 2), {mode!r})[1:]", "t[len(t) // 3 :]"],
    *["xp.concatenate([t, t * 2], {axis})", "xp.concatenate([t[:1], t[1:] - t[:-1]])"],
    *["xp.stack([t, -t, t], {axis})", "xp.repeat(t, 2, {axis})", "xp.where(t > {n}, t, t[:1])"],
    *["t[xp.arange(len(t)) * {n} % len(t)]", "xp.take(t, t.ravel()[:5] % len(t[:99]))"],
    *["t.reshape(len(t), -1) @ t.reshape(len(t), -1)[:2].T", "t.reshape(-1, len(t))"],
    *["written(t, np.s_[1:], t[:-1] * 2)", "written(t, np.s_[..., ::2], t[..., :1])"],
    *["written(t, np.s_[1:-1], t[2:] + t[:-2])", "written(t, t > {n}, 0)", "t % 7 * t[-1]"],
]
"""Steps from one array of integers `t` to the next, which is not empty if `t` is not."""


class Expressions:
    def __init__(self, seed):
        self.random, self.numpy = random.Random(seed), WithNumPy()

    def pick(self, *options):
        return self.random.choice(options)

    def number(self):
        return self.pick(1, 2, 3, 7, 40)

    def value(self, expression):
        with np.errstate(all="ignore"):
            return eval(expression, self.numpy.names)

    def array(self, suits=lambda x: True, kinds="v"):
        """Return a name and its value. The latest are likeliest, which builds long chains."""
        live = [(k, x) for k, x in self.numpy.arrays().items() if k[0] in kinds and suits(x)]
        if not live:
            raise LookupError
        return self.pick(*live, *live[-2:], live[-1])

    def axis(self, x):
        return self.pick(*range(x.ndim))

    def key(self, shape):
        def item(n):
            slices = [":", ":", "1:", ":-1", "1:-1", "::-1", f"{n // 3}::2", f":{n // 2}", "-2::-3"]
            return self.pick(*slices, "2:5", *([str(n // 2), "-1"] if n else []))

        return "[" + ", ".join([*map(item, shape), "..."]) + "]"

    def element(self, kinds="v"):
        name, x = self.array(np.size, kinds)
        return f"{name}{[self.pick(0, n // 2, -1) for n in x.shape]}"

    def shaped(self, shape, kinds="vvn"):
        """Return an expression that broadcasts to a shape: mostly a view of a live array."""

        def covers(x):
            return x.ndim == len(shape) and all(np.greater_equal(x.shape, shape))

        def window(whole, n):
            first = self.pick(0, whole - n, (whole - n) // 2)
            return self.pick(*[f"{first}:{first + n}"] * 4, f"{first}:{first + min(n, 1)}")

        if self.random.random() < 0.1:
            return self.element(kinds)
        try:
            name, x = self.array(covers, kinds)
        except LookupError:
            return f"xp.arange({shape[-1]})" if shape else "xp.asarray(5)"
        part = name + "[" + ", ".join([*map(window, x.shape, shape), "..."]) + "]"
        return self.pick(part, part, f"xp.flip({part}, {self.axis(x)})" if shape else part)

    def like(self, x, kinds="vn"):
        """Return an expression of an array's dtype that broadcasts to its shape."""
        source = self.cast(self.shaped(x.shape, kinds), x.dtype)
        return f"{source}.astype({x.dtype.str!r}, copy=False)"

    def mask(self, shape):
        other = self.cast(self.shaped(shape, "v"), "f8")
        return f"xp.broadcast_to({other} > {self.pick(0, 1, 40)}, {shape})"

    def indices(self, length):
        if not length:
            raise LookupError
        count, step = self.pick(3, 1, 40, 40, 17_000), self.number()
        listed = [(k * step) % (2 * length) - length for k in range(min(count, 4))]
        counted = f"arange({count}) * {step} % {length}"
        return self.pick(str(listed), f"xp.{counted}", f"xp.{counted}", f"np.{counted}")

    def cast(self, expression, dtype):
        """Floats that an integer type cannot hold have no defined conversion."""
        x = self.value(expression)
        if x.dtype.kind == "c" and np.dtype(dtype).kind != "c":
            return self.cast(f"({expression}).{self.pick('real', 'imag')}", dtype)
        if x.dtype.kind == "f" and np.dtype(dtype).kind in "iu" and not (abs(x - 60) < 60).all():
            return f"({expression} > 1)"
        if not np.ndim(x) and x.dtype.kind in "iu" and np.dtype(dtype).kind in "iu":
            # NumPy refuses to assign a scalar that does not fit.
            return f"{expression}.astype({np.dtype(dtype).str!r})"
        return expression

    def chain(self):
        """Return the clauses of a comprehension that take `t` through a few steps."""
        steps = [
            step.format(
                axis=self.pick(0, -1), n=self.number(), mode=self.pick("constant", "edge", "wrap")
            )
            for step in self.random.choices(FOR_ANY_SHAPE, k=self.pick(1, 2, 3, 4))
        ]
        return " ".join(f"for t in [{step}]" for step in steps)

    def target(self, kinds="v", suits=lambda x: True):
        """Return a part of an array that can be written to, and its value."""
        name, x = self.array(lambda x: x.flags.writeable and suits(x), kinds)
        target = name + self.pick(self.key(x.shape), self.key(x.shape), "[...]", "")
        return target, self.value(target)
