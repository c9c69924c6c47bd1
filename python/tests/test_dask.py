import os
import runpy
import sys
from pathlib import Path

import numpy as np
import psutil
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
        processes = [psutil.Process(), *map(psutil.Process, client.run(os.getpid).values())]
        sockets = [socket for process in processes for socket in process.net_connections()]
        assert {socket.laddr.ip for socket in sockets if socket.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
        spread = example["train"](client, x, y, weight)
        assert list(client.run(lambda: "focalboost._loss" in sys.modules).values()) == [True, True]
    params = example["TREES"] | loss.xgboost_params(y, weight) | {"nthread": 1}
    alone = xgboost.train(params, xgboost.DMatrix(x, y, weight=weight), example["ROUNDS"], obj=loss)
    assert_allclose(spread.inplace_predict(x), alone.inplace_predict(x), atol=1e-5)
