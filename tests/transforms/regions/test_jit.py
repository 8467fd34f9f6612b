"""What `jit` does around the machine code: frames, callees, threads, memory and reports."""

import contextlib
import gc
import inspect
import itertools
import pickle
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import loop_programs
import numpy as np
import pytest
from loop_programs import define

import fuseray as fr
from fuseray._runtime.cpu import llvm
from fuseray._transforms.regions.jit import Call
from fuseray._transforms.regions.native import entrances
from fuseray._transforms.regions.python import sources
from fuseray._transforms.regions.sites import Site
from fuseray._transforms.regions.tracing.machine import Machine


def prefix_sums(a):
    for i in range(1, len(a)):
        a[i] += a[i - 1]
    return a


@fr.jit
def decorated(a):
    return prefix_sums(a) * 2 + 1


def constants(function, kind):
    return [each for each in function.__code__.co_consts if type(each) is kind]


def test_what_has_no_source_is_returned_as_it_is():
    namespace = {}
    exec("def f(n):\n    return sum(i for i in range(n))", namespace)
    for function in (namespace["f"], np.sum, len, lambda: 0):
        assert fr.jit(function) is function
    with pytest.raises(TypeError, match="jit takes a function, not int"):
        fr.jit(3)


def test_a_file_that_has_been_edited_since_its_import_is_not_believed(tmp_path):
    path, namespace = tmp_path / "edited.py", {}
    text = "def f(n):\n    s = 0\n    for i in range(n):\n        s += i\n    return s"
    exec(compile(text, str(path), "exec"), namespace)
    path.write_text(text.replace("+=", "-="))
    assert fr.jit(namespace["f"])(5) == 10


def test_functions_can_be_pickled_by_name_and_whole():
    assert pickle.loads(pickle.dumps(decorated)) is decorated

    @fr.jit
    def inner(a, n):
        while n:
            a, n = prefix_sums(a), n - 1
        return a.tolist()

    assert (
        inner(np.ones(3), 2) == pickle.loads(cloudpickle.dumps(inner))(np.ones(3), 2) == [1, 3, 6]
    )


def test_methods_closures_and_defaults_keep_their_meaning(either_mode):
    step = 2

    class Base:
        def run(self, n, *, start=1):
            for _ in range(n):
                start += step
            return start

    class Derived(Base):
        @fr.jit
        def run(self, n=3):
            self.__own = super().run(n) + super().run(n, start=10)
            return self.__own

    assert Derived().run() == 23
    step = 3
    assert Derived().run() == 29


def test_a_variable_that_is_named_only_in_text_has_its_value(always):
    def query(text):
        return sys._getframe(1).f_locals[text.partition("@")[2]]

    def f(n):
        limit = 0
        for i in range(n):
            limit = i  # noqa: F841
        with contextlib.nullcontext():
            return query("x > @limit")

    assert fr.jit(f)(5) == 4


def test_an_assignment_that_is_passed_over_keeps_the_old_value(always):
    def f(n, skips):
        x = 0
        for i in range(n):
            x = i
        y = skips or (x := -1)
        return x, y

    assert fr.jit(f)(5, True) == (4, True)


def test_entering_a_region_keeps_no_variable_alive(always):
    def f(is_set):
        if is_set:
            a = np.ones(9)
        for i in range(9):
            a[i] += i
        watch = weakref.ref(a)
        del a
        return watch()

    assert fr.jit(f)(True) is None


def test_an_error_in_a_chain_of_calls_is_on_pythons_line():
    f = define("def f(text):\n    return (text\n        .strip()\n        .index('?'))")
    plain, compiled = (loop_programs.outcome(each, ["a"]) for each in (f, fr.jit(f)))
    assert compiled == plain


def test_a_frame_that_python_has_finished_is_as_jupyter_needs_it(always):
    f = fr.jit(define("def f(a):\n    a[0] = 1\n    for i in range(9):\n        a[i] = i"))
    with pytest.raises(IndexError) as raised:
        f(np.ones(5))
    frame = raised.tb.tb_next.tb_frame
    assert (frame.f_code.co_firstlineno, frame.f_lineno) == (1, 4)
    assert inspect.getargvalues(frame).args == ["a"] and frame.f_locals["i"] == 5


def test_calls_stop_looking_for_regions_where_there_are_none():
    text = (
        "def g(s):\n    return s.title()\ndef f(a):\n    return [(g('a'), h(a)) for _ in '.' * 600]"
    )
    f = fr.jit(define(text, h=prefix_sums))
    with fr.trace() as counts:
        f(np.zeros(50))
    calls = [e for code in sources.codes_in(f.__code__) for e in code.co_consts if type(e) is Call]
    assert [each.on for each in calls] == [False, True] and counts.regions == 600


