"""Turn the files of `speed.py` into Markdown tables, and a plot of accuracy against time.

python benchmarks/speed_report.py cpu.csv [cuda.csv] [--plot speed.png]
"""

import argparse
from collections.abc import Iterable
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

PEER = "label propagation"
STYLES = {
    "given": ("wmp, model given", "#0072b2", "o"),
    "fitted": ("wmp, no options", "#009e73", "D"),
    "label propagation": ("PyG label propagation", "#d55e00", "s"),
    "diffusion": ("scikit-network diffusion", "#cc79a7", "^"),
    "ten products": ("ten sparse products", "#666666", "v"),
}
PLOTTED = ["github", "facebook_pages x36", "block-10M-k8", "grid-4M-k2"]


def read(path: Path) -> pd.DataFrame:
    """One row for each input and method. Label propagation stands in the fastest of its forms."""
    rows = pd.read_csv(path)
    rows["method"] = rows.method.str.replace(r"^label propagation.*", "label propagation", regex=True)
    return rows.sort_values("seconds").drop_duplicates(["input", "method"]).sort_index().set_index(["input", "method"])


def milliseconds(seconds: float) -> str:
    return f"{1e3 * seconds:,.{1 if seconds < 0.01 else 0}f}"


def cell(rows: pd.DataFrame, method: str, full: bool = True) -> str:
    if method not in rows.index:
        return "–"
    row = rows.loc[method]
    if pd.isna(row.seconds):
        return "does not fit"
    details = f" ({100 * row.accuracy:.1f}%, {max(0, float(row.peak)) / 1e6:,.0f} MB)"
    return milliseconds(row.seconds) + details * full


def table(header: list[str], lines: Iterable[list[str]]) -> None:
    for line in (header, ["---"] + ["--:"] * (len(header) - 1), *lines):
        print("| " + " | ".join(line) + " |")
    print()


def report(results: pd.DataFrame) -> None:
    inputs = {name: results.loc[name] for name in results.index.unique("input")}
    main, forms, kernels = [], [], []
    others = [
        "given, raw",
        "fitted, raw",
        "portable",
        "portable, torch-scatter",
        "ten products",
        "diffusion",
        "Poisson learning",
    ]
    others = [method for method in others if method in results.index.unique("method")]
    for name, rows in inputs.items():
        ratios = [f"**{rows.seconds[PEER] / rows.seconds[ours]:.1f}**" for ours in ("fitted", "given")]
        arcs = f"{rows.arcs.iloc[0] / 1e6:.2f}"
        main.append([name, arcs, cell(rows, PEER), cell(rows, "fitted"), ratios[0], cell(rows, "given"), ratios[1]])
        forms.append([name, *(cell(rows, method, full=method == "ten products") for method in others)])
        if "kernel: step" in rows.index:
            kernels.append(
                [
                    name,
                    *(f"{rows.bandwidth_share[f'kernel: {k}']:.0%}" for k in ("plain step", "step", "tally", "settle")),
                ]
            )
    print(f"{results.hardware.iloc[0]}, torch {results.torch.iloc[0]}\n")
    table(["input", "million arcs", PEER, "no options", "times faster", "model given", "times faster"], main)
    table(["input", *others], forms)
    table(["input", "plain step", "step", "tally", "settle"], kernels)


def plot(machines: list[pd.DataFrame], path: Path) -> None:
    figure, axes = plt.subplots(
        len(machines),
        len(PLOTTED),
        figsize=(12, 3 * len(machines) + 0.5),
        squeeze=False,
        sharey=True,
        layout="constrained",
    )
    for results, panels in zip(machines, axes, strict=True):
        for name, panel in zip(PLOTTED, panels, strict=True):
            rows = results.loc[name]
            for method, (label, colour, marker) in STYLES.items():
                if method in rows.index:
                    point = (1e3 * rows.seconds[method], 100 * rows.accuracy[method])
                    panel.semilogx(*point, marker, color=colour, label=label, markersize=8)
            low, high = panel.get_xlim()
            panel.set(title=name, xlabel="milliseconds", xlim=(low / 3, high * 3))
            panel.grid(alpha=0.3)
        panels[0].set_ylabel(f"{results.hardware.iloc[0].rsplit(',', 1)[0]}\naccuracy, %")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=len(STYLES), frameon=False)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--plot", type=Path)
    args = parser.parse_args()
    machines = [read(path) for path in args.files]
    for results in machines:
        report(results)
    if args.plot:
        plot(machines, args.plot)


if __name__ == "__main__":
    main()
