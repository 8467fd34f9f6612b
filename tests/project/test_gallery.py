"""Each program of the gallery passes its own checks at a small size, and draws a picture."""

import re
import runpy
import sys

import imageio.v3 as iio
import pytest
from support import ROOT

import fuseray as fr

EXAMPLES = ROOT / "examples"
SMALL = {
    "cells": "--size 192",
    "custom_kernel": "--size 64 --steps 1000",
    "kmeans": "--size 5000 --steps 3",
    "lattice_boltzmann": "--size 32 --steps 20",
    "life": "--size 64",
    "logistic_regression": "--size 2000 --steps 6",
    "mandelbrot": "--size 128 --steps 200",
    "nbody": "--size 64 --steps 100",
    "neural_network": "--size 128 --steps 250",
    "optical_flow": "--size 128",
    "option_pricing": "--size 20000 --steps 12",
    "shallow_water": "--size 128",
    "wave_inversion": "--size 24 --steps 15",
}


@pytest.fixture
def run(monkeypatch, tmp_path):
    """Run a program in this process, which saves importing everything again for each."""
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.setattr("fuseray._runtime.registry._process_default", None)

    def run(name, arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments.split()])
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")

    return run


@pytest.mark.many_kernels
@pytest.mark.parametrize("name", SMALL)
def test_a_program_checks_its_answer_and_draws_it(device, run, name, capsys):
    run(name, f"{SMALL[name]} --device {device}")
    assert re.match(rf"running on {device}\n.*^ok ", capsys.readouterr().out, re.S | re.M)
    picture = iio.imread(f"{name}.png")
    assert picture.shape[:2] == (380, 800) and picture[:, :400].std() > 10 < picture[:, 400:].std()


def test_a_wrong_answer_stops_a_program(cpu, run, monkeypatch, tmp_path):
    monkeypatch.setattr(fr, "roll", lambda boards, *_: boards)
    with pytest.raises(SystemExit, match="WRONG cells"):
        run("life", "--size 64 --device cpu")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("mistake", "named"), [("--device tpu", "tpu"), ("--size 3", "64"), ("-o no/life.png", "no/")]
)
def test_a_bad_argument_is_named(run, mistake, named, capsys):
    with pytest.raises(SystemExit):
        run("life", mistake)
    assert named in capsys.readouterr().err.splitlines()[-1]


def test_the_page_shows_every_program():
    page = (ROOT / "docs" / "gallery.md").read_text("utf-8")
    assert set(re.findall(r"`(\w+)\.py`", page)) == {
        each.stem for each in EXAMPLES.glob("[!_]*.py")
    }
    assert set(re.findall(r"gallery/(\w+)\.webp", page)) == set(SMALL)
