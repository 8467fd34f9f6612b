"""Solve Poisson's equation on a square as a sparse system, and plot the solution and its error."""

import argparse
import time

from matplotlib.figure import Figure

import fuseray as fr


def solve(size):
    """Return the computed solution and the exact one, which is zero along the edges."""
    spacing = 1 / (size + 1)
    x = fr.arange(1, size + 1) * spacing
    y = x[:, None]
    bump, wave = x * (1 - x) * fr.exp(2 * x), fr.sin(3 * fr.pi * y)
    bend = (2 - 4 * x - 4 * x**2) * fr.exp(2 * x)
    source = (9 * fr.pi**2 * bump - bend) * wave

    line = fr.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(size, size))
    identity = fr.sparse.eye_array(size)
    laplacian = (fr.sparse.kron(line, identity) + fr.sparse.kron(identity, line)) / spacing**2
    solution, failed = fr.sparse.linalg.cg(laplacian, source.ravel(), rtol=1e-10)
    if failed:
        raise SystemExit(f"no convergence in {failed} steps")
    return solution.reshape(size, size), bump * wave


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=400, help="grid points along a side")
    parser.add_argument("--device")
    parser.add_argument("-o", "--output", default="poisson.png")
    chosen = parser.parse_args()
    with fr.default_device(chosen.device) as device:
        start = time.perf_counter()
        solution, exact = solve(chosen.size)
        error = float(abs(solution - exact).max())
    seconds = time.perf_counter() - start
    print(f"{chosen.size**2:,} unknowns on {device} in {seconds:.2f} s, largest error {error:.2e}")

    figure = Figure(figsize=(10, 4), layout="constrained")
    pictures = {"solution": solution, "error": solution - exact}
    for axes, (title, values) in zip(figure.subplots(1, 2), pictures.items(), strict=True):
        shown = axes.imshow(values, cmap="RdBu_r", origin="lower", extent=(0, 1, 0, 1))
        figure.colorbar(shown)
        axes.set_title(title)
    figure.savefig(chosen.output)
    print(f"wrote {chosen.output}")


if __name__ == "__main__":
    main()
