"""Fuseray, torch.compile and jax.jit, each in a process of its own.

In one process they would slow each other down through their threads and their use of memory.
"""

import functools
import multiprocessing
import os
import re
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from awkward import AWKWARD
from timing import median_seconds
from workloads import WORKLOADS

WARM_UP = "the very first call"
ALL_WORKLOADS = WORKLOADS | AWKWARD
ALL_WORKLOADS[WARM_UP] = (lambda xp, x: xp.cos(x), lambda rng, k: [np.ones(1 << 16, "f4")])
SAMPLE = slice(None, None, 97)

# Otherwise glibc gives freed results back to the system, and each call pays for fresh pages.
KEEP_MEMORY = {"MALLOC_MMAP_MAX_": 0, "MALLOC_TRIM_THRESHOLD_": 1 << 32, "MALLOC_ARENA_MAX": 1}
PEERS_ON_AVX2 = {"ATEN_CPU_CAPABILITY": "avx2", "XLA_FLAGS": "--xla_cpu_max_isa=AVX2"}


def with_fuseray(function, hosts, device):
    import fuseray as fr

    def call():
        results = function(fr, *inputs)
        fr.eval(results)
        fr.synchronize()
        return results

    fr.cache.clear()
    function = function if device == "cpu" else fr.jit(function)
    inputs = [fr.asarray(host, device=device) for host in hosts]
    return call


def with_torch(function, hosts, device):
    import torch

    def call():
        results = compiled(*inputs)
        if device != "cpu":
            torch.cuda.synchronize()
        return results

    torch.compiler.reset()
    inputs = [torch.from_numpy(host).to(device) for host in hosts]
    compiled = torch.compile(lambda *arrays: function(torch, *arrays), dynamic=False)
    return call


def with_jax(function, hosts, device):
    import jax

    inputs = [jax.device_put(host, jax.devices(device)[0]) for host in hosts]
    compiled = jax.jit(functools.partial(function, jax.numpy))
    return lambda: jax.block_until_ready(compiled(*inputs))


CONTENDERS = {"fuseray": with_fuseray, "torch.compile": with_torch, "jax.jit": with_jax}


def start_processes(device, cache_folder, only_avx2):
    """Return a process for each contender, with empty caches. Submit the functions below to it."""
    settings = {"CUDA_CACHE_DISABLE": 1, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"} | KEEP_MEMORY
    for name in ("FUSERAY_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"):
        settings[name] = os.path.join(cache_folder, name)
    settings |= {"FUSERAY_DEVICE": device, "JAX_PLATFORMS": device}
    settings |= PEERS_ON_AVX2 if only_avx2 else {}
    os.environ.update({name: str(value) for name, value in settings.items()})
    spawning = multiprocessing.get_context("spawn")
    processes = {name: ProcessPoolExecutor(1, spawning) for name in CONTENDERS}
    if only_avx2:
        processes["fuseray"].submit(keep_fuseray_to_avx2).result()
    return processes


def keep_fuseray_to_avx2():
    from fuseray._runtime.cpu import llvm

    host = llvm.host()
    narrow = host._replace(features=re.sub(r"\+(avx512|avx10|evex|amx)", r"-\1", host.features))
    assert narrow.vector_bytes == 32, "this processor has no AVX2"
    llvm.host = lambda: narrow


_prepared = {}


def inputs_of(workload, device):
    return ALL_WORKLOADS[workload][1](np.random.default_rng(0), 1 if device == "cpu" else 4)


def prepare(contender, workload, device):
    _prepared.clear()
    function, hosts = ALL_WORKLOADS[workload][0], inputs_of(workload, device)
    _prepared.update(function=function, hosts=hosts)
    _prepared["call"] = CONTENDERS[contender](function, hosts, device)


def first_call():
    """Return its seconds, and a sample of each result."""
    start = time.perf_counter()
    results = _prepared["call"]()
    seconds = time.perf_counter() - start
    results = results if isinstance(results, tuple) else (results,)
    parts = (each.reshape(-1)[SAMPLE] for each in results)
    return seconds, [
        np.array(each.cpu().numpy() if hasattr(each, "cpu") else each) for each in parts
    ]


def later_calls(budget):
    return median_seconds(_prepared["call"], budget, at_least=3)


def bytes_per_second_on_the_gpu():
    """Return the bytes of fuseray's inputs and outputs, over its time without Python's share."""
    import fuseray as fr

    inputs = [fr.asarray(host) for host in _prepared["hosts"]]
    ballast, times = fr.ones(1 << 28, "f4"), []
    for _ in range(7):
        # While the GPU is busy with this, Python gets ahead of it.
        for _ in range(6):
            fr.eval(ballast := ballast + 1)
        start = fr.Event().record()
        for _ in range(5):
            fr.eval(results := _prepared["function"](fr, *inputs))
        times.append(start.elapsed_time(fr.Event().record()) / 5000)
    results = results if isinstance(results, tuple) else (results,)
    return sum(each.nbytes for each in (*inputs, *results)) / np.median(times)
