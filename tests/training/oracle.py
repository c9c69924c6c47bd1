"""Plain XGBoost as outside truth for the Rust tests: reads a question as JSON, and prints the answer as JSON."""

import json
import sys
from itertools import pairwise

import numpy as np
import xgboost

question = json.load(sys.stdin)
features = np.array(question["features"], dtype=np.float32).reshape(len(question["labels"]), -1)
kinds = ["c" if column in question["categorical"] else "float" for column in range(features.shape[1])]
columns = {"feature_types": kinds, "enable_categorical": True}
rows = {"label": question["labels"], "weight": question["weights"]}

answer = {}
if "model" in question:
    booster = xgboost.Booster(model_file=bytearray(question["model"]))
else:
    params = question["params"]
    training = xgboost.QuantileDMatrix(features, max_bin=params["max_bin"], **rows, **columns)
    starts, cuts = training.get_quantile_cut()
    answer["cuts"] = [cuts[start + 1 : end].tolist() for start, end in pairwise(starts)]
    booster = xgboost.train({"objective": "binary:logistic", **params}, training, question["rounds"])

matrix = xgboost.DMatrix(features, **columns)
answer["margins"] = booster.predict(matrix, output_margin=True).tolist()
answer["probabilities"] = booster.predict(matrix).tolist()
answer["models"] = [list(booster.save_raw(encoding)) for encoding in ("json", "ubj")]
json.dump(answer, sys.stdout)
