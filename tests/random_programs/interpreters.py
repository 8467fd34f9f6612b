"""Run a program with NumPy and with fuseray, and compare the arrays.

The first letter of a name tells whose array it is: `v0` is that of the library under test, and
`n0` is NumPy's on both sides. `e0` is what another library holds of a `v0`.
"""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
from support import sample

import fuseray as fr

THREADS = 3
_TOOLS = ("own", "export", "borrow", "start", "switch", "in_threads", "rounded", "mapped")


def written(x, key, value):
    """Return a copy with a part overwritten, which lets an expression hold a write."""
    x = x.copy()
    x[key] = value
    return x


class Interpreter:
    def __init__(self, xp):
        self.names = {"xp": xp, "np": np, "sample": sample}
        self.names |= {name: getattr(self, name) for name in _TOOLS}
        self.names["written"] = written

    def run(self, statement):
        with np.errstate(all="ignore"):
            exec(statement, self.names)

    def arrays(self):
        return {name: x for name, x in self.names.items() if name[1:].isdigit()}


class WithNumPy(Interpreter):
    def __init__(self):
        super().__init__(np)

    def own(self, x):
        """NumPy's result for an overlapping write is only promised for a copy."""
        return x.copy()

    def export(self, x, way):
        return x[...]

    def borrow(self, x):
        return x[...]

    def start(self, *arrays):
        return arrays[0]

    switch = start

    def in_threads(self, work):
        for k in range(THREADS):
            work(k)

    def rounded(self, name, x):
        """NumPy rounds such a function otherwise, so the oracle is fuseray's on a new array."""
        with fr.default_device(self.device):
            return np.array(getattr(fr, name)(fr.array(x, order="C")))

    def mapped(self, function, x):
        return np.stack([function(item.copy()) for item in x])

    device = "cpu"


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

    def export(self, x, way):
        if x.device != "cpu":
            is_shared = x.device.language == "cuda" and min(x.strides) > 0
            return fr.from_dlpack(Foreign(x) if is_shared else x)
        if way == "dlpack" and min(x.strides) > 0:
            return np.from_dlpack(x)
        return np.asarray(memoryview(x) if way == "buffer" else x)

    def borrow(self, x):
        return fr.asarray(x, copy=False)

    def start(self, *arrays):
        fr.eval(*arrays)
        return arrays[0]

    def switch(self, number):
        self.in_stream.close()
        if number:
            self.in_stream.enter_context(self.streams.setdefault(number, fr.Stream()))

    def in_threads(self, work):
        device = fr.zeros(0).device

        def on_the_device(k):
            with fr.default_device(device):
                work(k)

        with ThreadPoolExecutor(THREADS) as threads:
            list(threads.map(on_the_device, range(THREADS)))

    def rounded(self, name, x):
        return getattr(fr, name)(x).copy()

    def mapped(self, function, x):
        return fr.vmap(function)(x)


def check(program):
    """Run a program both ways. Compare the arrays that it reads, and at its end all that live."""
    theirs, mine = WithNumPy(), WithFuseray()
    theirs.device = fr.zeros(0).device

    def compare(name):
        got, want = np.array(mine.names[name]), np.asarray(theirs.names[name])
        if got.dtype != want.dtype or got.shape != want.shape or got.tobytes() != want.tobytes():
            np.testing.assert_array_equal(got, want, err_msg=name, strict=True)

    with mine.in_stream:
        for statement in program:
            if statement.startswith("# read"):
                compare(statement.split()[-1])
            else:
                theirs.run(statement)
                mine.run(statement)
        for name in theirs.arrays():
            compare(name)
