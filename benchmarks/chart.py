"""Draw the README's chart from NPBench's times in docs/npbench.csv."""

import csv
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parent.parent / "docs"
PEERS = {"Zen 3": ("NumPy", "Numba"), "H100": ("NumPy", "CuPy", "JAX")}
TITLES = {
    "Zen 3": "On 2 CPU cores, over the better of NumPy and Numba",
    "H100": "On an H100, over the best of NumPy, CuPy and JAX",
}


def speed_ups(machine):
    """Return each program's speed-up and name, from the best. A port that failed has no time."""
    found = []
    for row in csv.DictReader((DOCS / "npbench.csv").read_text().splitlines()):
        best = min(float(row[f"{machine}: {peer}"] or "inf") for peer in PEERS[machine])
        found.append((best / float(row[f"{machine}: fuseray"]), row["program"][:15]))
    return sorted(found, reverse=True)


def main():
    figure, panels = plt.subplots(2, figsize=(9, 6), layout="constrained")
    for panel, machine in zip(panels, PEERS, strict=True):
        ratios, names = zip(*speed_ups(machine), strict=True)
        colours = ["#4c72b0" if each >= 1 else "#c44e52" for each in ratios]
        panel.bar(names, [each - 1 for each in ratios], bottom=1, color=colours)
        panel.set(title=TITLES[machine], yscale="log", ylabel="speed-up", xlim=(-1, len(names)))
        panel.yaxis.set_major_formatter("{x:g}")
        panel.tick_params("x", labelrotation=90, labelsize=8)
        panel.grid(axis="y", linewidth=0.4)
        panel.set_axisbelow(True)
    figure.savefig(DOCS / "performance.webp", dpi=100, pil_kwargs={"lossless": True})


if __name__ == "__main__":
    main()
