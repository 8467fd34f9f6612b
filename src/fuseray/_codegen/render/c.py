"""IR to C for GPUs. Each lane becomes a scalar variable; a dialect supplies what differs.

    v3: float32x2 = v1 * v2     ->    f32 v3_0 = v1_0 * v2, v3_1 = v1_1 * v2;

An operation is rendered by the method of its name with an underscore, or else by `expression`.
"""

from __future__ import annotations

import math
import struct
from abc import ABC, abstractmethod

import numpy as np

from ..ir import BOOL, Block, Builder, DType, Value

_OPERATORS = {
    "add": "+", "sub": "-", "mul": "*", "div": "/", "and": "&", "or": "|", "xor": "^",
    "shl": "<<", "shr": ">>", "lt": "<", "le": "<=", "eq": "==", "ne": "!=",
}  # fmt: skip
_MAY_OVERFLOW = frozenset({"add", "sub", "mul", "shl"})
HIDDEN_ZERO = "(arguments.slots[0] >> 63)"
PACKET_BYTES = 16
"""The widest access that a thread makes."""


def c_type(dtype: DType) -> str:
    return "bool" if dtype == BOOL else f"{dtype.kind}{8 * dtype.itemsize}"


class CRenderer(ABC):
    """Renders the part of a kernel that is the same in CUDA and in OpenCL."""

    long_suffix: str
    shared_space: str
    table_space: str

    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.lines: list[str] = []
        self.helpers: dict[str, None] = {}
        self.names: dict[Value, list[str]] = {}
        self.labels: dict[Block, str] = {}
        self.depth = 1

    def render(self) -> str:
        self.block(self.builder.finish())
        signature = self.signature()
        return "\n".join([self.prelude(), *self.helpers, signature + " {", *self.lines, "}", ""])

    @abstractmethod
    def prelude(self) -> str: ...

    @abstractmethod
    def signature(self) -> str: ...

    @abstractmethod
    def reinterpret(self, text: str, source: str, target: str) -> str: ...

    def function(self, name: str, dtype: DType) -> str:
        return name

    def register_type(self, dtype: DType) -> str:
        """Return the type of a variable that holds a value."""
        return c_type(dtype)

    def address_space(self, pointer: Value) -> str:
        return ""

    def do(self, text: str) -> None:
        self.lines.append("  " * self.depth + text)

    def lane(self, value: Value, lane: int = 0) -> str:
        return self.names[value][lane if value.lanes > 1 else 0]

    def variables(self, value: Value) -> list[str]:
        name = f"v{value.number}"
        return [name] if value.lanes == 1 else [f"{name}_{lane}" for lane in range(value.lanes)]

    def define(self, value: Value, expressions: list[str]) -> list[str]:
        names = self.variables(value)
        listed = ", ".join(f"{n} = {text}" for n, text in zip(names, expressions, strict=True))
        self.do(f"{self.register_type(value.dtype)} {listed};")
        return names

    def block(self, block: Block) -> None:
        for value in block.code:
            statement = getattr(self, "_" + value.op, None)
            if statement:
                self.names[value] = statement(value)
            else:
                lanes = [[self.lane(arg, at) for arg in value.args] for at in range(value.lanes)]
                self.names[value] = self.define(value, [self.expression(value, a) for a in lanes])

    def expression(self, value: Value, args: list[str]) -> str:
        op, dtype, type_ = value.op, value.dtype, c_type(value.dtype)
        if op in _MAY_OVERFLOW and dtype.kind != "f":
            # Signed overflow is undefined, and narrow unsigned types are promoted to signed ones.
            wide = "u64" if dtype.itemsize == 8 else "u32"
            if dtype.itemsize < 4 and op == "sub" and value.args[0].equals_constant(0):
                # NVIDIA's 13.0 compiler does not wrap a 16-bit negation, so it must not see one.
                args[0] = HIDDEN_ZERO
            return f"({type_})(({wide}){args[0]} {_OPERATORS[op]} ({wide}){args[1]})"
        if op in _OPERATORS:
            return f"{args[0]} {_OPERATORS[op]} {args[1]}"
        if op == "neg":
            return f"-{args[0]}"
        if op == "select":
            return f"{args[0]} ? {args[1]} : {args[2]}"
        if op == "bitcast" and "f" in (dtype.kind, value.args[0].dtype.kind):
            return self.reinterpret(args[0], c_type(value.args[0].dtype), type_)
        if op in ("cast", "bitcast"):
            return f"({type_}){args[0]}"
        if op == "get":
            return args[0]
        if op == "load":
            return f"{self.elements(value.args[0], dtype)}[{args[1]}]"
        return f"{self.function(value.attr if op == 'libm' else op, dtype)}({', '.join(args)})"

    def elements(self, pointer: Value, dtype: DType) -> str:
        return f"(({self.address_space(pointer)}{c_type(dtype)}*){self.lane(pointer)})"

    def slot(self, number: int, dtype: DType) -> str:
        word = f"arguments.slots[{number}]"
        if dtype.kind != "f":
            return f"({c_type(dtype)}){word}"
        bits = f"u{8 * dtype.itemsize}"
        return self.reinterpret(f"({bits}){word}", bits, c_type(dtype))

    def _argument(self, value: Value) -> list[str]:
        return self.define(value, [self.slot(value.attr, value.dtype)])

    def literal(self, number: float, dtype: DType) -> str:
        type_ = c_type(dtype)
        if dtype.kind != "f":
            text = (
                str(int(number))
                if abs(number) < 2**31
                else f"{int(number) % 2**64}{self.long_suffix}"
            )
            return f"(({type_}){text})"
        if math.isfinite(number):
            return f"({number!r}{'f' if type_ == 'f32' else ''})"
        bits, pattern = f"u{type_[1:]}", struct.pack(">f" if type_ == "f32" else ">d", number).hex()
        return self.reinterpret(f"({bits})0x{pattern}{self.long_suffix}", bits, type_)

    def _constant(self, value: Value) -> list[str]:
        return [self.literal(value.attr, value.dtype)]

    def _table(self, value: Value) -> list[str]:
        # As bit patterns, since infinities and NaN are not constant expressions everywhere.
        words = np.frombuffer(value.attr, f"u{value.dtype.itemsize}")
        listed = ", ".join(f"{word}{self.long_suffix}" for word in words.tolist())
        self.helpers[
            f"{self.table_space} {c_type(words.dtype)} v{value.number}[] = {{{listed}}};"
        ] = None
        return [f"v{value.number}"]

    def _private(self, value: Value) -> list[str]:
        self.do(f"{c_type(value.dtype)} v{value.number}[{value.attr}];")
        return [f"v{value.number}"]

    def _shared(self, value: Value) -> list[str]:
        self.do(f"{self.shared_space} {c_type(value.dtype)} v{value.number}[{value.attr}];")
        return [f"v{value.number}"]

    def _scope(self, value: Value) -> None:
        self.labels[value.attr] = label = f"past{value.number}"
        self.nested("", value.attr)
        self.do(label + ":;")

    def _jump(self, value: Value) -> None:
        self.do(f"goto {self.labels[value.attr[0]]};")

    def _lane_numbers(self, value: Value) -> list[str]:
        return [f"(({c_type(value.dtype)}){lane})" for lane in range(value.lanes)]

    def _widen(self, value: Value) -> list[str]:
        return self.names[value.args[0]] * value.lanes

    def _pick(self, value: Value) -> list[str]:
        lanes = [name for arg in value.args for name in self.names[arg]]
        return [lanes[lane] for lane in value.attr]

    def _any(self, value: Value) -> list[str]:
        return self.define(value, [" || ".join(self.names[value.args[0]])])

    def _variable(self, value: Value) -> list[str]:
        self.do(f"{self.register_type(value.dtype)} {', '.join(self.variables(value))};")
        return self.variables(value)

    def _set(self, value: Value) -> None:
        slot, new = value.args
        self.do(" ".join(f"{self.lane(slot, i)} = {self.lane(new, i)};" for i in range(slot.lanes)))

    def packet_type(self, dtype: DType, length: int) -> str:
        """Return an aligned type of so many elements, which one access moves."""
        element, alignment = c_type(dtype), length * dtype.itemsize
        name, aligned = f"{element}x{length}", f"__attribute__((aligned({alignment})))"
        self.helpers[f"typedef struct {aligned} {{ {element} at[{length}]; }} {name};"] = None
        return name

    def packet_element(self, packet: str, at: int, length: int) -> str:
        return f"{packet}.at[{at}]"

    def packet_of(self, type_: str, elements: str) -> str:
        return f"{{{{{elements}}}}}"

    def packets(self, pointer: Value, first: Value, data: Value) -> tuple[str, str, int]:
        """Return a type that moves lanes of `data` at once, a pointer to it, and its length."""
        length = math.gcd(data.lanes, PACKET_BYTES // data.dtype.itemsize)
        name = self.packet_type(data.dtype, length)
        start = f"{self.elements(pointer, data.dtype)} + {self.lane(first)}"
        return name, f"(({self.address_space(pointer)}{name}*)({start}))", length

    def _load_lanes(self, value: Value) -> list[str]:
        type_, memory, length = self.packets(value.args[0], value.args[1], value)
        for at in range(value.lanes // length):
            self.do(f"{type_} v{value.number}_{at} = {memory}[{at}];")
        return [
            self.packet_element(f"v{value.number}_{lane // length}", lane % length, length)
            for lane in range(value.lanes)
        ]

    def _store(self, value: Value) -> None:
        pointer, index, data = value.args
        if data.lanes == 1:
            self.do(
                f"{self.elements(pointer, data.dtype)}[{self.lane(index)}] = {self.lane(data)};"
            )
            return
        type_, memory, length = self.packets(pointer, index, data)
        for at in range(data.lanes // length):
            held = ", ".join(self.names[data][at * length :][:length])
            self.do(
                f"{{ {type_} packet = {self.packet_of(type_, held)}; {memory}[{at}] = packet; }}"
            )

    def nested(self, opening: str, block: Block) -> None:
        self.do(f"{opening} {{".lstrip())
        self.depth += 1
        self.block(block)
        self.depth -= 1
        self.do("}")

    def _if(self, value: Value) -> None:
        self.nested(f"if ({self.lane(value.args[0])})", value.attr)
        if value.attr.other:
            self.nested("else", value.attr.other)

    def _loop(self, value: Value) -> None:
        self.nested("for (;;)", value.attr)

    def _leave_unless(self, value: Value) -> None:
        self.do(f"if (!{self.lane(value.args[0])}) break;")
