"""cuSPARSE's descriptor interface, for canonical CSR matrices and dense row-major operands.

Every array must start at a multiple of 16 bytes and have elements. Once a product is prepared, its
values and dense operands may change, but not its indices. SpGEMM gives sorted rows, with the zeros
of cancellation in them, and takes 64-bit indices only from CUDA 13.
"""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np

from ..base import Buffer
from .calls import repeatable, unrepeatable
from .nvidia import DATA_TYPES, ONE, ZERO, bindings, path_of

_INDEX_TYPES = {4: 2, 8: 3}
_PLAIN = 0
_ROW_MAJOR = 2
# These algorithms are the ones that repeat their results exactly; for SpMM, from CUDA 13.1.
_VECTOR_ALGORITHM, _MATRIX_ALGORITHM, _SPARSE_ALGORITHM = 3, 12, 0


class _Product:
    """The descriptors and work buffer for one matrix times dense operands of one shape."""

    def __init__(
        self, routines: Routines, parts: tuple[Buffer, ...], x: Buffer, out: Buffer
    ) -> None:
        api, dtype, cleanup = routines.api, out.dtype, ExitStack()
        weakref.finalize(self, cleanup.close).atexit = False
        self.matrix = routines.matrix(cleanup, parts, (out.shape[0], x.shape[0]))
        if len(x.shape) == 1:
            self.x, self.out = (
                api.create_dn_vec(*b.shape, b.address, DATA_TYPES[dtype]) for b in (x, out)
            )
            destroy, self.point, self.run = api.destroy_dn_vec, api.dn_vec_set_values, api.sp_mv
            algorithm, measure = _VECTOR_ALGORITHM, api.sp_mv_buffer_size
        else:
            self.x, self.out = (
                api.create_dn_mat(*b.shape, b.shape[1], b.address, DATA_TYPES[dtype], _ROW_MAJOR)
                for b in (x, out)
            )
            destroy, self.point, self.run = api.destroy_dn_mat, api.dn_mat_set_values, api.sp_mm
            algorithm, measure = _MATRIX_ALGORITHM, api.sp_mm_buffer_size
        cleanup.callback(destroy, self.x)
        cleanup.callback(destroy, self.out)
        self.args = (
            *[_PLAIN] * len(x.shape), ONE[dtype], self.matrix, self.x, ZERO[dtype], self.out,
            DATA_TYPES[dtype], algorithm,
        )  # fmt: skip
        self.work = routines.device.pool.take(measure(routines.handle, *self.args))
        if len(x.shape) == 1:
            api.sp_mv_preprocess(routines.handle, *self.args, self.work.address)


class Routines:
    def __init__(self, device: Any) -> None:
        self.device, self.api = device, bindings("cuSPARSE", "cusparse")
        self._open()

    @repeatable
    def _open(self) -> None:
        self.handle = self.api.create()
        self.api.set_stream(self.handle, self.device.stream)

    def close(self) -> None:
        self.api.destroy(self.handle)

    def matrix(self, cleanup: ExitStack, parts: tuple[Buffer, ...], shape: tuple[int, int]) -> int:
        data, indices, offsets = parts
        index = _INDEX_TYPES[indices.dtype.itemsize]
        places = offsets.address, indices.address, data.address
        made = self.api.create_csr(
            *shape, *data.shape, *places, index, index, 0, DATA_TYPES[data.dtype]
        )
        cleanup.callback(self.api.destroy_sp_mat, made)
        return made

    @repeatable
    def dense_product(self, out: Buffer, x: Buffer, *parts: Buffer, kept: dict[Any, Any]) -> None:
        """Multiply by a vector or a matrix. `kept` lives with the sparse matrix."""
        key, kind = (x.shape, x.dtype, parts[1].address), len(x.shape)
        if kept.get(kind, (None,))[0] != key:
            kept[kind] = key, _Product(self, parts, x, out)
        product = kept[kind][1]
        self.device.use(product.work, writes=True)
        self.api.sp_mat_set_values(product.matrix, parts[0].address)
        product.point(product.x, x.address)
        product.point(product.out, out.address)
        product.run(self.handle, *product.args, product.work.address)

    @unrepeatable
    def sparse_product(
        self, offsets: Buffer, *parts: Buffer, shapes: tuple[Any, Any], allocate: Callable[..., Any]
    ) -> bool:
        """Multiply matrices with int32 indices, unless that takes more memory than there is.

        `allocate` is given the number of entries, and returns where to put their data and indices.
        """
        api, dtype, take = self.api, parts[0].dtype, self.device.pool.take
        with ExitStack() as cleanup:
            left, right = (
                self.matrix(cleanup, parts[:3], shapes[0]),
                self.matrix(cleanup, parts[3:], shapes[1]),
            )
            result = api.create_csr(
                shapes[0][0], shapes[1][1], 0, offsets.address, 0, 0, 2, 2, 0, DATA_TYPES[dtype]
            )
            cleanup.callback(api.destroy_sp_mat, result)
            plan = api.sp_gemm_create_descr()
            cleanup.callback(api.sp_gemm_destroy_descr, plan)
            args = (
                self.handle, _PLAIN, _PLAIN, ONE[dtype], left, right, ZERO[dtype], result,
                DATA_TYPES[dtype], _SPARSE_ALGORITHM, plan,
            )  # fmt: skip
            # nvmath's binding of the first step cannot pass the size of its buffer back in.
            estimate = ctypes.CDLL(path_of("cuSPARSE")).cusparseSpGEMM_workEstimation
            estimate.argtypes = [ctypes.c_void_p] * 13
            size, spaces = np.zeros(1, np.uint64), []
            try:
                for step in (lambda *all_: api.check_status(estimate(*all_)), api.sp_gemm_compute):
                    size[0] = 0
                    step(*args, size.ctypes.data, 0)
                    spaces.append(take(int(size[0])))
                    step(*args, size.ctypes.data, spaces[-1].address)
            except MemoryError:
                return False
            except api.cuSPARSEError as error:
                if error.status != api.Status.INSUFFICIENT_RESOURCES:
                    raise
                return False
            data, indices = allocate(api.sp_mat_get_size(result)[2])
            api.csr_set_pointers(result, offsets.address, indices, data)
            api.sp_gemm_copy(*args)
            return True
