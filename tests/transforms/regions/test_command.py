"""`fuseray run` beside `python`: the same output, status and traceback, with loops compiled."""

import os
import re
import shutil
import signal
import subprocess
import sys
import textwrap

import platformdirs
import pytest

PYTHON, RUN = [sys.executable], [sys.executable, "-m", "fuseray", "run"]
# It prints True only where a region has run, without loading fuseray's arrays.
PROBE = """
import sys
def is_compiled(function):
    return any(getattr(each, "entries", 0) for each in function.__code__.co_consts)
def total(n):
    s = 0
    for i in range(n):
        s += i * i % 7
    return s
"""
LONG = "#" * 3000 + "\n"  # Such a file is kept on disk once it has been rewritten.


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FUSERAY_JIT", raising=False)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    write(probe=PROBE)


def write(**files):
    for name, text in files.items():
        path = name.replace("__in__", "/") + ".py"
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
        with open(path, "w", encoding="utf-8") as file:
            file.write(textwrap.dedent(text))


def outcome(*command, typed=None, **environment):
    settings = {**os.environ, **environment}
    done = subprocess.run(
        command, input=typed, capture_output=True, text=True, env=settings, timeout=300
    )
    return done.returncode, done.stdout, done.stderr


def as_python(*arguments, **options):
    expected = outcome(*PYTHON, *arguments, **options)
    assert outcome(*RUN, *arguments, **options) == expected
    return expected


def printed(*arguments, **options):
    status, output, errors = outcome(*RUN, *arguments, **options)
    assert (status, errors) == (0, "")
    return output.split()


@pytest.mark.parametrize("program", [["app/main.py"], ["-m", "app.main"], ["-mapp"], ["app"]])
def test_a_program_starts_and_ends_as_under_python(program):
    text = """
        "Its own words."
        import sys, __main__
        print(sys.argv, sys.path[0], __name__, __file__, __package__, __doc__, list(globals()))
        print(__spec__ and __spec__.name, vars(__main__) is globals(), input())
        print("numpy" in sys.modules, "fuseray._api" in sys.modules)
        sys.exit(3)
    """
    write(app__in__main=text, app__in____main__=text, app__in____init__="")
    assert as_python(*program, "--profile", "--", "-m", "-h", typed="typed\n")[0] == 3


def test_a_traceback_from_a_compiled_loop_has_pythons_lines():
    write(
        helper="""
        def put(a, i):
            a[i] = i / 2
        def fill(a):
            for i in range(len(a) + 1):
                put(a, i)
        """,
        main="""
        import numpy as np
        from helper import fill
        a = np.zeros(50)
        try:
            fill(a)
        except IndexError as error:
            print(a.sum())
            raise ValueError("it failed") from error
        """,
    )
    assert "line 3, in put" in as_python("main.py", FUSERAY_JIT="always")[2]


@pytest.mark.parametrize(
    "text",
    [
        "for i in range(3):\n    print(i * i +)",
        "for i in range(3):\n    return i * i + 1",
        "import broken",
        LONG + "for i in range(2):\n    print(i + 1 is 1, '\\d')",
        "raise KeyboardInterrupt",
        "import sys\nsys.exit('a message')",
        "import token, copy\nprint(token.MINE, copy.MINE)",
        "exec('for i in range(3): print(i * i + 1)')\nprint(eval('lambda x: x * x + 1')(2))",
    ],
    ids=range(8),
)
def test_errors_warnings_and_odd_files_are_as_under_python(text):
    write(main=text, broken="x = (", token="MINE = 1", copy="MINE = 2")
    if "token" not in text:
        os.remove("token.py"), os.remove("copy.py")
    # From another folder, or `python -m` itself would import these.
    os.mkdir("away"), os.chdir("away")
    for _ in range(1 + text.startswith(LONG)):
        as_python("../main.py")


def test_what_is_missing_is_named():
    assert outcome(*RUN, "none.py")[0] == 2
    assert "No module named none" in as_python("-m", "none")[2]
    assert "'nonesuch'" in outcome(*RUN, "--include", "nonesuch", "probe.py")[2]
    assert "name a file" in outcome(*RUN)[2]


@pytest.mark.parametrize("text", ["import fuseray as fr", "from fuseray import linalg as fr"])
def test_a_script_may_use_fuserays_arrays(text):
    write(main=text + "\nprint(getattr(fr, 'linalg', fr).norm([3.0, 4.0]))")
    assert printed("--device", "cpu", "main.py") == printed("main.py") == ["5.0"]


