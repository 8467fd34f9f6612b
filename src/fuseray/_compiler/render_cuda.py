"""The CUDA dialect of C. It includes no header, which keeps NVRTC quick."""

from __future__ import annotations

from .ir import DType, Value
from .render_c import CRenderer, c_type

_PRELUDE = """\
typedef signed char i8; typedef short i16; typedef int i32; typedef long long i64;
typedef unsigned char u8; typedef unsigned short u16; typedef unsigned u32;
typedef unsigned long long u64; typedef float f32; typedef double f64;"""

_HELPERS = {
    "from_half": """\
__device__ f32 from_half(u16 bits) {
  f32 x; asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits)); return x;
}""",
    "to_half": """\
__device__ u16 to_half(f32 x) {
  u16 bits; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x)); return bits;
}""",
}

_EXCHANGE = """\
__shared__ u64 mailboxes[%d];
template <typename T> __device__ T exchange(T mine, i32 distance) {
  if (distance < 32) return __shfl_xor_sync(~0u, mine, distance);
  __syncthreads();
  ((T*)mailboxes)[threadIdx.x] = mine;
  __syncthreads();
  return ((T*)mailboxes)[threadIdx.x ^ distance];
}"""

_REINTERPRET = {
    ("f32", "32"): "__float_as_int",
    ("f64", "64"): "__double_as_longlong",
    ("32", "f32"): "__int_as_float",
    ("64", "f64"): "__longlong_as_double",
}


class CudaRenderer(CRenderer):
    def prelude(self) -> str:
        slots = self.builder.fixed_slots + len(self.builder.named_slots)
        return f"{_PRELUDE}\nstruct Arguments {{ u64 slots[{slots}]; }};"

    def signature(self) -> str:
        bounds = f"__launch_bounds__({self.builder.target.group_size})"
        return f'extern "C" __global__ void {bounds} kernel(const Arguments arguments)'

    def reinterpret(self, text: str, source: str, target: str) -> str:
        return f"({target}){_REINTERPRET[source.lstrip('iu'), target.lstrip('iu')]}({text})"

    def function(self, name: str, dtype: DType) -> str:
        if name in _HELPERS:
            self.helpers[_HELPERS[name]] = None
            return name
        if name == "ctpop":
            return "__popcll" if dtype.itemsize == 8 else "__popc"
        return name + ("f" if dtype.itemsize == 4 else "")

    def _pointer(self, value: Value) -> list[str]:
        return [f"arguments.slots[{value.attr}]"]

    def _item_id(self, value: Value) -> list[str]:
        return self.define(value, ["threadIdx.x"])

    def _group_id(self, value: Value) -> list[str]:
        return self.define(value, ["blockIdx.x"])

    def _exchange(self, value: Value) -> list[str]:
        self.helpers[_EXCHANGE % self.builder.target.group_size] = None
        mine, distance = value.args
        type_ = c_type(value.dtype) if value.dtype.itemsize >= 4 else "i32"
        calls = [f"exchange(({type_}){name}, {self.lane(distance)})" for name in self.names[mine]]
        return self.define(value, calls)
