"""The benchmark workloads: seeded, imbalanced, with a signal that needs deep trees."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse


@dataclass(frozen=True)
class Workload:
    rows: int
    features: int
    positive_rate: float
    max_depth: int
    rounds: int = 100
    missing_rate: float = 0.0
    form: str = ""  # one of FORMS, or with `entries`, "one-hot" or its dense form "dummies"
    threads: int | None = None
    entries: int = 0  # if any, the data is mostly zeros, with about this many other values in a row

    @property
    def categorical(self) -> dict[int, int]:
        """The number of categories of each column that has any."""
        if self.form == "many-categories":
            return {0: 3001, 4: 3001}
        columns = range(0, self.features if self.form == "categorical" else 0, 2)
        return {column: [7, 31, 401][column % 3] for column in columns}


# The last four change the fit and not the data: row weights, row and column samples, a scored evaluation set, max_bin.
FORMS = ["sorted", "constant", "categorical", "many-categories", "flags", "f64", "column-major"]
FORMS += ["weighted", "sampled", "watched", "1024-bins"]
STANDARD = {
    "clinic": Workload(756, 753, 0.25, max_depth=10, rounds=10),
    "fraud": Workload(1_000_000, 32, 0.002, max_depth=6),
    "gaps": Workload(500_000, 64, 0.01, max_depth=8, missing_rate=0.3),
    "wide": Workload(100_000, 500, 0.02, max_depth=6),
}
GPU = {
    "gpu-fraud": Workload(20_000_000, 32, 0.002, max_depth=8),
    "gpu-gaps": Workload(10_000_000, 100, 0.01, max_depth=8, missing_rate=0.3),
    "gpu-wide": Workload(1_000_000, 1000, 0.02, max_depth=6),
    "gpu-watched": Workload(10_000_000, 32, 0.002, max_depth=6, form="watched"),
    "gpu-small": Workload(1_000_000, 32, 0.002, max_depth=6),
}
SHAPES = {
    "100-rows": Workload(100, 20, 0.2, max_depth=6),
    "10k-rows": Workload(10_000, 20, 0.03, max_depth=6),
    "10m-rows": Workload(10_000_000, 20, 0.01, max_depth=6, rounds=20),
    "3-columns": Workload(3_000_000, 3, 0.01, max_depth=6, rounds=50),
    "5000-columns": Workload(10_000, 5000, 0.05, max_depth=6, rounds=20),
    "depth-2": Workload(500_000, 40, 0.01, max_depth=2),
    "depth-14": Workload(300_000, 40, 0.1, max_depth=14, rounds=30),
    "0.01%-positive": Workload(2_000_000, 20, 0.0001, max_depth=6, rounds=50),
    "50%-positive": Workload(500_000, 40, 0.5, max_depth=6, rounds=50),
    "mostly-missing": Workload(500_000, 100, 0.02, max_depth=6, rounds=50, missing_rate=0.9),
    "one-thread": Workload(500_000, 40, 0.01, max_depth=6, rounds=50, threads=1),
    **{form: Workload(500_000, 40, 0.01, max_depth=6, rounds=50, form=form) for form in FORMS},
    "sparse": Workload(500_000, 1000, 0.02, max_depth=6, rounds=50, entries=20),
    "sparse-wide": Workload(50_000, 50_000, 0.05, max_depth=6, rounds=20, entries=60),
    "one-hot": Workload(2_000_000, 1000, 0.01, max_depth=6, rounds=30, entries=12, form="one-hot"),
    "one-hot-deep": Workload(500_000, 1000, 0.05, max_depth=12, rounds=30, entries=12, form="one-hot"),
    "dummies": Workload(200_000, 1000, 0.01, max_depth=6, rounds=50, entries=12, form="dummies"),
}
WORKLOADS = STANDARD | GPU | SHAPES
# Past this many cells, the rows are generated in parts, side by side.
LARGE, PARTS = 300_000_000, 16


def generate(work: Workload, seed: int) -> tuple[Any, np.ndarray]:
    """Return features and 0/1 labels. Seeds differ in the rows, not in the rule."""
    rng = np.random.default_rng(seed)
    if work.entries:
        return mostly_zeros(work, rng)
    if work.rows * work.features <= LARGE:
        return dense(work, rng)
    # One generator would take longer than the fits.
    with ThreadPoolExecutor() as pool:
        parts = list(pool.map(dense, [replace(work, rows=work.rows // PARTS)] * PARTS, rng.spawn(PARTS)))
    return np.concatenate([x for x, _ in parts]), np.concatenate([y for _, y in parts])


def dense(work: Workload, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    x = rng.standard_normal((work.rows, max(work.features, 13)), dtype=np.float32)
    score = 1.5 * x[:, 0] * (x[:, 1] > 0) + np.abs(x[:, 2] * x[:, 3]) + 1.5 * np.sin(2 * x[:, 4])
    score += x[:, 5:13] @ np.linspace(0.8, 0.1, 8, dtype=np.float32)
    y = labels(work, score, rng)
    if work.features < x.shape[1]:
        x = x[:, : work.features].copy()
    x[:, 1::4] = np.exp(x[:, 1::4])  # amounts: a long tail
    x[:, 3::8] = np.round(x[:, 3::8] * 2)  # counts: few distinct values
    x[:, 15::16] = x[:, 15::16] > 2  # flags: nearly every row in one bin
    if work.missing_rate:
        x[rng.random(x.shape, dtype=np.float32) < work.missing_rate] = np.nan
    return reshape(work, x, y)


def labels(work: Workload, score: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    score += 0.5 * rng.logistic(size=work.rows)
    return (score > np.quantile(score, 1 - work.positive_rate)).astype(np.float32)


def mostly_zeros(work: Workload, rng: np.random.Generator) -> tuple[Any, np.ndarray]:
    """Weighted words in an order that says nothing, or ever larger sets of categories. Both follow Zipf's law."""
    rule, shape = np.random.default_rng(work.features), (work.rows, work.entries)
    if work.form:
        ends = np.geomspace(3, work.features, work.entries).astype(int)
        sizes = np.diff(ends, prepend=0)
        columns, values = ends - sizes + ((sizes + 1) ** rng.random(shape)).astype(int) - 1, np.ones(shape, np.float32)
    else:
        columns = rule.permutation(work.features)[((work.features + 1) ** rng.random(shape)).astype(int) - 1]
        values = rng.random(shape, np.float32) + 0.5
    places = np.repeat(np.arange(work.rows), work.entries), columns.ravel()
    x = sparse.csr_matrix((values.ravel(), places), (work.rows, work.features))
    y = labels(work, x @ rule.standard_normal(work.features) ** 3 / 2, rng)
    return x.toarray() if work.form == "dummies" else x, y


def reshape(work: Workload, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if work.form == "sorted":
        order = np.lexsort((x[:, 0], y))
        return x[order], y[order]
    if work.form == "constant":
        x[:, 13:] = 1
    if work.form == "flags":
        x[:, 5:] = x[:, 5:] > 1.5
    for column, count in work.categorical.items():  # in an order that says nothing
        x[:, column] = np.clip((x[:, column] + 4) / 8 * count, 0, count - 1).astype(int) * 5 % count
    return np.asarray(x, np.float64 if work.form == "f64" else None, "F" if work.form == "column-major" else "C"), y
