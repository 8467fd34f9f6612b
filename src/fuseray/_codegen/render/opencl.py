"""The OpenCL dialect of C. It needs version 1.2 and no subgroups."""

from __future__ import annotations

import math

from ..ir import WARP_SIZE, DType, Value
from .c import HIDDEN_ZERO, CRenderer, c_type

_PRELUDE = """\
#pragma OPENCL FP_CONTRACT OFF
typedef char i8; typedef short i16; typedef int i32; typedef long i64;
typedef uchar u8; typedef ushort u16; typedef uint u32; typedef ulong u64; typedef float f32;"""
_FLOAT64 = "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\ntypedef double f64;"
_LONG_ATOMICS = """\
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable"""
_BARRIER = "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);"
_NAMES = {
    "i8": "char",
    "u8": "uchar",
    "i16": "short",
    "u16": "ushort",
    "i32": "int",
    "u32": "uint",
    "i64": "long",
    "u64": "ulong",
    "f32": "float",
    "f64": "double",
}
_SPACES = {"pointer": "__global ", "shared": "__local ", "table": "__constant ", "private": ""}


class OpenClRenderer(CRenderer):
    long_suffix = "UL"
    shared_space = "__local"
    table_space = "__constant"
    _has_exchange_buffer = False

    def prelude(self) -> str:
        slots = self.builder.fixed_slots + len(self.builder.named_slots)
        arguments = f"typedef struct {{ u64 slots[{slots}]; }} Arguments;"
        return "\n".join([_PRELUDE, *[_FLOAT64] * self.builder.target.has_float64, arguments])

    def signature(self) -> str:
        buffers = "".join(
            f", __global u8* {'restrict ' * (slot in self.builder.read_only)}buffer{slot}"
            for slot in range(self.builder.pointers)
        )
        size = f"__attribute__((reqd_work_group_size({self.builder.target.group_size}, 1, 1)))"
        return f"__kernel {size} void run(const Arguments arguments{buffers})"

    def expression(self, value: Value, args: list[str]) -> str:
        if value.op == "cast" and self.builder.target.folds_wrongly:
            source = value.args[0].dtype
            if (c_type(source), c_type(value.dtype)) == ("i32", "i64"):
                return f"(i64)((u32){args[0]} ^ 0x80000000U) - 0x80000000L"
        return super().expression(value, args)

    def register_type(self, dtype: DType) -> str:
        is_avoided = c_type(dtype) == "i8" and self.builder.target.folds_wrongly
        return "i32" if is_avoided else c_type(dtype)

    def literal(self, number: float, dtype: DType) -> str:
        if number or dtype.kind != "f" or not self.builder.target.folds_wrongly:
            return super().literal(number, dtype)
        bits = f"u{8 * dtype.itemsize}"
        zero = self.reinterpret(f"({bits}){HIDDEN_ZERO}", bits, c_type(dtype))
        return f"(-{zero})" if math.copysign(1, number) < 0 else zero

    def reinterpret(self, text: str, source: str, target: str) -> str:
        return f"as_{_NAMES[target]}({text})"

    def function(self, name: str, dtype: DType) -> str:
        return "popcount" if name == "ctpop" else name

    def address_space(self, pointer: Value) -> str:
        return _SPACES[pointer.op]

    def packet_type(self, dtype: DType, length: int) -> str:
        """OpenCL has vectors of every type, and Mesa's compiler crashes on some structures."""
        return _NAMES[c_type(dtype)] + (str(length) if length > 1 else "")

    def packet_element(self, packet: str, at: int, length: int) -> str:
        return f"{packet}.s{at:x}" if length > 1 else packet

    def packet_of(self, type_: str, elements: str) -> str:
        return f"({type_})({elements})"

    def _pointer(self, value: Value) -> list[str]:
        return [f"(buffer{value.attr} + arguments.slots[{value.attr}])"]

    def _item_id(self, value: Value) -> list[str]:
        return self.define(value, ["get_local_id(0)"])

    def _group_id(self, value: Value) -> list[str]:
        return self.define(value, ["get_group_id(0)"])

    def _barrier(self, value: Value) -> None:
        self.do(_BARRIER)

    _warp_barrier = _barrier

    def _from_thread(self, value: Value, thread: str) -> list[str]:
        """Give each thread the operand of another, through local memory."""
        if not self._has_exchange_buffer:
            self.lines.insert(0, f"  __local u64 exchanged[{self.builder.target.group_size}];")
            self._has_exchange_buffer = True
        type_ = c_type(value.dtype) if value.dtype.itemsize >= 4 else "i32"
        names = self._variable(value)
        for name, mine in zip(names, self.names[value.args[0]], strict=True):
            self.do(f"((__local {type_}*)exchanged)[get_local_id(0)] = {mine}; {_BARRIER}")
            self.do(f"{name} = ((__local {type_}*)exchanged)[{thread}]; {_BARRIER}")
        return names

    def _exchange(self, value: Value) -> list[str]:
        return self._from_thread(value, f"get_local_id(0) ^ {self.lane(value.args[1])}")

    def _shuffle(self, value: Value) -> list[str]:
        source = f"{self.lane(value.args[1])} & {WARP_SIZE - 1}"
        return self._from_thread(value, f"(get_local_id(0) & -{WARP_SIZE}) | ({source})")

    def _atomic(self, value: Value) -> list[str]:
        pointer, index, *operands = value.args
        if value.dtype.itemsize == 8:
            self.helpers[_LONG_ATOMICS] = None
        family = "atom" if value.dtype.itemsize == 8 else "atomic"
        kind = {"exchange": "xchg", "cas": "cmpxchg"}.get(value.attr, value.attr)
        address = f"{self.elements(pointer, value.dtype)} + {self.lane(index)}"
        listed = ", ".join(map(self.lane, operands))
        return self.define(value, [f"{family}_{kind}({address}, {listed})"])
