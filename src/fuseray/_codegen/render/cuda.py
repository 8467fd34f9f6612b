"""The CUDA dialect of C. It includes no header, which keeps NVRTC quick."""

from __future__ import annotations

from ..ir import F32, GROUP_SIZE, U32, U64, DType, Value
from .c import CRenderer, c_type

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
    # Unlike __logf, it spends nothing on subnormal numbers.
    "hardware_log": """\
__device__ f32 hardware_log(f32 x) {
  f32 r; asm("lg2.approx.ftz.f32 %0, %1;" : "=f"(r) : "f"(x)); return r * 0.693147182f;
}""",
    # From a 64-bit product by a constant, the compiler keeps additions of the zero high words.
    "wide_product": """\
__device__ u64 wide_product(u32 a, u32 b) {
  u64 r; asm("mul.wide.u32 %0, %1, %2;" : "=l"(r) : "r"(a), "r"(b)); return r;
}""",
}

_EXCHANGE = (
    f"__shared__ u64 exchanged[{GROUP_SIZE}];"
    + """
template <typename T> __device__ T exchange(T mine, i32 distance) {
  if (distance < 32) return __shfl_xor_sync(~0u, mine, distance);
  __syncthreads();
  ((T*)exchanged)[threadIdx.x] = mine;
  __syncthreads();
  return ((T*)exchanged)[threadIdx.x ^ distance];
}"""
)

# The lanes whose low bits equal this lane's. With many distinct values, match.any is slower.
_MATCH = """\
template <int bits> __device__ u32 match(u32 mine) {
  u32 same = ~0u;
#pragma unroll
  for (int bit = 0; bit < bits; bit++) {
    u32 votes;
    asm volatile("{ .reg .pred p; and.b32 %0, %1, %2; setp.ne.u32 p, %0, 0;"
                 "vote.sync.ballot.b32 %0, p, -1; @!p not.b32 %0, %0; }"
                 : "=&r"(votes) : "r"(mine), "r"(1 << bit));
    same &= votes;
  }
  return same;
}"""

# The steps that NVIDIA's compiler takes for moderate numbers, which round correctly. It tests each
# lane and branches, so lanes cannot overlap. That shows only where no memory is waited for.
_QUICK = {
    "div": """\
__device__ f32 moderate_div(f32 a, f32 b) {
  f32 r; asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(r) : "f"(b));
  r = fmaf(r, fmaf(-b, r, 1.0f), r);
  f32 q = a * r;
  return fmaf(r, fmaf(-b, q, a), q);
}""",
    "sqrt": """\
__device__ f32 moderate_sqrt(f32 x) {
  f32 r; asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(r) : "f"(x));
  f32 root = x * r;
  return fmaf(fmaf(-root, root, x), r * 0.5f, root);
}""",
}

_REINTERPRET = {
    ("f32", "32"): "__float_as_int",
    ("f64", "64"): "__double_as_longlong",
    ("32", "f32"): "__int_as_float",
    ("64", "f64"): "__longlong_as_double",
}


_ATOMICS = {
    "add": "atomicAdd", "min": "atomicMin", "max": "atomicMax", "and": "atomicAnd",
    "or": "atomicOr", "xor": "atomicXor", "exchange": "atomicExch", "cas": "atomicCAS",
}  # fmt: skip

_OLD_ATOMIC_ADD = """\
#if __CUDA_ARCH__ < 600
__device__ f64 atomicAdd(f64* at, f64 x) {
  for (u64 old = *(u64*)at, seen;; old = seen) {
    seen = atomicCAS((u64*)at, old, __double_as_longlong(__longlong_as_double(old) + x));
    if (seen == old) return __longlong_as_double(old);
  }
}
#endif"""


def _has_32_bits(value: Value) -> bool:
    if value.op == "constant":
        return bool(value.attr < 2**32)
    return value.op == "cast" and value.args[0].dtype == U32


