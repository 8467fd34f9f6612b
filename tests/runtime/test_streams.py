"""Streams change when work runs, and never what it gives."""

import threading

import numpy as np
import pytest
from support import held_bytes, run_python, same, sample

import fuseray as fr
from fuseray.lang import In, Out, parallel

SIZE, SPINS = 1 << 12, 40_000


@fr.kernel(boundscheck=False)
def copy_late(x: In, out: Out, spins: int):
    """Read the input only after a long delay, so that work which fails to wait gets in first."""
    for i in parallel(range(len(out))):
        state = np.uint32(i)
        for _ in range(spins):
            state = state * np.uint32(1664525) + np.uint32(1013904223) | np.uint32(1)
        out[i] = x[i + (state == 0)]


def late(x):
    out = fr.empty_like(x)
    # Mesa's llvmpipe ends a thread's loops after 65,535 turns in all.
    spins = SPINS // 4 if "llvmpipe" in str(x.device.describe()) else SPINS
    copy_late(x, out, spins * (100 if x.device.language == "cuda" else 1))
    return out


@pytest.fixture
def host():
    return sample(SIZE, "i4")


def started(x):
    fr.eval(x)
    return x


def twice(program):
    """Compiling would give the slow kernel time to end, so the second run is the real test."""
    program()
    program()


def test_a_read_waits_for_a_write_on_another_stream(device, host):
    first, second = fr.Stream(), fr.Stream()

    def program():
        values = host + np.int32(np.random.randint(1000))
        with first:
            x = late(fr.array(values))
        with second:
            y = x * 2
        same(y + x, values * 3)

    twice(program)


def test_a_write_waits_for_a_read_on_another_stream(device, host):
    stream = fr.Stream()

    def program():
        x = fr.array(host)
        with stream:
            y = late(x)
        x[1:] = 0
        same(y, host)

    twice(program)


def test_memory_is_not_reused_while_another_stream_reads_it(device, host):
    stream = fr.Stream()

    def program():
        x = fr.array(host)
        with stream:
            y = late(x)
        del x
        others = [started(fr.full(SIZE, n, "i4")) for n in range(20)]
        same(y, host)
        same(others[-1], np.full(SIZE, 19, "i4"))

    twice(program)


def test_a_pipeline_of_transfers_holds_bounded_memory(device):
    source, result = (fr.memory.pinned_empty((60, 1 << 16), "f4") for _ in range(2))
    source[...] = sample(source.shape)
    up, work, down = fr.Stream(), fr.Stream(), fr.Stream()
    fr.memory.release()
    before = held_bytes()
    for part, out in zip(source, result, strict=True):
        with up:
            x, _ = fr.memory.upload(part)
        with work:
            y = x * 2 + 1
        with down:
            done = fr.memory.download(y[::-1], out)
    assert held_bytes() - before <= 12 * source[0].nbytes
    done.synchronize()
    np.testing.assert_array_equal(result, source[:, ::-1] * 2 + 1)


@pytest.mark.parametrize("size", [0, 5, 9 << 20])
def test_arrays_copy_pinned_memory_at_once(device, size):
    pinned = fr.memory.pinned_empty(size, "i4")
    pinned[:] = np.arange(size)
    x = fr.asarray(pinned)
    pinned[:] = -1
    same(x, np.arange(size, dtype="i4"))
    fr.memory.download(x, pinned).synchronize()
    np.testing.assert_array_equal(pinned, np.arange(size))


def test_transfers_refuse_what_does_not_fit(device):
    with pytest.raises(TypeError, match="C-contiguous"):
        fr.memory.upload(np.ones((4, 4)).T)
    with pytest.raises(ValueError, match=r"shape \(3,\)"):
        fr.memory.download(fr.ones(3), np.ones(4))
    with pytest.raises(ValueError, match="read-only"):
        fr.memory.download(fr.ones(3), np.broadcast_to(np.ones(3), 3))


def test_arguments_of_the_wrong_kind_are_named(device):
    stream, event = fr.Stream(), fr.Event().record()
    for call in (
        lambda: stream.wait_event(stream),
        lambda: stream.wait_stream(event),
        lambda: event.record(0),
        lambda: event.elapsed_time(None),
        lambda: fr.memory.download(np.ones(3), np.ones(3)),
        lambda: fr.memory.native(np.ones(3)).__enter__(),
    ):
        with pytest.raises(TypeError, match=r"takes a fuseray.*, not \w+"):
            call()


