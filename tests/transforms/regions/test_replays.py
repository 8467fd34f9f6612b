"""Under `jit`, calls on a GPU's arrays repeat recorded launches, and nothing else changes."""

import dataclasses
import functools
import gc
import pickle
import threading
import weakref
from typing import NamedTuple

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import fuseray as fr
from fuseray._array import replays
from fuseray._runtime import tracing
from fuseray._runtime.recordings import owners

RATE = 2.0
CALLS = 5


@pytest.fixture(autouse=True)
def lazy_code(monkeypatch):
    """Otherwise regions would take all the work from the lazy arrays."""
    monkeypatch.setenv("FUSERAY_JIT", "auto")


def draws(seed, *shape):
    return np.random.default_rng(seed).integers(1, 9, shape or 12).astype(np.float32)


def leaves(result):
    if isinstance(result, dict):
        result = [*result, *result.values()]
    if isinstance(result, tuple | list):
        return [type(result), *(leaf for each in result for leaf in leaves(each))]
    return [result]


def replays_of(function, make, calls=CALLS):
    """Compare results and arguments with NumPy's over several calls, and count the replays.

    `make(xp, seed)` gives the arguments. All results are kept until the end.
    """
    compiled, pairs = fr.jit(function), []
    with fr.trace() as counts:
        for seed in range(calls):
            theirs, mine = make(np, seed), make(fr, seed)
            pairs.append(((compiled(*mine), mine), (function(*theirs), theirs)))
    for mine, theirs in pairs:
        for got, want in zip(leaves(mine), leaves(theirs), strict=True):
            if isinstance(want, np.ndarray | np.generic):
                assert (got.shape, got.dtype) == (want.shape, want.dtype)
                assert_allclose(np.asarray(got), want, rtol=1e-6)
            elif isinstance(want, type | int | float | str):
                assert got == want
    return counts.replays


def vectors(count):
    return lambda xp, seed: [xp.asarray(draws(10 * seed + at)) for at in range(count)]


def centred(x):
    return x - x.sum()


def chain(x, y):
    for _ in range(3):
        x = centred(x) * y
    return x, y * RATE


def test_later_calls_are_replayed_into_fresh_results_and_counted(gpu):
    assert replays_of(chain, vectors(2)) == CALLS - 2
    compiled, (x, y), traces = fr.jit(chain), vectors(2)(fr, 0), []
    for _ in range(3):
        with fr.trace() as counts:
            fr.eval(compiled(x, y))
        traces.append(counts)
    assert [each.replays for each in traces] == [0, 0, 1]
    assert traces[0].launches == traces[2].launches > 2
    assert traces[2].waits == 0 and "replays" in str(traces[2])


class Pair(NamedTuple):
    first: object
    second: object


def test_results_keep_their_form_and_their_aliasing(gpu):
    def parts(x):
        y = x * RATE
        return {"all": [y, y, x], "parts": Pair(y[2::3], x[::-1]), "rest": (len(x), None, x.sum())}

    assert replays_of(parts, vectors(1)) == CALLS - 2
    compiled = fr.jit(parts)
    for _ in range(3):
        result = compiled(x := fr.asarray(draws(0)))
    (y, again, given), (part, backwards) = result["all"], result["parts"]
    assert y is again and given is x and part.base is y and backwards.base is x
    assert np.isscalar(result["rest"][2])


def write_part(x, y):
    x[1:-1] = y[2:] + y[:-2]


def write_whole(x, y):
    x *= y
    return x


def write_both_ways(x, y):
    x[:3] = 0
    x += y
    y[...] = x[::-1]


@pytest.mark.many_kernels
@pytest.mark.parametrize("write", [write_part, write_whole, write_both_ways])
def test_writes_reach_views_and_spare_pending_readers(gpu, write):
    assert replays_of(write, vectors(2)) == CALLS - 2
    compiled, (x, y), (a, b) = fr.jit(write), vectors(2)(fr, 0), vectors(2)(np, 0)
    view, earlier = x[::2], []
    for _ in range(CALLS):
        earlier.append((x * RATE, a * RATE))
        compiled(x, y)
        write(a, b)
    for got, want in [*earlier, (view, a[::2])]:
        assert_array_equal(got, want)
    x.setflags(write=False)
    with pytest.raises(ValueError, match="read-only"):
        compiled(x, y)


def test_arguments_that_overlap_have_recordings_of_their_own(gpu):
    def make(xp, seed):
        x, y = vectors(2)(xp, seed)
        return [(x[:8], y[:8]), (x[:8], x[:8]), (x[4:], x[:8]), (x[:8], x[4:])][seed % 4]

    assert replays_of(write_part, make, 12) == 4


def test_one_recording_serves_all_rows_of_a_matrix(gpu):
    def step(row, out):
        out[...] = row * RATE
        return row[1:]

    compiled, host = fr.jit(step), draws(0, 6, 12)
    rows, out = fr.asarray(host), fr.asarray(host)
    with fr.trace() as counts:
        tails = [compiled(rows[at], out[5 - at]) for at in range(6)]
    assert counts.replays == 4
    assert_array_equal(out, host[::-1] * RATE)
    assert_array_equal([np.asarray(each) for each in tails], host[:, 1:])


