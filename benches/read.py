"""Time reading large tables, beside pandas with its pyarrow engine.

    python benches/read.py [--command target/release/focalboost] [--rows 1000000]

Our time runs from starting `focalboost train` to its summary of the file, so it includes start-up and
encoding the labels and categories. The time of pandas is the one call, with its imports done.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv


def tables(rows: int) -> dict[str, pd.DataFrame]:
    rng = np.random.default_rng(0)

    def numbers(rows: int, columns: int) -> pd.DataFrame:
        return pd.DataFrame(rng.standard_normal((rows, columns), dtype=np.float32)).add_prefix("x")

    mixed = (numbers(rows, 12) * 100).round().mask(rng.random((rows, 12)) < 0.1)
    for column in range(8):
        mixed[f"c{column}"] = rng.choice([f"kind {at}" for at in range(3 ** (column + 1))], rows)
    frames = {"numbers": numbers(rows, 32), "mixed": mixed, "wide": numbers(rows // 100, 2000)}
    return {name: frame.assign(label=(rng.random(len(frame)) < 0.01).astype(int)) for name, frame in frames.items()}


def time_ours(command: str, path: Path, rows: int) -> float:
    start = time.perf_counter()
    arguments = [command, "train", str(path), "--model", str(path.with_suffix(".json"))]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr
        summary = process.stderr.readline()
        seconds = time.perf_counter() - start
        process.kill()
    assert f": {rows} rows" in summary, summary
    return seconds


def time_pandas(path: Path, rows: int) -> float:
    start = time.perf_counter()
    frame = pd.read_csv(path, engine="pyarrow") if path.suffix == ".csv" else pd.read_parquet(path)
    seconds = time.perf_counter() - start
    assert len(frame) == rows
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--command", default="target/release/focalboost")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print(f"pandas {pd.__version__}, pyarrow {pa.__version__}; the best of {options.repeats} runs")
    print(f"{'file':18}{'shape':>14}{'MB':>6}{'focalboost':>12}{'pandas':>9}{'ratio':>7}")
    with tempfile.TemporaryDirectory() as folder:
        for name, frame in tables(options.rows).items():
            text, binary, rows = Path(folder, f"{name}.csv"), Path(folder, f"{name}.parquet"), len(frame)
            pyarrow.csv.write_csv(pa.Table.from_pandas(frame), text)
            frame.to_parquet(binary)
            for path in (text, binary):
                runs = [
                    (time_ours(options.command, path, rows), time_pandas(path, rows)) for _ in range(options.repeats)
                ]
                ours, theirs = np.min(runs, axis=0)
                shape, size = f"{rows} x {frame.shape[1]}", path.stat().st_size / 1e6
                print(f"{path.name:18}{shape:>14}{size:6.0f}{ours:10.2f} s{theirs:7.2f} s{theirs / ours:6.1f}x")
                path.unlink()


if __name__ == "__main__":
    main()
