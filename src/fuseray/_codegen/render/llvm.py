"""IR to LLVM assembly, with lanes as explicit vectors and no instruction of any one processor.

    v3: float32x8 = v1 * v2     ->    %t3 = fmul <8 x float> %t1, %t2

An operation is rendered by the method of its name with an underscore, or else by `_operation`.
"""

from __future__ import annotations

import struct

from ..ir import Block, Builder, Target, Value, used_from_outside
from .llvm_strided import RunWriter
from .llvm_text import conversion, element_of, lane_list, type_of, vector_of

# For floats, signed integers, and unsigned integers or booleans.
_BINARY = {
    "add": ("fadd", "add", "add"),
    "sub": ("fsub", "sub", "sub"),
    "mul": ("fmul", "mul", "mul"),
    "div": ("fdiv", "sdiv", "udiv"),
    "and": ("", "and", "and"),
    "or": ("", "or", "or"),
    "xor": ("", "xor", "xor"),
    "shl": ("", "shl", "shl"),
    "shr": ("", "ashr", "lshr"),
    "lt": ("fcmp olt", "icmp slt", "icmp ult"),
    "le": ("fcmp ole", "icmp sle", "icmp ule"),
    "eq": ("fcmp oeq", "icmp eq", "icmp eq"),
    "ne": ("fcmp une", "icmp ne", "icmp ne"),
}

_STORAGE = ("variable", "private")
_MEMORY = ("private", "pointer", "memory")
_EVERYWHERE = ("constant", "table")

_ATTRIBUTES = 'nounwind "frame-pointer"="all"'
"""Only then does LLVM align the vectors that it spills. One that straddles a page is very slow."""

OPTIMISE = "; optimise"
"""A first line that asks for LLVM's optimiser and vectoriser."""
INTERLEAVE = "; interleave"
"""One that asks LLVM to order instructions with no regard to the number of registers."""


def _literal(value: Value) -> str:
    if value.dtype.kind == "f":
        return "0x" + struct.pack(">d", value.attr).hex().upper()
    return str(int(value.attr))


def render(builder: Builder, name: str = "kernel") -> str:
    """Return a module that defines `void name(ptr arguments)`."""
    renderer = _Renderer(builder.target, builder.read_only)
    renderer.block(builder.finish())
    return "\n".join(
        [
            OPTIMISE if builder.is_scalar_code else INTERLEAVE * builder.has_long_chains,
            f"define void @{name}(ptr %arguments) {_ATTRIBUTES} {{",
            *renderer.entry,
            *renderer.lines,
            "  ret void",
            "}",
            *renderer.functions,
            *sorted(renderer.declarations),
            '!0 = !{!"branch_weights", i32 1000, i32 1}',
            "!1 = !{!2}",  # The alias scope of read-only memory.
            "!2 = distinct !{!2, !3}",
            "!3 = distinct !{!3}",
            "!4 = !{i32 1}",
            '!6 = !{!"branch_weights", i32 1, i32 1000}',
            '!5 = distinct !{!5, !7, !{!"llvm.loop.isvectorized", i32 1}}',  # Leave a loop alone.
            '!7 = !{!"llvm.loop.unroll.disable"}',
            "",
        ]
    )


