"""IR to LLVM assembly, with lanes as explicit vectors and no instruction of any one processor."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from .ir import BOOL, I64, Block, Builder, DType, Value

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


OPTIMISE = "; optimise"
"""A first line that asks for LLVM's optimiser and vectoriser."""


def _element(dtype: DType) -> str:
    if dtype.kind == "f":
        return "float" if dtype.itemsize == 4 else "double"
    return "i1" if dtype == BOOL else f"i{8 * dtype.itemsize}"


def _vector(element: str, lanes: int) -> str:
    return element if lanes == 1 else f"<{lanes} x {element}>"


def _type(value: Value, lanes: int = 0) -> str:
    return _vector(_element(value.dtype), lanes or value.lanes)


def _literal(value: Value) -> str:
    if value.dtype.kind == "f":
        return "0x" + struct.pack(">d", value.attr).hex().upper()
    return str(int(value.attr))


def _mask(lanes: tuple[int, ...]) -> str:
    return f"<{len(lanes)} x i32> <{', '.join(f'i32 {lane}' for lane in lanes)}>"


def _conversion(source: DType, target: DType) -> str:
    if source.kind == "f":
        if target.kind == "f":
            return "fpext" if target.itemsize > source.itemsize else "fptrunc"
        return "fptosi" if target.kind == "i" else "fptoui"
    if target.kind == "f":
        return "sitofp" if source.kind == "i" else "uitofp"
    if source == BOOL or target.itemsize > source.itemsize:
        return "sext" if source.kind == "i" else "zext"
    return "bitcast" if target.itemsize == source.itemsize else "trunc"


def render(builder: Builder) -> str:
    """Return a module that defines `void kernel(ptr arguments)`."""
    renderer = _Renderer(builder.read_only)
    renderer.block(builder.finish())
    return "\n".join(
        [
            OPTIMISE if builder.is_scalar_code else "",
            "define void @kernel(ptr %arguments) nounwind {",
            *renderer.entry,
            *renderer.lines,
            "  ret void",
            "}",
            *sorted(renderer.declarations),
            '!0 = !{!"branch_weights", i32 1000, i32 1}',
            "!1 = !{!2}",  # The alias scope of read-only memory.
            "!2 = distinct !{!2, !3}",
            "!3 = distinct !{!3}",
            "",
        ]
    )


