"""Python's own things in regions: containers, texts, instances, lambdas, comprehensions, draws."""

import collections
import dataclasses
import enum
import functools
import gc
import heapq
import itertools
import random
import sys
import textwrap
import types

import numpy as np
import pytest
from loop_programs import define, difference, outcome

import fuseray as fr
from fuseray._transforms.regions.sites import Site


@dataclasses.dataclass
class Node:
    value: float
    place: np.ndarray
    next: object = None
    FACTOR = 2

    @property
    def twice(self):
        return self.scaled(self.value, Node.FACTOR)

    @staticmethod
    def scaled(x, factor):
        return x * factor

    def moved(self, step):
        self.value += step
        return self.place * self.value

    def __call__(self, x, power=1):
        return self.value * x**power


class Edge(enum.Enum):
    OPEN, CLOSED = 1, 2


def ramp(x, low=0):
    return low if x < 2 else x / 4


Point = collections.namedtuple("Point", "i j")


def chain(count):
    nodes = [Node(at / 2, np.full(3, float(at))) for at in range(count)]
    for node, following in itertools.pairwise(nodes):
        node.next = following
    return nodes


NAMES = {"deque": collections.deque, "heapq": heapq, "itertools": itertools, "random": random}
NAMES |= {"partial": functools.partial, "Edge": Edge, "ramp": ramp, "Space": types.SimpleNamespace}


def compare(setup, loop, monkeypatch, stays=True):
    """Run a loop both ways. With `stays`, all of it has to be one run of machine code."""
    lines = textwrap.indent(textwrap.dedent(loop).strip(), "    ")
    names = ", ".join(variables(setup))
    text = f"def f({names}):\n{lines}\n    return {names}"
    exits, charge = [], Site._charge
    monkeypatch.setattr(Site, "_charge", lambda *args: exits.append(1) or charge(*args))
    outcomes = []
    for function in (define(text, **NAMES), fr.jit(define(text, **NAMES))):
        random.seed(0)
        with fr.trace() as counts:
            outcomes.append((outcome(function, (*variables(setup).values(),)), random.random()))
    assert difference(*outcomes) is None
    assert not stays or (counts.regions, exits) == (1, [])


def variables(setup):
    found = {"a": np.arange(20.0) * 7 % 11, "out": []}
    exec(setup, {"np": np, "chain": chain, "Node": Node, "Point": Point, **NAMES}, found)
    return found


