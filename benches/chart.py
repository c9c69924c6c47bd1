"""Draws the fit times in the JSON of compare.py, and prints them as a Markdown table: chart.py IN.json OUT.svg"""

import json
import math
import sys
from pathlib import Path

import matplotlib.pyplot as plt
from compare import TIMES
from contenders import CONTENDERS

Results = dict[str, dict[str, float]]


def fastest(results: Results, column: str, package: str | None = None) -> float:
    """The best figure among the peers, or among one package's variants. It is NaN if none of them ran."""
    peers = (name for name in results if CONTENDERS[name].is_peer and package in (None, CONTENDERS[name].package))
    return min((results[name][column] for name in peers), default=math.nan)


def lead(results: Results, column: str) -> float:
    return fastest(results, column) / results["focalboost"][column]


def table_row(workload: str, results: Results) -> str:
    ours = results["focalboost"]
    fits = [ours["fit s"], *(fastest(results, "fit s", package) for package in ["xgboost", "lightgbm", "hessboost"])]
    cells = ["" if math.isnan(seconds) else f"{seconds:.3g}" for seconds in fits]
    cells += [f"{lead(results, column):.1f}x" for column in TIMES]
    cells += [f"{ours['peak MiB']:.0f} / {fastest(results, 'peak MiB'):.0f}"]
    cells += [f"{ours['AP']:.3f} / {results['xgboost']['AP']:.3f}"]
    return f"| `{workload}` | {' | '.join(cells)} |"


def main() -> None:
    figures: dict[str, Results] = json.loads(Path(sys.argv[1]).read_text())
    print("\n".join(table_row(workload, results) for workload, results in figures.items()))

    plt.rcParams["svg.fonttype"] = "none"
    figure, axes = plt.subplots(figsize=(7, 0.22 * len(figures) + 0.9), layout="constrained")
    bars = axes.barh(list(figures), [lead(results, "fit s") for results in figures.values()], color="#2f6fde")
    axes.bar_label(bars, fmt="%.1fx", padding=3)
    axes.axvline(1, color="#e0641b", linewidth=1)
    axes.set(xlabel="Speed of a fit on the CPU, over that of the fastest peer", ylim=(len(figures) - 0.4, -0.6))
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(sys.argv[2], metadata={"Date": None})


if __name__ == "__main__":
    main()