class _Renderer:
    def __init__(self, read_only: set[int]) -> None:
        self.read_only = read_only
        self.entry: list[str] = []
        self.lines: list[str] = []
        self.declarations: set[str] = set()
        self.names: dict[Value, str] = {}
        self.exits: list[str] = []
        self.scope_ends: dict[Block, str] = {}
        self.count = 0

    def fresh(self) -> str:
        self.count += 1
        return f"t{self.count}"

    def do(self, text: str) -> None:
        self.lines.append("  " + text)

    def let(self, text: str) -> str:
        name = "%" + self.fresh()
        self.do(f"{name} = {text}")
        return name

    def label(self, name: str) -> None:
        self.lines.append(name + ":")

    def reserve(self, type_: str, zeroed: bool = False) -> str:
        name = "%" + self.fresh()
        self.entry.append(f"  {name} = alloca {type_}, align 16")
        if zeroed:
            self.entry.append(f"  store {type_} zeroinitializer, ptr {name}, align 16")
        return name

    def use(self, value: Value, lanes: int = 0) -> str:
        """Return the operand's name, broadcast to `lanes` if need be."""
        if lanes <= value.lanes:
            return self.names[value]
        element = f"{_type(value)} {self.names[value]}"
        if value.op == "constant":
            return f"splat ({element})"
        vector = _type(value, lanes)
        first = self.let(f"insertelement {vector} poison, {element}, i32 0")
        return self.let(
            f"shufflevector {vector} {first}, {vector} poison, <{lanes} x i32> zeroinitializer"
        )

    def typed(self, value: Value, lanes: int = 0) -> str:
        return f"{_type(value, lanes)} {self.use(value, lanes)}"

    def index(self, value: Value) -> str:
        if value.dtype.itemsize == 8 or value.op == "constant":
            return self.use(value)
        wide = _vector("i64", value.lanes)
        return self.let(f"{_conversion(value.dtype, I64)} {self.typed(value)} to {wide}")

    def at(self, element: str, pointer: str, index: str) -> str:
        return self.let(f"getelementptr {element}, ptr {pointer}, i64 {index}")

    def call(self, result: str, name: str, types: list[str], args: list[str]) -> str:
        self.declarations.add(f"declare {result} @{name}({', '.join(types)})")
        listed = ", ".join(f"{type_} {arg}" for type_, arg in zip(types, args, strict=True))
        return self.let(f"call {result} @{name}({listed})")

    @contextmanager
    def each_lane(self, count: str) -> Iterator[str]:
        counter = self.reserve("i64")
        head, body, end = self.fresh(), self.fresh(), self.fresh()
        self.do(f"store i64 0, ptr {counter}")
        self.do(f"br label %{head}")
        self.label(head)
        lane = self.let(f"load i64, ptr {counter}")
        self.do(f"br i1 {self.let(f'icmp slt i64 {lane}, {count}')}, label %{body}, label %{end}")
        self.label(body)
        yield lane
        self.do(f"store i64 {self.let(f'add i64 {lane}, 1')}, ptr {counter}")
        self.do(f"br label %{head}")
        self.label(end)

    def spill(self, type_: str, name: str) -> str:
        buffer = self.reserve(type_)
        self.do(f"store {type_} {name}, ptr {buffer}, align 16")
        return buffer

    def by_lane(
        self, value: Value, operands: list[tuple[str, str]], compute: Callable[[list[str]], str]
    ) -> str:
        """Compute `value` in a loop over lanes, which compiles much faster than a copy for each."""
        if value.lanes == 1:
            return compute([name for _, name in operands])
        element = _element(value.dtype)
        buffers = [(each, self.spill(_vector(each, value.lanes), name)) for each, name in operands]
        results = self.reserve(_type(value))
        with self.each_lane(str(value.lanes)) as lane:
            args = [self.let(f"load {each}, ptr {self.at(each, b, lane)}") for each, b in buffers]
            self.do(f"store {element} {compute(args)}, ptr {self.at(element, results, lane)}")
        return self.let(f"load {_type(value)}, ptr {results}, align 16")

    def block(self, block: Block) -> None:
        for value in block.code:
            self.names[value] = getattr(self, "_" + value.op, self._operation)(value)

    def _operation(self, value: Value) -> str:
        first, lanes = value.args[0], value.lanes
        args = [self.use(arg, lanes) for arg in value.args]
        type_ = _type(first, lanes)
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
        return self.let(f"load {_type(value)}, ptr {self._slot(value)}")

    def _pointer(self, value: Value) -> str:
        return self.let(f"load ptr, ptr {self._slot(value)}")

    def _next_task(self, value: Value) -> str:
        return self.let(f"atomicrmw add ptr {self._slot(value)}, i64 1 monotonic")

    def _lane_numbers(self, value: Value) -> str:
        return f"<{', '.join(f'{_type(value, 1)} {lane}' for lane in range(value.lanes))}>"

    def _widen(self, value: Value) -> str:
        return self.use(value.args[0], value.lanes)

    def _pick(self, value: Value) -> str:
        first = value.args[0]
        if value.lanes == 1:
            return self.let(f"extractelement {self.typed(first)}, i32 {value.attr[0]}")
        if first.lanes == 1:
            vector, element = _type(value), [self.typed(arg) for arg in value.args]
            half = self.let(f"insertelement {vector} poison, {element[0]}, i32 0")
            return self.let(f"insertelement {vector} {half}, {element[1]}, i32 1")
        second = self.typed(value.args[1]) if value.args[1:] else f"{_type(first)} poison"
        return self.let(f"shufflevector {self.typed(first)}, {second}, {_mask(value.attr)}")

    def _any(self, value: Value) -> str:
        (flags,) = value.args
        if flags.lanes == 1:
            return self.use(flags)
        name = f"llvm.vector.reduce.or.v{flags.lanes}i1"
        return self.call("i1", name, [_type(flags)], [self.use(flags)])

    def _neg(self, value: Value) -> str:
        return self.let(f"fneg {self.typed(value.args[0])}")

    def _select(self, value: Value) -> str:
        condition, then, otherwise = value.args
        arms = f"{self.typed(then, value.lanes)}, {self.typed(otherwise, value.lanes)}"
        return self.let(f"select {self.typed(condition)}, {arms}")

    def _cast(self, value: Value) -> str:
        (source,) = value.args
        how = _conversion(source.dtype, value.dtype)
        result = self.let(f"{how} {self.typed(source)} to {_type(value)}")
        # A lane that is out of range and never selected must not poison a branch.
        return self.let(f"freeze {_type(value)} {result}") if how.startswith("fpto") else result

    def _bitcast(self, value: Value) -> str:
        return self.let(f"bitcast {self.typed(value.args[0])} to {_type(value)}")

    def _from_half(self, value: Value) -> str:
        halves = _vector("half", value.lanes)
        bits = self.let(f"bitcast {self.typed(value.args[0])} to {halves}")
        return self.let(f"fpext {halves} {bits} to {_type(value)}")

    def _to_half(self, value: Value) -> str:
        halves = _vector("half", value.lanes)
        rounded = self.let(f"fptrunc {self.typed(value.args[0])} to {halves}")
        return self.let(f"bitcast {halves} {rounded} to {_type(value)}")

    def _libm(self, value: Value) -> str:
        element = _element(value.dtype)
        name = value.attr + ("f" if element == "float" else "")
        operands = [(element, self.use(arg, value.lanes)) for arg in value.args]
        return self.by_lane(
            value, operands, lambda args: self.call(element, name, [element] * len(args), args)
        )

    def _variable(self, value: Value) -> str:
        return self.reserve(_type(value))

    def _private(self, value: Value) -> str:
        return self.reserve(f"[{value.attr} x {_type(value)}]")

    def _table(self, value: Value) -> str:
        name, text = "@" + self.fresh(), "".join(f"\\{byte:02x}" for byte in value.attr)
        self.declarations.add(
            f'{name} = private constant [{len(value.attr)} x i8] c"{text}", align 8'
        )
        return name

    def _atomic(self, value: Value) -> str:
        pointer, index, *operands = value.args
        address = self.at(_element(value.dtype), self.use(pointer), self.index(index))
        listed = ", ".join(map(self.typed, operands))
        if value.attr == "cas":
            pair = self.let(f"cmpxchg ptr {address}, {listed} monotonic monotonic")
            return self.let(f"extractvalue {{{_type(value)}, i1}} {pair}, 0")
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

    def _get(self, value: Value) -> str:
        return self.let(f"load {_type(value)}, ptr {self.use(value.args[0])}, align 16")

    def _set(self, value: Value) -> None:
        self.do(f"store {self.typed(value.args[1])}, ptr {self.use(value.args[0])}, align 16")

    def _load(self, value: Value) -> str:
        pointer, index = value.args
        element, base = _element(value.dtype), self.use(pointer)
        scope = ", !alias.scope !1" * (pointer.op == "pointer" and pointer.attr in self.read_only)
        return self.by_lane(
            value,
            [("i64", self.index(index))],
            lambda args: self.let(f"load {element}, ptr {self.at(element, base, args[0])}{scope}"),
        )

    def _store(self, value: Value) -> None:
        pointer, index, stored = value.args
        address = self.at(_element(stored.dtype), self.use(pointer), self.index(index))
        align = stored.dtype.itemsize
        self.do(f"store {self.typed(stored)}, ptr {address}, align {align}, !noalias !1")

    def _access_run(
        self, value: Value, data: Value, buffer: str, access: Callable[[str], None]
    ) -> None:
        """Call `access` on the run itself if it is full and dense, else on a copy in `buffer`."""
        pointer, first, step, count = value.args[:4]
        loading = value is data
        record = _vector(_element(data.dtype), value.attr)
        start = self.at(record, self.use(pointer), self.index(first))
        dense = self.let(f"icmp eq {self.typed(step)}, 1")
        full = self.let(f"icmp eq {self.typed(count)}, {data.lanes // value.attr}")
        fast, slow, end = self.fresh(), self.fresh(), self.fresh()
        both = self.let(f"and i1 {dense}, {full}")
        self.do(f"br i1 {both}, label %{fast}, label %{slow}, !prof !0")
        self.label(fast)
        access(start)
        self.do(f"br label %{end}")
        self.label(slow)
        if not loading:
            access(buffer)
        stride = self.index(step)
        with self.each_lane(self.index(count)) as lane:
            far = self.at(record, start, self.let(f"mul i64 {lane}, {stride}"))
            near = self.at(record, buffer, lane)
            source, target = (far, near) if loading else (near, far)
            moved = self.let(f"load {record}, ptr {source}, align {data.dtype.itemsize}")
            self.do(f"store {record} {moved}, ptr {target}, align {data.dtype.itemsize}")
        if loading:
            access(buffer)
        self.do(f"br label %{end}")
        self.label(end)

    def _load_run(self, value: Value) -> str:
        source = self.reserve("ptr")
        self._access_run(
            value,
            value,
            self.reserve(_type(value), zeroed=True),
            lambda address: self.do(f"store ptr {address}, ptr {source}"),
        )
        address = self.let(f"load ptr, ptr {source}")
        return self.let(f"load {_type(value)}, ptr {address}, align {value.dtype.itemsize}")

    def _store_run(self, value: Value) -> None:
        data = value.args[4]
        stored, alignment = self.typed(data), data.dtype.itemsize
        self._access_run(
            value,
            data,
            self.reserve(_type(data)),
            lambda address: self.do(f"store {stored}, ptr {address}, align {alignment}"),
        )

    def _load_lanes(self, value: Value) -> str:
        pointer, index = value.args
        address = self.at(_element(value.dtype), self.use(pointer), self.index(index))
        return self.let(f"load {_type(value)}, ptr {address}, align {value.dtype.itemsize}")

    def _if(self, value: Value) -> None:
        body, other, end = self.fresh(), self.fresh(), self.fresh()
        self.do(f"br {self.typed(value.args[0])}, label %{body}, label %{other}")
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
        self.do(f"br label %{head}")
        self.label(self.exits.pop())

    def _leave_unless(self, value: Value) -> None:
        rest = self.fresh()
        self.do(f"br {self.typed(value.args[0])}, label %{rest}, label %{self.exits[-1]}")
        self.label(rest)
