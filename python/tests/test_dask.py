import runpy
from pathlib import Path
from urllib.parse import urlparse

import numpy as np
import xgboost
from conftest import generate
from dask.distributed import Client
from numpy.testing import assert_allclose

import focalboost as fb


def test_two_workers_train_the_model_that_one_process_does():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/dask_cluster.py"))
    x, y = generate(4000)
    # With few distinct values, the workers' merged cuts are those of the whole.
    x, weight, loss = x.round(1), np.linspace(0.5, 2, len(y)), fb.Loss()
    with example["local_cluster"]() as cluster, Client(cluster) as client:
        assert [urlparse(one).hostname for one in [cluster.scheduler_address, *client.nthreads()]] == ["127.0.0.1"] * 3
        assert cluster.scheduler.http_server.address == "127.0.0.1"
        spread = example["train"](client, x, y, weight)
        assert list(client.run(lambda: "focalboost._loss" in __import__("sys").modules).values()) == [True, True]
    params = example["TREES"] | loss.xgboost_params(y, weight) | {"nthread": 1}
    alone = xgboost.train(params, xgboost.DMatrix(x, y, weight=weight), example["ROUNDS"], obj=loss)
    assert_allclose(spread.inplace_predict(x), alone.inplace_predict(x), atol=1e-5)
