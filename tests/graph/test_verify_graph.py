"""The graph's verifier catches planted faults, and its printer shows what was recorded."""

import numpy as np
import pytest

import fuseray as fr
from fuseray._array.cells import read
from fuseray._codegen.ir import F32, F64
from fuseray._codegen.verify import VerificationError
from fuseray._graph.kinds.elementwise import apply
from fuseray._graph.kinds.loads import load_kind, unlisted_load
from fuseray._graph.kinds.moves import Concat, Extend, Take, View
from fuseray._graph.kinds.sources import count_from, fill
from fuseray._graph.kinds.updates import BoxUpdate
from fuseray._graph.node import make
from fuseray._graph.ops import OPS
from fuseray._graph.typed_ops import resolve
from fuseray._graph.verify import verify_graph

ADD = resolve(OPS["add"], (F64, F64))
FAR = load_kind(F64, (999,), (9,))


def resized(x):
    node = apply(ADD, x, x)
    node.size += 1
    return node


@pytest.mark.parametrize(
    ("message", "build"),
    [
        ("breaks its shape rule", resized),
        ("reads outside", lambda x: make(View((10,), (1,), 1), x)),
        ("reads outside", lambda x: make(View((2,), (-1,), 0), x)),
        (
            "reads outside",
            lambda x: unlisted_load(FAR, x.pointer, x.device),
        ),
        (r"float64\[10\], float64\[10\]", lambda x: apply(ADD, x, fill(1, F32, 10, x.device))),
        (r"float64\[10\], float64\[10\]", lambda x: apply(ADD, x, fill(1, F64, 9, x.device))),
        (r"float64\[12\]", lambda x: make(Extend(2, 3, 2, 4, 0, "edge"), x)),
        (r"float64\[10\], float64\[4\]", lambda x: make(Concat(2, (5, 2), 1), x, x)),
        (r"int64\[3\]", lambda x: make(Take(1, 1, 10, 1, 3), x, count_from(0, 1, 4, x.device))),
        (r"float64\[10\], float64\[8\]", lambda x: make(BoxUpdate((10,), (1,), (8,)), x, x)),
    ],
)
def test_a_planted_fault_is_found(cpu, message, build):
    with pytest.raises(VerificationError, match=message):
        verify_graph([build(read(fr.asarray(np.arange(10.0))))])


def test_the_printer_shows_constants_in_their_places(cpu):
    assert fr.explain(3 - fr.full(10, 1.5)).graph.splitlines() == [
        "%0: float64[10] = fill(1.5)",
        "%1: float64[10] = subtract(3.0, %0)",
    ]
