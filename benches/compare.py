"""Time, memory and average precision of focalboost and each installed peer, side by side. Linux only.

Every measurement runs in a process of its own, and the contenders take turns. A fit includes binning. Not every
contender can bin alone, so the time of binning is that of a fit of one stump.
"""

import argparse
import dataclasses
import importlib
import importlib.metadata
import importlib.util
import json
import multiprocessing
import os
import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from contenders import CONTENDERS, Task
from workloads import SHAPES, STANDARD, WORKLOADS, Workload, generate

Rows = tuple[Any, np.ndarray]
TIMES = {"fit s": "{:.3f}", "binning ms": "{:.1f}", "predict ms": "{:.2f}", "one row us": "{:.1f}"}
COLUMNS = TIMES | {"peak MiB": "{:.0f}", "AP": "{:.3f}"}
SETS: dict[str, Rows] = {}  # inherited by the forked processes


def average_precision(labels: np.ndarray, scores: np.ndarray) -> float:
    order = np.argsort(-scores, kind="stable")
    ends = np.flatnonzero(np.diff(scores[order], append=-np.inf))
    found = np.cumsum(labels[order], dtype=np.float64)[ends]
    return float(np.diff(found, prepend=0) @ (found / (ends + 1)) / found[-1])


def mebibytes(field: str) -> float:
    match = re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())
    return int(match[1]) / 1024 if match else float("nan")


def best_seconds(call: Callable[[], Any], budget: float) -> float:
    """The quickest of as many calls as the budget of seconds allows."""
    times: list[float] = []
    while sum(times) < budget:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def as_input(x: Any, work: Workload) -> Any:
    """The matrix, or where some columns are categorical, a data frame."""
    if not work.categorical:
        return x
    pandas = importlib.import_module("pandas")
    kinds = {column: pandas.CategoricalDtype(range(count)) for column, count in work.categorical.items()}
    return pandas.DataFrame(x).astype(dict.fromkeys(kinds, "int")).astype(kinds).add_prefix("x")


def measure(name: str, work: Workload, device: str, from_cupy: bool) -> dict[str, float]:
    contender = CONTENDERS[name]
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: work.threads])
    module = importlib.import_module(contender.package)
    (x, y), (test_x, test_y) = [(as_input(x, work), y) for x, y in SETS.values()]
    stump = dataclasses.replace(work, rounds=1, max_depth=1)
    # One round on a few rows loads the libraries and starts the device.
    few = np.linspace(0, len(y) - 1, 100).astype(int)
    contender.fit(module, Task(stump, as_input(SETS["training"][0][few], work), np.arange(100.0) % 2, device))
    if from_cupy:
        x = importlib.import_module("cupy").asarray(x)
        x.device.synchronize()

    before = mebibytes("VmRSS")
    Path("/proc/self/clear_refs").write_text("5")
    start = time.perf_counter()
    fitted = contender.fit(module, Task(work, x, y, device))
    seconds, peak = time.perf_counter() - start, mebibytes("VmHWM") - before
    if seconds < 0.2:
        seconds = best_seconds(lambda: contender.fit(module, Task(work, x, y, device)), 0.3)
    scores = fitted.predict(test_x)
    if np.ptp(scores) == 0:
        raise RuntimeError("it made no split")
    row, predict_row = test_x[:1], fitted.predict_row or fitted.predict
    return {
        "fit s": seconds,
        "binning ms": 1e3 * best_seconds(lambda: contender.fit(module, Task(stump, x, y, device)), 0.2),
        "predict ms": 1e3 * best_seconds(lambda: fitted.predict(test_x), 0.3),
        "one row us": 1e6 * best_seconds(lambda: predict_row(row), 0.05),
        "peak MiB": peak,
        "AP": average_precision(test_y, scores),
    }


def run(
    work: Workload, names: list[str], device: str, from_cupy: bool = False
) -> Iterator[tuple[str, dict[str, float]]]:
    SETS["training"] = generate(work, 0)
    SETS["test"] = generate(dataclasses.replace(work, rows=min(work.rows, 1_000_000)), 1)
    for name in names:
        # The peers have no wgpu path of their own to compare with, so beside wgpu they run on CUDA.
        on = device if device in CONTENDERS[name].devices else "cuda"
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
            try:
                found = process.submit(measure, name, work, on, from_cupy).result()
            except Exception as error:
                print(f"{name} did not run: {str(error).strip()[:200]}", flush=True)
                continue
        yield name, found


def show(title: str, results: dict[str, dict[str, float]]) -> None:
    print(f"\n{title:28}" + "".join(f"{column:>12}" for column in COLUMNS))
    for name, found in results.items():
        print(f"{name:28}" + "".join(f"{form.format(found[column]):>12}" for column, form in COLUMNS.items()))
    peers = [found for name, found in results.items() if CONTENDERS[name].is_peer]
    if peers and "focalboost" in results:
        leads = [min(peer[column] for peer in peers) / results["focalboost"][column] for column in TIMES]
        print(f"{'lead over the fastest peer':28}" + "".join(f"{lead:11.2f}x" for lead in leads), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(STANDARD), help="names in workloads.py, or `shapes`")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda", "wgpu"])
    parser.add_argument("--cupy", action="store_true", help="the training features start in the GPU's memory")
    parser.add_argument("--repeats", type=int, default=1, help="the best of this many is shown")
    parser.add_argument("--only", default="", help="a regular expression that the contenders' names must match")
    parser.add_argument("--json", type=Path, help="also write the figures here")
    args = parser.parse_args()

    peer_device = "cpu" if args.device == "cpu" else "cuda"
    wanted = [name for name, one in CONTENDERS.items() if peer_device in one.devices and re.search(args.only, name)]
    names = [name for name in wanted if importlib.util.find_spec(CONTENDERS[name].package)]
    distributions = importlib.metadata.packages_distributions()
    for package in dict.fromkeys(CONTENDERS[name].package for name in wanted):
        versions = [importlib.metadata.version(distribution) for distribution in distributions.get(package, [])[:1]]
        print(package, *versions or ["is not installed"])

    figures: dict[str, dict[str, dict[str, float]]] = {}
    for workload in (name for given in args.workloads for name in (SHAPES if given == "shapes" else [given])):
        results = figures[workload] = {}
        for name, found in run(WORKLOADS[workload], names * args.repeats, args.device, args.cupy):
            results[name] = {column: min(value, results.get(name, found)[column]) for column, value in found.items()}
            if args.json:
                args.json.write_text(json.dumps(figures, indent=1))
        show(workload, results)


if __name__ == "__main__":
    main()
