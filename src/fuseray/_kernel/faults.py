"""Report the faults of a checked kernel, and make sure that it ends after one.

A kernel cannot raise. It writes the number of its first failed check, and the values for the
message, to a small report that the host reads afterwards. An access out of bounds is skipped and
reads zero, so a loop might never end. Loops therefore get a way out:

    while x[j] == 0:              while x[j] == 0:
        j += 1             ->         j += 1
                                      if has_failed: break

A thread knows its own faults at once. Now and then a `while` also looks at the report, since it may
be waiting for a thread that has failed. A GPU's group must leave a loop with barriers all together,
so there one thread looks at the report and tells the others.
"""

from __future__ import annotations

from .._codegen.ir import BOOL, I32, Builder, Value, Variable
from .machine import Machine

_TURNS_BETWEEN_LOOKS = 1024
_NO_FAULT = 0


class Faults:
    def __init__(self, builder: Builder, machine: Machine) -> None:
        self.builder, self.machine = builder, machine
        self.checks: dict[tuple[type[Exception], str], int] = {}
        """The number of each check, by its error and message, which has NULs for the values."""
        self.emitted = 0
        """How many checks have been emitted, which tells whether a loop's body has any."""
        self._zero = builder.constant(0, I32)
        self._report = builder.pointer(builder.pointers - 1)
        self._has_failed = Variable(builder.constant(False, BOOL))
        self._own_turns, self._group_turns = Variable(self._zero), Variable(self._zero)

    def report(self, error: type[Exception], message: str, *values: Value) -> None:
        """Emit code that records a fault, unless another has come first."""
        builder, zero = self.builder, self._zero
        number = self.checks.setdefault((error, message), len(self.checks) + 1)
        self.emitted += 1
        self._has_failed.set(True)
        before = builder.atomic("cas", self._report, zero, zero.like(_NO_FAULT), zero.like(number))
        with builder.when(before.eq(_NO_FAULT)):
            for place, value in enumerate(values, 1):
                builder.store(self._report, zero.like(place), value)

    def leave_if_this_thread_failed(self) -> None:
        self.builder.leave_unless(~self._has_failed.get())

    def leave_if_any_failed(self, together: bool) -> None:
        """Look at the report now and then. With `together`, the whole group is in this loop."""
        builder = self.builder
        # The host passes a report only to a kernel that has checks.
        self.checks.setdefault((RuntimeError, ""), len(self.checks) + 1)

        def look() -> Value:
            return builder.atomic("or", self._report, self._zero, self._zero)

        # All loops share the count, and after a fault it stays due, so outer loops end at once.
        turns = self._group_turns if together else self._own_turns
        with builder.when(turns.get() < _TURNS_BETWEEN_LOOKS):
            turns.set(turns.get() + 1)
        with builder.otherwise():
            first_fault = self.machine.once(look) if together else look()
            assert first_fault is not None
            if not together:
                self._has_failed.set(first_fault.ne(_NO_FAULT) | self._has_failed.get())
            builder.leave_unless(first_fault.eq(_NO_FAULT))
            turns.set(0)
