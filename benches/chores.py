"""Start-up, saving, loading and cross-validation, beside XGBoost and hessboost. Each line is in milliseconds."""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import hessboost
import numpy as np
import xgboost
from compare import best_seconds
from workloads import Workload, generate

import focalboost as fb

PEER_PARAMS = {"objective": "binary:logistic", "max_depth": 6, "eta": 0.1}
COMMAND = Path(sys.executable).with_name("focalboost")


def run(*arguments: str | Path) -> None:
    subprocess.run(arguments, check=True, capture_output=True)


def show(chore: str, *calls: Callable[[], Any]) -> None:
    """The calls are focalboost's, XGBoost's and hessboost's."""
    ours, *peers = (1e3 * best_seconds(call, 2) for call in calls)
    print(f"{chore:32}{ours:12.1f}{peers[0]:12.1f}{peers[1]:12.1f}{min(peers) / ours:8.1f}x", flush=True)


def main(folder: Path) -> None:
    x, y = generate(Workload(100_000, 32, 0.01, max_depth=6), 0)
    model = fb.FocalBoostClassifier().fit(x, y)
    peers: list[Any] = [xgboost, hessboost]
    boosters = [peer.train(PEER_PARAMS, peer.DMatrix(x, y), 100) for peer in peers]
    files = [folder / name for name in ["ours.json", "xgboost.ubj", "hessboost.bin"]]
    print(f"{'':32}{'focalboost':>12}{'xgboost':>12}{'hessboost':>12}{'lead':>9}")

    imports = ["import focalboost", "import xgboost", "import hessboost"]
    show("import", *(partial(run, sys.executable, "-c", line) for line in imports))
    imports = [
        "from focalboost import FocalBoostClassifier",
        "from xgboost import XGBClassifier",
        "import hessboost.sklearn",
    ]
    show("import the classifier", *(partial(run, sys.executable, "-c", line) for line in imports))
    show("save", *(partial(one.save_model, file) for one, file in zip([model, *boosters], files, strict=True)))
    loaders: list[Any] = [fb.FocalBoostClassifier.load_model, partial(xgboost.Booster, None, None), hessboost.Booster]
    show("load", *(partial(load, file) for load, file in zip(loaders, files, strict=True)))

    np.savez(folder / "rows.npz", X=x, y=y)
    theirs = [partial(peer.cv, PEER_PARAMS, peer.DMatrix(x, y), 100, nfold=5) for peer in peers]
    show("cv, ours as a whole command", partial(run, COMMAND, "cv", folder / "rows.npz"), *theirs)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