def test_an_installed_package_is_compiled_only_if_included():
    write(main="import lib, probe\nprint(lib.total(10**6), lib.is_compiled(lib.total))")
    write(**{"site-packages__in__lib": PROBE})
    path = os.pathsep.join([os.path.abspath("site-packages"), os.environ.get("PYTHONPATH", "")])
    assert printed("main.py", PYTHONPATH=path) == ["1999998", "False"]
    assert printed("--include", "lib", "main.py", PYTHONPATH=path) == ["1999998", "True"]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_children_have_regions_and_functions_are_pickled(method):
    if method == "fork" and not hasattr(os, "fork"):
        pytest.skip("there is no fork")
    write(
        main=PROBE
        + textwrap.dedent(f"""
        import multiprocessing, pickle, probe
        def job(n):
            return total(n), is_compiled(total), probe.total(n), is_compiled(probe.total)
        if __name__ == "__main__":
            with multiprocessing.get_context("{method}").Pool(1) as pool:
                print(*pool.apply(job, [10**6]), pickle.loads(pickle.dumps(total)) is total)
        """)
    )
    assert printed("main.py") == ["1999998", "True", "1999998", "True", "True"]


def test_a_debugger_steps_through_the_same_lines():
    write(
        main="""
        def f(n):
            s = n * 2 + 1
            breakpoint()
            for i in range(n):
                s += i * i
            while s < 9:
                s = s * 2 + 1
            return s
        print(f(2))
        """
    )
    typed = "n\np s, sorted(locals())\n" * 9 + "c\n"
    assert "(6, ['i', 'n', 's'])" in as_python("main.py", typed=typed, FUSERAY_JIT="always")[1]


def test_coverage_sees_the_same_lines_and_branches():
    pytest.importorskip("coverage")
    write(main="import probe\nprobe.total(10)")
    measure = "-m", "coverage", "run", "--branch", "--include=probe.py", "main.py"
    reports = []
    for command in (PYTHON, RUN):
        outcome(*command, *measure, FUSERAY_JIT="always")
        reports.append(outcome(*PYTHON, "-m", "coverage", "report", "-m")[1])
    assert reports[0] == reports[1] and "probe.py" in reports[0]


@pytest.mark.skipif(os.name == "nt", reason="Windows has no SIGINT for one process")
def test_ctrl_c_stops_a_compiled_loop_with_its_variables_intact():
    write(
        main="""
        import os, signal, threading, time, probe
        def spin():
            count = double = 0
            try:
                while True:
                    count += 1
                    double = count * 2
            finally:
                print(count * 2 - double in (0, 2), probe.is_compiled(spin))
        def interrupt():
            sites = [each for each in spin.__code__.co_consts if hasattr(each, "variants")]
            while not any(each.variants for each in sites):
                time.sleep(0.01)
            time.sleep(0.2)
            os.kill(os.getpid(), signal.SIGINT)
        threading.Thread(target=interrupt).start()
        spin()
        """
    )
    status, output, errors = outcome(*RUN, "main.py")
    assert (status, output) == (-signal.SIGINT, "True True\n")
    assert re.findall(r", in (\S+)", errors) == ["<module>", "spin"]


def test_the_disk_cache_is_used_and_is_never_stale(tmp_path):
    main = """
        import sys
        from helper import *
        def f():
            s = 0
            for i in range(10):
                assert i < LIMIT
                s += g(i) + 0
            return s
        print(f(), "fuseray._transforms.regions.tracing.driver" in sys.modules)
    """
    main, helper = LONG + textwrap.dedent(main), "LIMIT, K = 10, 2\ndef g(i):\n    return i * K"
    settings = {"FUSERAY_JIT": "always", "FUSERAY_CACHE_DIR": str(tmp_path / "cache")}

    def result(**files):
        write(**files)
        return printed("main.py", **settings)

    assert result(main=main, helper=helper) == ["90", "True"]
    assert result() == ["90", "False"]
    assert result(helper=helper.replace(", 2", ", 3"))[0] == "135"
    assert result(helper=helper.replace("i * K", "i + K"))[0] == "65"
    assert result(main=main.replace("+ 0", "+ 1"))[0] == "75"
    for at, entry in enumerate((tmp_path / "cache").iterdir()):
        entry.write_bytes(entry.read_bytes()[:-9] + b"damaged.." * (at % 2))
    assert result() == ["75", "True"]
    write(helper=helper.replace("10", "5"))
    assert printed("main.py", PYTHONOPTIMIZE="1", **settings)[0] == "100"
    assert "AssertionError" in outcome(*RUN, "main.py", **settings)[2]


