"""Write LLVM assembly: names, types, labels and calls."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..ir import BOOL, I64, DType, Value


def element_of(dtype: DType) -> str:
    if dtype.kind == "f":
        return "float" if dtype.itemsize == 4 else "double"
    return "i1" if dtype == BOOL else f"i{8 * dtype.itemsize}"


def vector_of(element: str, lanes: int) -> str:
    return element if lanes == 1 else f"<{lanes} x {element}>"


def type_of(value: Value, lanes: int = 0) -> str:
    return vector_of(element_of(value.dtype), lanes or value.lanes)


def lane_list(lanes: tuple[int, ...]) -> str:
    return f"<{len(lanes)} x i32> <{', '.join(f'i32 {lane}' for lane in lanes)}>"


def conversion(source: DType, target: DType) -> str:
    if source.kind == "f":
        if target.kind == "f":
            return "fpext" if target.itemsize > source.itemsize else "fptrunc"
        return "fptosi" if target.kind == "i" else "fptoui"
    if target.kind == "f":
        return "sitofp" if source.kind == "i" else "uitofp"
    if source == BOOL or target.itemsize > source.itemsize:
        return "sext" if source.kind == "i" else "zext"
    return "bitcast" if target.itemsize == source.itemsize else "trunc"


class Writer:
    def __init__(self) -> None:
        self.entry: list[str] = []
        self.lines: list[str] = []
        self.declarations: set[str] = set()
        self.names: dict[Value, str] = {}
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

    def reserve(self, type_: str, zeroed: bool = False, align: int = 16) -> str:
        name = "%" + self.fresh()
        self.entry.append(f"  {name} = alloca {type_}, align {align}")
        if zeroed:
            self.entry.append(f"  store {type_} zeroinitializer, ptr {name}, align 16")
        return name

    def use(self, value: Value, lanes: int = 0) -> str:
        """Return the operand's name, broadcast to `lanes` if need be."""
        if lanes <= value.lanes:
            return self.names[value]
        element = f"{type_of(value)} {self.names[value]}"
        if value.op == "constant":
            return f"splat ({element})"
        vector = type_of(value, lanes)
        first = self.let(f"insertelement {vector} poison, {element}, i32 0")
        return self.let(
            f"shufflevector {vector} {first}, {vector} poison, <{lanes} x i32> zeroinitializer"
        )

    def typed(self, value: Value, lanes: int = 0) -> str:
        return f"{type_of(value, lanes)} {self.use(value, lanes)}"

    def index(self, value: Value) -> str:
        if value.dtype.itemsize == 8 or value.op == "constant":
            return self.use(value)
        wide = vector_of("i64", value.lanes)
        return self.let(f"{conversion(value.dtype, I64)} {self.typed(value)} to {wide}")

    def at(self, element: str, pointer: str, index: str) -> str:
        return self.let(f"getelementptr {element}, ptr {pointer}, i64 {index}")

    def call(self, result: str, name: str, types: list[str], args: list[str]) -> str:
        self.declarations.add(f"declare {result} @{name}({', '.join(types)})")
        listed = ", ".join(f"{type_} {arg}" for type_, arg in zip(types, args, strict=True))
        if result == "void":
            self.do(f"call void @{name}({listed})")
            return ""
        return self.let(f"call {result} @{name}({listed})")

    @contextmanager
    def each_lane(self, count: str, first: str = "0") -> Iterator[str]:
        counter = self.reserve("i64")
        head, body, end = self.fresh(), self.fresh(), self.fresh()
        self.do(f"store i64 {first}, ptr {counter}")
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
        element = element_of(value.dtype)
        buffers = [
            (each, self.spill(vector_of(each, value.lanes), name)) for each, name in operands
        ]
        results = self.reserve(type_of(value))
        with self.each_lane(str(value.lanes)) as lane:
            args = [self.let(f"load {each}, ptr {self.at(each, b, lane)}") for each, b in buffers]
            self.do(f"store {element} {compute(args)}, ptr {self.at(element, results, lane)}")
        return self.let(f"load {type_of(value)}, ptr {results}, align 16")
