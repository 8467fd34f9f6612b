"""What the gallery's programs share: the command line, progress, the check and the picture."""

import argparse
import sys
import time
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import fuseray as fr


def start(description, **sizes):
    """Read the command line, which has an option for each `name=(default, least, meaning)`."""
    parser = argparse.ArgumentParser(description=description)
    for name, (default, _, meaning) in sizes.items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"{meaning} ({default})")
    parser.add_argument("--device", help="such as cpu, cuda or opencl; by default the best")
    parser.add_argument("-o", "--output", type=Path, default=f"{Path(sys.argv[0]).stem}.png")
    chosen = parser.parse_args()
    for name, (_, least, _) in sizes.items():
        if getattr(chosen, name) < least:
            parser.error(f"--{name} must be at least {least}")
    if chosen.output.suffix.lower() != ".png" or not chosen.output.parent.is_dir():
        parser.error(f"{chosen.output} is not a .png in a folder that exists")
    if not find_spec("matplotlib"):
        parser.error('the picture needs Matplotlib, which comes with: pip install "fuseray[plot]"')
    try:
        with fr.default_device(chosen.device) as device:
            fr.set_default_device(device)
    except (RuntimeError, ValueError) as error:
        parser.error(str(error))
    print(f"running on {device}")
    return chosen


def progress(steps):
    """Count like `range`, and report the step every two seconds."""
    reported = time.monotonic()
    for step in range(steps):
        if time.monotonic() - reported > 2:
            print(f"step {step} of {steps}", flush=True)
            reported = time.monotonic()
        yield step


def check(subject, value, known, within):
    """Print a result beside what it should be, and stop if it is too far off."""
    report = f"{subject}: {float(value):.6g}, expected {float(known):.6g} within {within:.2g}"
    if not abs(value - known) <= within:
        sys.exit(f"WRONG {report}")
    print(f"ok    {report}")


@contextmanager
def picture(output, columns=2):
    """Give a window with a row of cells, and save it when the block ends."""
    with fr.plot.Window(output.stem, (800, 380), output=output) as window:
        window.set_visible(False)
        window.grid(1, columns)
        yield window
        window.show()
    print(f"wrote {output}")
