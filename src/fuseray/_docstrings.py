"""Link a function's docstring to that of its namesake in NumPy, SciPy or scikit-image.

Such a function's own docstring has a summary, and what differs. Any other describes its parameters
and result itself.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping
from types import ModuleType
from typing import Any

_NUMPY = "https://numpy.org/doc/stable/reference/"
_SHARED_PAGES = {
    "numpy.random.Generator": "random/generator",
    "numpy.random.default_rng": "random/generator",
    "numpy.random.RandomState": "random/legacy",
    "numpy.random.Philox": "random/bit_generators/philox",
}
_LINK = "Parameters and result are as for "


def _url(name: str) -> str:
    if name.startswith("scipy."):
        return f"https://docs.scipy.org/doc/scipy/reference/generated/{name}.html"
    if name.startswith("skimage."):
        return f"https://scikit-image.org/docs/stable/api/{name.rpartition('.')[0]}.html#{name}"
    if name in _SHARED_PAGES:
        return f"{_NUMPY}{_SHARED_PAGES[name]}.html#{name}"
    return f"{_NUMPY}{'random/' * name.startswith('numpy.random.')}generated/{name}.html"


def link(function: Any, namesake: str) -> None:
    """Put a link to a name such as "numpy.sort" after the summary, unless there is a link."""
    text = function.__doc__
    # A method with no docstring inherits one.
    if not text or _LINK in text:
        return
    # A ufunc's text starts with its signature.
    start = text.find("\n\n") + 2 if text.startswith(f"{function.__name__}(") else 0
    summary, gap, rest = text[start:].partition("\n\n")
    indent = rest[: len(rest) - len(rest.lstrip(" "))]
    function.__doc__ = (
        f"{text[:start]}{summary}\n\n{indent}{_LINK}[`{namesake}`]({_url(namesake)}),\n"
        f"{indent}except as noted here. Parameters that are not in the signature are not supported."
        f"{gap}{rest}"
    )


def link_all(namespace: Mapping[str, Any], names: Iterable[str], home: ModuleType | str) -> None:
    """Link the functions of a module or class to their namesakes in `home`.

    NumPy's modules are asked which names they have. Other homes are given by name, so that they are
    not imported. They count as having each function that has no "Returns" section of its own.
    """
    for name in names:
        function: Any = namespace.get(name)
        if not callable(function) or not getattr(function, "__module__", "").startswith("fuseray"):
            continue
        # An alias, such as `amax`, has the name and the link of the function that it stands for.
        own_name = getattr(function, "__name__", name)
        own_name = own_name if namespace.get(own_name) is function else name
        if isinstance(home, str):
            if "Returns\n" not in (function.__doc__ or ""):
                link(function, f"{home}.{own_name}")
        elif own_name in vars(home):
            link(function, f"{home.__name__}.{own_name}")


def link_methods(cls: type, home: str, but: Container[str] = ()) -> None:
    """Link the public methods that a class defines to those of a class such as "numpy.ndarray"."""
    names = [name for name in vars(cls) if not name.startswith("_") and name not in but]
    link_all(vars(cls), names, home)
