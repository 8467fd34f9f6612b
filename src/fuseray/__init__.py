"""NumPy code as fused kernels, compiled at run time for CPUs and GPUs."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from numpy import (
    bool,
    bool_,
    broadcast_shapes,
    complex64,
    complex128,
    complexfloating,
    double,
    dtype,
    e,
    errstate,
    euler_gamma,
    float16,
    float32,
    float64,
    floating,
    generic,
    inexact,
    inf,
    int8,
    int16,
    int32,
    int64,
    int_,
    integer,
    intp,
    isdtype,
    issubdtype,
    nan,
    newaxis,
    number,
    pi,
    promote_types,
    signedinteger,
    single,
    uint8,
    uint16,
    uint32,
    uint64,
    unsignedinteger,
)

from . import cache, lang, memory, special
from ._algorithms.differences import diff, gradient
from ._algorithms.histograms import (
    bincount,
    histogram,
    histogram2d,
    histogram_bin_edges,
    histogramdd,
)
from ._algorithms.missing import (
    nanargmax,
    nanargmin,
    nancumprod,
    nancumsum,
    nanmax,
    nanmean,
    nanmin,
    nanprod,
    nanstd,
    nansum,
    nanvar,
)
from ._algorithms.quantiles import (
    median,
    nanmedian,
    nanpercentile,
    nanquantile,
    percentile,
    quantile,
)
from ._algorithms.scans import cumprod, cumsum, cumulative_prod, cumulative_sum, scan
from ._algorithms.scatters import put_along_axis
from ._algorithms.searching import digitize, repeat, searchsorted
from ._algorithms.segments import ragged_max, reduce_by_key, scan_by_key
from ._algorithms.selection import argwhere, compress, extract, flatnonzero, nonzero, where
from ._algorithms.sets import (
    intersect1d,
    isin,
    setdiff1d,
    setxor1d,
    union1d,
    unique,
    unique_all,
    unique_counts,
    unique_inverse,
    unique_values,
)
from ._algorithms.sorting import argpartition, argsort, lexsort, partition, sort, sort_by_key, topk
from ._algorithms.statistics import (
    average,
    corrcoef,
    count_nonzero,
    cov,
    mean_var,
    ptp,
    weighted_var,
)
from ._array import Array
from ._array.creation import array, asarray, full
from ._array.elementwise import clip, round
from ._array.gathers import take, take_along_axis
from ._array.joining import concatenate, stack
from ._array.kernel import kernel
from ._array.reductions import all, any, argmax, argmin, max, mean, min, prod, std, sum, var
from ._array.views import (
    broadcast_to,
    diagonal,
    expand_dims,
    imag,
    moveaxis,
    ravel,
    real,
    reshape,
    squeeze,
    swapaxes,
    transpose,
)
from ._devices.base import Device
from ._devices.registry import default_device, devices, set_default_device, synchronize
from ._devices.tracing import trace
from ._functions.control import eval, explain
from ._functions.creation import (
    arange,
    diag,
    empty,
    empty_like,
    eye,
    full_like,
    identity,
    indices,
    linspace,
    meshgrid,
    ones,
    ones_like,
    tri,
    tril,
    triu,
    zeros,
    zeros_like,
)
from ._functions.dtypes import can_cast, finfo, iinfo, result_type
from ._functions.elementwise import allclose, angle, array_equal, divmod, isclose, nan_to_num, rsqrt
from ._functions.manipulation import (
    array_split,
    ascontiguousarray,
    astype,
    atleast_1d,
    atleast_2d,
    atleast_3d,
    broadcast_arrays,
    column_stack,
    copy,
    dstack,
    flip,
    fliplr,
    flipud,
    hstack,
    matrix_transpose,
    ndim,
    pad,
    roll,
    shape,
    size,
    split,
    tile,
    unstack,
    vstack,
)
from ._functions.ufunc import ufunc
from ._functions.ufuncs import (
    abs,
    absolute,
    acos,
    acosh,
    add,
    arccos,
    arccosh,
    arcsin,
    arcsinh,
    arctan,
    arctan2,
    arctanh,
    asin,
    asinh,
    atan,
    atan2,
    atanh,
    bitwise_and,
    bitwise_count,
    bitwise_invert,
    bitwise_left_shift,
    bitwise_not,
    bitwise_or,
    bitwise_right_shift,
    bitwise_xor,
    cbrt,
    ceil,
    conj,
    conjugate,
    copysign,
    cos,
    cosh,
    deg2rad,
    degrees,
    divide,
    equal,
    exp,
    exp2,
    expm1,
    fabs,
    float_power,
    floor,
    floor_divide,
    fmax,
    fmin,
    fmod,
    greater,
    greater_equal,
    heaviside,
    hypot,
    ieee_remainder,
    invert,
    isfinite,
    isinf,
    isnan,
    ldexp,
    left_shift,
    less,
    less_equal,
    log,
    log1p,
    log2,
    log10,
    logaddexp,
    logaddexp2,
    logical_and,
    logical_not,
    logical_or,
    logical_xor,
    make_complex,
    maximum,
    minimum,
    mod,
    multiply,
    negative,
    nextafter,
    not_equal,
    positive,
    pow,
    power,
    rad2deg,
    radians,
    reciprocal,
    remainder,
    right_shift,
    rint,
    sign,
    signbit,
    sin,
    sinh,
    sqrt,
    square,
    subtract,
    tan,
    tanh,
    true_divide,
    trunc,
)
from ._version import __version__ as __version__

if _TYPE_CHECKING:
    from . import random as random
else:

    def __getattr__(name: str) -> object:
        # numpy.random is slow to import, so this waits until it is used.
        if name == "random":
            return _import_module(".random", __name__)
        raise AttributeError(f"module 'fuseray' has no attribute {name!r}")


ndarray = Array
asanyarray = asarray
around = round
amax = max
amin = min
concat = concatenate
permute_dims = transpose

__all__ = [
    "Array", "Device", "abs", "absolute", "acos", "acosh", "add", "all", "allclose", "amax", "amin",
    "angle", "any", "arange", "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2",
    "arctanh", "argmax", "argmin", "argpartition", "argsort", "argwhere", "around", "array",
    "array_equal", "array_split", "asanyarray", "asarray", "ascontiguousarray", "asin", "asinh",
    "astype", "atan", "atan2", "atanh", "atleast_1d", "atleast_2d", "atleast_3d", "average",
    "bincount", "bitwise_and", "bitwise_count", "bitwise_invert", "bitwise_left_shift",
    "bitwise_not", "bitwise_or", "bitwise_right_shift", "bitwise_xor", "bool", "bool_",
    "broadcast_arrays", "broadcast_shapes", "broadcast_to", "cache", "can_cast", "cbrt", "ceil",
    "clip", "column_stack", "complex128", "complex64", "complexfloating", "compress", "concat",
    "concatenate", "conj", "conjugate", "copy", "copysign", "corrcoef", "cos", "cosh",
    "count_nonzero", "cov", "cumprod", "cumsum", "cumulative_prod", "cumulative_sum",
    "default_device", "deg2rad", "degrees", "devices", "diag", "diagonal", "diff", "digitize",
    "divide", "divmod", "double", "dstack", "dtype", "e", "empty", "empty_like", "equal",
    "errstate", "euler_gamma", "eval", "exp", "exp2", "expand_dims", "explain", "expm1", "extract",
    "eye", "fabs", "finfo", "flatnonzero", "flip", "fliplr", "flipud", "float16", "float32",
    "float64", "float_power", "floating", "floor", "floor_divide", "fmax", "fmin", "fmod", "full",
    "full_like", "generic", "gradient", "greater", "greater_equal", "heaviside", "histogram",
    "histogram2d", "histogram_bin_edges", "histogramdd", "hstack", "hypot", "identity",
    "ieee_remainder", "iinfo", "imag", "indices", "inexact", "inf", "int16", "int32", "int64",
    "int8", "int_", "integer", "intersect1d", "intp", "invert", "isclose", "isdtype", "isfinite",
    "isin", "isinf", "isnan", "issubdtype", "kernel", "lang", "ldexp", "left_shift", "less",
    "less_equal", "lexsort", "linspace", "log", "log10", "log1p", "log2", "logaddexp", "logaddexp2",
    "logical_and", "logical_not", "logical_or", "logical_xor", "make_complex", "matrix_transpose",
    "max", "maximum", "mean", "mean_var", "median", "memory", "meshgrid", "min", "minimum", "mod",
    "moveaxis", "multiply", "nan", "nan_to_num", "nanargmax", "nanargmin", "nancumprod",
    "nancumsum", "nanmax", "nanmean", "nanmedian", "nanmin", "nanpercentile", "nanprod",
    "nanquantile", "nanstd", "nansum", "nanvar", "ndarray", "ndim", "negative", "newaxis",
    "nextafter", "nonzero", "not_equal", "number", "ones", "ones_like", "pad", "partition",
    "percentile", "permute_dims", "pi", "positive", "pow", "power", "prod", "promote_types", "ptp",
    "put_along_axis", "quantile", "rad2deg", "radians", "ragged_max", "ravel", "real", "reciprocal",
    "reduce_by_key", "remainder", "repeat", "reshape", "result_type", "right_shift", "rint", "roll",
    "round", "rsqrt", "scan", "scan_by_key", "searchsorted", "set_default_device", "setdiff1d",
    "setxor1d", "shape", "sign", "signbit", "signedinteger", "sin", "single", "sinh", "size",
    "sort", "sort_by_key", "special", "split", "sqrt", "square", "squeeze", "stack", "std",
    "subtract", "sum", "swapaxes", "synchronize", "take", "take_along_axis", "tan", "tanh", "tile",
    "topk", "trace", "transpose", "tri", "tril", "triu", "true_divide", "trunc", "ufunc", "uint16",
    "uint32", "uint64", "uint8", "union1d", "unique", "unique_all", "unique_counts",
    "unique_inverse", "unique_values", "unsignedinteger", "unstack", "var", "vstack",
    "weighted_var", "where", "zeros", "zeros_like",
]  # fmt: skip
