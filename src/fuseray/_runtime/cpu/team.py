"""Machine code by which threads share a launch without Python, and so without its lock.

A board has four cache lines: a count that is odd while a job is open; how many helpers are inside
the job; its kernel, its arguments and whether it has a leader; and how many helpers sleep, whether
one has been called, and the lock that they sleep on.
A helper counts itself in before it looks whether the job is open, and the leader closes
it before it looks at the count, so none is left inside. A thread that finds the board led by
another runs its kernel alone. The leader wakes one sleeper, and each that wakes calls the next.
"""

from __future__ import annotations

import ctypes
from typing import Any

_SOURCE = """
define internal void @wake(ptr %board) nounwind {
  %asleep_at = getelementptr i64, ptr %board, i64 24
  %called_at = getelementptr i64, ptr %board, i64 25
  %lock_at = getelementptr i64, ptr %board, i64 26
  %asleep = load atomic i64, ptr %asleep_at seq_cst, align 8
  %is_needless = icmp eq i64 %asleep, 0
  br i1 %is_needless, label %done, label %claim
claim:
  %called = atomicrmw xchg ptr %called_at, i64 1 seq_cst
  %is_called = trunc i64 %called to i1
  br i1 %is_called, label %done, label %call
call:
  %lock = load ptr, ptr %lock_at
  call void @PyThread_release_lock(ptr %lock)
  br label %done
done:
  ret void
}

define void @lead(ptr %board, ptr %kernel, ptr %arguments) nounwind {
  %inside = getelementptr i64, ptr %board, i64 8
  %kernel_at = getelementptr i64, ptr %board, i64 16
  %arguments_at = getelementptr i64, ptr %board, i64 17
  %led = getelementptr i64, ptr %board, i64 18
  %was_led = atomicrmw xchg ptr %led, i64 1 seq_cst
  %is_taken = trunc i64 %was_led to i1
  br i1 %is_taken, label %alone, label %open
alone:
  call void %kernel(ptr %arguments)
  ret void
open:
  store ptr %kernel, ptr %kernel_at
  store ptr %arguments, ptr %arguments_at
  atomicrmw add ptr %board, i64 1 seq_cst
  call void @wake(ptr %board)
  call void %kernel(ptr %arguments)
  atomicrmw add ptr %board, i64 1 seq_cst
  br label %look
look:
  %count = load atomic i64, ptr %inside seq_cst, align 8
  %is_empty = icmp eq i64 %count, 0
  br i1 %is_empty, label %done, label %wait
wait:
  call i32 @YIELD()
  br label %look
done:
  store atomic i64 0, ptr %led release, align 8
  ret void
}

define void @help(ptr %board, i64 %patience) nounwind {
entry:
  %inside = getelementptr i64, ptr %board, i64 8
  %kernel_at = getelementptr i64, ptr %board, i64 16
  %arguments_at = getelementptr i64, ptr %board, i64 17
  %asleep_at = getelementptr i64, ptr %board, i64 24
  %called_at = getelementptr i64, ptr %board, i64 25
  %lock_at = getelementptr i64, ptr %board, i64 26
  br label %look
look:
  %last = phi i64 [0, %entry], [%last, %wait], [%job, %leave], [%last, %sleep]
  %idle = phi i64 [0, %entry], [%longer, %wait], [0, %leave], [0, %sleep]
  %job = load atomic i64, ptr %board seq_cst, align 8
  %is_open = trunc i64 %job to i1
  %is_new = icmp ne i64 %job, %last
  %is_due = and i1 %is_open, %is_new
  br i1 %is_due, label %enter, label %wait
wait:
  call i32 @YIELD()
  %longer = add i64 %idle, 1
  %is_patient = icmp ult i64 %longer, %patience
  br i1 %is_patient, label %look, label %sleep
enter:
  atomicrmw add ptr %inside, i64 1 seq_cst
  %again = load atomic i64, ptr %board seq_cst, align 8
  %is_same = icmp eq i64 %again, %job
  br i1 %is_same, label %work, label %leave
work:
  %kernel = load ptr, ptr %kernel_at
  %arguments = load ptr, ptr %arguments_at
  call void %kernel(ptr %arguments)
  br label %leave
leave:
  atomicrmw sub ptr %inside, i64 1 seq_cst
  br label %look
sleep:
  atomicrmw add ptr %asleep_at, i64 1 seq_cst
  %lock = load ptr, ptr %lock_at
  call i32 @PyThread_acquire_lock(ptr %lock, i32 1)
  atomicrmw sub ptr %asleep_at, i64 1 seq_cst
  store atomic i64 0, ptr %called_at seq_cst, align 8
  call void @wake(ptr %board)
  br label %look
}

declare i32 @YIELD()
declare i32 @PyThread_acquire_lock(ptr, i32)
declare void @PyThread_release_lock(ptr)
"""
_BOARD_WORDS, _LOCK_AT = 32, 26


def python_functions(*names: str) -> dict[str, int]:
    """Return the addresses of functions of Python's C API."""
    found = (ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p) for name in names)
    return {name: each.value or 0 for name, each in zip(names, found, strict=True)}


def new_board() -> Any:
    return (ctypes.c_uint64 * _BOARD_WORDS)()


def clear(board: Any) -> None:
    """Make a board that has no helpers ready for some."""
    pointer = ctypes.c_void_p
    lock = ctypes.PYFUNCTYPE(pointer)(("PyThread_allocate_lock", ctypes.pythonapi))()
    acquire = ctypes.PYFUNCTYPE(ctypes.c_int, pointer, ctypes.c_int)
    acquire(("PyThread_acquire_lock", ctypes.pythonapi))(lock, 1)
    board[:] = [lock if at == _LOCK_AT else 0 for at in range(_BOARD_WORDS)]


class Code:
    def __init__(self) -> None:
        from . import llvm

        # Waiting threads yield, so they take no core from BLAS's threads or another process.
        name = "SwitchToThread" if "windows" in llvm.host().triple else "sched_yield"
        imports = python_functions("PyThread_acquire_lock", "PyThread_release_lock")
        code = llvm.support_code(_SOURCE.replace("YIELD", name))
        self._library = llvm.link(code, "lead", "help", imports=imports)
        self.lead_address: int = self._library["lead"]
        self.lead = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3)(self.lead_address)
        self.help = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)(self._library["help"])
