"""Time reading large tables, beside pandas with its pyarrow engine, polars, NumPy and XGBoost's LIBSVM reader.

    python benches/read.py [--command target/release/focalboost] [--rows 1000000]

Our time runs from starting `focalboost train` to its summary of the file, so it includes start-up and encoding the
labels and categories. A peer's is the one call, with its imports done: the first in a new process, as ours is, and
again in the same process, whose allocator by then holds the memory.
"""

import argparse
import gzip
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from sklearn.datasets import dump_svmlight_file
from workloads import Workload, generate

CSV = {"pandas": "pandas.read_csv(path, engine='pyarrow')", "polars": "polars.read_csv(path)"}
PEERS = {
    ".csv": CSV,
    ".gz": CSV,
    ".parquet": {"pandas": "pandas.read_parquet(path)", "polars": "polars.read_parquet(path)"},
    ".npz": {"numpy": "dict(numpy.load(path))"},
    ".svm": {"xgboost": "xgboost.DMatrix(path + '?format=libsvm')"},
}
TIMER = """import sys, timeit, pyarrow.csv, pyarrow.dataset, pyarrow.parquet, {package}
path = sys.argv[1]
print(*timeit.repeat({call!r}, repeat=3, number=1, globals=globals()))"""


def tables(rows: int) -> dict[str, pd.DataFrame]:
    rng = np.random.default_rng(0)

    def numbers(rows: int, columns: int) -> pd.DataFrame:
        return pd.DataFrame(rng.standard_normal((rows, columns), dtype=np.float32)).add_prefix("x")

    mixed = (numbers(rows, 12) * 100).round().mask(rng.random((rows, 12)) < 0.1)
    for column in range(8):
        mixed[f"c{column}"] = rng.choice([f"kind {at}" for at in range(3 ** (column + 1))], rows)
    frames = {"numbers": numbers(rows, 32), "mixed": mixed, "wide": numbers(rows // 100, 2000)}
    return {name: frame.assign(label=(rng.random(len(frame)) < 0.01).astype(int)) for name, frame in frames.items()}


def files(folder: Path, rows: int) -> Iterator[tuple[Path, int]]:
    """Writes each file in turn, and gives its number of rows."""
    for name, frame in tables(rows).items():
        text = folder / f"{name}.csv"
        pyarrow.csv.write_csv(pa.Table.from_pandas(frame), text)
        frame.to_parquet(text.with_suffix(".parquet"))
        if name == "mixed":
            text.with_suffix(".csv.gz").write_bytes(gzip.compress(text.read_bytes(), 1))
        if name == "numbers":
            np.savez(text.with_suffix(".npz"), X=np.ascontiguousarray(frame.iloc[:, :-1]), y=frame["label"])
        yield from ((path, len(frame)) for path in sorted(folder.glob(f"{name}.*")))
    dump_svmlight_file(*generate(Workload(rows // 2, 1000, 0.02, 6, entries=20), 0), str(folder / "sparse.svm"))
    yield folder / "sparse.svm", rows // 2


def time_ours(command: str, path: Path, rows: int) -> float:
    start = time.perf_counter()
    arguments = [command, "train", str(path), "--model", str(path.with_name("model.json"))]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr
        summary = process.stderr.readline()
        seconds = time.perf_counter() - start
        process.kill()
    assert f": {rows} rows" in summary, summary
    return seconds


def time_peer(package: str, call: str, path: Path) -> tuple[float, float]:
    """The first call, and the quicker of two more."""
    script = TIMER.format(package=package, call=call)
    run = subprocess.run([sys.executable, "-c", script, path], check=True, capture_output=True)
    first, *later = map(float, run.stdout.split())
    return first, min(later)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--command", default="target/release/focalboost")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3, help="the best of this many is shown")
    options = parser.parse_args()
    print(f"{'file':18}{'MB':>5}{'focalboost':>12}{'peer':>9}{'first':>8}{'lead':>7}{'again':>8}{'lead':>7}")
    with tempfile.TemporaryDirectory() as folder:
        for path, rows in files(Path(folder), options.rows):
            ours = min(time_ours(options.command, path, rows) for _ in range(options.repeats))
            for package, call in PEERS[path.suffix].items():
                theirs = map(min, zip(*(time_peer(package, call, path) for _ in range(options.repeats)), strict=True))
                figures = "".join(f"{seconds:8.3f}{seconds / ours:6.1f}x" for seconds in theirs)
                print(f"{path.name:18}{path.stat().st_size / 1e6:5.0f}{ours:12.3f}{package:>9}{figures}", flush=True)
            path.unlink()


if __name__ == "__main__":
    main()
