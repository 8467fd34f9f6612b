"""Each public name is the function that it should be, and is documented and typed."""

import importlib
import pickle

import numpy as np
import pytest
from support import agree, run_python, same, sample

import fuseray as fr

UFUNCS = [name for name in fr.__all__ if isinstance(getattr(fr, name), fr.ufunc)]
SUBJECTS = """cache fft image interpolate io lang linalg memory nn plot random signal sparse
sparse.linalg spatial.distance special testing vision"""


def test_every_ufunc_and_alias_gives_the_values_of_its_namesake(cpu, monkeypatch):
    """The operations are compiled in other tests. This one checks which name leads to which."""
    monkeypatch.setattr(cpu, "eager_below", 100)
    for name in set(UFUNCS) - {"ieee_remainder", "make_complex", "fix"}:
        numpys = getattr(np, name)
        is_real = any(types.startswith("d" * numpys.nin) for types in numpys.types)
        x = np.array([-1.5, 0.25, 0, 2, np.inf, np.nan] if is_real else [-7, 1, 0, 2, 5, 3])
        operands = (x, np.array([2, 3, 0, 1, 4, 2], x.dtype))[: numpys.nin]
        agree(lambda xp, *given, name=name: getattr(xp, name)(*given), *operands, rtol=1e-15)


def test_a_pickled_function_comes_back():
    for function in (fr.multiply, fr.acos, fr.special.erf, fr.make_complex):
        assert pickle.loads(pickle.dumps(function)) is function
    same(pickle.loads(pickle.dumps(fr.ones_like))([1.5]), [1.0])


@pytest.mark.parametrize("subject", ["", *SUBJECTS.split()])
def test_every_function_has_a_docstring_of_its_own(subject):
    module = importlib.import_module(f"fuseray.{subject}".rstrip("."))
    for name in module.__all__:
        found = getattr(module, name)
        if callable(found) and getattr(np, name, None) is not found:
            assert found.__doc__ and found.__doc__ != type(found).__doc__, name


@pytest.mark.many_kernels
def test_methods(backend):
    def program(xp, x):
        parted = x.copy()
        parted.partition(2, kind="introselect")
        assert x[0, 0].astype(float).is_integer() and not (x[0, 0] + 0.5).is_integer()
        return [
            *(x.clip(max=3), (x * 1j).conjugate(), x.cumsum(1, "f8"), x.cumprod(axis=0)),
            *(x.argsort(0, "stable"), x.compress([0, 1], 1), x.repeat(2, 0), parted[:, 2]),
            xp.sort(x[0]).searchsorted(x, "right"),
            xp.take_along_axis(x, x.argpartition(2, 1), 1)[:, 2],
        ]

    agree(program, sample((4, 6), "i4"), signed_zeros=False)


@pytest.mark.many_kernels
@pytest.mark.parametrize(
    "work",
    [
        lambda xp, x: xp.power.accumulate(x),
        lambda xp, x: xp.power.reduce(x),
        lambda xp, x: xp.power.reduceat(x, [0, 2]),
    ],
)
def test_the_methods_of_power_refuse_negative_integer_exponents(backend, work):
    agree(work, np.array([-2, 3, 2, 1]))
    agree(work, np.array([4.0, 1, 1, -1]))
    with pytest.raises(ValueError, match="negative integer powers"):
        work(fr, fr.array([2, -1, 2, 1]))


@pytest.mark.many_kernels
def test_coordinates_of_a_sparse_array(backend):
    values, rows, columns = np.array([1 + 2j, 3, -4j]), np.array([2, 0, 2]), np.array([1, 3, 0])
    dense = np.zeros((3, 4), complex)
    dense[rows, columns] = values
    matrix = fr.sparse.coo_array((values, (rows, columns)), shape=(3, 4))
    assert isinstance(matrix, fr.sparse.sparray) and matrix.col.tolist() == [1, 3, 0]
    same(matrix.todense(), dense, signed_zeros=False)
    same(matrix.conjugate().tocsc().todense(), dense.conj(), signed_zeros=False)


def test_the_questions_of_the_array_api_standard(cpu):
    ours, numpys = fr.__array_namespace_info__(), np.__array_namespace_info__()
    assert ours.capabilities() == numpys.capabilities()
    assert ours.default_dtypes() == numpys.default_dtypes()
    for kind in (None, "integral", ("bool", "complex floating")):
        assert ours.dtypes(kind=kind) == numpys.dtypes(kind=kind)
    assert ours.default_device() is cpu in ours.devices()
    assert fr.ones(1).__array_namespace__(api_version="2023.12") is fr


def test_the_default_device_of_the_process_reaches_other_threads():
    program = """
        from concurrent.futures import ThreadPoolExecutor
        import fuseray as fr
        from fuseray._runtime.cpu.device import CpuDevice

        before, other = fr.ones(1), CpuDevice()
        fr.set_default_device(other)
        assert ThreadPoolExecutor().submit(fr.ones, 1).result().device is other is not before.device
        with fr.default_device("cpu"):
            assert fr.ones(1).device is before.device
        assert fr.ones(1).device is other
        fr.set_default_device("tpu")
    """
    last_line = run_python(program, check=False, FUSERAY_DEVICE="cpu").stderr.splitlines()[-1]
    assert last_line.startswith("ValueError") and "'tpu'" in last_line


@pytest.mark.parametrize("name", ["random", "random_sample", "ranf", "sample"])
def test_the_names_for_uniform_draws(cpu, name):
    fr.random.seed(5)
    same(getattr(fr.random, name)((2, 3)), np.asarray(fr.random.default_rng(5).random((2, 3))))


@pytest.mark.parametrize("name", ["MT19937", "PCG64", "PCG64DXSM", "SFC64"])
def test_the_bit_generators_of_numpy(device, name):
    def program(xp):
        source = getattr(xp.random, name)(xp.random.SeedSequence(3))
        return xp.random.default_rng(source).standard_normal(5)

    agree(program)


@pytest.mark.parametrize(
    ("name", "passing", "failing"),
    [
        ("assert_allclose", 1 + 1e-9, 1 + 1e-6),
        ("assert_almost_equal", 1 + 1e-8, 1 + 1e-6),
        ("assert_approx_equal", 1 + 1e-8, 1 + 1e-5),
        ("assert_array_almost_equal", 1 + 1e-7, 1 + 1e-5),
        ("assert_array_equal", 1, 1 + 2**-52),
        ("assert_array_less", 1 + 2**-52, 1),
        ("assert_array_max_ulp", 1 + 2**-52, 1 + 2**-51),
        ("assert_equal", 1, 1 + 2**-52),
    ],
)
def test_assertions(cpu, name, passing, failing):
    check, shape = getattr(fr.testing, name), () if "approx" in name else (3,)
    check(fr.ones(shape), fr.full(shape, passing, float))
    with pytest.raises(AssertionError):
        check(fr.ones(shape), fr.full(shape, failing, float))


def test_assert_raises(cpu):
    fr.testing.assert_raises(IndexError, fr.ones(3).take, 3)
    with pytest.raises(AssertionError):
        fr.testing.assert_raises(IndexError, fr.ones(3).take, 2)
