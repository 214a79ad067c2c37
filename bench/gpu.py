"""All that needs a CUDA card, in one command: `python -m bench.gpu [--out FOLDER] [pytest's options]`.

Runs the GPU tests, times the cupy backend beside the GPU peers, and runs the dogs-vs-cats recipe in full.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

import purrceptron as pc
from bench.conftest import DATA, DATA_NOTE
from bench.ratios import comparisons, summary
from bench.workloads import WORKLOADS
from purrceptron.errors import BackendError
from purrceptron.registry import open_backend

ROOT = Path(__file__).parents[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / ".benchmarks" / "gpu")
    arguments, options = parser.parse_known_args()
    try:
        backend = open_backend("cupy")
    except BackendError as error:
        sys.exit(str(error))
    out = arguments.out.resolve()
    out.mkdir(parents=True, exist_ok=True)

    if pytest("tests/gpu", "tests/engine/test_reference_runs.py", "-m", "gpu"):
        sys.exit("The GPU tests failed, so nothing is timed.")
    recipe = run_recipe(backend)  # first, while no peer holds memory
    (measured := out / "benchmarks.json").unlink(missing_ok=True)
    status = pytest("bench", "-k", "cupy or GPU", f"--benchmark-json={measured}", *options)
    benchmarks = json.loads(measured.read_text() or "{}") if measured.exists() else {}
    write_ratios(
        out, backend.describe(), recipe, [each["extra_info"] for each in benchmarks.get("benchmarks", [])]
    )
    print(f"Wrote ratios.json and ratios.md in {out}")
    sys.exit(status)


def pytest(*arguments):
    return subprocess.run([sys.executable, "-m", "pytest", *arguments], cwd=ROOT, check=False).returncode


def run_recipe(backend):
    """Return the seconds of `train`, upload included, and the most card memory seen beyond the context's."""
    deep = next(workload for workload in WORKLOADS if workload.name == "deep")
    data = pc.load_dataset(DATA, size=64) if DATA else pc.Dataset(*deep.data())
    recipe, memory = pc.load_recipe("dogs-vs-cats"), backend.card.cupy.cuda.runtime.memGetInfo
    free, started = [memory()[0]], time.perf_counter()
    pc.train(
        data,
        recipe.network,
        recipe.training,
        backend=backend,
        callback=lambda _: free.append(memory()[0]),
        progress=False,
    )
    return {"samples": len(data), "seconds": time.perf_counter() - started, "bytes": free[0] - min(free)}


def write_ratios(out, device, recipe, results):
    ratios = [
        {"ratio": each.ratio, "ours": each.ours, "peer": each.peer}
        for table in dict.fromkeys(result["table"] for result in results)
        for each in comparisons(results, table)
    ]
    record = {"device": device, "data": DATA_NOTE, "dogs-vs-cats": recipe, "ratios": ratios}
    (out / "ratios.json").write_text(json.dumps(record, indent=2) + "\n")
    (out / "ratios.md").write_text(
        f"## {device}\n\nOn {DATA_NOTE}. The dogs-vs-cats recipe on {recipe['samples']:,} images took "
        f"{recipe['seconds']:.2f} s and {recipe['bytes'] / 1e6:,.0f} MB.\n\n{summary(results)}\n",
        encoding="utf-8",
    )


if __name__ == "__main__":
    main()
