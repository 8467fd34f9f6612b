"""A Griffe extension for the API reference, which is otherwise read from the source alone."""

import inspect
import pkgutil
from functools import partial

import griffe

import fuseray


class DocstringsAsImported(griffe.Extension):
    """Show what `help` does: links, bound methods and ufuncs get their text on import."""

    def on_package(self, *, pkg, **_):
        self._update(pkg)

    def _update(self, holder):
        for name, member in holder.all_members.items():
            if name.startswith("_"):
                continue
            try:
                found = pkgutil.resolve_name(member.path)
                source = member.final_target if member.is_alias else member
            except (AttributeError, griffe.AliasResolutionError):  # Of instances, or NumPy's own
                continue
            if source.is_module or source.is_class:
                self._update(member)
            if callable(found) or isinstance(found, property):
                self._describe(source, found, is_method=holder.is_class)

    def _describe(self, source, found, is_method):
        text = inspect.getdoc(found)
        is_function = inspect.isfunction(found) or isinstance(found, partial | fuseray.ufunc)
        if source.is_attribute and is_function:
            # An assignment has no signature in the source.
            shown = inspect.signature(found).parameters.values()
            bare = [each.replace(annotation=each.empty) for each in shown][is_method:]
            if isinstance(found, fuseray.ufunc):
                text = text.partition("\n\n")[2]
            text = f"`{source.name}{inspect.Signature(bare)}`\n\n{text}"
            source.labels.clear()
        if text and text != inspect.getdoc(type(found)):
            source.docstring = griffe.Docstring(text, parent=source, parser="numpy")
