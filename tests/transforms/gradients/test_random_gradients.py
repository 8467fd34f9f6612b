"""Random programs of views, writes and loops, against central differences in plain NumPy."""

import os
import random

import numpy as np
import pytest

import fuseray as fr
from fuseray._transforms.gradients import sweeps

COUNT = int(os.environ.get("FUSERAY_RANDOM_PROGRAMS", "30"))
FIRST = int(os.environ.get("FUSERAY_RANDOM_SEED", "0"))
NAMES = "abc"


class Writer:
    """Draws statements on three square arrays, whose values stay near one."""

    def __init__(self, seed, side):
        self.random, self.side = random.Random(seed), side

    def pick(self, *choices):
        return self.random.choice(choices)

    def slice(self, length):
        step = self.pick(1, 1, 1, -1, *[2] * (2 * length <= self.side))
        start = self.random.randint(0, self.side - 1 - (length - 1) * abs(step))
        stop = start + (length - 1) * abs(step) + 1
        return (
            f"{start}:{stop}:{step}" if step > 0 else f"{stop - 1}:{start - 1 if start else ''}:-1"
        )

    def indices(self, length):
        return f"(np.arange({length}) * {self.pick(1, 2, 3, 7)} + 1) % {self.side} - 1"

    def view(self, rows, columns):
        array = self.pick(*NAMES) + self.pick("", "", "", ".T")
        return f"{array}[{self.slice(rows)}, {self.slice(columns)}]"

    def value(self, rows, columns, depth=2):
        if not depth:
            return self.view(rows, columns)
        x, y = (f"({self.value(rows, columns, self.random.randrange(depth))})" for _ in range(2))
        name, axis, inner = self.pick(*NAMES), self.pick(0, 1), self.pick(2, self.side)
        mode = self.pick("edge", "wrap", "constant", "symmetric")
        return self.pick(
            f"({x} + {y}) / 2",
            f"np.sin({x} * {y})",
            f"np.tanh({x}) * {self.view(1, columns)}",
            f"np.cos({x}) * {name}[1, 2]",
            f"np.where(mask[:{rows}, :{columns}] > 0, {x}, {y})",
            f"({x} - {y}.mean({axis}, keepdims=True))",
            f"np.roll({x}, {self.pick(1, -2)}, {axis})",
            f"np.pad({x}, 2, {mode!r})[1:-3, 4:]",
            f"np.cumsum({x}, {axis}) / {self.side}",
            f"{self.view(rows, inner)} @ {self.view(inner, columns)} / {inner}",
            f"{name}[{self.indices(rows)}, {self.slice(columns)}]",
            f"np.concatenate([{x}, {y}])[1:{rows + 1}]",
        )

    def statement(self):
        lengths = [self.side, self.side - 2, self.side - 1, self.side // 2, 2, 1]
        rows, columns, name = self.pick(*lengths), self.pick(*lengths), self.pick(*NAMES)
        target, value = self.view(rows, columns), self.value(rows, columns)
        scattered = f"{self.indices(rows)}, {self.slice(columns)}"
        write = f"{target} {self.pick('=', '=', '+=', '*=', '-=')} np.sin({value})"
        return self.pick(
            *[write] * 4,
            f"for _ in range(3): {write}",
            f"if {name}[1, 1] > {name}.mean() + 0.0123: {write}",
            f"{target} = {self.view(rows, columns)}.copy()",
            f"{name} = ({self.value(self.side, self.side)}).copy()",
            f"{name}, {self.pick(*NAMES)} = {self.pick(*NAMES)}, {name}.T",
            f"{name}[{scattered}] = np.sin({value})",
            f"np.add.at({name}, np.s_[{scattered}], np.sin({value}))",
            f"{name}[mask > 0] = np.sin({self.pick(*NAMES)}[mask > 0])",
            f"total = total + ({value}).mean()",
        )

    def program(self):
        lines = ["c, total = a * b, 0", *(self.statement() for _ in range(8))]
        lines.append("return total + (a * mask + np.sin(b) * c).sum()")
        return "def program(a, b, mask):\n    " + "\n    ".join(lines)


def compare(seed, side, calls=1):
    source, rng, scope = Writer(seed, side).program(), np.random.default_rng(seed), {"np": np}
    exec(source, scope)
    program, (a, b, mask, da, db) = scope["program"], rng.uniform(-1, 1, (5, side, side))
    for scale in reversed(range(calls)):
        value, (ga, gb) = fr.value_and_grad(program, (0, 1))(a + scale * da / 100, b, mask)

    def at(t):
        return program(a + t * da, b + t * db, mask)

    slope = (8 * (at(1e-5) - at(-1e-5)) - (at(2e-5) - at(-2e-5))) / 12e-5
    found = float((ga * da + gb * db).sum())
    np.testing.assert_allclose([float(value), found], [at(0), slope], 1e-6, 1e-6, err_msg=source)


def test_small_programs(way):
    for seed in range(FIRST, FIRST + COUNT):
        compare(seed, 7)


def test_programs_with_checkpoints(way, monkeypatch):
    monkeypatch.setattr(sweeps, "BUDGET", 1000)
    monkeypatch.setattr(sweeps, "_LEAST_ARRAYS", 0)
    for seed in range(FIRST, FIRST + COUNT):
        compare(seed, 6)


@pytest.mark.many_kernels
def test_large_programs(backend, small_grids):
    for seed in range(FIRST, FIRST + COUNT // 15):
        compare(seed, 140, calls=3)
