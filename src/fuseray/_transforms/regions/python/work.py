"""Count the work of a region before it runs, to tell whether compiling it would repay.

The count follows shapes through the statements, without running any of the user's code:

    for i in range(n):            n is 1000, so the body counts 1000 times
        b[i] = a[i] * 2           a has the shape (1000, 50), so this is an operation on 50 elements

Its unit is a nominal nanosecond of Python's and NumPy's time. It never looks at a clock, so every
run of a program makes the same choices.
"""

from __future__ import annotations

import ast
import functools
import itertools
import math
import operator
import sys
from collections.abc import Sequence
from contextlib import suppress
from types import FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from .costs import ARRAY_STEP, CALLS, DRAWS, ELEMENTS, NUMPY_STEP, PYTHON_STEP
from .facts import own_nodes
from .resume import Remaining
from .scopes import Scope
from .sources import is_users, scope_of

_GUESSED_TURNS, _MANY_TURNS, _GUESSED_LENGTH = 8, 10**9, 16
_MOST_STEPS, _MOST_CALLS = 20_000, 6
_SIZE_ARITHMETIC: dict[type, Any] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv, ast.Div: operator.truediv, ast.Mod: operator.mod,
    ast.USub: operator.neg, ast.Pow: lambda a, b: a ** min(b, 64),
    ast.LShift: lambda a, b: a << min(b, 64),
}  # fmt: skip
_SHAPE_AT = {
    **dict.fromkeys(("zeros", "ones", "empty", "full", "ndarray", "random", "standard_normal"), 0),
    **dict.fromkeys(("choice", "exponential", "poisson"), 1),
    **dict.fromkeys(("linspace", "uniform", "normal", "randint", "integers"), 2),
}
_REDUCTIONS = frozenset({
    "sum", "mean", "var", "std", "median", "max", "min", "prod", "any", "all", "norm", "argmax",
    "argmin",
})  # fmt: skip
_NEW_AXIS = object()
"""Stands for None, which here means a value that is not known."""
_WRAPPERS = (enumerate, zip, reversed)
_ON_SIZES: dict[str, Any] = {
    **{each.__name__: each for each in (int, round, min, max, abs, math.ceil, math.floor)},
    # The root of a negative number would set a flag, of which `numpy.vectorize` warns.
    "sqrt": lambda x: math.sqrt(abs(x)),
}


class Shaped(NamedTuple):
    """Stands for a NumPy array, or with an empty shape for a scalar."""

    shape: tuple[int, ...]


class _Vectorized(NamedTuple):
    function: Any


def _computed(function: Any, operands: Sequence[Any]) -> Any:
    """Work out a count such as `10**6` or `int(end / step)`, or return None."""
    if function and all(type(each) in (int, float) and abs(each) < 2**62 for each in operands):
        with suppress(ArithmeticError, TypeError, ValueError):
            return function(*operands)
    return None


def _made(name: str, args: list[Any], keywords: dict[Any, Any]) -> Any:
    """Return the result of a call that makes arrays of a shape that it is given, or None."""
    if name == "meshgrid" and all(type(each) is Shaped for each in args):
        return (Shaped(tuple(math.prod(each.shape) for each in args)),) * len(args)
    lengths = keywords.get("size") or keywords.get("num")
    if name in ("rand", "randn"):
        lengths = tuple(args)
    elif name == "arange" and args:
        lengths = _computed(lambda a, b, step=1: int((b - a) / step), [0, *args][len(args) > 1 :])
    elif len(args) > _SHAPE_AT.get(name, len(args)):
        lengths = args[_SHAPE_AT[name]] or _GUESSED_LENGTH
    if not lengths:
        return None
    lengths = lengths if type(lengths) is tuple else [lengths]
    return Shaped(tuple(max(n, 0) if type(n) is int else _GUESSED_LENGTH for n in lengths))


