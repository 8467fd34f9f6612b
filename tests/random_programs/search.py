"""Try many programs, and shorten one that fails."""

import fuseray as fr

from .interpreters import WithNumPy, check
from .statements import program


def search(seeds, is_large=False):
    """Check the program of each seed, on the default device."""
    on_cpu = fr.zeros(0).device == "cpu"
    for seed in seeds:
        statements = program(seed, is_large, on_cpu)
        try:
            check(statements)
        except Exception as error:
            shortest = shortened(statements, type(error))
            error.add_note("\n".join([f"Seed {seed!r} fails, and so does:", *shortest]))
            raise


def shortened(statements, error_type):
    """Leave out each statement without which the program still fails."""
    for at in reversed(range(len(statements))):
        rest = statements[:at] + statements[at + 1 :]
        if _is_valid(rest) and _fails(rest, error_type):
            statements = rest
    return statements


def _is_valid(statements):
    try:
        WithNumPy().run("\n".join(each.replace("# read ", "") for each in statements))
    except Exception:
        return False
    return True


def _fails(statements, error_type):
    try:
        check(statements)
    except Exception as error:
        return type(error) is error_type
    return False
