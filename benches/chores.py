"""Start-up, saving, loading and the commands, beside XGBoost and hessboost. Each line is in milliseconds."""

import argparse
import pickle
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

PEERS: list[Any] = [xgboost, hessboost]


def peer_params(work: Workload) -> dict[str, Any]:
    return {"objective": "binary:logistic", "max_depth": work.max_depth, "eta": 0.1}


def run(*arguments: str | Path) -> None:
    subprocess.run(arguments, check=True, capture_output=True)


def show(chore: str, *calls: Callable[[], Any]) -> None:
    """The calls are focalboost's, XGBoost's and hessboost's."""
    ours, *peers = (1e3 * best_seconds(call, 1) for call in calls)
    print(f"{chore:40}{ours:12.2f}{peers[0]:12.2f}{peers[1]:12.2f}{min(peers) / ours:8.1f}x", flush=True)


def start_up() -> None:
    imports = ["import focalboost", "import xgboost", "import hessboost"]
    show("import", *(partial(run, sys.executable, "-c", line) for line in imports))
    imports = [
        "from focalboost import FocalBoostClassifier",
        "from xgboost import XGBClassifier",
        "import hessboost.sklearn",
    ]
    show("import the classifier", *(partial(run, sys.executable, "-c", line) for line in imports))


def model_files(folder: Path, work: Workload) -> None:
    """Each contender's own JSON, its quickest binary format, and pickles."""
    x, y = generate(work, 0)
    models = [fb.FocalBoostClassifier(n_estimators=work.rounds, max_depth=work.max_depth).fit(x, y)]
    models += [peer.train(peer_params(work), peer.DMatrix(x, y), work.rounds) for peer in PEERS]
    loaders: list[Any] = [fb.FocalBoostClassifier.load_model, partial(xgboost.Booster, None, None), hessboost.Booster]
    trees = f"{work.rounds} trees of depth {work.max_depth}"
    for kind, names in {"JSON": ["a.json", "b.json", "c.json"], "binary": ["a.ubj", "b.ubj", "c.bin"]}.items():
        files = [folder / name for name in names]
        show(f"{trees}: save {kind}", *map(partial, [model.save_model for model in models], files))
        show(f"{trees}: load {kind}", *map(partial, loaders, files))
    show(f"{trees}: pickle", *(partial(pickle.dumps, model) for model in models))
    show(f"{trees}: unpickle", *(partial(pickle.loads, pickle.dumps(model)) for model in models))


def commands(folder: Path, work: Workload, command: Path) -> None:
    """Ours is the whole command, from a file. The peers are called in this process, on arrays in memory."""
    x, y = generate(work, 0)
    file, model, shape = folder / "rows.npz", folder / "model.json", f"{work.rows} x {work.features}"
    np.savez(file, X=x, y=y)

    def theirs(call: str, **options: int) -> list[Callable[[], Any]]:
        def of(peer: Any) -> Any:
            return getattr(peer, call)(peer_params(work), peer.DMatrix(x, y), work.rounds, **options)

        return [partial(of, peer) for peer in PEERS]

    same_work = ["--n-estimators", str(work.rounds), "--threshold", "0.5"]
    show(f"{shape}: train", partial(run, command, "train", file, "--model", model, *same_work), *theirs("train"))
    show(f"{shape}: cv", partial(run, command, "cv", file, *same_work[:2]), *theirs("cv", nfold=5))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--command", type=Path, default="target/release/focalboost")
    command = parser.parse_args().command
    print(f"{'':40}{'focalboost':>12}{'xgboost':>12}{'hessboost':>12}{'lead':>9}")
    start_up()
    with tempfile.TemporaryDirectory() as folder:
        model_files(Path(folder), Workload(100_000, 32, 0.01, max_depth=6))
        model_files(Path(folder), Workload(30_000, 32, 0.3, max_depth=10, rounds=300))
        for shape in [(300, 20, 0.1), (5000, 20, 0.05), (2000, 1000, 0.05), (100_000, 32, 0.01), (500_000, 13, 0.01)]:
            commands(Path(folder), Workload(*shape, max_depth=6), command)


if __name__ == "__main__":
    main()
