"""What calls cost from Python: beside the same calls from Rust, for one row, and for the loss beside NumPy's."""

import argparse
import importlib
import importlib.util
import shlex
import subprocess
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import numpy_focal
import pandas as pd
import polars as pl
import pyarrow as pa
import xgboost
from workloads import STANDARD, generate

import focalboost as fb

X, Y = generate(STANDARD["fraud"], 0)


def seconds(call: Callable[[], Any], number: int = 1, repeat: int = 1) -> float:
    return min(timeit.repeat(call, number=number, repeat=repeat)) / number


def beside_rust(model: fb.FocalBoostClassifier, command: str) -> None:
    calls: dict[str, tuple[Callable[[], Any], int]] = {
        "fit": (partial(fb.FocalBoostClassifier(n_estimators=100).fit, X, Y), 4),
        "margins": (partial(model.decision_function, X), 15),
        "probabilities": (partial(model.predict_proba, X), 15),
        "gradients": (partial(fb.Loss().gradients, model.decision_function(X), Y), 100),
    }
    print(f"{'call':16}{'Rust ms':>10}{'Python ms':>10}{'ratio':>8}")
    with tempfile.TemporaryDirectory() as folder:
        X.tofile(Path(folder, "x"))
        Y.tofile(Path(folder, "y"))
        pipe = subprocess.PIPE
        with subprocess.Popen([*shlex.split(command), folder], stdin=pipe, stdout=pipe, text=True) as rust:

            def in_rust(name: str) -> float:
                print(name, file=rust.stdin, flush=True)
                assert rust.stdout
                return float(rust.stdout.readline())

            for name, (call, repeats) in calls.items():
                theirs, ours = np.min([(in_rust(name), seconds(call)) for _ in range(repeats)], 0)
                print(f"{name:16}{1e3 * theirs:10.2f}{1e3 * ours:10.2f}{ours / theirs:8.3f}", flush=True)


def one_row(model: fb.FocalBoostClassifier) -> None:
    print("\none row, us")
    for predict in (model.decision_function, model.predict_proba, model.predict):
        print(f"{predict.__name__:20}{1e6 * seconds(partial(predict, X[:1]), 2000, 9):8.2f}")


def one_row_of_many_categories(count: int = 100_000) -> None:
    codes = np.random.default_rng(0).permutation(3 * count) % count
    names = [f"shop {code}" for code in range(count)]
    x = pd.DataFrame({"shop": pd.Categorical.from_codes(codes, names), "amount": X[: len(codes), 0]})
    model = fb.FocalBoostClassifier(n_estimators=100).fit(x, Y[: len(codes)])
    plain = x[:1].astype({"shop": str})
    rows = {
        "pandas, categorical": x[:1],
        "pandas, strings": plain,
        "polars, Enum": pl.from_pandas(plain).cast({"shop": pl.Enum(names)}),
        "polars, strings": pl.from_pandas(plain),
        "pyarrow, dictionary": pa.table(x[:1]),
        "pyarrow, strings": pa.table(plain),
    }
    print(f"\none row against {count} categories, us")
    for name, row in rows.items():
        print(f"{name:20}{1e6 * seconds(partial(model.predict_proba, row), 200, 9):8.2f}")


def the_loss(margin: np.ndarray) -> None:
    """imbalance-xgboost's own objective is timed too, where that package is installed."""
    data = xgboost.QuantileDMatrix(X, Y)
    for gamma in (2.0, 1.5):
        loss = fb.Loss(gamma, n_jobs=1)
        np.testing.assert_allclose(loss.gradients(margin, Y), numpy_focal.gradients(margin, Y, gamma), 1e-2, 1e-6)
        calls: dict[str, Callable[[], Any]] = {
            "Loss.gradients, one thread": partial(loss.gradients, margin, Y),
            "Loss.gradients": partial(fb.Loss(gamma).gradients, margin, Y),
            "Loss.gradients, from f64": partial(fb.Loss(gamma).gradients, margin.astype(float), Y.astype(float)),
            "Loss, on a DMatrix": partial(fb.Loss(gamma), margin, data),
            "numpy_focal": partial(numpy_focal.gradients, margin, Y, gamma),
        }
        if importlib.util.find_spec("imxgboost"):
            theirs = importlib.import_module("imxgboost.focal_loss").Focal_Binary_Loss(gamma)
            calls["imbalance-xgboost, on a DMatrix"] = partial(theirs.focal_binary_object, margin, data)
        print(f"\ngamma {gamma}, ns a row")
        for name, call in calls.items():
            print(f"{name:32}{1e9 * seconds(call, 1, 7) / len(Y):8.2f}")

    params = {"max_depth": 6, "eta": 0.1}
    built_in = partial(xgboost.train, params | {"objective": "binary:logistic"}, data, 50)
    losses = {"Loss(0)": fb.Loss(0), "Loss(2)": fb.Loss(2)}
    fits = [partial(xgboost.train, params | one.xgboost_params(Y), data, 50, obj=one) for one in losses.values()]
    times = np.min([[seconds(fit) for fit in [built_in, *fits]] for _ in range(3)], 0)
    print("\nxgboost.train, 50 rounds")
    for name, taken in zip(["built-in logistic", *losses], times, strict=True):
        print(f"{name:20}{taken:8.3f} s{taken / times[0]:8.2f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rust", default="cargo bench --quiet --bench overhead --", help="the command for overhead.rs")
    args = parser.parse_args()
    model = fb.FocalBoostClassifier(n_estimators=100).fit(X, Y)
    beside_rust(model, args.rust)
    one_row(model)
    one_row_of_many_categories()
    the_loss(model.decision_function(X))


if __name__ == "__main__":
    main()
