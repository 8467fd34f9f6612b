"""What `real_programs.py` puts around a script: a clock, seeds, and plots that draw nothing."""

import pickle
import random
import sys
import time
from pathlib import Path

import matplotlib.colors
import numpy


def read(value):
    return numpy.asarray(value) if hasattr(type(value), "__array__") else value


class Stub:
    """It takes any call, and reads the arrays that it is given, as a real plot would."""

    def __call__(self, *args, **named):
        for each in (*args, *named.values()):
            read(each)
        return self

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    def __getitem__(self, key):
        return self

    def __iter__(self):
        return iter((self, self))


def start():
    global started
    matplotlib.pyplot = Stub()
    for name in ("matplotlib.pyplot", "matplotlib.animation", "mpl_toolkits.mplot3d"):
        sys.modules[name] = matplotlib.pyplot
    random.seed(0)
    numpy.random.seed(0)
    started = time.perf_counter()


def finish(*results):
    results = list(map(read, results))
    Path("outcome.pickle").write_bytes(pickle.dumps((time.perf_counter() - started, results)))
