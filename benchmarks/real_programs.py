"""Time whole scripts from public repositories under `python` and under `fuseray run`.

    python benchmarks/real_programs.py FOLDER [NAME ...]

FOLDER has a clone of each repository, as OWNER/NAME. For any that is missing, the command that
fetches it is printed. Each run is a new process, timed without its imports. "Cold" is fuseray's
first run, with no code on disk, and the other times are the best of several.
"""

import argparse
import json
import os
import pickle
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from real_program_cases import SCRIPTS
from timing import print_head, print_row


def text_of(clone, path):
    text = subprocess.check_output(["git", "-C", clone, "show", f"HEAD:{path}"], encoding="utf-8")
    if path.endswith(".ipynb"):
        cells = json.loads(text)["cells"]
        return "\n".join("".join(each["source"]) for each in cells if each["cell_type"] == "code")
    return text


def write_out(script, clone, folder):
    text = re.sub(r"(?m)^from __future__.*", "", text_of(clone, script.path))
    for pattern, replacement in script.edits:
        text, count = re.subn(pattern, replacement, text, flags=re.MULTILINE)
        if not count:
            sys.exit(f"{script.repository} has changed: {script.path} has no {pattern}")
    slow_imports = re.findall(r"(?m)^(?:from|import) scipy.*", text)
    before = ["import probe", "import numpy as np", *slow_imports, "probe.start()"]
    after = [script.driver, f"probe.finish({script.results})", ""]
    (folder / "main.py").write_text("\n".join([*before, text, *after]), "utf-8")
    shutil.copy(Path(__file__).with_name("real_program_probe.py"), folder / "probe.py")
    for path in script.imported:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text_of(clone, path), "utf-8")


def run(folder, *launcher):
    """Return the seconds and the results."""
    settings = os.environ | {"FUSERAY_CACHE_DIR": str(folder / "cache")}
    settings.pop("PYTHONDONTWRITEBYTECODE", None)  # Late imports would be compiled on the clock.
    command = [sys.executable, *launcher, "main.py"]
    done = subprocess.run(command, cwd=folder, env=settings, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return pickle.loads((folder / "outcome.pickle").read_bytes())


def race(script, clone, repeats):
    """Return the seconds under Python, under fuseray, and under fuseray at first."""
    theirs, ours = [], []
    with tempfile.TemporaryDirectory() as name:
        write_out(script, clone, folder := Path(name))
        for _ in range(1 + repeats):
            seconds, wanted = run(folder)
            theirs.append(seconds)
            seconds, results = run(folder, "-m", "fuseray", "run")
            ours.append(seconds)
            for got, want in zip(results, wanted, strict=True):
                allowed = script.tolerance * np.nanmax(abs(want))
                np.testing.assert_allclose(got, want, 0, allowed, err_msg=script.path, strict=True)
    return min(theirs), min(ours[1:]), ours[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("clones", type=Path)
    parser.add_argument("names", nargs="*", help=f"by default all: {', '.join(SCRIPTS)}")
    parser.add_argument("--repeats", type=int, default=2, help="runs after the first")
    options = parser.parse_args()
    if unknown := set(options.names) - set(SCRIPTS):
        parser.error(f"there is no script {', '.join(sorted(unknown))}")
    if options.repeats < 1:
        parser.error("--repeats must be 1 or more")
    scripts = {name: SCRIPTS[name] for name in options.names or SCRIPTS}
    clones = {each.repository: options.clones / each.repository for each in scripts.values()}
    if missing := [name for name, clone in clones.items() if not clone.is_dir()]:
        fetch = (f"git clone --depth 1 https://github.com/{x} {clones[x]}" for x in missing)
        sys.exit("\n".join(["Some clones are missing. Run:", *fetch]))

    print_head("script", "from", "python, s", "fuseray run, s", "speed-up", "cold, s")
    ratios = []
    for name, script in scripts.items():
        theirs, ours, cold = race(script, clones[script.repository], options.repeats)
        ratios.append((theirs / ours, theirs / cold))
        print_row(
            name, script.repository, *(f"{x:.2f}" for x in (theirs, ours, theirs / ours, cold))
        )
    warm, cold = map(statistics.geometric_mean, zip(*ratios, strict=True))
    print_row("geometric mean", "", "", "", f"{warm:.2f}", f"{cold:.2f}x")


if __name__ == "__main__":
    main()
