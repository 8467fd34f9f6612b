"""cuSOLVER. It overwrites dense stacks of column-major matrices, and leaves a status for each.

Routines whose names begin with X count in 64 bits, and may work in host memory after they return.
The others count in 32. `gesvd` takes no wide matrix, `geev` gives no left vectors, and
`potrfBatched` destroys the other triangle. A failure to factorise is told by the status alone.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..base import Buffer
from .calls import repeatable, unrepeatable
from .limits import LEAST_WORKSPACE_LIMIT, MOST_BATCHED_ROWS, MOST_SYMMETRIC_JACOBI_ROWS
from .nvidia import DATA_TYPES, LETTERS, address_table, addresses, bindings, leading

_LOWER = 0
_FIRST_SOUND_BATCHED_SPECTRA = 11_703
"""`XsyevBatched` came with 11.7.1 (CUDA 12.6), where it reads its workspace before it writes it."""
_FIRST_SOUND_HUGE_LU = 12_304
"""That of CUDA 13.4.2. NVIDIA reports wrong factors of huge matrices in earlier ones."""


def _each(*stacks: Buffer) -> Iterator[tuple[Any, ...]]:
    """Give for each member the type and address of a vector, and a matrix's leading dimension."""
    for places in zip(*map(addresses, stacks), strict=True):
        yield tuple(
            (DATA_TYPES.get(stack.dtype), at, *[leading(stack)] * (len(stack.shape) == 3))
            if len(stack.shape) > 1
            else at
            for stack, at in zip(stacks, places, strict=True)
        )