@pytest.mark.many_kernels
@pytest.mark.parametrize(
    "form",
    [lambda x: x[::2], lambda x: x.reshape(3, 4).T, lambda x: x[:0], lambda x: x + 1, np.sum],
    ids=["strided", "transposed", "empty", "pending", "scalar"],
)
def test_any_layout_is_replayed(gpu, form):
    assert replays_of(centred, lambda xp, seed: [form(xp.asarray(draws(seed)))]) == CALLS - 2


@dataclasses.dataclass
class Model:
    weights: list
    shift: float

    @property
    def twice(self):
        return 2 * self.shift

    def __call__(self, x):
        return x * self.weights[0] + self.twice


@pytest.mark.many_kernels
def test_all_that_a_call_reads_is_guarded(gpu, monkeypatch):
    table, options, helper = np.ones(12, np.float32), {"shift": 1.0}, centred
    model = Model([fr.asarray(draws(1))], 0.0)

    def function(x, scale=1.0):
        return helper(model(x) * (RATE * scale) + options["shift"] + table)

    def rebind():
        nonlocal helper
        helper = functools.partial(fr.multiply, 3.0)

    changes = [
        lambda: monkeypatch.setitem(globals(), "RATE", 3.0),
        lambda: options.update(shift=2.0),
        lambda: table.fill(5),
        lambda: setattr(model, "shift", 1.5),
        lambda: model.weights.insert(0, fr.asarray(draws(2))),
        lambda: model.weights[0].__imul__(2),
        lambda: monkeypatch.setattr(Model, "twice", 7.0),
        rebind,
        lambda: None,
    ]
    compiled, x = fr.jit(function), fr.asarray(draws(0))
    for change in changes:
        with fr.trace() as counts:
            for _ in range(4):
                assert_array_equal(compiled(x), function(x))
        assert counts.replays
        change()
    for scale in [0.0, 0.0, 0.0, -0.0]:
        assert np.asarray(compiled(x, scale)).tobytes() == np.asarray(function(x, scale)).tobytes()


@pytest.mark.many_kernels
def test_the_sign_of_a_zero_and_the_type_of_a_number_count(gpu):
    def scaled(x, *, factor):
        return x * factor

    compiled, host = fr.jit(scaled), np.arange(1, 5)
    for factor in [0.0, -0.0, 1, 1.0, True, np.float32(1)]:
        for _ in range(3):
            got = np.asarray(compiled(fr.asarray(host), factor=factor))
            assert got.tobytes() == (host * factor).tobytes()


def effects():
    log, state, total = [], Model([], 0.0), 0
    own, numpys = fr.random.default_rng(0), np.random.default_rng(0)
    counter, stack = np.zeros(1), [fr.asarray(draws(at)) for at in range(2)]

    def appends(x):
        log.append(1)
        return x * len(log)

    def sets_an_attribute(x):
        state.shift += 1
        return x * state.shift

    def rebinds(x):
        nonlocal total
        total += 1
        return x * total

    def counts_in_numpy(x):
        counter[0] += 1
        return x * float(counter[0])

    def swaps(x):
        stack.reverse()
        return x * stack[0]

    def branches(x):
        return x * RATE if x[0] > 4 else x

    def draws_its_own(x):
        return x * own.random(12, np.float32)

    def draws_from_numpy(x):
        return x * numpys.random()

    def prints(x):
        print("called")
        return x * RATE

    return {name: each for name, each in locals().items() if hasattr(each, "__code__")}


@pytest.mark.parametrize(
    "name",
    [
        "appends", "sets_an_attribute", "rebinds", "counts_in_numpy", "swaps", "branches",
        "draws_its_own", "draws_from_numpy", "prints",
    ],
)  # fmt: skip
def test_code_with_effects_or_waits_is_not_replayed(gpu, name):
    compiled, plain = fr.jit(effects()[name]), effects()[name]
    with fr.trace() as counts:
        for seed in range(CALLS):
            assert_array_equal(compiled(x := fr.asarray(draws(seed))), plain(x))
    assert counts.replays == 0


def test_a_list_that_is_passed_through_stays_the_same_list(gpu):
    def passes(x, items):
        return x * RATE, items

    compiled = fr.jit(passes)
    for _ in range(CALLS):
        assert compiled(fr.asarray(draws(0)), items := [1])[1] is items


@pytest.mark.many_kernels
def test_indices_and_masks_are_still_checked_and_counted(gpu):
    def picks(x, at):
        return x[at]

    compiled, x, at = fr.jit(picks), fr.asarray(draws(0)), fr.asarray([3, 1])
    with fr.trace() as counts:
        for _ in range(CALLS):
            assert_array_equal(compiled(x, at), draws(0)[[3, 1]])
    assert counts.replays
    at[0] = 12
    with pytest.raises(IndexError):
        compiled(x, at)
    mask = fr.asarray(draws(0) > 4)
    for _ in range(CALLS):
        compiled(x, mask)
    assert_array_equal(compiled(x, fr.asarray(draws(0) > 2)), draws(0)[draws(0) > 2])


