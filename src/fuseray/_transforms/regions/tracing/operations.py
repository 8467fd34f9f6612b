"""What Python's operators and attributes do to the values of a trace."""

from __future__ import annotations

import enum
import operator
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from ...._codegen.ir import Value
from ..native.inputs import (
    HAVE_IDENTITY,
    is_assignable,
    is_generator,
    is_plain_attribute,
    is_users_class,
)
from . import arrays, calls, functions, models, scalars, sparse, stores
from .containers import MOST_UNROLLED, Containers
from .library.making import Limits
from .machine import refuse
from .sizes import example_of
from .stores import Store
from .values import (
    Array,
    Choice,
    Known,
    Method,
    NewList,
    Real,
    Scalar,
    Selection,
    describe,
    is_constant,
    is_number,
    type_of,
)

_TEXT_COMPARISONS = {
    "equal": "eq", "not_equal": "ne", "less": "lt", "less_equal": "le", "greater": "gt",
    "greater_equal": "ge",
}  # fmt: skip


def _is_a_plain_member(value: Any) -> bool:
    """Tell whether it belongs to an enumeration that is compared by identity."""
    kind: Any = type_of(value)
    is_member = type(value) is Known and isinstance(value.object, enum.Enum)
    return is_member and kind.__eq__ is object.__eq__ and kind.__ne__ is object.__ne__