def test_events(device, host):
    stream, begin, end = fr.Stream(), fr.Event(), fr.Event()
    assert end.query()
    with pytest.raises(ValueError, match="recorded"):
        begin.elapsed_time(end)
    with stream:
        assert fr.Stream.current() == stream
        begin.record()
        y = late(fr.array(host))
        end.record()
    other = fr.Stream()
    other.wait_event(end)
    other.record_event().synchronize()
    assert stream.query() and begin.query()
    if device.language != "opencl" or device.native_handles["device"].profiling_timer_resolution:
        assert begin.elapsed_time(end) > 0
    else:
        with pytest.raises(RuntimeError, match="has no clock"):
            begin.elapsed_time(end)
    same(y.to_device("cpu", stream=stream), host)


def test_a_block_starts_its_work_and_an_error_leaves_it(device):
    default, stream = fr.Stream.current(), fr.Stream()
    with stream:
        x = fr.arange(100) * 2
    assert not device.is_gpu or not fr.explain(x).kernels
    with pytest.raises(ZeroDivisionError), stream:
        raise ZeroDivisionError
    assert fr.Stream.current() == default


@pytest.mark.many_kernels
def test_libraries_follow_the_stream_of_each_thread(device):
    a, found = sample((300, 300)), {}
    shared, matrix = fr.array(a) + 1, fr.sparse.csr_array(a * (a > 1))

    def work(number):
        with fr.default_device(device), fr.Stream():
            for _ in range(5):
                x = shared * number
                y = fr.fft.fft(fr.linalg.solve(shared, x @ x) + matrix @ x).real
            found[number] = y

    threads = [threading.Thread(target=work, args=[number]) for number in (1, 2, 3)]
    for each in threads:
        each.start()
    for each in threads:
        each.join(300)
    for n in (1, 2, 3):
        same(found[n], np.fft.fft(n * n * (a + 1) + (a * (a > 1)) @ (a + 1) * n).real, atol=1e-6)


def test_native_cuda_code_works_beside_it(cuda, host):
    from cuda.bindings import driver

    stream = fr.Stream()
    x = late(fr.array(host))
    before = x + 0
    with stream, fr.memory.native(x[4:]) as (address, offset):
        handles = cuda.native_handles
        assert handles["stream"] == stream.handle and handles["ordinal"] == 0
        assert not driver.cuMemsetD32Async(address + offset, 7, SIZE - 4, handles["stream"])[0]
    same(before, host)
    same(x, np.r_[host[:4], [7] * (SIZE - 4)].astype("i4"))


def test_an_adopted_opencl_queue(opencl, host):
    import pyopencl as cl

    context = cl.Context([opencl.native_handles["device"]])
    queue = cl.CommandQueue(context)
    adopted = fr.Device.from_opencl(queue)
    assert fr.Device.from_opencl(queue.int_ptr) is adopted
    assert adopted in fr.devices() and adopted.native_handles["queue"] == queue
    x = fr.array(host, device=adopted) * 2
    before = x + 0
    with fr.memory.native(x[4:]) as (buffer, offset):
        cl.enqueue_fill_buffer(queue, buffer, np.int32(7), offset, 8)
    same(before, host * 2)
    assert x[3:7].tolist() == [host[3] * 2, 7, 7, host[6] * 2]
    with pytest.raises(TypeError, match="CommandQueue"):
        fr.Device.from_opencl("queue")


def test_all_devices_work_in_one_process(opencl):
    """PoCL lists a device for each of its drivers that is named."""
    code = """
        import numpy as np, fuseray as fr
        x = fr.arange(1000)
        for device in fr.devices():
            x = x.to_device(device) * 2
        assert (np.asarray(x) == np.arange(1000) << len(fr.devices())).all()
        print(*fr.devices())
    """
    names = run_python(code, POCL_DEVICES="pthread pthread").stdout.split()
    is_pocl = opencl.native_handles["device"].platform.name == "Portable Computing Language"
    assert {"cpu", "opencl", *["opencl:1"] * is_pocl} <= set(names)
