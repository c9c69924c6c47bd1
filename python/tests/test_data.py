"""Labels, weights and features in every form, on both engines."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from conftest import generate
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import focalboost as fb

NAMES = list("abcdef")


@pytest.mark.parametrize("classes", [(-1, 1), (1, 2), (False, True), ("no", "yes"), (0.0, 1.0), (2**60, 2**60 + 1)])
@pytest.mark.parametrize("form", [np.array, list, pd.Series, pd.Categorical, pl.Series])
def test_any_two_labels_come_back(classifier, data, classes, form):
    x, y = data
    model = classifier().fit(x, form([classes[label] for label in y]))
    assert model.classes_.tolist() == list(classes)
    assert model.predict(x).tolist() == [classes[label] for label in classifier().fit(x, y).predict(x)]


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([1, 1, 1, 1], "only one class"),
        ([0, 1, np.nan, 1], "row 2 is missing"),
        ([np.nan, 1, 1, 1], "row 0 is missing"),
        (["a", "a", np.nan, "a"], "row 2 is missing"),
        (["a", "b", None, "a"], "row 2 is missing"),
        (pd.array([True, False, None, True]), "row 2 is missing"),
        (pl.Series([0, 1, None, 1]), "row 2 is missing"),
        (np.ma.array([0, 1, 0, 1], mask=[0, 0, 1, 0]), "row 2 is missing"),
        ([0.2, 0.8, 0.2, 0.8], "continuous"),
        ([0, "a", 0, "a"], "all numbers or all strings"),
        ([0, 1, 0], "lengths differ"),
        (np.eye(4), "1d array"),
    ],
)
def test_bad_labels_are_named(classifier, y, message):
    with pytest.raises(ValueError, match=message):
        classifier().fit(np.eye(4), y)


@pytest.mark.parametrize("x", [np.empty((0, 2)), pd.DataFrame({"a": []}), pl.DataFrame({"a": []})])
def test_no_rows(classifier, x):
    with pytest.raises(ValueError, match=r"no rows|0 sample"):
        classifier().fit(x, [])


def test_a_single_positive_row_is_trained_on(classifier, data):
    x, _ = data
    y = x[:, 0] == x[:, 0].max()
    assert classifier(min_child_weight=0, max_bin=1024).fit(x, y).decision_function(x).argmax() == y.argmax()


def test_a_row_of_weight_0_has_no_influence(classifier, data):
    x, y = data
    weight = np.arange(len(y)) % 3
    spoilt = classifier().fit(np.where(weight[:, None] > 0, x, 9 * x), np.where(weight > 0, y, 1 - y), weight)
    without = classifier().fit(x[weight > 0], y[weight > 0], weight[weight > 0])
    assert_array_equal(spoilt.decision_function(x), without.decision_function(x))


def test_weights_on_a_class_are_its_alpha(classifier):
    x, y = generate(200)
    weighted = classifier(calibration="none").fit(x, y, np.where(y, 4, 1)).decision_function(x)
    assert_allclose(
        weighted, classifier(calibration="none", imbalance_alpha=4).fit(x, y).decision_function(x), atol=1e-4
    )


@pytest.mark.parametrize("weight", [[1, -1], [1, np.nan], [0, 0], [1, np.inf], [1], [[1, 1], [1, 1]]])
def test_bad_weights(classifier, weight):
    with pytest.raises(ValueError, match="weight"):
        classifier().fit(np.eye(2), [0, 1], weight)


def test_missing_values_are_learnt_from_and_dead_columns_ignored(classifier, data):
    x, y = data
    x = np.column_stack([np.where(y, np.nan, x[:, 5]), np.ones(len(y)), np.full(len(y), np.nan)])
    model = classifier().fit(x, y)
    assert_array_equal(model.predict(x), y)
    assert model.feature_importances_.tolist() == [1, 0, 0]


def test_infinity_is_beyond_every_value_or_refused_by_name(classifier, engine, data):
    x, y = data
    frame = pd.DataFrame({"amount": np.where(y, np.inf, x[:, 5])})
    if engine == "native":
        assert_array_equal(classifier().fit(frame, y).predict(frame), y)
    else:
        with pytest.raises(ValueError, match="amount is infinite"):
            classifier().fit(frame, y)


def unaligned(x):
    return np.frombuffer(b"." + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


def with_duplicates(x):
    whole = sparse.csr_array(np.nan_to_num(x, nan=np.nan))
    return sparse.csr_array((np.repeat(whole.data / 2, 2), np.repeat(whole.indices, 2), 2 * whole.indptr), x.shape)


FORMS = {
    "f64": np.float64,
    "f16": np.float16,
    "big-endian": lambda x: x.astype(">f4"),
    "object": lambda x: x.astype(object),
    "fortran": np.asfortranarray,
    "strided": lambda x: np.repeat(np.repeat(x, 2, 0), 3, 1)[::2, ::3],
    "reversed": lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
    "unaligned": unaligned,
    "masked": lambda x: np.ma.array(np.nan_to_num(x, nan=5), mask=np.isnan(x)),
    "lists": np.ndarray.tolist,
    "csr": sparse.csr_matrix,
    "csc": sparse.csc_array,
    "coo": sparse.coo_array,
    "csr with duplicates": with_duplicates,
    "pandas": lambda x: pd.DataFrame(x, columns=NAMES),
    "pandas without names": pd.DataFrame,
    "pandas nullable": lambda x: pd.DataFrame(x).astype({0: "Int64", 1: "Float32", 2: "float64[pyarrow]", 3: object}),
    "polars": lambda x: pl.DataFrame(x, NAMES, nan_to_null=True).cast({"a": pl.Int16, "b": pl.Float64}),
    "arrow": lambda x: pa.table(dict(zip(NAMES, x.T, strict=True))),
}


@pytest.mark.filterwarnings("ignore:X .* feature names")
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_of_features_gives_the_same_model_and_margins(classifier, data, form):
    x, y = (2 * data[0]).round(), data[1]
    x[::7, :4] = np.nan
    x[np.abs(x) < 2] = 0
    plain, model = classifier().fit(x, y), classifier().fit(form(x), y)
    expected = plain.decision_function(x)
    for found in (model.decision_function(form(x)), model.decision_function(x), plain.decision_function(form(x))):
        assert_array_equal(found, expected)
    assert_array_equal(plain.decision_function(form(x[:1])), expected[:1])


def mixed_frame(x):
    return pd.DataFrame({name: one.astype(["f4", "f8"][name > "c"]) for name, one in zip(NAMES, x.T, strict=True)})


@pytest.mark.parametrize("form", [*map(FORMS.get, ["f64", "fortran", "strided", "pandas"]), mixed_frame])
def test_floats_are_not_copied(form):
    x, y = generate(50_000)
    table, y, model = form(x), y.astype(np.float32), fb.FocalBoostClassifier(n_estimators=1)
    tracemalloc.start()
    model.fit(table, y).decision_function(table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert y.nbytes <= peak < x.nbytes / 3


def declared(words):
    return ["unused", *sorted(set(words) - {None}, reverse=True)]


CATEGORICAL = {
    "pandas strings": lambda words: pd.DataFrame({"c": words}),
    "pandas objects": lambda words: pd.DataFrame({"c": pd.Series(words, dtype=object)}),
    "pandas categories": lambda words: pd.DataFrame({"c": pd.Categorical(words, declared(words))}),
    "polars strings": lambda words: pl.DataFrame({"c": words}),
    "polars categories": lambda words: pl.DataFrame({"c": words}, {"c": pl.Categorical}),
    "polars enum": lambda words: pl.DataFrame({"c": words}, {"c": pl.Enum(declared(words))}),
}


@pytest.mark.parametrize("form", CATEGORICAL.values(), ids=CATEGORICAL)
def test_categories_match_by_name_and_an_unseen_one_is_missing(classifier, form):
    words = ["a", "b", "c", "d", None] * 40
    model = classifier().fit(form(words), [word in ("b", None) for word in words])
    for other in CATEGORICAL.values():
        assert model.predict(other(["d", "b", "a", None])).tolist() == [False, True, False, True]
        unseen, missing = model.decision_function(other(["z", None]))
        assert unseen == missing == model.decision_function(other([None]))[0]


def test_numbers_and_intervals_as_categories(classifier):
    codes = np.arange(200) % 4 + 2**30
    model = classifier().fit(pd.DataFrame({"c": pd.Categorical(codes)}), codes == codes[1])
    for column in (codes[:3], codes[:3].astype(float), codes[:3].astype(str)):
        for library in (pd, pl):
            assert model.predict(library.DataFrame({"c": column})).tolist() == [False, True, False]
    bands = pd.DataFrame({"c": pd.cut(codes % 4, [-1, 0, 1, 2, np.inf])})
    assert classifier().fit(bands, codes == codes[1]).predict(bands[:3]).tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (pd.DataFrame({"n": ["one"], "c": ["a"]}), 'row 0, column "n": "one" is not a number'),
        (pd.DataFrame({"n": [1], "c": [0]}), '"c": it holds numbers'),
        (pd.DataFrame({"n": pd.to_datetime(["2020-01-01"]), "c": ["a"]}), '"n": it holds dates'),
        (pd.DataFrame({"n": [1, "x"], "c": ["a", "a"]}), 'row 1, column "n": "x" is not a number'),
        (pl.DataFrame({"n": [[1]], "c": ["a"]}), '"n": it holds lists'),
        (pd.DataFrame({"n": [[1]], "c": ["a"]}), "'n': it holds a list"),
        (pd.DataFrame({"n": [1]}), r"lacks .*\['c'\]"),
        (pd.DataFrame([[1, "a", 2]], columns=["n", "c", "n"]), "names repeat"),
        (np.zeros((1, 2)), "must be a data frame"),
    ],
)
def test_a_column_that_would_be_misread_is_refused(classifier, x, message):
    model = classifier().fit(pd.DataFrame({"n": [1, 2] * 50, "c": ["a", "b"] * 50}), [0, 1] * 50)
    with pytest.raises(ValueError, match=message):
        model.predict(x)


@pytest.mark.parametrize("names", [NAMES, range(6)])
def test_columns_are_matched_by_name(classifier, data, names):
    frame = pd.DataFrame(data[0], columns=names)
    model = classifier().fit(frame, data[1])
    assert_array_equal(model.predict_proba(frame.iloc[:, ::-1].assign(more="text")), model.predict_proba(frame))


def test_columns_without_names_are_counted_and_warned_of(classifier, data):
    x, y = data
    named = classifier().fit(pd.DataFrame(x, columns=NAMES), y)
    assert named.feature_names_in_.tolist() == NAMES
    with pytest.warns(UserWarning, match="by position"):
        named.predict(x[:1])
    unnamed = named.fit(x, y)
    assert not hasattr(unnamed, "feature_names_in_")
    with pytest.warns(UserWarning, match="by position"):
        unnamed.predict(pd.DataFrame(x, columns=NAMES))
    for wrong in (x[:1, :5].copy(), np.hstack([x, x]), pd.DataFrame(x[:, :5]), sparse.csr_array(x[:, :5])):
        with pytest.raises(ValueError, match="expecting 6 features"):
            unnamed.predict(wrong)
