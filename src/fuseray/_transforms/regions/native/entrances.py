"""The Python around a region's machine code, written out for each variant so that it is quick.

    def enter(v0, v1):                          # the globals, and `self`
        v2 = getattr(v1, k2, UNSET)             # self.u
        if not (type(v1) is c1): return
        return run((v0, v1, v2))

The text has numbers only. The user's names are constants in its namespace.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from types import FunctionType
from typing import Any

from .inputs import (
    HAVE_IDENTITY,
    HELPERS,
    READ_ERRORS,
    READS,
    Description,
    Input,
    Inputs,
    is_users_class,
)

PLAIN = """
def function({roots}):
    try:{tests}
    except ERRORS: {otherwise}
    return run({inputs})
"""


def _test(at: int, description: Description, value: Any) -> tuple[str, Any]:
    """Return the test that an input passes, as text in which `c` is a constant."""
    kind = description[0]
    if kind == "same":
        return f"v{at} is v{description[1]}", None
    if kind == "constant" and type(value) in (int, str):
        return f"type(v{at}) is {type(value).__name__} and v{at} == c{at}", value
    if kind in ("constant", "module", "draw", "library"):
        return f"v{at} is c{at}", value
    if kind == "function":
        return f"type(v{at}) is FunctionType and v{at}.__code__ is c{at}", value.__code__
    if kind == "tuple":
        return f"type(v{at}) is tuple and len(v{at}) == c{at}", len(value)
    if kind in ("array", "number", "int", "address", "any"):
        return "True", None  # Machine code tests these.
    return f"type(v{at}) is c{at}", type(value)


class Entrance:
    """Makes functions that read the inputs from the roots and test them."""

    def __init__(self, found: Inputs, run: Callable[[tuple[Any, ...]], Any]) -> None:
        self._inputs, self._lines = found.inputs, list[str]()
        self._names = {**HELPERS, "run": run, "FunctionType": FunctionType, "ERRORS": READ_ERRORS}
        classes: set[type] = set()
        for at, (each, value) in enumerate(zip(found.inputs, found.objects, strict=True)):
            if each.parent is not None:
                self._names[f"k{at}"] = each.key
                self._lines.append(f"v{at} = {_read(at, each, f'v{each.parent}')}")
            test, self._names[f"c{at}"] = _test(at, each.description, value)
            if each.description[0] in HAVE_IDENTITY[1:]:
                # The code takes these for different objects: a write to one must not reach another.
                alike = (n for n in range(at) if found.inputs[n].description == each.description)
                test += "".join(f" and v{at} is not v{other}" for other in alike)
            kind = value if type(value) is type else type(value)
            if each.description[0] in ("instance", "library") and kind not in classes:
                classes.add(kind)
                test += "".join(self._class_tests(kind))
            if at and test != "True":
                self._lines.append(f"if not ({test}): {{otherwise}}")

    def _class_tests(self, kind: type) -> Iterator[str]:
        """A class may be given a property or a `__setattr__` after the code was made."""
        used = {each.key for each in self._inputs if each.how == "attribute"}
        for fields in map(vars, filter(is_users_class, kind.__mro__)):
            yield f" and len({self._constant(fields)}) == {len(fields)}"
            for name in used & fields.keys():
                if not hasattr(fields[name], "__get__"):
                    value = f"{self._constant(fields)}[{self._constant(name)}]"
                    yield f" and not hasattr({value}, '__get__')"

    def _constant(self, value: Any) -> str:
        self._names[name := f"d{len(self._names)}"] = value
        return name

    def function(self, text: str = PLAIN, otherwise: str = "return", **names: Any) -> Any:
        """`otherwise` is the statement for inputs that the machine code was not made for."""
        inputs = list(enumerate(self._inputs))
        roots = ", ".join(f"v{at}" for at, each in inputs if each.parent is None)
        otherwise = otherwise.format(roots=roots)
        tests = "".join(f"\n        {line}" for line in self._lines or ["pass"])
        parts = {"roots": roots, "otherwise": otherwise, "tests": tests.format(otherwise=otherwise)}
        every = "".join(f"v{at}, " for at, _ in inputs)
        return self._defined(text.format(inputs=f"({every})", **parts), names)

    def reader(self, places: Sequence[int], arrays: Sequence[int]) -> Any:
        """Return a function of the inputs that reads some again, and the layouts of others."""
        reads = (_read(at, self._inputs[at], f"v[{self._inputs[at].parent}]") for at in places)
        parts = "dtype", "shape", "strides", "flags.writeable"
        layouts = (f"v[{at}].{part}" for at in arrays for part in parts)
        text = f"def function(v): return [{', '.join(reads)}], [{', '.join(layouts)}]"
        return self._defined(text, {})

    def _defined(self, text: str, names: dict[str, Any]) -> Any:
        # Ctrl-C during `exec` of a text sets the exit status, even if the program catches it.
        exec(compile(text, "<string>", "exec"), namespace := self._names | names)
        return namespace.pop("function")


def _read(at: int, each: Input, parent: str) -> str:
    return READS[each.how].format(parent, f"k{at}")
