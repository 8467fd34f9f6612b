"""Machine code by which threads share a launch without Python, and so without its lock.

A board has three cache lines: a count that is odd while a job is open, how many helpers are inside
the job, and its kernel, its arguments and whether it has a leader.
A helper counts itself in before it looks whether the job is open, and the leader closes
it before it looks at the count, so none is left inside. A thread that finds the board led by
another runs its kernel alone.
"""

from __future__ import annotations

import ctypes

BOARD_WORDS = 24

_SOURCE = """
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
  br label %look
look:
  %last = phi i64 [0, %entry], [%last, %wait], [%job, %leave]
  %idle = phi i64 [0, %entry], [%longer, %wait], [0, %leave]
  %job = load atomic i64, ptr %board seq_cst, align 8
  %is_open = trunc i64 %job to i1
  %is_new = icmp ne i64 %job, %last
  %is_due = and i1 %is_open, %is_new
  br i1 %is_due, label %enter, label %wait
wait:
  call i32 @YIELD()
  %longer = add i64 %idle, 1
  %is_patient = icmp ult i64 %longer, %patience
  br i1 %is_patient, label %look, label %done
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
done:
  ret void
}

declare i32 @YIELD()
"""


class Code:
    def __init__(self) -> None:
        from . import llvm

        # Waiting threads yield, so they take no core from BLAS's threads or another process.
        name = "SwitchToThread" if "windows" in llvm.host().triple else "sched_yield"
        code = llvm.compile_for(llvm.host(), _SOURCE.replace("YIELD", name))
        self._library = llvm.link(code, "lead", "help")
        self.lead = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3)(self._library["lead"])
        self.help = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)(self._library["help"])