@pytest.mark.many_kernels
def test_an_errstate_is_heeded(gpu):
    def inverse(x):
        return 1 / x

    compiled, x = fr.jit(inverse), fr.asarray(np.zeros(12, np.float32))
    for _ in range(CALLS):
        compiled(x)
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        compiled(x)


@pytest.mark.many_kernels
def test_libraries_uploads_and_gradients_are_replayed(gpu):
    def loss(w, x):
        return ((x @ w) ** 2).sum()

    def mixed(xp, w, x):
        table = xp.asarray([1.0, 2.0, 3.0], np.float32)
        table[:2] += x[0, :2]
        spectrum = xp.fft.ifft(xp.fft.fft(x)).real.round()
        return xp.sort(x @ w, axis=None), xp.cumsum(x), table, spectrum

    def make(xp, seed):
        return [xp, xp.asarray(draws(seed, 64, 64)), xp.asarray(draws(seed + 9, 64, 64))]

    assert replays_of(mixed, make) or gpu.language == "opencl"  # Its FFT keeps tables.
    gradient = fr.grad(loss)

    def descend(w, x):
        return w - gradient(w, x)

    compiled = fr.jit(descend)
    with fr.trace() as counts:
        for seed in range(2 * CALLS):
            _, w, x = make(np, seed)
            got = compiled(fr.asarray(w), fr.asarray(x))
            assert_allclose(got, w - 2 * x.T @ x @ w, rtol=1e-5)
    assert counts.replays


@pytest.mark.many_kernels
def test_a_sparse_matrix_is_an_input(gpu):
    def times(matrix, x):
        return matrix @ x

    compiled, x = fr.jit(times), draws(0)
    with fr.trace() as counts:
        for offset in (1, -1):
            host = scipy.sparse.csr_array(np.diag(draws(1)[1:], offset))
            matrix = fr.sparse.csr_array(host)
            for _ in range(CALLS):
                matrix.data *= 2
                host.data *= 2
                assert_array_equal(compiled(matrix, fr.asarray(x)), host @ x)
    assert counts.replays == 2 * (CALLS - 2)


def test_changing_numbers_leave_few_recordings(gpu, monkeypatch):
    def scaled(x, factor):
        return x * factor

    made, record = [], replays._record
    monkeypatch.setattr(replays, "_record", lambda *all_: made.append(1) or record(*all_))
    compiled, x = fr.jit(scaled), fr.asarray(draws(0))
    for step in range(200):
        compiled(x, step + 0.5)
    assert not made
    for step in range(200):
        result = compiled(x, step // 2 + 0.25)
    assert replays.MOST_RECORDINGS < len(made) <= replays.MOST_RECORDINGS + 200 // 8
    assert max(len(getattr(each, "_replays", ())) for each in owners) <= replays.MOST_RECORDINGS
    assert_array_equal(result, draws(0) * 99.25)


def test_a_recording_keeps_no_memory_and_no_function(gpu):
    gc.collect()
    before, compiled = fr.memory.stats().in_use, fr.jit(chain)
    for seed in range(CALLS):
        compiled(*vectors(2)(fr, seed))
    assert fr.memory.stats().in_use == before and not tracing.active
    fr.memory.release()
    with fr.trace() as counts:
        compiled(*vectors(2)(fr, 0))
    assert counts.replays == 0
    link = weakref.ref(compiled)
    del compiled
    assert link() is None


@pytest.mark.many_kernels
def test_large_work_that_could_fuse_stays_pending(gpu, monkeypatch):
    def halved(x):
        return x * 0.5

    def differences(x):
        return x[:, None] - x

    monkeypatch.setattr(replays, "_LARGE", 48)
    step, table, x = fr.jit(halved), fr.jit(differences), fr.asarray(draws(0))
    many = fr.asarray(draws(0, 128))
    for _ in range(3):
        step(x), table(many)
    with fr.trace() as counts:
        for _ in range(CALLS):
            x = step(x)
        table(many)
    assert counts.launches == counts.replays == 1
    assert_array_equal(x, draws(0) / 2**CALLS)


def test_streams_and_threads_share_a_recording(gpu):
    compiled, found = fr.jit(chain), {}

    def work(first):
        for seed in range(first, first + 6):
            with fr.Stream(gpu):
                x, y = (fr.asarray(each, device=gpu) for each in vectors(2)(np, seed))
            with fr.Stream(gpu):
                found[seed] = compiled(x, y)

    threads = [threading.Thread(target=work, args=(6 * at,)) for at in range(3)]
    with fr.trace() as counts:
        work(100)
        for each in threads:
            each.start()
        for each in threads:
            each.join()
    assert counts.replays > 3 and len(found) == 24
    for seed, (got, _) in found.items():
        assert_allclose(got, chain(*vectors(2)(np, seed))[0], rtol=1e-6)


def test_a_gate_is_pickled_shut():
    gate = next(x for x in fr.jit(chain).__code__.co_consts if repr(x) == "<gate>")
    assert not pickle.loads(pickle.dumps(gate)).gpus
