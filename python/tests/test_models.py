"""Pickles, model files, and the model in plain XGBoost and at the command line."""

import io
import json
import pickle
import resource

import joblib
import matplotlib
import numpy as np
import pandas as pd
import pytest
import shap
import xgboost
from conftest import command, generate
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

import focalboost as fb

load = fb.FocalBoostClassifier.load_model


@pytest.fixture
def table():
    """A frame with categories out of alphabetical order, and labels whose positive class sorts first."""
    x, y = generate()
    colour = pd.Categorical.from_codes(np.digitize(x[:, 0], [-1, 0, 1]), ["red", "green", "blue", "amber"])
    return pd.DataFrame({"colour": colour, "size": x[:, 1], "age": x[:, 2]}), np.where(y, "fraud", "honest")


def test_pickles_and_files_predict_the_same(classifier, table, tmp_path):
    x, y = table
    model = classifier(focal_gamma=1.5, threshold=0.9).fit(x, y)
    model.save_model(tmp_path / "m.json")
    model.save_model(tmp_path / "m.ubj")
    joblib.dump(model, tmp_path / "m.joblib")
    pickles = pickle.loads(pickle.dumps(model)), joblib.load(tmp_path / "m.joblib")
    for other in (*pickles, load(tmp_path / "m.json"), load(tmp_path / "m.ubj")):
        assert_array_equal(other.predict_proba(x), model.predict_proba(x))
        assert_array_equal(other.predict(x), model.predict(x))
        assert (other.focal_gamma, other.feature_names_in_.tolist()) == (1.5, list(x))


def test_a_pickle_that_holds_the_model_as_json_opens(data, tmp_path):
    model = fb.FocalBoostClassifier(n_estimators=3).fit(*data)
    model.save_model(tmp_path / "m.json")

    class Pickler(pickle.Pickler):
        def reducer_override(self, one):
            return (type(one), ((tmp_path / "m.json").read_bytes(),)) if one is model._model else NotImplemented

    Pickler(file := io.BytesIO()).dump(model)
    assert b'{"learner"' in file.getvalue()
    assert_array_equal(pickle.loads(file.getvalue()).predict_proba(data[0]), model.predict_proba(data[0]))


def test_a_pickle_holds_no_training_data(classifier):
    x, y = generate(30_000)
    assert len(pickle.dumps(classifier(n_estimators=2).fit(x, y, np.ones(len(y)), [(x, y)]))) < 10_000


def test_the_threshold_can_be_changed_after_the_fit(classifier, data, tmp_path):
    x, y = data
    model = classifier().fit(x, y)
    probability = model.predict_proba(x)[:, 1]
    assert_array_equal(model.predict(x), probability > 0.5)
    threshold = float(np.sort(probability)[300])
    assert_array_equal(model.set_params(threshold=threshold).predict(x), probability >= threshold)
    model.save_model(tmp_path / "m.json")
    assert load(tmp_path / "m.json").threshold == threshold


def test_one_row_gives_what_it_gives_among_many(classifier, data):
    x, y = data
    model = classifier().fit(x, y)
    for predict in (model.predict, model.predict_proba, model.decision_function):
        assert_array_equal(np.concatenate([predict(row[None]) for row in x]), predict(x))


def test_plain_xgboost_gives_the_same_margins(classifier, table, tmp_path):
    x, y = table
    model = classifier().fit(x, y)
    assert model.feature_importances_.argmax() == 0
    model.save_model(tmp_path / "m.json")
    model.save_model(tmp_path / "m.ubj")
    for booster in (model.get_booster(), *(xgboost.Booster(model_file=file) for file in tmp_path.iterdir())):
        matrix = xgboost.DMatrix(x, enable_categorical=True)
        assert_allclose(booster.predict(matrix, output_margin=True), -model.decision_function(x), atol=1e-5)
        assert_allclose(booster.inplace_predict(x), model.predict_proba(x)[:, 0], atol=1e-6)


@pytest.mark.parametrize("kind", ["total_gain", "gain", "weight", "cover", "total_cover"])
def test_importances_are_xgboosts(classifier, table, kind):
    model = classifier(importance_type=kind).fit(*table)
    theirs = pd.Series(model.get_booster().get_score(importance_type=kind))[list(table[0])]
    assert_allclose(model.feature_importances_, theirs / theirs.sum(), 1e-4)


def test_shap_values_of_categories_add_up_to_the_margins(classifier, table):
    x, y = table
    model = classifier().fit(x, y)
    explainer = shap.TreeExplainer(model.get_booster())
    reordered = x.assign(colour=x["colour"].cat.reorder_categories(["amber", "blue", "green", "red"]))
    values = explainer.shap_values(xgboost.DMatrix(reordered, enable_categorical=True))
    assert_allclose(values.sum(1) + explainer.expected_value, -model.decision_function(x), atol=1e-4)


def test_xgboosts_plots_and_dumps_name_the_features(classifier, table):
    matplotlib.use("agg")
    booster = classifier().fit(*table).get_booster()
    assert {label.get_text() for label in xgboost.plot_importance(booster).get_yticklabels()} == set(table[0])
    assert "colour" in booster.get_dump(dump_format="dot")[0]


