"""Scripts from public repositories, and the few edits that make each a benchmark."""

from typing import NamedTuple


class Script(NamedTuple):
    repository: str
    """Its name on GitHub."""
    path: str
    results: str
    """Expressions, whose values are compared."""
    edits: tuple[tuple[str, str], ...] = ()
    """Regular expressions, each with its replacement."""
    driver: str = ""
    """Code to run afterwards, for a file that only defines functions."""
    imported: tuple[str, ...] = ()
    tolerance: float = 1e-7


def setting(name, value):
    return rf"^(\s*{name}\s*=\s*)[\d.]+", rf"\g<1>{value}"


def results_at(statement):
    """Replace a function's last statement, so that its variables can be read as globals."""
    return rf"^([ \t]+){statement}$", r"\1globals().update(locals())"


def simulation(name, results, *edits, tolerance=1e-7):
    edits = (results_at("return 0"), *edits)
    return Script(f"pmocz/{name}-python", f"{name}.py", results, edits, tolerance=tolerance)


SCRIPTS = {
    "nbody": simulation("nbody", "pos, vel, KE_save, PE_save", setting("tEnd", 5.0)),
    "finitevolume": simulation("finitevolume", "rho, vx, P", setting("tEnd", 0.5)),
    "latticeboltzmann": simulation("latticeboltzmann", "F", setting("Nt", 120)),
    "pic": simulation("pic", "pos, vel", tolerance=1e-6),
    "dsmc": simulation(
        "dsmc", "vy0, vx", setting("Nsim", 1), (r"range\(Nt\)", "range(30)"), ("trapz", "trapezoid")
    ),
    "cavity": Script(
        "barbagroup/CFDPython",
        "lessons/14_Step_11.ipynb",
        "u, v, p",
        ((r"^%.*", ""), (r"(?s)^from IPython.*", "")),
    ),
    "grayscott": Script(
        "rougier/from-python-to-numpy",
        "code/gray_scott.py",
        "U, V",
        driver="for frame in range(300):\n    update(frame)",
    ),
    "mandelbrot": Script(
        "rougier/from-python-to-numpy",
        "code/mandelbrot_numpy_2.py",
        "N.mean()",
        driver="for _ in range(6):\n    Z, N = mandelbrot(-2.25, .75, -1.25, 1.25, 1000, 833, 200)",
        tolerance=3e-3,  # Near the set's edge, the last bit of a product decides when points leave.
    ),
    "ekf": Script(
        "AtsushiSakai/PythonRobotics",
        "Localization/extended_kalman_filter/extended_kalman_filter.py",
        "hxEst, PEst",
        (
            setting("SIM_TIME", 1500.0),
            (r"^from utils.*", ""),
            ("^show_animation = True", "show_animation = False"),
            ("^if __name__", r"    globals().update(locals())\n\g<0>"),
        ),
    ),
    "mlp": Script(
        "mnielsen/neural-networks-and-deep-learning",
        "src/network.py",
        "network.weights[0]",
        (("xrange", "range"), ('print "', '"')),  # It is written in Python 2.
        driver="digits, source = np.eye(10), np.random.RandomState(0)\n"
        "examples = [(source.rand(784, 1), digits[:, [n % 10]]) for n in range(1000)]\n"
        "network = Network([784, 30, 10])\n"
        "network.SGD(examples, 12, 10, 3.0)",
    ),
    "topopt": Script(
        "dbetteb/TOP_OPT",
        "topopt.py",
        "xPhys, obj",
        (
            results_at("return xPhys"),
            setting("rmin", 1.5),
            ("loop<20", "loop<6"),
            (r"\binput\(.*", ""),
        ),
        tolerance=1e-6,
    ),
    "kmeans": Script(
        "nv-legate/cupynumeric",
        "examples/kmeans.py",
        "centroids",
        (
            results_at("return total"),
            (r"^(from _benchmark import (\([^)]*\)|.*)|@benchmark_info.*)", ""),
            (r"(?s)^if __name__.*", ""),
        ),
        driver="run_kmeans(np, 10, 2, float, 900, 10_000, 25, timer=probe.Stub(), benchmarking=1)",
    ),
    "eos": Script(
        "dionhaefner/pyhpc-benchmarks",
        "benchmarks/equation_of_state/eos_numpy.py",
        "result",
        driver="from benchmarks.equation_of_state import generate_inputs\n"
        "inputs = generate_inputs(2**20)\n"
        "for _ in range(6):\n    result = probe.read(run(*inputs))",
        imported=("benchmarks/equation_of_state/__init__.py",),
    ),
    "shallow_water": Script(
        "bh107/benchpress",
        "benchpress/benchmarks/shallow_water/python_numpy/shallow_water.py",
        "state['H']",
        (
            results_at(r"bench.pprint\(\)"),
            ("^bench = ", r"import sys\nsys.argv[1:] = ['1000*1000*16']\n\g<0>"),
        ),
        imported=("benchpress/benchmarks/util.py",),
        tolerance=1e-6,
    ),
}
