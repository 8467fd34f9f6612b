"""Each public name is described and typed, and no other name shows. See CONTRIBUTING.md."""

import inspect
import re
from importlib import import_module
from pkgutil import resolve_name, walk_packages
from types import ModuleType

import pytest

import fuseray as fr

MODULES = [fr] + [
    import_module(each.name)
    for each in walk_packages(fr.__path__, "fuseray.")
    if "._" not in each.name
]
FOR_USERS = {
    "Device": {"describe", "from_opencl", "native_handles", "supports", "synchronize"},
    "Philox": {"advance", "spawn", "state"},
    "Threefry": {"advance", "spawn", "state"},
}
"""The other members of these classes are for the library and its back ends."""
MADE_BY_THE_LIBRARY = {"Device", "HostGenerator", "ufunc", "sparray"}
EXPLAINED_ONCE = {"self", "device", "like"}
"""docs/numpy.md has these for all functions."""


def is_ours(thing):
    return (getattr(thing, "__module__", None) or "").startswith("fuseray")


def public_things():
    """Yield each function, class, method and property, by the first name under which it is met."""
    for module in MODULES:
        for name in module.__all__:
            thing = getattr(module, name)
            if not (callable(thing) and is_ours(thing)):
                continue
            yield f"{module.__name__}.{name}", thing
            for attribute, member in inspect.getmembers(thing) if inspect.isclass(thing) else ():
                is_shown = attribute in FOR_USERS.get(name, {attribute}) and attribute[0] != "_"
                if is_shown and (
                    isinstance(member, property) or (callable(member) and is_ours(member))
                ):
                    yield f"{module.__name__}.{name}.{attribute}", member


THINGS = {id(thing): (name, thing) for name, thing in reversed([*public_things()])}.values()


def signature(thing):
    """Return None for what is not called, or not by users."""
    if isinstance(thing, property) or getattr(thing, "__name__", "") in MADE_BY_THE_LIBRARY:
        return None
    if inspect.isclass(thing) and issubclass(thing, tuple | Exception):
        return None
    return inspect.signature(thing)


def own_parameters(found):
    """Return the names that a reader needs explained."""
    return {x.name for x in found.parameters.values() if x.kind != x.VAR_KEYWORD} - EXPLAINED_ONCE


def namesake_of(text):
    link = re.search(r"are as for \[`([\w.]+)`\]\(https://\S+\)", text)
    return link and resolve_name(link[1])


def undescribed(thing):
    text, found = inspect.getdoc(thing) or "", signature(thing)
    if isinstance(thing, fr.ufunc):
        first_line, _, text = text.partition("\n\n")
        assert re.fullmatch(rf"{thing.__name__}\(x.*, /, out=None, .*\)", first_line)
    is_inherited = text == inspect.getdoc(type(thing))
    if not text or is_inherited or re.match(r"Parameters and result|\w+\(", text):
        return "a summary"
    if found is None:
        return None
    missing = own_parameters(found)
    if namesake := namesake_of(text):
        parameters = [*found.parameters.values()]
        missing -= {x.name for x in parameters if x.kind in (x.POSITIONAL_ONLY, x.VAR_POSITIONAL)}
        # A method's first parameter is its object, whatever the function calls it.
        missing -= {x.name for x in parameters[:1]}
        try:
            theirs = inspect.signature(namesake).parameters
        except ValueError:
            theirs = re.findall(r"\w+", namesake.__doc__)
        missing -= set(theirs)
    elif not (
        inspect.isclass(thing)
        or found.return_annotation in ("None", None)
        or re.search(r"^(Return|Tell)\b|^Returns\n-|\b(and|then) return ", text, re.MULTILINE)
    ):
        return "its result"
    listed = re.findall(r"^\**(\w+(?:, \w+)*)(?: :.*)?$", text, re.MULTILINE)
    missing -= {*re.findall(r"\w+", " ".join([*listed, *re.findall(r"`([^`]*)`", text)]))}
    return ", ".join(sorted(missing))


def test_everything_describes_its_parameters_and_result_or_links_to_its_namesake():
    assert len(THINGS) > 600
    faults = {}
    for name, thing in THINGS:
        try:
            faults[name] = undescribed(thing)
        except AttributeError as error:
            faults[name] = f'a "Returns" section, as its link leads nowhere: {error}'
    assert not (lacking := [f"{name} lacks {what}" for name, what in faults.items() if what]), (
        "\n".join(lacking)
    )


def test_no_parameter_is_untyped():
    """In a kernel, values have the language's own types. Memory is whatever an allocator gives."""
    untyped = [
        f"{name}({each.name})"
        for name, thing in THINGS
        if not name.startswith(("fuseray.lang.", "fuseray.memory.Allocator."))
        and is_ours(inspect.unwrap(thing.__init__ if thing is fr.vectorize else thing))
        and (found := signature(thing))
        for each in found.parameters.values()
        if each.annotation in ("Any", each.empty)
        and each.name not in ("self", "args")
        and each.kind != each.VAR_KEYWORD
    ]
    assert not untyped, "\n".join(untyped)


def test_no_wrapper_hides_a_signature():
    hidden = [
        name
        for name, thing in THINGS
        if is_ours(inspect.unwrap(thing))
        and (found := signature(thing))
        and any(x.kind == x.VAR_POSITIONAL and x.name == "args" for x in found.parameters.values())
    ]
    assert set(hidden) == {
        f"fuseray.{name}"
        for name in [
            "apply_along_axis",
            "broadcast_arrays",
            "einsum",
            "ix_",
            "piecewise",
            "trace",
        ]
    }


def test_decorators_keep_the_name_docstring_and_signature():
    def scale(x: fr.lang.InOut, factor=2):
        """Scale x."""

    for decorated in (fr.vmap(scale), fr.kernel(scale), fr.kernel(boundscheck=False)(scale)):
        assert (decorated.__name__, decorated.__doc__) == ("scale", "Scale x.")
        assert inspect.signature(decorated) == inspect.signature(scale)


@pytest.mark.parametrize("module", MODULES, ids=lambda module: module.__name__)
def test_a_module_shows_no_stray_names(module):
    shown = {
        name
        for name, value in vars(module).items()
        if not name.startswith("_") and not (isinstance(value, ModuleType) and value in MODULES)
    }
    assert not shown - set(module.__all__)