class CudaRenderer(CRenderer):
    long_suffix = "ULL"
    shared_space = "__shared__"
    table_space = "__device__ const"

    def prelude(self) -> str:
        slots = self.builder.fixed_slots + len(self.builder.named_slots)
        return f"{_PRELUDE}\nstruct Arguments {{ u64 slots[{slots}]; }};"

    def signature(self) -> str:
        groups = self.builder.resident_groups
        bounds = f"__launch_bounds__({GROUP_SIZE}{f', {groups}' if groups else ''})"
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

    def expression(self, value: Value, args: list[str]) -> str:
        if value.op == "mul" and value.dtype == U64 and all(map(_has_32_bits, value.args)):
            return f"{self.function('wide_product', U64)}((u32){args[0]}, (u32){args[1]})"
        return super().expression(value, args)

    def _pointer(self, value: Value) -> list[str]:
        word = f"arguments.slots[{value.attr}]"
        if value.attr not in self.builder.read_only:
            return [word]
        self.do(f"const u8* __restrict__ v{value.number} = (const u8*){word};")
        return [f"v{value.number}"]

    def _div(self, value: Value) -> list[str]:
        lanes = [[self.lane(arg, at) for arg in value.args] for at in range(value.lanes)]
        exact = [self.expression(value, args) for args in lanes]
        if value.dtype != F32 or value.lanes == 1 or not self.builder.is_compute_bound:
            return self.define(value, exact)
        self.helpers[_QUICK[value.op]] = None
        names = self.define(value, [f"moderate_{value.op}({', '.join(args)})" for args in lanes])
        operands = dict.fromkeys(name for args in lanes for name in args)
        # Both bits are set for sizes from 2**-31 up to 2**33. A negative root is NaN either way.
        bits = " & ".join(f"(__float_as_uint({name}) + 0x30000000u)" for name in operands)
        again = " ".join(f"{name} = {text};" for name, text in zip(names, exact, strict=True))
        self.do(f"if (~({bits}) & 0x60000000u) {{ {again} }}")
        return names

    _sqrt = _div

    def _item_id(self, value: Value) -> list[str]:
        return self.define(value, ["threadIdx.x"])

    def _group_id(self, value: Value) -> list[str]:
        return self.define(value, ["blockIdx.x"])

    def _barrier(self, value: Value) -> None:
        self.do("__syncthreads();")

    def _warp_barrier(self, value: Value) -> None:
        self.do("__syncwarp();")

    def _ballot(self, value: Value) -> list[str]:
        return self.define(value, [f"__ballot_sync(~0u, {self.lane(value.args[0])})"])

    def _match(self, value: Value) -> list[str]:
        self.helpers[_MATCH] = None
        return self.define(value, [f"match<{value.attr}>({self.lane(value.args[0])})"])

    def _shuffle(self, value: Value) -> list[str]:
        mine, source = map(self.lane, value.args)
        type_ = c_type(value.dtype) if value.dtype.itemsize >= 4 else "i32"
        return self.define(value, [f"__shfl_sync(~0u, ({type_}){mine}, {source})"])

    def _atomic(self, value: Value) -> list[str]:
        pointer, index, *operands = value.args
        type_ = c_type(value.dtype)
        if value.attr == "or" and operands[0].op == "constant" and not operands[0].attr:
            # That only looks, so threads need not take turns.
            return self.define(
                value, [f"((volatile {type_}*){self.lane(pointer)})[{self.lane(index)}]"]
            )
        if type_ == "f64":
            self.helpers[_OLD_ATOMIC_ADD] = None
        elif value.attr not in ("min", "max"):
            type_ = type_.replace("i", "u")
        listed = ", ".join(f"({type_}){self.lane(each)}" for each in operands)
        address = f"({type_}*){self.lane(pointer)} + {self.lane(index)}"
        return self.define(value, [f"{_ATOMICS[value.attr]}({address}, {listed})"])

    def _loop(self, value: Value) -> None:
        if value.attr.unroll != 1:
            self.do(f"#pragma unroll {value.attr.unroll or 1}")
        super()._loop(value)

    def _exchange(self, value: Value) -> list[str]:
        self.helpers[_EXCHANGE] = None
        mine, distance = value.args
        type_ = c_type(value.dtype) if value.dtype.itemsize >= 4 else "i32"
        calls = [f"exchange(({type_}){name}, {self.lane(distance)})" for name in self.names[mine]]
        return self.define(value, calls)