class Routines:
    def __init__(self, device: Any) -> None:
        self.device, self._api = device, bindings("cuSOLVER", "cusolverDn")
        version = bindings("cuSOLVER", "cusolver").get_version()
        self._batches_spectra = version >= _FIRST_SOUND_BATCHED_SPECTRA
        self._factorises_huge = version >= _FIRST_SOUND_HUGE_LU
        self._open()

    @repeatable
    def _open(self) -> None:
        self._handle, self._settings = self._api.create(), self._api.create_params()
        self._jacobi = self._api.create_gesvdj_info()
        self._symmetric_jacobi = self._api.create_syevj_info()
        self._api.set_stream(self._handle, self.device.stream)

    def close(self) -> None:
        self._api.destroy_syevj_info(self._symmetric_jacobi)
        self._api.destroy_gesvdj_info(self._jacobi)
        self._api.destroy_params(self._settings)
        self._api.destroy(self._handle)

    def _run(
        self,
        name: str,
        args: tuple[Any, ...],
        status: int,
        *count: int,
        sizing: tuple[Any, ...] | None = None,
    ) -> None:
        """Call a routine of the 64-bit interface with the workspaces that it asks for."""
        head = self._handle, self._settings
        sizes = getattr(self._api, name + "_buffer_size")(*head, *(sizing or args), *count)
        on_device, on_host = self.device.pool.take(sizes[0]), np.empty(sizes[1], np.uint8)
        spaces = on_device.address, sizes[0], on_host.ctypes.data, sizes[1]
        getattr(self._api, name)(*head, *args, *spaces, status, *count)
        if on_host.size:
            self.device.synchronize()

    def _run_typed(
        self, name: str, like: Buffer, args: tuple[Any, ...], status: int, *rest: int
    ) -> None:
        """Call a routine of the 32-bit interface, whose workspace is counted in elements."""
        name = LETTERS[like.dtype] + name
        length = getattr(self._api, name + "_buffer_size")(self._handle, *args, *rest)
        space = self.device.pool.take(length * like.dtype.itemsize)
        getattr(self._api, name)(self._handle, *args, space.address, length, status, *rest)

    def _parts(self, stack: Buffer, workspace: Callable[[int], int]) -> Iterator[tuple[int, int]]:
        """Split a stack, given the bytes that so many members need. Give starts and lengths.

        A batched routine may want half a megabyte for each matrix, however small.
        """
        count, rows, columns = stack.shape
        stack_bytes = count * rows * columns * stack.dtype.itemsize
        limit = max(LEAST_WORKSPACE_LIMIT, min(4 * stack_bytes, self.device.total_bytes // 16))
        # Even the question is answered in 32 bits, so it must not be about too many.
        step = min(count, 2**30 // (2**16 + 8 * rows * columns))
        while step > 1 and (needed := workspace(step)) > limit:
            step = max(step * limit // needed, 1)
        for start in range(0, count, step):
            yield start, min(step, count - start)

    def _run_jacobi(
        self, name: str, stacks: tuple[Buffer, ...], arguments: Callable[..., Any], settings: int
    ) -> None:
        """Call a batched Jacobi routine. `arguments` takes all addresses but the last, a status."""
        like, places = stacks[0], [addresses(stack) for stack in stacks]
        measure = getattr(self._api, f"{LETTERS[like.dtype]}{name}_buffer_size")

        def workspace(count: int) -> int:
            args = arguments(*(each[0] for each in places[:-1]))
            return measure(self._handle, *args, settings, count) * like.dtype.itemsize

        for start, count in self._parts(like, workspace):
            *at, report = (each[start] for each in places)
            self._run_typed(name, like, arguments(*at), report, settings, count)

    @unrepeatable
    def lu(self, a: Buffer, pivots: Buffer, status: Buffer) -> None:
        """The pivots are int64 and count from one."""
        if a.shape[1] * a.shape[2] > 2**31 and not self._factorises_huge:
            raise ValueError(
                "this cuSOLVER cannot factorise a matrix of more than 2**31 elements; "
                "install that of CUDA 13.4.2 or later"
            )
        for matrix, (_, swaps), report in _each(a, pivots, status):
            args, kind = (*a.shape[1:], *matrix), matrix[0]
            self._run("xgetrf", (*args, swaps, kind), report, sizing=(*args, kind))

    @unrepeatable
    def lu_solve(self, b: Buffer, lu: Buffer, pivots: Buffer, trans: int) -> None:
        status = self.device.pool.take(4)
        for side, factors, (_, swaps) in _each(b, lu, pivots):
            self._api.xgetrs(
                self._handle, self._settings, trans, *b.shape[1:], *factors, swaps, *side,
                status.address,
            )  # fmt: skip

    @unrepeatable
    def cholesky(self, a: Buffer, status: Buffer) -> None:
        count, n, _ = a.shape
        if count > 1 and n <= MOST_BATCHED_ROWS:
            table = address_table(a, self.device)
            batched = getattr(self._api, LETTERS[a.dtype] + "potrf_batched")
            batched(self._handle, _LOWER, n, table.address, n, status.address, count)
            return
        for matrix, report in _each(a, status):
            self._run("xpotrf", (_LOWER, n, *matrix, matrix[0]), report)

    @unrepeatable
    def reflect(self, a: Buffer, scales: Buffer, status: Buffer) -> None:
        """Leave R on and above the diagonal, and Householder's reflectors below it."""
        for matrix, tau, report in _each(a, scales, status):
            self._run("xgeqrf", (*a.shape[1:], *matrix, *tau, matrix[0]), report)

    @unrepeatable
    def expand(self, q: Buffer, status: Buffer, scales: Buffer) -> None:
        """Turn the reflectors in the first columns into Q."""
        name = "ungqr" if q.dtype.kind == "c" else "orgqr"
        for matrix, (_, tau), report in _each(q, scales, status):
            self._run_typed(name, q, (*q.shape[1:], scales.shape[1], *matrix[1:], tau), report)

    @unrepeatable
    def svd(self, a: Buffer, s: Buffer, u: Buffer, vh: Buffer, status: Buffer, job: str) -> None:
        """The matrices are tall or square. A job is "A" for all of U, "S" for part, or "N"."""
        for matrix, values, left, right, report in _each(a, s, u, vh, status):
            if job == "N":
                left, right = (matrix[0], 0, a.shape[1]), (matrix[0], 0, a.shape[2])
            args = (ord(job), ord(job), *a.shape[1:], *matrix, *values, *left, *right, matrix[0])
            self._run("xgesvd", args, report)

    @unrepeatable
    def small_svd(self, a: Buffer, s: Buffer, u: Buffer, v: Buffer, status: Buffer) -> None:
        """Decompose matrices of up to 32 by 32 in one call. It gives V, and not its adjoint."""
        _, m, n = a.shape
        self._run_jacobi(
            "gesvdj_batched",
            (a, s, u, v, status),
            lambda a, s, u, v: (1, m, n, a, m, s, u, m, v, n),
            self._jacobi,
        )

    @unrepeatable
    def eigh(self, a: Buffer, w: Buffer, status: Buffer, vectors: bool) -> None:
        """Read the lower triangles, and leave the eigenvectors in their place."""
        count, n, _ = a.shape
        head, kind = (int(vectors), _LOWER, n), DATA_TYPES[a.dtype]

        def arguments(at: int) -> tuple[Any, ...]:
            values = DATA_TYPES[w.dtype], addresses(w)[at]
            return (*head, kind, addresses(a)[at], n, *values, kind)

        def workspace(count: int) -> int:
            measure = self._api.xsyev_batched_buffer_size
            return measure(self._handle, self._settings, *arguments(0), count)[0]

        if count > 1 and n <= MOST_SYMMETRIC_JACOBI_ROWS:
            name = "heevj_batched" if a.dtype.kind == "c" else "syevj_batched"
            self._run_jacobi(
                name, (a, w, status), lambda a, w: (*head, a, n, w), self._symmetric_jacobi
            )
        elif self._batches_spectra and count > 1 and n <= MOST_BATCHED_ROWS:
            for start, length in self._parts(a, workspace):
                self._run("xsyev_batched", arguments(start), addresses(status)[start], length)
        else:
            for at, report in enumerate(addresses(status)):
                self._run("xsyevd", arguments(at), report)

    @unrepeatable
    def eig(self, a: Buffer, w: Buffer, v: Buffer, status: Buffer, vectors: bool) -> None:
        """A real matrix gets real `v`, with the two parts of a complex pair side by side."""
        n = a.shape[1]
        for matrix, values, right, report in _each(a, w, v, status):
            right = (*right[:2], n)
            self._run(
                "xgeev", (0, int(vectors), n, *matrix, *values, *right, *right, matrix[0]), report
            )
