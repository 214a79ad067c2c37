"""Turns the benchmarks' JSON into the docs' page and chart: `python -m bench.report RESULTS.json...`.

Where several files hold the same benchmark, the last one counts.
"""

import argparse
import json
from pathlib import Path

from matplotlib.figure import Figure

from bench.ratios import comparisons, summary
from bench.workloads import WORKLOADS

COLOURS = {"float32": "#2a6fb0", "mixed": "#e08a2e"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, nargs="+")
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[1] / "docs")
    arguments = parser.parse_args()
    runs = [json.loads(path.read_text()) for path in arguments.results]
    results = list(
        {each["fullname"]: each["extra_info"] for run in runs for each in run["benchmarks"]}.values()
    )
    machine = runs[-1]["machine_info"]
    facts, processor = machine["purrceptron"], machine["cpu"]
    where = f"{processor['brand_raw']} ({facts['backends']['numba'].removeprefix('CPU, ')})"

    (arguments.out / "speed.md").write_text(
        "# Measured speed\n\n"
        "`python -m bench.report` wrote this page. [Benchmarks](benchmarks.md) gives the method.\n\n"
        f"- Processor: {where}, family {processor.get('family')}.\n"
        f"- Data: {facts['data']}.\n"
        f"- Versions: {', '.join(f'{name} {version}' for name, version in facts['versions'].items())}.\n"
        f"- BLAS kernels: {', '.join(sorted(set(facts['blas'])))}.\n\n"
        f"## Results\n\n{summary(results)}\n",
        encoding="utf-8",
    )
    chart(results, where).savefig(arguments.out / "speed.png", dpi=130)


def chart(results, where):
    names = [workload.name for workload in WORKLOADS]
    compared = [each for each in comparisons(results, "training") if each.ours["name"] == "purrceptron numba"]
    ratios = {(each.ours["row"], each.ours["precision"]): each.ratio for each in compared}
    figure = Figure(figsize=(7, 3), layout="constrained")
    axes = figure.subplots()
    for side, (precision, colour) in zip((-0.2, 0.2), COLOURS.items(), strict=True):
        lengths = [ratios[name, precision] - 1 for name in names]
        bars = axes.barh(
            [place + side for place in range(len(names))],
            lengths,
            0.38,
            left=1,
            color=colour,
            label=precision,
        )
        axes.bar_label(bars, [f"{length + 1:.1f}×" for length in lengths], padding=3, fontsize=8)
    axes.set_xscale("log")
    axes.set_xticks(ticks := [1, 2, 4, 8, 16, 32, 64], [f"{tick}×" for tick in ticks])
    axes.set_yticks(range(len(names)), [f"{name} (Gram form)" if name == "small" else name for name in names])
    axes.minorticks_off()
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    axes.set_title(
        f"A training step, against the fastest of PyTorch, JAX, scikit-learn and NumPy\n{where}", fontsize=9
    )
    return figure


if __name__ == "__main__":
    main()
