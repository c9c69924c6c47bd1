"""Train XGBoost on focal loss across the workers of a Dask cluster.

The loss is sent to each worker, which computes the gradients of its own rows on its own device. For several machines,
connect the client to their scheduler; for several GPUs, use dask-cuda's cluster and add `"device": "cuda"`.
"""

from typing import Any

import dask.array
import numpy as np
import xgboost.dask
from dask.distributed import Client, LocalCluster
from sklearn.datasets import make_classification
from xgboost.collective import Config

import focalboost as fb

HOST = "127.0.0.1"
TREES = {"max_depth": 4, "learning_rate": 0.3}
ROUNDS = 10


def local_cluster() -> LocalCluster:
    # Without an address for its HTTP server, even a scheduler with no dashboard listens on every interface.
    quiet = {"dashboard": False, "dashboard_address": f"{HOST}:0"}
    return LocalCluster(n_workers=2, threads_per_worker=1, host=HOST, dashboard_address=None, scheduler_kwargs=quiet)


def train(client: Client, x: np.ndarray, y: np.ndarray, weight: np.ndarray | None = None) -> xgboost.Booster:
    def spread(array: np.ndarray) -> Any:
        halves = zip(np.array_split(array, 2), client.nthreads(), strict=True)
        parts = [(client.scatter(half, workers=worker, hash=False), half.shape) for half, worker in halves]
        return dask.array.concatenate([dask.array.from_delayed(part, shape, array.dtype) for part, shape in parts])

    loss = fb.Loss(focal_gamma=2.0)
    data = xgboost.dask.DaskDMatrix(client, spread(x), spread(y), weight=None if weight is None else spread(weight))
    params = TREES | loss.xgboost_params(y, weight)
    return xgboost.dask.train(client, params, data, ROUNDS, obj=loss, coll_cfg=Config(tracker_host_ip=HOST))["booster"]


def main() -> None:
    x, y = make_classification(30_000, n_informative=8, weights=[0.97], random_state=0)
    with local_cluster() as cluster, Client(cluster) as client:
        booster = train(client, x[:20_000], y[:20_000])
    probability = fb.Loss(focal_gamma=2.0).probability(booster.inplace_predict(x[20_000:], predict_type="margin"))
    print(f"average precision on new rows: {fb.score('average_precision', y[20_000:], probability):.3f}")


if __name__ == "__main__":
    main()
