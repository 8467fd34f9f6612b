"""The names of the top package. Importing this module puts them there."""

import sys as _sys

from numpy import (
    False_,
    True_,
    bool,
    bool_,
    broadcast_shapes,
    byte,
    cdouble,
    complex64,
    complex128,
    complexfloating,
    csingle,
    double,
    dtype,
    e,
    errstate,
    euler_gamma,
    exceptions,
    float16,
    float32,
    float64,
    floating,
    generic,
    get_printoptions,
    geterr,
    half,
    index_exp,
    inexact,
    inf,
    int8,
    int16,
    int32,
    int64,
    int_,
    intc,
    integer,
    intp,
    isdtype,
    issubdtype,
    iterable,
    longlong,
    nan,
    ndindex,
    newaxis,
    number,
    pi,
    printoptions,
    promote_types,
    s_,
    set_printoptions,
    seterr,
    short,
    signedinteger,
    single,
    ubyte,
    uint,
    uint8,
    uint16,
    uint32,
    uint64,
    uintc,
    uintp,
    ulonglong,
    unsignedinteger,
    ushort,
)

from . import _numpy_names, _old_pickles, _pickles, cache, lang, lib, memory, special
from ._array import Array
from ._array.core import ARRAY_API_VERSIONS as _ARRAY_API_VERSIONS
from ._array.creation import array, full
from ._array.elementwise import clip, round
from ._array.gathers import take, take_along_axis
from ._array.interop.exchange import from_dlpack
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
from ._control.evaluation import auto_eval, eval, trace
from ._control.streams import Event, Stream
from ._kernel.call import kernel
from ._numpy import methods as _methods
from ._numpy.applying import apply_along_axis, apply_over_axes, piecewise, vectorize
from ._numpy.bits import packbits, unpackbits
from ._numpy.conversion import asanyarray, asarray, asarray_chkfinite, require
from ._numpy.creation import (
    arange,
    diag,
    diagflat,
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
from ._numpy.delegation import publish as _publish
from ._numpy.dtypes import can_cast, common_type, finfo, iinfo, result_type
from ._numpy.files import (
    array2string,
    array_repr,
    array_str,
    frombuffer,
    fromfile,
    fromiter,
    fromstring,
    genfromtxt,
    load,
    loadtxt,
    save,
    savetxt,
    savez,
    savez_compressed,
)
from ._numpy.indexing.editing import (
    append,
    block,
    choose,
    copyto,
    delete,
    dsplit,
    fill_diagonal,
    hsplit,
    insert,
    place,
    put,
    putmask,
    resize,
    rot90,
    select,
    trim_zeros,
    vsplit,
)
from ._numpy.indexing.grids import (
    c_,
    diag_indices,
    diag_indices_from,
    fromfunction,
    geomspace,
    ix_,
    logspace,
    mask_indices,
    mgrid,
    ogrid,
    r_,
    ravel_multi_index,
    tril_indices,
    tril_indices_from,
    triu_indices,
    triu_indices_from,
    unravel_index,
)
from ._numpy.indexing.scatters import put_along_axis
from ._numpy.indexing.segments import ragged_max, reduce_by_key, scan_by_key
from ._numpy.inspection import __array_namespace_info__ as __array_namespace_info__
from ._numpy.inspection import (
    iscomplexobj,
    isrealobj,
    isscalar,
    may_share_memory,
    ndenumerate,
    shares_memory,
)
from ._numpy.joining import concatenate, stack
from ._numpy.manipulation import (
    array_split,
    ascontiguousarray,
    asfortranarray,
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
    roll,
    rollaxis,
    shape,
    size,
    split,
    tile,
    unstack,
    vstack,
)
from ._numpy.maths.correlation import convolve, correlate
from ._numpy.maths.differences import diff, ediff1d, gradient
from ._numpy.maths.elementwise import (
    allclose,
    angle,
    array_equal,
    array_equiv,
    divmod,
    frexp,
    isclose,
    modf,
    nan_to_num,
    real_if_close,
    rsqrt,
)
from ._numpy.maths.formulas import (
    bartlett,
    blackman,
    hamming,
    hanning,
    i0,
    iscomplex,
    isneginf,
    isposinf,
    isreal,
    kaiser,
    nth_root,
    polyval,
    sinc,
    trapezoid,
    unwrap,
    vander,
)
from ._numpy.maths.interpolation import interp
from ._numpy.padding import pad
from ._numpy.products.einsum import einsum
from ._numpy.products.matmul import matmul
from ._numpy.products.tensors import (
    cross,
    dot,
    inner,
    kron,
    matvec,
    outer,
    tensordot,
    vdot,
    vecdot,
    vecmat,
)
from ._numpy.reductions import all, any, argmax, argmin, max, mean, min, prod, std, sum, var
from ._numpy.scans import cumprod, cumsum, cumulative_prod, cumulative_sum, scan
from ._numpy.sets import (
    UniqueAllResult,
    UniqueCountsResult,
    UniqueInverseResult,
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
from ._numpy.sorting.searching import digitize, repeat, searchsorted
from ._numpy.sorting.selection import argwhere, compress, extract, flatnonzero, nonzero, where
from ._numpy.sorting.sorts import (
    TopK,
    argpartition,
    argsort,
    lexsort,
    partition,
    sort,
    sort_by_key,
    sort_complex,
    topk,
)
from ._numpy.statistics.histograms import (
    bincount,
    histogram,
    histogram2d,
    histogram_bin_edges,
    histogramdd,
)
from ._numpy.statistics.missing import (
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
from ._numpy.statistics.moments import (
    average,
    corrcoef,
    count_nonzero,
    cov,
    mean_var,
    ptp,
    weighted_var,
)
from ._numpy.statistics.quantiles import (
    median,
    nanmedian,
    nanpercentile,
    nanquantile,
    percentile,
    quantile,
)
from ._numpy.ufunc import ufunc
from ._numpy.ufuncs import (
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
    gcd,
    greater,
    greater_equal,
    heaviside,
    hypot,
    ieee_remainder,
    invert,
    isfinite,
    isinf,
    isnan,
    lcm,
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
from ._runtime.base import Device, UnavailableError
from ._runtime.registry import default_device, devices, get_device, set_default_device, synchronize
from ._runtime.report import info
from ._transforms.explain import explain
from ._transforms.gradients.custom import custom_vjp
from ._transforms.gradients.grad import grad, stop_gradient, value_and_grad, vjp
from ._transforms.regions.jit import jit
from ._transforms.regions.notebooks import load_ipython_extension, unload_ipython_extension
from ._transforms.vmap import vmap
from ._version import __version__ as __version__
from .lib.stride_tricks import as_strided

__array_api_version__ = _ARRAY_API_VERSIONS[-1]

ndarray = Array
fix = trunc
around = round
amax = max
amin = min
concat = concatenate
permute_dims = transpose

__all__ = [  # noqa: RUF022
    "Array", "Device", "Event", "False_", "Stream", "True_", "UnavailableError", "abs", "absolute",
    "acos", "acosh", "add", "all", "allclose", "amax", "amin", "angle", "any", "append",
    "apply_along_axis", "apply_over_axes", "arange", "arccos", "arccosh", "arcsin", "arcsinh",
    "arctan", "arctan2", "arctanh", "argmax", "argmin", "argpartition", "argsort", "argwhere",
    "around", "array", "array2string", "array_equal", "array_equiv", "array_repr", "array_split",
    "array_str", "as_strided", "asanyarray", "asarray", "asarray_chkfinite", "ascontiguousarray",
    "asfortranarray", "asin", "asinh", "astype", "atan", "atan2", "atanh", "atleast_1d",
    "atleast_2d", "atleast_3d", "auto_eval", "average", "bartlett", "bincount", "bitwise_and",
    "bitwise_count", "bitwise_invert", "bitwise_left_shift", "bitwise_not", "bitwise_or",
    "bitwise_right_shift", "bitwise_xor", "blackman", "block", "bool", "bool_", "broadcast_arrays",
    "broadcast_shapes", "broadcast_to", "byte", "c_", "cache", "can_cast", "cbrt", "cdouble",
    "ceil", "choose", "clip", "column_stack", "common_type", "complex128", "complex64",
    "complexfloating", "compress", "concat", "concatenate", "conj", "conjugate", "convolve", "copy",
    "copysign", "copyto", "corrcoef", "correlate", "cos", "cosh", "count_nonzero", "cov", "cross",
    "csingle", "cumprod", "cumsum", "cumulative_prod", "cumulative_sum", "default_device",
    "deg2rad", "degrees", "delete", "devices", "diag", "diag_indices", "diag_indices_from",
    "diagflat", "diagonal", "diff", "digitize", "divide", "divmod", "dot", "double", "dsplit",
    "dstack", "dtype", "e", "ediff1d", "einsum", "empty", "empty_like", "equal", "errstate",
    "euler_gamma", "eval", "exceptions", "exp", "exp2", "expand_dims", "explain", "expm1",
    "extract", "eye", "fabs", "fill_diagonal", "finfo", "fix", "flatnonzero", "flip", "fliplr",
    "flipud", "float16", "float32", "float64", "float_power", "floating", "floor", "floor_divide",
    "fmax", "fmin", "fmod", "frexp", "from_dlpack", "frombuffer", "fromfile", "fromfunction",
    "fromiter", "fromstring", "full", "full_like", "gcd", "generic", "genfromtxt", "geomspace",
    "get_printoptions", "geterr", "gradient", "greater", "greater_equal", "half", "hamming",
    "hanning", "heaviside", "histogram", "histogram2d", "histogram_bin_edges", "histogramdd",
    "hsplit", "hstack", "hypot", "i0", "identity", "ieee_remainder", "iinfo", "imag", "index_exp",
    "indices", "inexact", "inf", "info", "inner", "insert", "int16", "int32", "int64", "int8",
    "int_", "intc", "integer", "interp", "intersect1d", "intp", "invert", "isclose", "iscomplex",
    "iscomplexobj", "isdtype", "isfinite", "isin", "isinf", "isnan", "isneginf", "isposinf",
    "isreal", "isrealobj", "isscalar", "issubdtype", "iterable", "ix_", "kaiser", "kernel", "kron",
    "lang", "lcm", "ldexp", "left_shift", "less", "less_equal", "lexsort", "lib", "linspace",
    "load", "loadtxt", "log", "log10", "log1p", "log2", "logaddexp", "logaddexp2", "logical_and",
    "logical_not", "logical_or", "logical_xor", "logspace", "longlong", "make_complex",
    "mask_indices", "matmul", "matrix_transpose", "matvec", "max", "maximum", "may_share_memory",
    "mean", "mean_var", "median", "memory", "meshgrid", "mgrid", "min", "minimum", "mod", "modf",
    "moveaxis", "multiply", "nan", "nan_to_num", "nanargmax", "nanargmin", "nancumprod",
    "nancumsum", "nanmax", "nanmean", "nanmedian", "nanmin", "nanpercentile", "nanprod",
    "nanquantile", "nanstd", "nansum", "nanvar", "ndarray", "ndenumerate", "ndim", "ndindex",
    "negative", "newaxis", "nextafter", "nonzero", "not_equal", "nth_root", "number", "ogrid",
    "ones", "ones_like", "outer", "packbits", "pad", "partition", "percentile", "permute_dims",
    "pi", "piecewise", "place", "polyval", "positive", "pow", "power", "printoptions",
    "prod", "promote_types", "ptp", "put", "put_along_axis", "putmask", "quantile", "r_", "rad2deg",
    "radians", "ragged_max", "ravel", "ravel_multi_index", "real", "real_if_close", "reciprocal",
    "reduce_by_key", "remainder", "repeat", "require", "reshape", "resize", "result_type",
    "right_shift", "rint", "roll", "rollaxis", "rot90", "round", "rsqrt", "s_", "save", "savetxt",
    "savez", "savez_compressed", "scan", "scan_by_key", "searchsorted", "select",
    "set_default_device", "set_printoptions", "setdiff1d", "seterr", "setxor1d", "shape",
    "shares_memory", "short", "sign", "signbit", "signedinteger", "sin", "sinc", "single", "sinh",
    "size", "sort", "sort_by_key", "sort_complex", "special", "split", "sqrt", "square", "squeeze",
    "stack", "std", "subtract", "sum", "swapaxes", "synchronize", "take", "take_along_axis", "tan",
    "tanh", "tensordot", "tile", "topk", "trace", "transpose", "trapezoid", "tri", "tril",
    "tril_indices", "tril_indices_from", "trim_zeros", "triu", "triu_indices", "triu_indices_from",
    "true_divide", "trunc", "ubyte", "ufunc", "uint", "uint16", "uint32", "uint64", "uint8",
    "uintc", "uintp", "ulonglong", "union1d", "unique", "unique_all", "unique_counts",
    "unique_inverse", "unique_values", "unpackbits", "unravel_index", "unsignedinteger", "unstack",
    "unwrap", "ushort", "vander", "var", "vdot", "vecdot", "vecmat", "vectorize", "vmap", "vsplit",
    "vstack", "weighted_var", "where", "zeros", "zeros_like",
]  # fmt: skip
__all__ += ["TopK", "UniqueAllResult", "UniqueCountsResult", "UniqueInverseResult", "get_device"]
__all__ += ["custom_vjp", "grad", "stop_gradient", "value_and_grad", "vjp"]
__all__ += ["jit", "load_ipython_extension", "unload_ipython_extension"]

_package = _sys.modules["fuseray"]
_DUNDERS = "__version__", "__array_api_version__", "__array_namespace_info__"
vars(_package).update({name: globals()[name] for name in (*__all__, *_DUNDERS)})
vars(_package)["__all__"] = [*__all__, "polyfit"]
_publish(vars(_package), __all__)
_numpy_names.offer_numpys_modules()
_methods.bind(_package)
_old_pickles.accept_old_names(_package)
_pickles.name_publicly("fuseray", TopK, UniqueAllResult, UniqueCountsResult, UniqueInverseResult)
_pickles.name_publicly("fuseray", UnavailableError, get_device)