class Operations(Containers):
    # Operators.

    def operate(self, name: str, *operands: Any) -> Any:
        operands = tuple(self._as_one_type(each, operands) for each in operands)
        return self.each_choice(operands, lambda *chosen: self._operate(name, *chosen))

    def _operate(self, name: str, *operands: Any) -> Any:
        m = self.m
        is_product = name == "matmul" or (
            name == "multiply" and type_of(operands[0]).__name__.endswith("_matrix")
        )
        if is_product and sparse.is_matrix(operands[0]) and not m.is_own:
            return sparse.product(self, *operands)
        if name == "matmul":
            if not all(type(each) in (Array, Selection) for each in operands):
                refuse(f"it has `@` on {' and '.join(map(describe, operands))}")
            return functions.call(m, np.matmul, operands, {})
        if m.is_own and not self.is_in_recipe and not self.has_own(operands):
            if all(map(is_number, operands)) and any(each in m.foreign for each in operands):
                return self._on_numpys_scalars(name, operands)
            if any(issubclass(type_of(each), np.generic) for each in operands):
                self.require_own(operands)
        if any(type(each) in (Array, Selection) for each in operands):
            return arrays.apply(m, name, *map(self.as_literal, operands))
        types = list(map(type, operands))
        if isinstance(operands[0], np.dtype):
            operands = tuple(calls.library_object(each) or each for each in operands)
        if name == "add" and types == [tuple, tuple]:
            return operands[0] + operands[1]
        kinds = list(map(type_of, operands))
        if list in kinds:
            return self._operate_on_lists(name, *operands)
        if name in ("equal", "not_equal") and all(map(_is_a_plain_member, operands)):
            return self.is_same(*operands) == (name == "equal")
        if kinds == [str, str] and types != kinds and name in _TEXT_COMPARISONS:
            return self.compare_texts(_TEXT_COMPARISONS[name], *operands)
        m.add_gain(1)
        return scalars.operate(m, name, *operands)

    def _on_numpys_scalars(self, name: str, operands: tuple[Any, ...]) -> Any:
        """What they give among themselves and with Python's numbers is not fuseray's."""
        m = self.m
        m.is_own = False
        try:
            result = scalars.operate(m, name, *operands)
        finally:
            m.is_own = True
        if type(result) is not Scalar or not issubclass(result.type, np.generic):
            self.require_own(operands)
        m.foreign.add(result)
        return result

    def _operate_on_lists(self, name: str, a: Any, b: Any = None) -> Any:
        lists = [e if type(e) is NewList else self.real(e) for e in (a, b) if type_of(e) is list]
        if name == "add" and len(lists) == 2:
            if type(a) is type(b) is NewList:
                return self.made_list(a.items + b.items)
            return self.make(operator.add, a, b, like=lists)
        count = b if type_of(a) is list else a
        if name != "multiply" or type_of(count) is not int:
            refuse(f"it has an operator on {describe(a)} and {describe(b)}")
        if type(a) is NewList and type(count) is int and count * len(a.items) <= MOST_UNROLLED:
            return self.made_list(a.items * count)
        made = self.make(operator.mul, a, b, like=lists)
        made.example = example_of(count)
        return made

    def operate_in_place(self, name: str, target: Any, value: Any) -> Any:
        def action(target: Any, value: Any) -> Any:
            if type_of(target) is list and name == "add":
                self.extend(target, value)
                return target
            if type_of(target) is list or (name == "matmul" and type(target) is Array):
                refuse(f"it changes {describe(target)} in place")
            result = self._operate(name, target, value)
            if type(target) is Selection and not np.can_cast(
                scalars.dtype_of(getattr(result, "dense", result)), target.dense.dtype, "same_kind"
            ):
                refuse("NumPy would raise: it cannot cast a result in place")
            if type(target) is not Array:
                return result
            stores.write_result(self.m, target, result)
            return target

        return self.each_choice([target, self._as_one_type(value, [target])], action)

    def truth(self, value: Any) -> bool | Value:
        def action(each: Any) -> Any:
            if is_constant(each):
                return bool(each)
            if type_of(each) in (tuple, str, *models.CONTAINERS):
                each = self.length(each)
            elif type(each) in (Real, Known) and self.can_name(type_of(each)):
                self.class_of(type_of(each))
                if not any(hasattr(type_of(each), name) for name in ("__bool__", "__len__")):
                    return True
            if type(each) is Array and all(length == 1 for length in each.shape):
                each = arrays.element(self.m, each)
            if type_of(each) is int:
                return scalars.operate(self.m, "not_equal", each, 0)
            return Scalar(bool, scalars.truth(self.m, each))

        self.frame.has_read |= not is_number(value)
        result = self.each_choice([value], action)
        return result if type(result) is bool else result.number

    def is_same(self, a: Any, b: Any) -> Any:
        if type(a) is Array and type(b) is Array and a is not b:
            first, second = (None if each.is_view else each.data.handle for each in (a, b))
            if first is None or second is None:
                refuse("it asks whether two arrays are the same object")
            self.m.guard(first.ne(0) | second.ne(0))
            return Scalar(bool, first.eq(second))
        kind = self.found.inputs[a.at].description[0] if type(a) is type(b) is Known else None
        if kind in (*HAVE_IDENTITY, "library", "module"):  # The entrance checks these identities.
            return a.object is b.object
        if type_of(a) is type_of(b) is bool:
            return scalars.operate(self.m, "equal", a, b)
        if {type(a), type(b)} <= {Real, Known} and type_of(a) is type_of(b) is not str:
            return Scalar(bool, self.boxed(a).eq(self.boxed(b)))
        if type_of(a) is type_of(b) and not (a is None or type(a) is Array):
            refuse(f"it has `is` on {describe(a)}")
        return a is b

    # Attributes.

    def attribute(self, owner: Any, name: str) -> Any:
        if type(owner) is Choice and all(
            callable(getattr(type_of(each), name, None)) and not self.can_name(type_of(each))
            for each in owner.options.values()
        ):
            return Method(owner, name)
        return self.each_choice([owner], lambda each: self._attribute(each, name))

    def _attribute(self, owner: Any, name: str) -> Any:
        m = self.m
        if type(owner) is Known and type_of(owner) not in models.CONTAINERS:
            return self._attribute_of_input(owner, name)
        if type(owner) is Real and self.can_name(owner.type):
            function = self.real_method(owner, name)
            return Method(owner, name, function) if function else self.real_attribute(owner, name)
        if type(owner) is Limits:
            return owner.number(name)
        if type(owner) is Selection and name in ("shape", "size", "T", "real", "imag"):
            owner = arrays.as_array(m, owner)
        if type(owner) is Array:
            if name in ("shape", "ndim", "dtype", "size"):
                return m.times(*owner.shape) if name == "size" else getattr(owner, name)
            if name == "T":
                return arrays.transposed(owner, range(owner.ndim)[::-1])
            if name in ("real", "imag"):
                return arrays.part_of(m, owner, name)
        elif is_number(owner) and name in ("real", "imag"):
            part = (functions.real_part if name == "real" else functions.imaginary_part)(m, owner)
            return refuse(f"it reads `{name}` of a real number") if part is None else part
        elif isinstance(owner, np.dtype) and name in ("kind", "itemsize"):
            return getattr(owner, name)
        if not callable(getattr(type_of(owner), name, None)):
            refuse(f"it reads `{name}` of {describe(owner)}")
        return Method(owner, name)

    def _attribute_of_input(self, owner: Known, name: str) -> Any:
        kind = type_of(owner)
        if (
            type(calls.library_object(owner)) is np.ufunc
            or is_generator(owner.object)
            or (name == "dot" and sparse.is_matrix(owner))
        ):
            return Method(owner, name)
        if kind is ModuleType and owner.object.__name__ == "fuseray":
            getattr(owner.object, name, None)  # A subject is imported when it is first used.
        is_class = kind in (type, enum.EnumType) and is_users_class(owner.object)
        if not is_class and self.found.inputs[owner.at].description[0] not in (
            "instance",
            "module",
        ):
            refuse(f"it reads `{name}` of {describe(owner)}")
        if kind in (set, frozenset, bytes, bytearray):
            refuse(f"it works on {describe(owner)}")
        if not is_plain_attribute(owner.object, name):
            refuse(f"it uses `{name}` of {describe(owner)}, which has Python code behind it")
        if kind is ModuleType and not owner.object.__name__.startswith(("numpy", "math", "cmath")):
            # It may be a global that one of the module's functions assigns.
            return self.read_external(
                self.read(owner.at, "attribute", "__dict__").at, "entry", name
            )
        return self.read_external(owner.at, "attribute", name)

    def set_attribute(self, owner: Any, name: str, value: Any) -> Store:
        if type(owner) is Choice:
            return lambda: self.each_choice([owner], lambda e: self.set_attribute(e, name, value)())
        if type(owner) is Real and self.can_name(owner.type):
            return self.set_real_attribute(owner, name, self.storable(value))
        is_instance = (
            type(owner) is Known and self.found.inputs[owner.at].description[0] == "instance"
        )
        # A product reads a sparse matrix's attributes where Python keeps them.
        if sparse.is_matrix(owner) or not (
            is_instance and is_assignable(owner.object) and is_plain_attribute(owner.object, name)
        ):
            refuse(f"it assigns `{name}` of {describe(owner)}")
        if type(getattr(owner.object, name, None)) in (FunctionType, MethodType):
            refuse(f"it replaces the method `{name}`")
        if not (type_of(owner).__dictoffset__ or hasattr(type_of(owner), name)):
            refuse(f"Python would raise: there is no slot `{name}`")
        value = self.storable(value)
        return lambda: self.assign_external(self.external(owner.at, "attribute", name), value)
