"""The verifiers catch planted faults, and the printers show what was built."""

import textwrap

import pytest

from fuseray._codegen import printing
from fuseray._codegen.cpu import loop_nest
from fuseray._codegen.fused import Fused, Reduction, Step, Store
from fuseray._codegen.ir import BOOL, F32, F64, I32, I64, Builder, Target, Variable, where
from fuseray._codegen.reducers import Sum
from fuseray._codegen.render.program import render
from fuseray._codegen.verify import VerificationError, verify_fused, verify_ir
from fuseray._graph.ops import OPS
from fuseray._graph.typed_ops import resolve


def escaping_its_branch(b, x):
    with b.when(x > 0):
        inner = b.load(b.pointer(0), b.constant(1, I64), F32)
    return inner


def used_before_it_is_defined(b, x):
    result = -(x * x)
    code = b.blocks[0].code
    code[-2:] = code[-1], code[-2]
    return result


def jumping_into_the_past(b, x):
    with b.scope() as closed:
        pass
    b.jump_past(closed)


def setting_too_many_lanes(b, x):
    b.effect("set", BOOL, (Variable(x).slot, x.widen(4)))


def writing_an_input(b, x):
    b.read_only.add(0)
    b.store(b.pointer(0), b.constant(0, I64), x)


IR_FAULTS = [
    ("float32 and float64", lambda b, x: b.pure("add", F32, (x, x.to(F64)))),
    ("cannot give float64", lambda b, x: b.pure("mul", F64, (x, x))),
    ("does not take float32", lambda b, x: x & x),
    ("cannot have 1 operands", lambda b, x: b.pure("add", F32, (x,))),
    (r"\[4, 8\] lanes", lambda b, x: x.widen(4) + x.widen(8)),
    ("only 4 lanes", lambda b, x: x.widen(4).pick([0, 4])),
    ("cannot turn float32 into int64", lambda b, x: x.view(I64)),
    ("must be an integer", lambda b, x: b.load(b.pointer(0), x, F32)),
    ("must be memory", lambda b, x: b.load(x.to(I64), x.to(I64), F32)),
    ("must be a number", lambda b, x: Variable(x).slot + x),
    ("must have one lane", lambda b, x: b.leave_unless(x.widen(4) > 0)),
    ("in no loop", lambda b, x: b.leave_unless(x > 0)),
    ("no such operation", lambda b, x: x.apply("cube")),
    ("llvm has no such", lambda b, x: b.effect("barrier", BOOL)),
    ("has 2 pointers", lambda b, x: b.load(b.pointer(2), x.to(I64), F32)),
    ("has 3 slots", lambda b, x: b.argument(3, F32)),
    ("not defined before", escaping_its_branch),
    ("not defined before", used_before_it_is_defined),
    ("not inside the scope", jumping_into_the_past),
    ("cannot take 4", setting_too_many_lanes),
    ("read-only", writing_an_input),
]


def built(make):
    builder = Builder(Target("llvm"), 2, 3)
    out, at = builder.pointer(1), builder.constant(0, I64)
    result = make(builder, builder.argument(2, F32))
    if result is not None:
        builder.store(out, at, result)
    return builder


@pytest.mark.parametrize(("message", "make"), IR_FAULTS)
def test_faults_in_the_ir(message, make):
    with pytest.raises(VerificationError, match=message):
        verify_ir(built(make))


def test_the_ir_as_text():
    def make(b, x):
        total = Variable(x)
        with b.count(b.constant(0, I32), b.named("n", I32)) as i, b.when(i > 2):
            total.set(total.get() * b.load(b.pointer(0), i, F32))
        return where(x < 0.5, total.get(), x)

    verify_ir(builder := built(make))
    assert printing.format_ir(builder) == textwrap.dedent("""\
        v3: float32 = variable()
        v3 := #slot2
        v7: int32 = variable()
        v7 := 0
        loop:
            v9: int32 = get(v7)
            v10: bool = v9 < #n
            leave loop unless v10
            v13: bool = 2 < v9
            if v13:
                v14: float32 = get(v3)
                v16: float32 = p0[v9]
                v17: float32 = v14 * v16
                v3 := v17
            v21: int32 = v9 + 1
            v7 := v21
        v25: bool = #slot2 < 0.5
        v26: float32 = get(v3)
        v27: float32 = select(v25, v26, #slot2)
        p1[0] := v27""")


ROW_SUMS = Fused(
    reduced=(False, True),
    lane_axis=1,
    steps=(
        Step("axis", (), 0),
        Step("axis", (), 1),
        Step("affine", (0, 1), (0, "n0", 1)),
        Step("load", (2,), (0, F32, 1)),
        Step("scalar", (), (0, F32)),
        Step("apply", (3, 4), resolve(OPS["multiply"], (F32, F32))),
        Step("reduced", (), 0),
    ),
    reductions=(Reduction(Sum(F32), ((5, 1),), 0),),
    stores=(Store(1, F32, 0, (6,), None),),
    row=0,
    pointer_count=2,
    scalar_count=1,
    index_dtype=I32,
    widest_stored=4,
    widest_computed=4,
)


def with_step(number, **changes):
    steps = list(ROW_SUMS.steps)
    steps[number] = steps[number]._replace(**changes)
    return ROW_SUMS._replace(steps=tuple(steps))


def with_store(**changes):
    return ROW_SUMS._replace(stores=(ROW_SUMS.stores[0]._replace(**changes),))


FUSED_FAULTS = [
    ("s5 uses s5, which does not come before", with_step(5, operands=(3, 5))),
    ("s5 needs data or guard, but s2 is index", with_step(5, operands=(3, 2))),
    ("s3 cannot have 0 operands", with_step(3, operands=())),
    ("s3 needs guard", with_step(3, operands=(2, 1))),
    ("s4 is of no known kind", with_step(4, kind="mystery")),
    ("s1 names what", with_step(1, attr=2)),
    ("s2 names what", with_step(2, attr=(0, 1))),
    ("s3 names what", with_step(3, attr=(2, F32, 1))),
    ("s6 names what", with_step(6, attr=1)),
    ("no axis 2", ROW_SUMS._replace(lane_axis=2)),
    ("no such pointer", with_store(pointer=2)),
    ("needs index, but s3 is data", with_store(place=3)),
    ("moves along a reduced axis", with_store(values=(5,))),
    ("before that has ended", with_store(sweep=0)),
]


@pytest.mark.parametrize(("message", "fused"), FUSED_FAULTS)
def test_faults_in_a_description(message, fused):
    with pytest.raises(VerificationError, match=message):
        verify_fused(fused)


def test_a_description_prints_as_the_modules_example():
    verify_fused(ROW_SUMS)
    assert textwrap.indent(printing.format_fused(ROW_SUMS), "    ") in printing.__doc__


def test_every_kernel_is_verified_on_request(monkeypatch):
    with pytest.raises(VerificationError, match="no such pointer"):
        loop_nest.build(with_store(pointer=2), Target("llvm"))
    with pytest.raises(VerificationError, match="read-only"):
        render(built(writing_an_input))
    monkeypatch.delenv("FUSERAY_VERIFY")
    assert render(built(writing_an_input)).source