def test_threads_share_a_function():
    function = fr.jit(prefix_sums)
    arrays = [np.ones(50 + n % 3, "fd"[n % 2]) for n in range(200)]
    with ThreadPoolExecutor(4) as pool, fr.trace() as counts:
        results = list(pool.map(function, arrays))
    assert all(
        a is b and a.tolist() == [*range(1, len(a) + 1)]
        for a, b in zip(results, arrays, strict=True)
    )
    assert counts.regions > 100


@pytest.mark.parametrize("seed", [22])
def test_python_can_take_over_at_every_guard(seed, always, monkeypatch):
    machines, usual = [], Machine.__init__
    monkeypatch.setattr(Machine, "__init__", lambda m, *args: machines.append(m) or usual(m, *args))
    monkeypatch.setattr("fuseray._runtime.kernel_cache.stored", lambda key: None)
    for guard in itertools.count():
        machines.clear()
        monkeypatch.setenv("FUSERAY_FAIL_GUARD", str(guard))
        assert loop_programs.check(seed) is None
        if all(next(each._guards) <= guard for each in machines):
            break
    assert guard > 2


def test_the_code_of_a_dropped_function_is_freed(always, request):
    gc.freeze()  # Going over all that earlier tests have left would take many seconds.
    request.addfinalizer(gc.unfreeze)
    text = """
class Body:
    def move(self, a):
        for i in range(len(a) + 1):
            a[i] = self.speed
def f(a):
    body = Body()
    body.speed = 2.0
    try:
        body.move(a)
    except IndexError:
        return prefix_sums(a)
"""

    def sites():
        sources._source.cache_clear(), sources._parsed.cache_clear()
        while gc.collect():  # Code that is freed may leave another cycle behind.
            pass
        return sum(type(each) is Site for each in gc.get_objects())

    before, f = sites(), fr.jit(define(text, prefix_sums=prefix_sums))
    assert f(np.ones(3))[-1] == 6 and sites() > before
    del f
    assert sites() <= before


def test_none_of_the_users_text_is_in_generated_source(always, monkeypatch):
    texts, usual = [], llvm.compile_for
    monkeypatch.setattr("fuseray._runtime.kernel_cache.stored", lambda key: None)
    monkeypatch.setattr(llvm, "compile_for", lambda on, text: texts.append(text) or usual(on, text))
    monkeypatch.setattr(
        entrances, "compile", lambda *a: texts.append(a[0]) or compile(*a), raising=False
    )
    text = """
class zebra_class:
    zebra_field = 1.0
    def zebra_method(self, zebra_x, *, zebra_keyword="zebra"):
        self.zebra_last = zebra_x
        return self.zebra_field + (zebra_keyword == "zebra */")
def zebra(zebra_a, zebra_table):
    "zebra"
    zebra_object = zebra_class()
    for zebra_i in range(3):
        assert zebra_i < 9, "zebra"
        if zebra_i > 5:
            raise ValueError(f"zebra {zebra_i}")
        zebra_a[zebra_i] = zebra_table["zebra'\\n"] + zebra_global
        zebra_a[zebra_i] *= zebra_object.zebra_method(zebra_i, zebra_keyword="zebra */")
        print("zebra", f"{zebra_i:3} zebra", end="zebra")
    return zebra_a.tolist()
"""
    function = fr.jit(define(text, "zebra", zebra_global=2.0))
    assert function(np.ones(3), {"zebra'\n": 1.0}) == [6, 6, 6]
    assert "fmul" in "".join(texts) and "zebra" not in "".join(texts)


def test_explain_says_what_was_compiled_and_what_to_change():
    text = """
def f(a, names):
    for i in range(9):
        a[i] += a[i - 1] * 0
    for name in names:
        a[0] += 1
"""
    a, function = np.ones(9), define(text)
    for each in (function, fr.jit(function), fr.jit(function, device="cpu")):
        report = fr.explain(each, a, names={"a"})
        assert [(row.ran, row.why) for row in report.rows if row.last_line > row.line] == [
            ("compiled, 1 core", ""),
            ("Python", "line 5: it loops over a set; loop over a range, a list or an array"),
        ]
    assert "for name in names:" in str(report) and a.sum() == 9


def test_a_loop_that_keeps_having_few_turns_is_left_to_python(monkeypatch):
    def total(numbers):
        result = 0
        for each in numbers:
            result += each
        return result

    monkeypatch.setenv("FUSERAY_JIT", "")
    compiled = fr.jit(total)
    assert compiled([1] * 1000) == 1000
    assert sum(compiled([2]) for _ in range(50_000)) == 100_000
    with fr.trace() as counts:
        assert compiled([2]) == 2
    assert not counts.regions