CASES = {
    "extending and searching": ("s = [3, 1]", """
        for i in range(9):
            s += [i, 7 - i]
            s.extend(s[:2])
            short = [i]
            short.extend((1, 2))
            out.append((s.count(3), s.index(i), sorted(s)[i], sorted((5, i))[0], short[2]))
            out.extend(a[:i].tolist())
            a[i] += i in a"""),
    "combinations": ("", """
        for n in range(9):
            for i, j in itertools.combinations(range(2, 2 * n, 2), 2):
                a[i] += a[j] / 4
            for i, j in itertools.product([-1, 0, 1], repeat=2):
                a[n + i] -= j * i
            for i, j in itertools.permutations((n, 3, 4), 2):
                out.append(i - j)"""),
    "settings": ("edge, name, options, state = Edge.OPEN, 'Sine', {'low': 3}, Space(t=0)", """
        for i in range(9):
            state.t += ramp(a[i], **options) + (edge == Edge.OPEN) + (edge != Edge.CLOSED)
            if name.lower().startswith("si"):
                a[i] += np.finfo(a.dtype).eps * 2**50 + np.iinfo(np.int8).max"""),
    "stack": ("s = [(0, 1.5)]", """
        while s:
            i, x = s.pop()
            out.append(x)
            if i < 5:
                s.append((i + 1, a[i]))
                s.insert(0, (i + 2, x))"""),
    "lists made in a loop": ("", """
        for i in range(1, 20):
            row, new = [0] * i, []
            for j in range(i):
                row[j] = row[j - 1] + a[j]
                if j % 3:
                    new.append([j, i])
            out.append(row[1:] + [i])
            out.append(new)"""),
    "swapped rows": ("u, v = [0] * 20, [1.5] * 20", """
        for i in range(9):
            for j in range(1, 20):
                u[j] = max(v[j], u[j - 1] + 1)
            u, v = v, u
            v.append(i)"""),
    "one list twice": ("row = [1, 2]; rows = [row] * 20", """
        for each in rows:
            each[0] += row[1]
            row[1] = row[0] % 7"""),
    "ragged arrays": ("rows = [np.arange(n) for n in range(2, 22)]", """
        for i, row in enumerate(rows):
            row[-1] += len(row)
            a[i] = row.sum()"""),
    "queue and set": ("q, seen = deque([1]), {1}", """
        while len(q) > 0:
            u = q.popleft()
            for v in (u * 2 % 17, u * 3 % 17):
                if v not in seen:
                    seen.add(v)
                    q.append(v)"""),
    "heap": ("h = [(0.0, 0)]", """
        while h:
            cost, u = heapq.heappop(h)
            out.append(cost)
            if u < 7:
                heapq.heappush(h, (cost + a[u], u + 1))
                heapq.heappush(h, (cost + 4.5, u + 3))"""),
    "dictionaries": ("counts, p = {}, {'u': np.ones(3), 'v': np.ones((2, 2))}", """
        for x in a:
            counts[int(x)] = counts.get(int(x), 0) + 1
            g = {"n": x, "a": a[:3] * x}
            out.append(g["a"] + g["n"])"""),
    "named arrays": ("p = {'u': np.ones(3), 'v': np.ones((2, 2))}", """
        for x in a:
            for name, array in p.items():
                p[name] = array * x + p["u"][0]"""),
    "texts": ("s, grid = 'GATTé€A', ['#.#', '..#'] * 9", """
        for i, c in enumerate(s):
            out.append((c, s[-i] == c, c in "AT", ord(c), c < "H", grid[i][1:] == ".#"))"""),
    "instances": ("nodes = chain(9); first = nodes[0]", """
        for node in nodes:
            if node is not first:
                first.value += node.place[0]
            step = node.moved(first.value)
            node.place += step"""),
    "properties": ("node, t = chain(3)[2], 0", """
        for i in range(20):
            a[i] = np.array([t, node.twice]).sum()
            t += 0.5"""),
    "SciPy": ("from scipy import linalg, ndimage", """
        for i in range(3):
            a[:] = ndimage.uniform_filter1d(a, 3) + linalg.inv(np.eye(3) + a[:3])[0, 1]"""),
    "sparse matrices": ("from scipy import sparse; dense = a[:, None] * a % 3", """
        rows, columns = sparse.csr_matrix(dense), sparse.csc_array(dense)
        for i in range(3):
            a[:] = (rows @ a[::-1] + rows * a + columns.dot(a) + (rows @ dense)[i]) / 7 % 5
        rows = columns = None"""),
    "chain": ("node = chain(70)[0]", """
        while node is not None:
            a[:3] += node.place
            node = node.next"""),
    "lambdas": ("", """
        f, g = (lambda x, k=2: x * k + a[0]), (lambda x: -x)
        for i in range(20):
            a[i] = f(a[i - 1]) % 5 + g(i)
            if len(a) > 20:
                out.sort(key=lambda x: -x)"""),
    "comprehensions": ("", """
        for i in range(1, 20):
            a[i] = sum(a[j] * j for j in range(i) if j != 2 if a[j]) % 9
            out.append([[j - x for x in a[:i]] for j in range(i % 3)])
            out.append((min(x - i for x in a[:i]), any(x > i for x in a), all(a[:i]), max(a)))
            out.append(np.array([j * 0.5 for j in range(i)]))"""),
    "products": ("", """
        for i, j in itertools.product(range(1, 9, 3), range(4, 0, -1)):
            for k, n in np.ndindex(j, 2):
                out.append((i, j, k, n))"""),
    "mathematics": ("import cmath, math", """
        for i in range(1, 20):
            x = a[i] / 7 + 0.1
            out.append((cmath.exp(1j * i - x), cmath.sqrt(-i), math.radians(x), math.degrees(i)))
            out.append((round(x, 2), round(i / 7, 1), pow(i, 5, 7), math.hypot(x, i)))"""),
    "complex numbers": ("z = 0.3 + 1.1j", """
        for i in range(9):
            z -= (z**3 - 1) / (3 * z**2)"""),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_a_loop_stays_in_machine_code(name, always, monkeypatch):
    compare(*CASES[name], monkeypatch)


@pytest.mark.parametrize(
    "name",
    [
        "stack",
        "heap",
        "instances",
        "named arrays",
        "products",
        "combinations",
        "extending and searching",
    ],
)
@pytest.mark.parametrize("guard", [0, 2, 5])
def test_python_can_take_over(name, guard, always, monkeypatch):
    monkeypatch.setenv("FUSERAY_FAIL_GUARD", str(guard))
    compare(*CASES[name], monkeypatch, stays=False)


@pytest.mark.parametrize(
    ("setup", "statement"),
    [
        ("s = [1, 2, 3]", "out.append(s[-1] + s.pop() + len(s))"),
        ("s = [1.5] * 200 + [2**70, 'x'] + [1.5] * 200", "a[i] = s[i + 190] * 2"),
        ("s = [1.5] * 9 + [abs]", "for j, x in enumerate(s): a[j] += 1"),
        ("s = [*range(240, 280)]", "out.append(np.array(s[: i + 9], np.uint8))"),
        ("s = max", "a[i] = s(*a[:3] * i)"),
        ("s = {'u': 1, 'v': 2}", "for k, x in s.items(): a[i] += x; s.update(w=3)"),
        ("s = [(1,), (2,), (3,)]", "for x in reversed(s): a[i] += x[0]; s.__setitem__(0, (i,))"),
        ("s = {1: 2}", "s.update({i: i})\n    s.pop(i * (i < 9) or 99)\n    s.update(u=i)"),
        ("s = 2**70", "a[i] = a[s if i > 8 else 0]"),
        ("s = dict.fromkeys(range(9), 1)", "a[i] = s[i]"),
        ("s = deque([1, 2, 3])", "s.remove(s.pop() - 1)"),
        ("s = chain(20); s[9].moved = abs", "out.append(s[i].moved(-1))"),
        ("s = 0", "out.append(random.sample(reversed(range(5)), 2))"),
        ("s = 40", "for x in reversed(reversed(range(s))): a[i] += x"),
        (
            "s = 0",
            "for x, y in itertools.combinations(range(i), 2.0): a[x] += y",
        ),
        ("s = [1] * 20", "out.append(min(x for x in s[i * 2 :]))"),
    ],
)
def test_surprises_end_as_in_python(setup, statement, either_mode, monkeypatch):
    compare(setup, f"for i in range(20):\n    {statement}", monkeypatch, stays=False)


DRAWS = """
    random() random(3) uniform(i,9) normal(i,0.5) normal(size=(2,i)) standard_normal() poisson(i)
    exponential(2,[2]) choice(i+1) choice(a) choice([3,5,7]) choice(20,p=a/a.sum())
    choice(a,(2,i)) choice(9,size=i,replace=True) choice(20,3,p=a/a.sum()) choice(9,3,replace=False)
"""


@pytest.mark.parametrize(
    ("setup", "calls"),
    [
        ("np.random.default_rng(1)", DRAWS + "integers(i+1) integers(-2**40,i,2) gamma(i,2)"),
        ("np.random.RandomState(1)", DRAWS + "randint(i+1) randint(-2**40,i,2) randn(2,3) rand(i)"),
        (
            "random",
            "random() uniform(i,a[i]) randint(0,i) randrange(i+1) choice((-1,1)) gauss(0,1) "
            "sample(range(i+2),2)",
        ),
    ],
)
def test_draws_are_the_generators_own(setup, calls, always, monkeypatch):
    draws = "".join(f"\n    out.append(r.{call})" for call in calls.split())
    either = "\n    a[i] = a[int(r.random() * 9) if r.random() < 0.5 else 0] + 1"
    loop = f"for i in range(9):{draws}{either}\nout.append(r.random())\nr = None"
    monkeypatch.setattr(sys.modules[__name__], "outcome", lambda f, args: f(*args))
    compare(f"r = {setup}", loop, monkeypatch, stays=False)


def test_a_loop_that_keeps_going_back_to_python_is_given_up(monkeypatch):
    monkeypatch.delenv("FUSERAY_JIT", raising=False)
    text = "def f(n, note):\n    for i in range(n):\n        if i % 2:\n            note(i)"
    notes, calls, call_back = [], [], Site._call_back
    monkeypatch.setattr(Site, "_call_back", lambda *args: calls.append(1) or call_back(*args))
    fr.jit(define(text))(9000, notes.append)
    assert notes == list(range(1, 9000, 2))
    assert 0 < len(calls) < 1000


@pytest.mark.parametrize(
    ("setup", "statements"),
    [
        ("", "s = [1, 2]\nfor x in s:\n    if x == 1: s.append(5)\n    out.append(x)"),
        ("", "s = [i, 2]\nfor x in reversed(s):\n    s[0] = x\n    out.append(x)"),
        ("", "s = [0, 2]\nfor x in s:\n    if a[x] == 0: s += [1]\n    out.append(x)"),
        ("h = [(0, 1), (1, None), (0, 5)]", "heapq.heappush(h, (1, i))"),
        ("every = np.all", "all = every\nout.append(bool(all(x > 3 for x in a[:3])))"),
        ("", "x = i\nout.append([x + 1 if a[i] > 3 else x for x in (0.5, a[i])])"),
        ("", "out.append(True is (i > 0))"),
        ("s = list(range(40))", "out.append(random.choice(s))"),
        ("s = [np.zeros(2) for _ in range(20)]", "u = random.choice(s)\nu += 1"),
        ("x = 0.5", "out.append(random.uniform(x, 20))\nx = a[i]"),
        ("p, u = Point(0, 1), np.zeros((2, 2))", "u[p] += 1"),
        ("d, k, n = {}, 0, np.arange(1, 5)", "d[k] = 1\nk = n[i]\nout.append(repr(d))"),
        ("t = (np.zeros(2), 1)", "t[0] += 1"),
        ("s = [np.zeros(2)] * 20", "out.append(np.block(s))"),
        (
            "from scipy.sparse import csr_array; s = csr_array(np.eye(20))",
            "s.data = s.data * 2\na[:] = s @ a\nif i == 2: s = None",
        ),
    ],
)
def test_what_a_shortcut_could_miss(setup, statements, always, monkeypatch):
    loop = "for i in range(3):\n" + textwrap.indent(statements, "    ")
    compare(setup, loop, monkeypatch, stays=False)


def _bumped(u):
    u += 1
    return u


def _changed(items, a, k):
    items.append(9)
    return a[k]


def _sum_of_one_array(a):
    for _ in range(2):
        total = sum(_bumped(a) for _ in range(3))
    return total


def _spread_before_a_change(a):
    for i in range(3):
        items = [i]
        a[19] += 1
        result = *items, _changed(items, a, int(a[i]) - 5)
        a[18] += len(result)


def _tested_before_a_change(a):
    for i in range(3):
        items = []
        a[19] += 1
        result = 5.0 if items else _changed(items, a, int(a[i]) - 5)
        a[18] += result


@pytest.mark.parametrize(
    "function", [_sum_of_one_array, _spread_before_a_change, _tested_before_a_change]
)
def test_a_helper_changes_what_its_statement_has_read(function, always):
    outcomes = (outcome(each, (variables("")["a"],)) for each in (function, fr.jit(function)))
    assert difference(*outcomes) is None


def test_later_inputs_are_not_taken_for_the_first(always):
    @fr.jit
    def fill(entries, one, other):
        for i in range(4):
            if i == 2:
                entries["a"] = one is other
            if i == 1:
                entries["b"] = i
        return list(entries.items())

    one = set()
    assert fill({"a": 0, "b": 0}, one, one) == [("a", True), ("b", 1)]
    assert fill({"a": 0, "b": 0}, one, set()) == [("a", False), ("b", 1)]
    assert fill({}, one, one) == [("b", 1), ("a", True)]


def test_a_class_may_change_between_calls(always, monkeypatch):
    @fr.jit
    def count_true(nodes):
        count = 0
        for node in nodes:
            if node:
                count += 1
        return count

    assert count_true(chain(20)) == 20
    monkeypatch.setattr(Node, "__len__", lambda _: 0, raising=False)
    assert count_true(chain(20)) == 0


def test_what_python_is_handed_is_freed_at_once(always):
    @fr.jit
    def run(items):
        for i in range(3):
            first = items[i]
            if first[0]:
                items += []
            first[0] += 1

    items = [np.ones(2) for _ in range(20)]
    run(items)
    gc.collect()
    counts = list(map(sys.getrefcount, items))
    run(items)
    assert list(map(sys.getrefcount, items)) == counts


@pytest.mark.parametrize(
    ("setup", "call", "stays"),
    [
        ("Node(2.0, None)", "g(a[i], power=2)", True),
        ("partial(partial(ramp, low=5), a[3])", "g() + g(low=i)", True),
        ("np.vectorize(ramp)", "g(a[i:], 0.5), g(a[i:] + 2), g(a[:3, None], a[:i + 1])", True),
        ("np.vectorize(ramp)", "g(a[i:]), g(a[i:].astype('i4'), True)", True),
        ("np.vectorize(ramp, otypes=[float])", "g(a[9:i])", True),
        ("ramp", "np.vectorize(g, otypes='f')(a > i)", True),
        ("np.vectorize(ramp)", "g(a[:5 - i])", False),
        ("np.vectorize(ramp)", "g(a.reshape(4, 5).T), g(3), g(a, low=1.5)", False),
        ("np.vectorize(ramp, excluded=[1])", "g(a, 1)", False),
        ("np.vectorize(lambda x, seen=out: seen.append(x) or 1)", "g(a[:2])", False),
        ("np.linalg.eigh", "g(np.eye(2) * i)[0], g(np.eye(3) * i).eigenvalues", False),
    ],
)
def test_calls_that_stand_for_others(setup, call, stays, always, monkeypatch):
    loop = f"for i in range(9):\n    out.append(({call}))\ng = None"
    monkeypatch.setattr(sys.modules[__name__], "outcome", outcome_of)
    compare(f"g = {setup}", loop, monkeypatch, stays)


def outcome_of(function, args):
    """Unlike `outcome`, this leaves out the arguments, whose text may have an address."""
    try:
        return function(*args)
    except ValueError as error:
        return str(error), args[:2]


def test_a_named_result_of_numpys_may_be_unpacked(always, monkeypatch):
    loop = (
        "for i in range(9):\n    w, v = np.linalg.eigh(np.eye(2) * a[i])\n    a[i] = w[1] + v[0, 0]"
    )
    compare("", loop, monkeypatch)
