"""Loading: into an instance, with the parameters of the fit, and from every format that has been released."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import focalboost as fb

FIXTURES = Path(__file__).with_name("fixtures")
ROWS = pd.DataFrame({"amount": [10, 90, 90, np.nan], "shop": ["web", "till", "app", "web"]})


def opened(name):
    file = FIXTURES / name
    return pickle.loads(file.read_bytes()) if file.suffix == ".pickle" else fb.FocalBoostClassifier.load_model(file)


def saved_again(model, folder):
    model.save_model(folder / "again.json")
    return model, fb.FocalBoostClassifier.load_model(folder / "again.json"), pickle.loads(pickle.dumps(model))


@pytest.mark.parametrize("name", ["format-1.json", "format-1.ubj", "format-1.pickle"])
def test_format_1_predicts_as_it_did(name, tmp_path):
    """The values are those of the release that wrote the files."""
    for model in saved_again(opened(name), tmp_path):
        assert_array_equal(model.decision_function(ROWS), np.float32([1.275457, -0.57912505, 1.3742865, -0.57912505]))
        assert_allclose(model.predict_proba(ROWS)[:, 1], [0.9684766, 0.17495258, 0.9756948, 0.17495258], 1e-6)
        assert model.predict(ROWS).tolist() == ["ok", "fraud", "ok", "fraud"]
        assert (model.pos_label_, model.threshold_, clone(model).imbalance_alpha) == ("ok", 0.6, 3)


@pytest.mark.parametrize("name", ["format-2.json", "format-2.ubj", "format-2.pickle"])
def test_format_2_predicts_as_it_did(name, tmp_path):
    """The values are those of the build that wrote the files."""
    rows = ROWS.assign(amount=["10 €", "10,500 €", "90 €", "90 €"])
    for model in saved_again(opened(name), tmp_path):
        assert_array_equal(model.decision_function(rows), np.float32([2.282972, 2.282972, 2.13563, -2.5274577]))
        assert model.predict(rows).tolist() == ["ok", "ok", "ok", "fraud"]
        assert (model.pos_label_, model.threshold_, model.ignored_features_) == ("fraud", 0.25, ["day"])
        assert (clone(model).imbalance_alpha, clone(model).learning_rate) == (3, 0.5)


def test_an_instance_loads_with_the_parameters_of_the_fit(classifier, data, tmp_path):
    x, y = data
    settings = {"scale_pos_weight": 2, "subsample": 0.8, "hessian": "exact", "eval_metric": "auc", "pos_label": 0}
    trained = classifier(importance_type="weight", random_state=7, **settings).fit(x, y)
    trained.save_model(tmp_path / "m.json")
    model = fb.FocalBoostClassifier(n_jobs=1, max_bin=9, threshold=0.9, n_estimators=2).fit(x[:, :2], y)
    model.load_model(tmp_path / "m.json")
    assert model.get_params() == trained.get_params()
    for other in (model, clone(model).fit(x, y)):
        assert_array_equal(other.predict_proba(x), trained.predict_proba(x))
        assert_array_equal(other.predict(x), trained.predict(x))


@pytest.mark.parametrize(
    "place",
    [
        "learner_model_param/num_feature",
        "gradient_booster/model/gbtree_model_param/num_trees",
        "gradient_booster/model/gbtree_model_param/num_parallel_tree",
        "gradient_booster/model/iteration_indptr/1",
        "gradient_booster/model/tree_info/0",
        "gradient_booster/model/trees/0/categories/0",
        "gradient_booster/model/trees/0/id",
        *(
            f"gradient_booster/model/trees/0/tree_param/{name}"
            for name in ("num_nodes", "num_feature", "size_leaf_vector")
        ),
    ],
)
def test_a_file_that_declares_billions_is_refused(place, tmp_path):
    document = json.loads((FIXTURES / "format-1.json").read_text())
    *path, last = (int(step) if step.isdigit() else step for step in place.split("/"))
    parent = document["learner"]
    for step in path:
        parent = parent[step]
    parent[last] = type(parent[last])(2_000_000_000)
    (tmp_path / "m.json").write_text(json.dumps(document))
    with pytest.raises(ValueError, match="damaged"):
        fb.FocalBoostClassifier.load_model(tmp_path / "m.json")