class Count:
    def __init__(self, scope: Scope, namespace: dict[str, Any], variables: dict[str, Any]) -> None:
        self.work = 0.0
        self.steps = 0
        """How many operations there are to compile."""
        self.has_arrays = self.has_others = False
        """Whether it met NumPy's arrays, and objects that no region can work on."""
        self._scope, self._namespace, self._variables = scope, namespace, variables
        self._turns, self._calls = 1.0, list[FunctionType]()
        self._returned: Any = None
        self._own_array = getattr(sys.modules.get("fuseray._array.core"), "Array", None)
        self._array = getattr(sys.modules.get("numpy"), "ndarray", None)

    def block(self, statements: Sequence[ast.stmt]) -> None:
        for node in statements:
            if self.steps > _MOST_STEPS:
                return
            if isinstance(node, ast.For):
                turns, item = self._iteration(self._value(node.iter))
                self._assign(node.target, item)
                self._repeat(turns, node.body)
            elif isinstance(node, ast.While):
                self._repeat(self._turns_of(node), node.body)
            elif isinstance(node, ast.If):
                known = self._value(node.test)
                share = float(known) if type(known) is bool else 0.5
                self._repeat(share, node.body)
                self._repeat(1 - share, node.orelse)
            elif isinstance(node, ast.Try | ast.With):
                self.block(node.body)
            elif isinstance(node, ast.AugAssign):
                self._assign(node.target, self._operate(*self._values([node.target, node.value])))
            elif isinstance(value := getattr(node, "value", None), ast.expr):
                result = self._value(value)
                if isinstance(node, ast.Return):
                    self._returned = result
                for target in getattr(node, "targets", ()):
                    self._assign(target, result)

    def _turns_of(self, loop: ast.While) -> float:
        """Guess them from a test such as `t < end`, if the loop has a `t += step`."""
        match loop.test:
            case ast.Compare(ast.Name(name) as counter, [ast.Lt() | ast.LtE()], [limit]):
                raises = (
                    each.value
                    for each in own_nodes(loop.body)
                    if type(each) is ast.AugAssign
                    and type(each.op) is ast.Add
                    and getattr(each.target, "id", None) == name
                )
                start, end, step = self._values([counter, limit, next(raises, None)])
                turns = _computed(lambda a, b, c: (b - a) / c, [start, end, step])
                return _GUESSED_TURNS if turns is None else max(turns, 1)
        self._value(loop.test)
        return _GUESSED_TURNS

    def _repeat(self, turns: float, statements: Sequence[ast.stmt]) -> None:
        if turns:
            outer, self._turns = self._turns, self._turns * turns
            self.block(statements)
            self._turns = outer

    def _add(self, work: float) -> None:
        self.work += self._turns * work
        self.steps += 1

    def _operate(self, *operands: Any) -> Any:
        shapes = [each.shape for each in operands if type(each) is Shaped]
        columns = itertools.zip_longest(*(shape[::-1] for shape in shapes), fillvalue=1)
        shape = tuple(map(max, columns))[::-1]
        if shape:
            self._add(ARRAY_STEP + math.prod(shape))
        else:
            self._add(NUMPY_STEP if shapes else PYTHON_STEP)
        return Shaped(shape) if shapes else None

    def _iteration(self, iterable: Any) -> tuple[float, Any]:
        """Return how many items there are, and a typical one."""
        if type(iterable) is Shaped and iterable.shape:
            return iterable.shape[0], Shaped(iterable.shape[1:])
        if type(iterable) is Remaining:
            return self._rest(*iterable.remaining)
        if type(iterable) is SimpleNamespace and "turns" in vars(iterable):
            return iterable.turns, iterable.item
        with suppress(IndexError, OverflowError):
            if type(iterable) in (range, list, tuple, str):
                return len(iterable), None if type(iterable) is str else self._seen(
                    iterable[len(iterable) // 2]
                )
            return _GUESSED_TURNS, None
        return 0, None

    def _rest(self, kind: str, *parts: Any) -> tuple[float, Any]:
        """Count what is left of an iteration, as `Remaining` describes it."""
        if kind == "range":
            return self._iteration(range(*parts))
        if kind == "items":
            turns, item = self._iteration(self._seen(parts[0]))
            return max(turns - parts[1], 0), item
        if kind == "enumerate":
            turns, item = self._rest(*parts[0])
            return turns, (1, item)
        if kind == "zip":
            counts, items = zip(*(self._rest(*each) for each in parts), strict=True)
            return min(counts), items
        return _MANY_TURNS, None  # It was worth compiling before.

    def _assign(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Name):
            self._variables[target.id] = value
        elif isinstance(target, ast.Tuple):
            for each, item in zip(target.elts, value if type(value) is tuple else (), strict=False):
                self._assign(each, item)
        else:
            self._operate(self._value(target))

    def shape_of(self, value: Any) -> tuple[int, ...] | None:
        return value.shape if type(value) is self._array else None

    def _seen(self, value: Any) -> Any:
        # Lazy arrays fuse by themselves. Only a loop over them may be worth a region.
        is_own = type(value) is self._own_array and self._turns > 1
        if type(value) is self._array or is_own:
            self.has_arrays = True
            return Shaped(value.shape)
        self.has_others |= type(value) in (bytes, set, dict)
        return value

    def _values(self, nodes: Sequence[ast.expr | None]) -> list[Any]:
        return [each and self._value(each) for each in nodes]

    def _value(self, node: ast.expr) -> Any:
        """Return the value if it is known, else a `Shaped` or None."""
        if isinstance(node, ast.Constant):
            return _NEW_AXIS if node.value is None else node.value
        if isinstance(node, ast.Name):
            if node.id in self._variables or node.id in self._scope.local:
                return self._seen(self._variables.get(node.id))
            known = {each.__name__: each for each in (range, len, *_WRAPPERS)}
            return self._seen(self._namespace.get(node.id, known.get(node.id)))
        if isinstance(node, ast.Attribute):
            return self._attribute(self._value(node.value), node.attr)
        if isinstance(node, ast.Subscript):
            return self._item(*self._values([node.value, node.slice]))
        if isinstance(node, ast.Slice):
            return slice(*self._values([node.lower, node.upper, node.step]))
        if isinstance(node, ast.Call):
            return self._call(node)
        if isinstance(node, ast.ListComp | ast.GeneratorExp):
            outer = self._turns
            for clause in node.generators:
                turns, item = self._iteration(self._value(clause.iter))
                self._assign(clause.target, item)
                self._turns *= turns
                self._operate(*self._values(clause.ifs))
            item, self._turns = self._value(node.elt), outer
            return [item] * min(int(turns), _GUESSED_LENGTH)
        parts = self._values([e for e in ast.iter_child_nodes(node) if isinstance(e, ast.expr)])
        if isinstance(node, ast.Tuple | ast.List):
            return tuple(parts)
        kind = type(getattr(node, "op", None))
        result = self._operate(*parts)
        size = _computed(_SIZE_ARITHMETIC.get(kind), parts)
        return result if size is None else size

    def _attribute(self, owner: Any, name: str) -> Any:
        if name == "newaxis":
            return _NEW_AXIS
        if name in ("random", "fft") and owner is sys.modules.get("numpy", ...):
            return sys.modules.get(f"numpy.{name}") or ModuleType(f"numpy.{name}")
        if type(owner) is Shaped:
            shape = owner.shape
            return {"shape": shape, "size": math.prod(shape), "T": Shaped(shape[::-1])}.get(name)
        self.has_others |= type(owner) is str
        method = next((vars(c)[name] for c in type(owner).__mro__ if name in vars(c)), None)
        if type(method) is FunctionType:
            return MethodType(method, owner)
        with suppress(AttributeError):
            return self._seen(object.__getattribute__(owner, "__dict__").get(name))
        return None

    def _item(self, container: Any, key: Any) -> Any:
        self._add(NUMPY_STEP if type(container) is Shaped else PYTHON_STEP)
        if type(container) in (list, tuple) and container:
            return self._seen(container[key % len(container) if type(key) is int else 0])
        if type(container) is dict and type(key) is str:
            return self._seen(container.get(key))
        if type(container) is not Shaped:
            return None
        shape, lengths = [], list(container.shape)
        for at, part in enumerate(parts := key if type(key) is tuple else (key,)):
            if part is _NEW_AXIS:
                shape.append(1)
                continue
            if part is ...:
                later = [each for each in parts[at + 1 :] if each is not _NEW_AXIS]
                shape += [lengths.pop(0) for _ in range(len(lengths) - len(later))]
                continue
            if not lengths:
                break
            length = lengths.pop(0)
            if type(part) is slice:
                ends = [
                    e if type(e) is int and e else None for e in (part.start, part.stop, part.step)
                ]
                shape.append(len(range(length)[slice(*ends)]))
            elif type(part) is Shaped and part.shape:
                return self._operate(part)
        return Shaped((*shape, *lengths))

    def _call(self, node: ast.Call) -> Any:
        name = getattr(node.func, "attr", "")
        owner = self._value(node.func.value) if isinstance(node.func, ast.Attribute) else None
        function = self._attribute(owner, name) if name else self._value(node.func)
        args = self._values(node.args)
        if name == "vectorize" and args:
            return _Vectorized(args[0])
        if type(function) is getattr(sys.modules.get("numpy"), "vectorize", None):
            function = _Vectorized(function.pyfunc)
        if type(function) is functools.partial:
            args, function = [*map(self._seen, function.args), *args], function.func
        if type(function) is _Vectorized:
            shaped, outer = self._operate(*args), self._turns
            self._turns *= math.prod(shaped.shape if shaped else ())
            self._add(2 * NUMPY_STEP)
            self._call_users(function.function, [None] * len(args))
            self._turns = outer
            return shaped
        if not isinstance(function, type | FunctionType | MethodType):
            method = self._attribute(function, "__call__")
            function = method if type(method) is MethodType else function
        if type(function) is MethodType:
            args, function = [function.__self__, *args], function.__func__
        if function is range:
            ends = [each if type(each) is int else None for each in args]
            with suppress(TypeError, ValueError):
                return range(*ends)  # type: ignore[arg-type]
            return None
        if function is len and args:
            return int(self._iteration(args[0])[0])
        if any(function is each for each in _WRAPPERS) and args:
            turns, items = zip(*map(self._iteration, args), strict=True)
            item = {zip: items, enumerate: (1, items[0])}.get(function, items[0])
            return SimpleNamespace(turns=turns[0], item=item)
        if name == "ndindex" or function is itertools.product:
            lengths = args[0] if args and type(args[0]) is tuple else args
            counts = [n if type(n) is int else self._iteration(n)[0] for n in lengths]
            return SimpleNamespace(turns=math.prod(counts), item=None)
        if name == "combinations" and args[1:] == [2]:
            return SimpleNamespace(turns=math.comb(int(self._iteration(args[0])[0]), 2), item=None)
        if is_users(function):
            return self._call_users(function, args)
        if (size := _computed(_ON_SIZES.get(getattr(node.func, "id", name)), args)) is not None:
            self._operate()
            return size
        return self._call_library(node, name, owner, args)

    def _call_library(self, node: ast.Call, name: str, owner: Any, args: list[Any]) -> Any:
        home = owner.__name__ if type(owner) is ModuleType else type(owner).__module__
        is_numpys = type(home) is str and home.startswith("numpy")
        if is_numpys or type(owner) is Shaped:
            self.work += self._turns * (CALLS.get(name) or DRAWS.get(name, 0))
        if made := _made(name, args, {e.arg: self._value(e.value) for e in node.keywords}):
            self._operate(made)
            return made
        shapes = [each.shape for each in (owner, *args) if type(each) is Shaped]
        if is_numpys and name in DRAWS:
            return self._operate(Shaped(()))
        if is_numpys and shapes:
            self.work += self._turns * ELEMENTS.get(name, 0) * math.prod(shapes[0])
        if name == "outer":
            return self._operate(Shaped(sum(shapes, ())))
        if name == "reshape" and shapes:
            given = (
                args[-1] if args and type(args[-1]) is tuple else args[type(owner) is not Shaped :]
            )
            known = [n if type(n) is int and n > 0 else None for n in given]
            rest = math.prod(shapes[0]) // math.prod(filter(None, known))
            return Shaped(tuple(n or rest for n in known) if known.count(None) < 2 else shapes[0])
        if name.endswith(("stack", "concatenate")) and args and type(args[0]) is tuple:
            args = list(args[0])
        if is_numpys:
            self._add(ARRAY_STEP)
            if name == "array" and args and type(args[0]) is tuple:
                return Shaped((len(args[0]),))
        elif type(owner) is not Shaped:
            return self._operate()
        result = self._operate(owner, *args) or Shaped(())
        return Shaped(()) if name in _REDUCTIONS and len(args) < 2 and not node.keywords else result

    def _call_users(self, function: Any, args: list[Any]) -> Any:
        self._add(2 * PYTHON_STEP)
        is_new = is_users(function) and function not in self._calls
        if not (is_new and len(self._calls) < _MOST_CALLS and (scope := scope_of(function))):
            return None
        outer = self._scope, self._namespace, self._variables
        self._scope, self._namespace = scope, function.__globals__
        self._variables, self._returned = dict(zip(scope.parameters, args, strict=False)), None
        self._calls.append(function)
        self.block(scope.node.body)
        self._calls.pop()
        self._scope, self._namespace, self._variables = outer
        return self._returned
