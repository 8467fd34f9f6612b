"""The package as a user meets it: import, settings, command line and the example."""

import re
import runpy
import threading

import imageio.v3 as iio
import numpy as np
import pytest
from support import ROOT, SHARED, run_python, sample

import fuseray as fr
from fuseray._cli import main

EDGES = ROOT / "examples" / "edges.py"


def test_import_and_small_work_load_nothing_heavy():
    program = """
        import sys
        import fuseray as fr
        heavy = {"llvmlite", "scipy", "cuda", "pyopencl", "platformdirs", "filelock"}
        assert not heavy & set(sys.modules)
        with fr.trace() as counts:
            x = fr.linspace(0, 1, 1000)
            x[3:9] = fr.roll(x, -3)[:6]
            print(round(float(fr.sqrt(x).sum())), counts.launches)
        assert not heavy & set(sys.modules)
    """
    assert run_python(program, FUSERAY_JIT="", FUSERAY_DEVICE="cpu").stdout.split() == ["666", "0"]


@pytest.mark.parametrize(
    ("name", "value"), [("FUSERAY_JIT", "yes"), ("FUSERAY_DEVICE", "tpu"), ("FUSERAY_THREADS", "0")]
)
def test_a_bad_setting_is_named(name, value):
    settings = {"FUSERAY_DEVICE": "cpu", name: value}
    assert (
        repr(value) in run_python("import fuseray; fuseray.ones(1)", check=False, **settings).stderr
    )


def test_the_default_device_of_a_block_belongs_to_its_thread(cpu):
    from fuseray._runtime.cpu.device import CpuDevice

    seen = []
    with fr.default_device(CpuDevice()) as other:
        thread = threading.Thread(target=lambda: seen.append(fr.ones(1).device))
        thread.start()
        thread.join()
        assert fr.ones(1).device is other is not seen[0]
    assert fr.ones(1).device is cpu in fr.devices()


def test_info_and_cache_commands(device, capsys):
    main(["info"])
    main(["cache"])
    printed = capsys.readouterr().out
    for fact in (fr.__version__, "LLVM", str(fr.cache.directory()), *device.describe().values()):
        assert fact in printed
    assert re.search(r"cuda is unavailable: \w|NVRTC 1\d", printed)


def test_info_tells_how_to_get_cuda():
    without = "import sys; sys.modules['cuda'] = None; import runpy; runpy.run_module('fuseray')"
    printed = run_python(without, "info").stdout
    assert "cuda is unavailable" in printed and 'pip install "fuseray[cuda13]"' in printed


def test_trace_prints_a_table(cpu):
    with fr.trace() as counts:
        fr.eval(fr.sqrt(fr.ones(10)))
    assert re.match(r"launches +1\n +1  fill, sqrt\ncompiles", str(counts))


def test_the_script_with_loops_gives_the_same_both_ways():
    script, run = (ROOT / "examples" / "rivers.py", "--size", 130), "import fuseray.__main__"
    plain, compiled = (
        run_python(*script),
        run_python(run, "run", "--profile", *script, FUSERAY_JIT="auto"),
    )
    assert compiled.stdout.splitlines()[0] == plain.stdout.splitlines()[0]
    assert "compiling" in compiled.stderr


@pytest.mark.many_kernels
def test_the_example_finds_edges(device, tmp_path):
    output = tmp_path / "out.png"
    printed = run_python(EDGES, "-o", output, FUSERAY_DEVICE=device).stdout
    assert re.search(rf"{device}.*\d kernels.*NumPy", printed, re.DOTALL)
    assert 0.01 < iio.imread(output).mean() / 255 < 0.3


@pytest.mark.parametrize(
    ("channels", "dtype"), [((), "u1"), ((), "u2"), ((3,), "u1"), ((4,), "u1"), ((2,), "u1")]
)
def test_the_example_reads_photos_of_every_kind(tmp_path, channels, dtype):
    photo = np.zeros((40, 60, *channels), dtype)
    photo[:, 30:] = np.iinfo(dtype).max // 2
    photo += abs(sample(photo.shape, "i1")).astype(dtype) % 2 * (np.iinfo(dtype).max // 255)
    iio.imwrite(tmp_path / "phötö.PNG", photo, extension=".png")
    run_python(EDGES, tmp_path / "phötö.PNG", "-o", tmp_path / "out.png", FUSERAY_DEVICE="cpu")
    found = iio.imread(tmp_path / "out.png") > 0
    assert found.shape == (40, 60) and found[:, 29:31].all() and not found[:, :20].any()


def test_the_example_finds_the_same_edges_in_any_range(cpu):
    find_edges = runpy.run_path(str(EDGES))["find_edges"]
    photo = np.zeros((40, 60, 3), "f4")
    photo[:, 30:], photo[20:] = 1, 0.5
    want = find_edges(np, 255 * photo)
    assert want[:15, 29:31].all() and not want[:15, :20].any()
    for other in (0.05 * photo, 1e-20 * photo, 3000 + 40 * photo, photo - 2):
        np.testing.assert_array_equal(find_edges(fr, fr.array(other)), want)
    assert not find_edges(fr, fr.array(0 * photo + 7)).any()


@pytest.mark.parametrize("content", [None, b"", b"not a picture", b"\x89PNG\r\n\x1a\n\0\0"])
def test_the_example_refuses_a_bad_photo_in_one_line(tmp_path, content):
    if content is not None:
        (tmp_path / "photo.png").write_bytes(content)
    finished = run_python(EDGES, tmp_path / "photo.png", "-o", tmp_path / "out.png", check=False)
    assert finished.returncode == 1 and not (tmp_path / "out.png").exists()
    (line,) = finished.stderr.splitlines()
    assert "photo.png" in line


@pytest.mark.skipif(not (SHARED / "traps").exists(), reason="../shared/traps is absent")
@pytest.mark.many_kernels
def test_the_shared_traps(device, float64):
    arguments = ["-q", "-c", "/dev/null", "-p", "no:cacheprovider", SHARED / "traps"]
    finished = run_python(
        "import pytest, sys; sys.exit(pytest.main(sys.argv[1:]))",
        *arguments,
        FUSERAY_DEVICE=device,
        TRAPS_FORK_MAY_REFUSE=int(device != "cpu"),
    )
    assert " passed" in finished.stdout