def test_a_model_from_the_command_line_loads_here(engine, table, tmp_path):
    x, y = table
    file, saved = tmp_path / "rows.csv", tmp_path / "m.json"
    x.assign(label=y).to_csv(file, index=False)
    command("train", file, "--model", saved, "--engine", engine, "--n-estimators", 9, "--threshold", 0.2, "--n-jobs", 1)
    model, expected = load(saved), pd.read_csv(io.StringIO(command("predict", saved, file)))
    assert (model.classes_.tolist(), model.threshold) == (["fraud", "honest"], 0.2)
    assert_allclose(model.predict_proba(pd.read_csv(file))[:, 0], expected["probability"], 1e-6)
    assert_array_equal(model.predict(x), expected["label"])
    model.save_model(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_bytes() == saved.read_bytes()


def test_a_model_from_here_loads_at_the_command_line(table, tmp_path):
    x, y = table
    model = fb.FocalBoostClassifier(n_estimators=9, threshold=0.8).fit(x, y)
    model.save_model(tmp_path / "m.json")
    x.iloc[:, ::-1].to_csv(tmp_path / "rows.csv", index=False)
    found = pd.read_csv(io.StringIO(command("predict", tmp_path / "m.json", tmp_path / "rows.csv")))
    assert_allclose(found["probability"], model.predict_proba(x)[:, 0], 1e-6)
    assert_array_equal(found["label"], model.predict(x))


def test_a_damaged_or_foreign_file_is_refused(classifier, data, tmp_path):
    file = tmp_path / "m.json"
    classifier().fit(*data).save_model(file)
    whole = file.read_text()

    def with_child(child):
        document = json.loads(whole)
        document["learner"]["gradient_booster"]["model"]["trees"][0]["left_children"][0] = child
        return json.dumps(document)

    foreign = xgboost.train({"objective": "binary:logistic"}, xgboost.DMatrix(*data), 1).save_raw("json").decode()
    for text in (whole[:500], "", "{}", foreign, with_child(0), with_child(999)):
        file.write_text(text)
        with pytest.raises(ValueError, match="damaged"):
            load(file)
    with pytest.raises(FileNotFoundError, match="absent"):
        load(tmp_path / "absent.json")


def test_a_failure_while_saving_leaves_the_old_file(classifier, data, tmp_path):
    file, model, limits = tmp_path / "m.json", classifier().fit(*data), resource.getrlimit(resource.RLIMIT_FSIZE)
    file.write_text("old")
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            model.save_model(file)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [one.read_text() for one in tmp_path.iterdir()] == ["old"]


def test_nothing_works_before_a_fit(classifier, data):
    model = classifier()
    for call in (lambda: model.predict(data[0]), lambda: model.save_model("m"), model.get_booster, model.evals_result):
        with pytest.raises(NotFittedError):
            call()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"use_dictionary": False},
        {"dictionary_pagesize_limit": 200, "data_page_size": 100, "write_batch_size": 50},
        {"row_group_size": 333, "data_page_version": "2.0"},
        {"version": "1.0"},
    ],
)
def test_parquet_however_it_is_stored_gives_the_model_of_csv(options, tmp_path):
    x, y = generate(9000)
    kinds = pd.Series([f"kind {value:.1f}" for value in 3 * x[:, 0]]).mask(x[:, 3] > 1)
    label = pd.Categorical.from_codes(2 * y.astype(int), ["honest", "never seen", "fraud"])
    counts = pd.Series((9 * x[:, 2]).round()).mask(x[:, 4] > 0).astype("Int64")
    frame = pd.DataFrame({"kind": kinds, "size": x[:, 1].round(2), "count": counts, "none": np.nan, "label": label})
    frame.to_csv(tmp_path / "t.csv", index=False)
    frame.to_parquet(tmp_path / "t.parquet", **options)
    for kind in ("csv", "parquet"):
        command("train", tmp_path / f"t.{kind}", "--model", tmp_path / f"{kind}.json", "--n-estimators", 5)
    assert (tmp_path / "parquet.json").read_text() == (tmp_path / "csv.json").read_text()


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize(("dtype", "order"), [("<f4", "C"), (">f8", "F"), ("i1", "F"), (">u2", "C"), ("<i8", "C")])
def test_npz_however_it_is_stored_gives_the_model_of_its_arrays(save, dtype, order, tmp_path):
    x, y = generate(700)
    x = np.tile(np.abs(9 * x).round(), 7)[:, ::-1][:, :39]
    save(tmp_path / "t.npz", X=np.asarray(x, dtype, order), y=y.astype(bool))
    command("train", tmp_path / "t.npz", "--model", tmp_path / "m.json", "--n-estimators", 5)
    expected = fb.FocalBoostClassifier(n_estimators=5).fit(x, y).decision_function(x)
    assert_array_equal(load(tmp_path / "m.json").decision_function(x), expected)