def test_the_profile_names_what_ran_and_what_to_change():
    write(
        main="""
        import time, probe
        probe.total(10**8)
        for i in range(3):
            with open(__file__):
                time.sleep(0.1)
        """
    )
    status, output, table = outcome(*RUN, "--profile", "main.py")
    assert (status, output) == (0, "")
    assert re.search(r"probe.py:7-8 +compiled, [\w ]+  for i in range\(n\):", table)
    assert "^ it has `with` inside; move that out of the loop" in table
    assert len(table.splitlines()) < 12


def test_a_programs_own_modules_may_have_the_names_of_pythons():
    own = "print('the file of the program')"
    write(
        main="import probe\nprint(probe.total(10**6), probe.is_compiled(probe.total))\nimport copy"
    )
    write(numbers=own, hashlib=own, copy=own)
    os.mkdir("away"), os.chdir("away")
    assert printed("../main.py") == ["1999998", "True", "the", "file", "of", "the", "program"]


def test_hooks_warnings_and_threads_are_as_under_python():
    write(
        helper="",
        main="""
        import sys, threading, traceback, warnings
        import numpy as np
        def warn():
            warnings.warn("this comes once")
        def old(a):
            a *= 2
            warnings.warn("this names the caller", stacklevel=2)
        warn()
        import helper
        a = np.ones(300_000)
        size: int = len(a) + 1
        for i in range(3):
            a[:] = a * 2 + 1
            old(a)
        warn()
        print(threading.active_count(), size)
        def hook(kind, error, frames):
            print(sys.exc_info(), sys.excepthook is hook, traceback.format_tb(sys.last_traceback))
            raise ValueError
        sys.excepthook = hook
        for i in range(3):
            a[i] = i
            print(i,
                  1 if i < 2 else missing)
        """,
    )
    errors = as_python("main.py", FUSERAY_JIT="always", FUSERAY_THREADS="2")[2]
    assert errors.count("UserWarning") == 2 and "Error in sys.excepthook" in errors


@pytest.mark.parametrize("is_installed", [True, False])
def test_packages_on_pythons_path(is_installed, tmp_path, monkeypatch):
    """With `pip install --target`, the compiler's own dependencies lie in such a folder."""
    shutil.copytree(platformdirs.__path__[0], "site/platformdirs")
    if is_installed:
        os.mkdir("site/library-1.dist-info")
    main = "import library\nlibrary.total(10**7)\nprint(library.is_compiled(library.total))"
    write(site__in__library=PROBE, main=LONG + main)
    monkeypatch.delenv("FUSERAY_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=os.pathsep)
    assert printed("main.py") == [str(not is_installed)]


def test_a_loop_may_be_the_first_to_use_numpys_random_numbers():
    write(
        main="""
        import numpy as np, fuseray as fr
        hits = 0
        with fr.trace() as counts:
            for i in range(300_000):
                hits += np.random.rand() < 2
        print(hits, counts.regions)
        """
    )
    assert printed("main.py") == ["300000", "1"]


def test_a_loop_of_small_statistics_is_worth_compiling():
    write(
        main="""
        import numpy as np, fuseray as fr
        rng, a, spreads = np.random.default_rng(0), np.arange(80.0), np.zeros(6000)
        with fr.trace() as counts:
            for i in range(len(spreads)):
                spreads[i] = np.var(rng.choice(a, len(a))) - np.median(a)
        print(f"{spreads.mean():.6f}", counts.regions)
        """
    )
    assert printed("main.py") == [outcome(sys.executable, "main.py")[1].split()[0], "1"]


def test_a_vectorised_function_gets_no_warning_from_being_looked_at():
    write(
        main="""
        import math, numpy as np
        def height(x):
            return math.sqrt(1 - x * x) * 2 if abs(x) < 1 else 0.0
        print(np.vectorize(height)(np.arange(-3.0, 3)).sum())
        """
    )
    assert outcome(*RUN, "main.py") == (0, "2.0\n", "")