class _Renderer(RunWriter):
    def __init__(self, target: Target, read_only: set[int]) -> None:
        super().__init__(target)
        self.read_only = read_only
        self.exits: list[str] = []
        self.scope_ends: dict[Block, str] = {}
        self.handlers: dict[Block, str] = {}
        self.functions: list[str] = []

    def block(self, block: Block) -> None:
        for value in block.code:
            self.names[value] = getattr(self, "_" + value.op, self._operation)(value)

    def _operation(self, value: Value) -> str:
        first, lanes = value.args[0], value.lanes
        args = [self.use(arg, lanes) for arg in value.args]
        type_ = type_of(first, lanes)
        if value.op in _BINARY:
            instruction = _BINARY[value.op][{"f": 0, "i": 1}.get(first.dtype.kind, 2)]
            return self.let(f"{instruction} {type_} {args[0]}, {args[1]}")
        # Every other operation has the name of an LLVM intrinsic.
        scalar = f"{'f' if value.dtype.kind == 'f' else 'i'}{8 * value.dtype.itemsize}"
        suffix = scalar if lanes == 1 else f"v{lanes}{scalar}"
        return self.call(type_, f"llvm.{value.op}.{suffix}", [type_] * len(args), args)

    def _constant(self, value: Value) -> str:
        return _literal(value)

    def _slot(self, value: Value) -> str:
        return self.at("i64", "%arguments", str(value.attr))

    def _argument(self, value: Value) -> str:
        return self.let(f"load {type_of(value)}, ptr {self._slot(value)}")

    def _pointer(self, value: Value) -> str:
        return self.let(f"load ptr, ptr {self._slot(value)}")

    def _next_task(self, value: Value) -> str:
        return self.let(f"atomicrmw add ptr {self._slot(value)}, i64 1 monotonic")

    def _lane_numbers(self, value: Value) -> str:
        return f"<{', '.join(f'{type_of(value, 1)} {lane}' for lane in range(value.lanes))}>"

    def _widen(self, value: Value) -> str:
        return self.use(value.args[0], value.lanes)

    def _pick(self, value: Value) -> str:
        first = value.args[0]
        if value.lanes == 1:
            return self.let(f"extractelement {self.typed(first)}, i32 {value.attr[0]}")
        if first.lanes == 1:
            vector, element = type_of(value), [self.typed(arg) for arg in value.args]
            half = self.let(f"insertelement {vector} poison, {element[0]}, i32 0")
            return self.let(f"insertelement {vector} {half}, {element[1]}, i32 1")
        second = self.typed(value.args[1]) if value.args[1:] else f"{type_of(first)} poison"
        return self.let(f"shufflevector {self.typed(first)}, {second}, {lane_list(value.attr)}")

    def _any(self, value: Value) -> str:
        (flags,) = value.args
        if flags.lanes == 1:
            return self.use(flags)
        name = f"llvm.vector.reduce.or.v{flags.lanes}i1"
        return self.call("i1", name, [type_of(flags)], [self.use(flags)])

    def _lane_bits(self, value: Value) -> str:
        (flags,) = value.args
        bits = self.let(f"bitcast {self.typed(flags)} to i{flags.lanes}")
        return bits if flags.lanes == 64 else self.let(f"zext i{flags.lanes} {bits} to i64")

    def _neg(self, value: Value) -> str:
        return self.let(f"fneg {self.typed(value.args[0])}")

    def _select(self, value: Value) -> str:
        condition, then, otherwise = value.args
        arms = f"{self.typed(then, value.lanes)}, {self.typed(otherwise, value.lanes)}"
        return self.let(f"select {self.typed(condition)}, {arms}")

    def _cast(self, value: Value) -> str:
        (source,) = value.args
        how = conversion(source.dtype, value.dtype)
        result = self.let(f"{how} {self.typed(source)} to {type_of(value)}")
        # A lane that is out of range and never selected must not poison a branch.
        return self.let(f"freeze {type_of(value)} {result}") if how.startswith("fpto") else result

    def _bitcast(self, value: Value) -> str:
        return self.let(f"bitcast {self.typed(value.args[0])} to {type_of(value)}")

    def _from_half(self, value: Value) -> str:
        halves = vector_of("half", value.lanes)
        bits = self.let(f"bitcast {self.typed(value.args[0])} to {halves}")
        return self.let(f"fpext {halves} {bits} to {type_of(value)}")

    def _to_half(self, value: Value) -> str:
        halves = vector_of("half", value.lanes)
        rounded = self.let(f"fptrunc {self.typed(value.args[0])} to {halves}")
        return self.let(f"bitcast {halves} {rounded} to {type_of(value)}")

    def _libm(self, value: Value) -> str:
        element = element_of(value.dtype)
        name = value.attr + ("f" if element == "float" else "")
        operands = [(element, self.use(arg, value.lanes)) for arg in value.args]
        return self.by_lane(
            value, operands, lambda args: self.call(element, name, [element] * len(args), args)
        )

    def _variable(self, value: Value) -> str:
        return self.reserve(type_of(value))

    def _private(self, value: Value) -> str:
        return self.reserve(f"[{value.attr} x {type_of(value)}]", align=64)

    def _table(self, value: Value) -> str:
        name, text = "@" + self.fresh(), "".join(f"\\{byte:02x}" for byte in value.attr)
        self.declarations.add(
            f'{name} = private constant [{len(value.attr)} x i8] c"{text}", align 8'
        )
        return name

    def _atomic(self, value: Value) -> str:
        pointer, index, *operands = value.args
        address = self.at(element_of(value.dtype), self.use(pointer), self.index(index))
        listed = ", ".join(map(self.typed, operands))
        if value.attr == "cas":
            pair = self.let(f"cmpxchg ptr {address}, {listed} monotonic monotonic")
            return self.let(f"extractvalue {{{type_of(value)}, i1}} {pair}, 0")
        unsigned = "u" * (value.attr in ("min", "max") and value.dtype.kind == "u")
        kind = "xchg" if value.attr == "exchange" else unsigned + value.attr
        return self.let(f"atomicrmw {kind} ptr {address}, {listed} monotonic")

    def _scope(self, value: Value) -> None:
        end = self.scope_ends[value.attr] = self.fresh()
        self.block(value.attr)
        self.do(f"br label %{end}")
        self.label(end)

    def _jump(self, value: Value) -> None:
        self.do(f"br label %{self.scope_ends[value.attr[0]]}")
        self.label(self.fresh())

    def _handler(self, value: Value) -> None:
        start, end = self.handlers.setdefault(value.attr, self.fresh()), self.fresh()
        self.do(f"br label %{end}")
        self.label(start)
        self.block(value.attr)
        self.do("unreachable")
        self.label(end)

    def _guard(self, value: Value) -> None:
        rest, handler = self.fresh(), self.handlers.setdefault(value.attr[0], self.fresh())
        self.do(f"br {self.typed(value.args[0])}, label %{rest}, label %{handler}, !prof !0")
        self.label(rest)

    def _unreachable(self, value: Value) -> None:
        self.do("unreachable")
        self.label(self.fresh())

    def _call(self, value: Value) -> str:
        result = type_of(value)
        if value.attr:
            types, args = [type_of(arg) for arg in value.args], list(map(self.use, value.args))
            return self.call(result, value.attr, types, args)
        function = self.let(f"inttoptr {self.typed(value.args[0])} to ptr")
        return self.let(f"call {result} {function}({', '.join(map(self.typed, value.args[1:]))})")

    def _memory(self, value: Value) -> str:
        return self.let(f"inttoptr {self.typed(value.args[0])} to ptr")

    def _address(self, value: Value) -> str:
        return self.let(f"ptrtoint ptr {self.use(value.args[0])} to i64")

    def _parallel(self, value: Value) -> None:
        """Make the block a function, whose arguments are a count of tasks and what it reads."""
        board, tasks = value.args
        outer = sorted(used_from_outside(value.attr) | {tasks}, key=lambda each: each.number)
        own = [each for each in outer if each.number >= value.attr.first and each.op in _STORAGE]
        passed = [each for each in outer if each not in own and each.op not in _EVERYWHERE]
        types = ["ptr" if each.op in _MEMORY else type_of(each) for each in passed]
        record = f"{{{', '.join(['[8 x i64]', *types])}}}"
        arguments, name = self.reserve(record, align=64), "part_" + self.fresh()

        def field(base: str, at: int) -> str:
            return self.let(f"getelementptr {record}, ptr {base}, i32 0, i32 {at + 1}")

        self.do(f"store i64 0, ptr {arguments}")
        for at, each in enumerate(passed):
            self.do(f"store {types[at]} {self.use(each)}, ptr {field(arguments, at)}")
        operands = [self.use(board), self.use(tasks), "@" + name, arguments]
        self.call("void", "share_tasks", ["i64", "i64", "ptr", "ptr"], operands)

        around = self.entry, self.lines, self.names
        self.entry, self.lines, self.names = [], [], self.names.copy()
        self.block(Block(0, code=own))
        for at, each in enumerate(passed):
            self.names[each] = self.let(f"load {types[at]}, ptr {field('%arguments', at)}")
        head, body, end = self.fresh(), self.fresh(), self.fresh()
        self.do(f"br label %{head}")
        self.label(head)
        self.task = self.let("atomicrmw add ptr %arguments, i64 1 monotonic")
        is_left = self.let(f"icmp slt i64 {self.task}, {self.use(tasks)}")
        self.do(f"br i1 {is_left}, label %{body}, label %{end}")
        self.label(body)
        self.block(value.attr)
        self.do(f"br label %{head}")
        self.label(end)
        start = f"define internal void @{name}(ptr %arguments) {_ATTRIBUTES} {{"
        self.functions += [start, *self.entry, *self.lines, "  ret void", "}"]
        self.entry, self.lines, self.names = around

    def _task(self, value: Value) -> str:
        return self.task

    def _get(self, value: Value) -> str:
        return self.let(f"load {type_of(value)}, ptr {self.use(value.args[0])}, align 16")

    def _set(self, value: Value) -> None:
        self.do(f"store {self.typed(value.args[1])}, ptr {self.use(value.args[0])}, align 16")

    def _load(self, value: Value) -> str:
        pointer, index = value.args
        element, base = element_of(value.dtype), self.use(pointer)
        scope = ", !alias.scope !1" * (pointer.op == "pointer" and pointer.attr in self.read_only)
        return self.by_lane(
            value,
            [("i64", self.index(index))],
            lambda args: self.let(f"load {element}, ptr {self.at(element, base, args[0])}{scope}"),
        )

    def _store(self, value: Value) -> None:
        pointer, index, stored = value.args
        address = self.at(element_of(stored.dtype), self.use(pointer), self.index(index))
        align = stored.dtype.itemsize
        store = "store volatile" if value.attr else "store"
        self.do(f"{store} {self.typed(stored)}, ptr {address}, align {align}, !noalias !1")

    def _load_lanes(self, value: Value) -> str:
        pointer, index = value.args
        address = self.at(element_of(value.dtype), self.use(pointer), self.index(index))
        return self.let(f"load {type_of(value)}, ptr {address}, align {value.dtype.itemsize}")

    def _if(self, value: Value) -> None:
        body, other, end = self.fresh(), self.fresh(), self.fresh()
        self.do(
            f"br {self.typed(value.args[0])}, label %{body}, label %{other}"
            + ", !prof !6" * value.attr.is_rare
        )
        for label, block in ((body, value.attr), (other, value.attr.other or Block(0))):
            self.label(label)
            self.block(block)
            self.do(f"br label %{end}")
        self.label(end)

    def _loop(self, value: Value) -> None:
        head = self.fresh()
        self.exits.append(self.fresh())
        self.do(f"br label %{head}")
        self.label(head)
        self.block(value.attr)
        self.do(f"br label %{head}" + ", !llvm.loop !5" * (value.attr.unroll == 0))
        self.label(self.exits.pop())

    def _leave_unless(self, value: Value) -> None:
        rest = self.fresh()
        self.do(f"br {self.typed(value.args[0])}, label %{rest}, label %{self.exits[-1]}")
        self.label(rest)
