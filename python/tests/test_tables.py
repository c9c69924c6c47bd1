"""One table gives one model, whether it is a file or a frame, and later tables are read as it was."""

import datetime
import decimal
import io
import json
import pickle
import subprocess
import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import dump_svmlight_file

import focalboost as fb

SETTINGS = {"n_estimators": 6, "learning_rate": 0.5, "max_depth": 4, "min_child_weight": 0.01, "n_jobs": 1}
FLAGS = [part for name, value in SETTINGS.items() for part in (f"--{name.replace('_', '-')}", value)]
LIBRARIES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "pyarrow": pa.table}
small = partial(fb.FocalBoostClassifier, **SETTINGS)
load = fb.FocalBoostClassifier.load_model
every_library = pytest.mark.parametrize("frame", LIBRARIES.values(), ids=LIBRARIES)
pytestmark = pytest.mark.filterwarnings("error")


def command(*arguments, status=0):
    """Its standard output and standard error."""
    run = subprocess.run([sys.executable, "-m", "focalboost", *map(str, arguments)], capture_output=True, text=True)
    assert run.returncode == status, run.stderr
    return run.stdout, run.stderr


def trained(path, *flags):
    command("train", path, "--model", saved := path.with_name(f"{path.name}.json"), *FLAGS, *flags)
    return load(saved)


def predicted(model, path):
    model.save_model(saved := path.with_name("saved.json"))
    return pd.read_csv(io.StringIO(command("predict", saved, path)[0]))["probability"].to_numpy(np.float32)


def schema(model):
    return json.loads(model._model.schema)


def trees(model):
    return model.get_booster().get_dump(with_stats=True)


def random_table(seed):
    """Columns of every kind, in a random order and with random gaps; and the names of those that are no features."""
    rng = np.random.default_rng(seed)
    rows = int(rng.integers(120, 400))

    def pick(values):
        return [values[at] for at in rng.integers(len(values), size=rows)]

    days = [datetime.datetime(2024, 1, 1) + datetime.timedelta(hours=int(at)) for at in rng.integers(9999, size=rows)]
    columns = {
        "float": rng.normal(0, 10 ** rng.uniform(-3, 5), rows).tolist(),
        "integer": rng.integers(-5, 40, rows).tolist(),
        "flag": pick([True, False]),
        "word": pick(["red", "green", "Zürich", "two words", 'a "quote", too']),
        "padded": pick([" Private", "Private", "Public "]),
        "code": pick(["038", "38", "0389", *pick(["V45", "250.10", "7"])[:2]]),
        "money": [f"${value:,.2f}" for value in rng.uniform(0, 5000, rows)],
        "comma": [f"{value:.2f} €".replace(".", ",") for value in rng.uniform(0, 900, rows)],
        "blanks": pick(["29.85", "7", " ", "1e3"]),
        "moment": days,
        "day": [f"{day:%d.%m.%Y}" for day in days],
        "mail": [f"user{at}@example.org" for at in rng.permutation(rows)],
    }
    for name in rng.choice(list(columns), 5, replace=False):
        columns[name] = [None if rng.random() < 0.15 else value for value in columns[name]]
    columns["row"] = list(range(1, rows + 1))
    columns = {name: columns[name] for name in rng.permutation(list(columns)).tolist()}
    label = [rng.random() < (0.6 if code == "038" else 0.1) for code in columns["code"]]
    return columns, np.array(label, int), [name for name in columns if name in ("moment", "day", "mail", "row")]


@pytest.mark.parametrize("seed", range(6))
def test_every_source_gives_the_same_model(seed, tmp_path):
    columns, y, ignored = random_table(seed)
    table = pa.table(columns)
    whole = table.append_column("label", pa.array(y))
    pyarrow.csv.write_csv(whole, tmp_path / "arrow.csv")
    whole.to_pandas().to_csv(tmp_path / "pandas.csv", sep=";\t|"[seed % 3])
    pq.write_table(whole, tmp_path / "arrow.parquet", row_group_size=50, use_dictionary=seed % 2 == 0)
    pl.from_arrow(whole).write_parquet(tmp_path / "polars.parquet")
    files = sorted(tmp_path.iterdir())
    frames = [
        table,
        pa.concat_tables([table[:7], table[7:]]),
        pd.DataFrame(columns),
        pd.DataFrame(columns, dtype=object),
        pd.DataFrame(columns).convert_dtypes().astype({"word": "category", "code": "category"}),
        table.to_pandas(types_mapper=pd.ArrowDtype),
        pl.DataFrame(columns),
        pl.DataFrame(columns).cast({"word": pl.Categorical}),
    ]
    with pytest.warns(UserWarning, match="not features"):
        first, *others = [*(small().fit(frame, y) for frame in frames), *map(trained, files)]
    expected = first.predict_proba(table)[:, 1]
    assert first.ignored_features_ == ignored
    assert len(set(expected)) > 10
    for model, frame in zip(others, 2 * frames, strict=False):
        assert (model.ignored_features_, trees(model)) == (ignored, trees(first))
        assert [one["kind"] for one in schema(model)["readings"]] == [one["kind"] for one in schema(first)["readings"]]
        assert_array_equal(model.predict_proba(frame)[:, 1], expected)
    for model, file in zip([first, *others[-3:]], files, strict=True):
        assert_array_equal(predicted(model, file), expected)


@every_library
@pytest.mark.parametrize(
    ("words", "numbers"),
    [
        (["$1,200.50", "($35.00)", "$7"], [1200.5, -35, 7]),
        (["1 200,50 €", "-3,5 €", "7 €"], [1200.5, -3.5, 7]),
        (["(35.00)", "12.00", "1,200"], [-35, 12, 1200]),
        (["13.5%", "2%", "0"], [13.5, 2, 0]),
        (["29.85", " ", "1889.5"], [29.85, np.nan, 1889.5]),
    ],
)
def test_text_that_spells_numbers_is_numbers(frame, words, numbers):
    y = [0, 1, 0] * 20
    model, plain = small().fit(frame({"x": words * 20}), y), small().fit(frame({"x": np.array(numbers * 20, "f4")}), y)
    assert trees(model) == trees(plain)
    assert model.predict(frame({"x": words})).tolist() == model.predict(frame({"x": numbers})).tolist() == [0, 1, 0]


def test_an_ambiguous_number_names_the_parameter_and_the_mark_is_stored():
    x, y = pd.DataFrame({"x": ["1,200", "5"] * 20}), [1, 0] * 20
    with pytest.raises(ValueError, match=r'row 0, column "x": "1,200" can be read in two ways.*decimal=","'):
        small().fit(x, y)
    for mark, expected in ((".", [0, 1]), (",", [1, 0])):
        model = pickle.loads(pickle.dumps(small(decimal=mark).fit(x, y)))
        assert model.predict(pd.DataFrame({"x": [1.2, 1200]})).tolist() == expected
        assert model.predict(x[:1]).tolist() == [1]
    with pytest.raises(ValueError, match="decimal must be"):
        small(decimal=";").fit(x, y)


@every_library
def test_codes_are_distinct(frame):
    model = small().fit(frame({"code": ["038", "38", "0389"] * 20}), [1, 0, 0] * 20)
    assert schema(model)["categories"] == {"0": ["038", "0389", "38"]}
    assert model.predict(frame({"code": ["38", "038"]})).tolist() == [0, 1]
    assert model.decision_function(frame({"code": [38]})) == model.decision_function(frame({"code": ["38"]}))


def test_all_the_problems_of_a_frame_are_told_at_once():
    x = pd.DataFrame({"a": ["1.5", "oops", *"2345"], "b": ["1,200"] * 6, "c": [1.7e9 + at for at in range(6)]})
    with pytest.raises(ValueError, match=r'(?s)3 problems.*row 1, column "a": "oops".*categorical_features.*"b".*"c"'):
        small().fit(x, [0, 1] * 3)


@every_library
def test_spaces_around_a_category_do_not_count(frame):
    for trained_on, later in ((" Private", "Private"), ("Private", " Private ")):
        model = small().fit(frame({"work": [trained_on, "State", None] * 20}), [1, 0, 0] * 20)
        assert model.predict(frame({"work": [later, "State", "Other"]})).tolist() == [1, 0, 0]


def test_na_is_a_category_where_there_are_real_nulls(tmp_path):
    columns, y = {"country": ["NA", None, "US"] * 20}, [1, 0, 0] * 20
    pq.write_table(pa.table(columns | {"y": y}), tmp_path / "t.parquet")
    for model in (trained(tmp_path / "t.parquet"), *(small().fit(frame(columns), y) for frame in LIBRARIES.values())):
        assert schema(model)["categories"] == {"0": ["NA", "US"]}
        assert model.predict(pd.DataFrame(columns)[:3]).tolist() == [1, 0, 0]


def test_objects_that_are_spelt_alike_are_one_category():
    x = pd.DataFrame({"c": pd.Series([1, "1", "a", "b", 1.0, pd.NA] * 10, dtype=object)})
    assert schema(small().fit(x, [1, 1, 0, 0, 1, 0] * 10))["categories"] == {"0": ["1", "a", "b"]}
    digits = pd.DataFrame({"c": [1, "1", 2] * 9})
    assert schema(small(categorical_features=[0]).fit(digits, [0, 0, 1] * 9))["categories"] == {"0": [1, 2]}


def test_an_order_of_categories_is_respected(engine, tmp_path):
    levels = ["none", "low", "mild", "high", "severe", "extreme"]
    x, y = pd.DataFrame({"level": pd.Categorical(levels[::-1] * 20, levels, ordered=True)}), [1, 1, 1, 0, 0, 0] * 20
    stump = partial(small, engine=engine, n_estimators=1, max_depth=1, learning_rate=1)
    x.assign(y=y).to_parquet(tmp_path / "t.parquet", row_group_size=2)
    in_polars = pl.DataFrame({"level": x["level"].tolist()}, {"level": pl.Enum(levels)})
    from_file = trained(tmp_path / "t.parquet", "--positive", 1)
    for model in (stump().fit(x, y), stump().fit(pa.table(x), y), stump().fit(in_polars, y), from_file):
        assert schema(model)["categories"] == {"0": levels}
        assert model.predict(pd.DataFrame({"level": levels})).tolist() == [0, 0, 0, 1, 1, 1]
        theirs = model.get_booster().predict(xgboost.DMatrix(x, enable_categorical=True), output_margin=True)
        assert_allclose(theirs, model.decision_function(x), atol=1e-5)


@pytest.mark.parametrize("first", [2**24, 2**53, 2**63])
def test_large_integer_categories_are_distinct(first, tmp_path):
    codes, y = np.array([first, first + 1, first + 2] * 20, np.uint64), [0, 1, 0] * 20
    pd.DataFrame({"c": codes, "y": y}).to_csv(tmp_path / "t.csv", index=False)
    pd.DataFrame({"c": codes, "y": y}).to_parquet(tmp_path / "t.parquet")
    models = [
        small().fit(pd.DataFrame({"c": pd.Categorical(codes)}), y),
        *(small(categorical_features=["c"]).fit(frame({"c": codes}), y) for frame in LIBRARIES.values()),
        *(trained(tmp_path / name, "--categorical", "c") for name in ("t.csv", "t.parquet")),
    ]
    for model in models:
        assert model.predict(pd.DataFrame({"c": codes[:3]})).tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    "form",
    [
        *(lambda values, frame=frame: frame({"t": values}) for frame in LIBRARIES.values()),
        lambda values: pd.DataFrame({"t": values.astype(float)}),
        lambda values: pd.DataFrame({"t": values.astype(str)}),
        lambda values: values[:, None],
        lambda values: values[:, None].astype(float),
        lambda values: values[:, None].tolist(),
    ],
)
def test_numbers_that_f32_would_merge_are_refused(form):
    seconds = np.arange(600) % 61
    with pytest.raises(ValueError, match=r'column ("t"|0): 600 rows .* cannot tell apart. Subtract a constant'):
        small().fit(form(1_700_000_000 + seconds), seconds > 30)
    # Over a year, 128 seconds are far less than a bin.
    small().fit(form(1_700_000_000 + 500_000 * seconds), seconds > 30)


def test_the_noise_of_arithmetic_is_no_difference_and_a_few_merged_rows_give_a_warning():
    small().fit(pd.DataFrame({"x": [0.3, 0.1 + 0.2] * 20, "n": [0, 1] * 20}), [0, 1] * 20)
    seconds = 1_700_000_000 + np.r_[0, 1, 1000 * np.arange(2, 100)]
    with pytest.warns(UserWarning, match='column "t": 2 rows'):
        small().fit(pd.DataFrame({"t": seconds}), np.arange(100) % 2)


DAYS = pd.date_range("2024-01-01", periods=100, freq="D")
NO_FEATURES = {
    "timestamps": DAYS,
    "zoned": DAYS.tz_localize("Europe/Paris"),
    "dates": DAYS.date,
    "periods": DAYS.to_period("M"),
    "few dates": DAYS[:4].repeat(25).strftime("%d %b %Y"),
    "american": DAYS.strftime("%m/%d/%Y %I:%M %p"),
    "compact": DAYS.strftime("%Y%m%d").astype(int),
    "mail": [f"secret{at % 98}@example.org" for at in range(100)],
    "declared mail": pd.Categorical([f"secret{at}@example.org" for at in range(100)]),
    "mail with a placeholder": [f"secret{at * (at % 3 > 0)}@example.org" for at in range(100)],
    "counter": np.arange(100),
    "shuffled counter": np.random.default_rng(0).permutation(100) + 1000,
}


@pytest.mark.parametrize("column", NO_FEATURES.values(), ids=NO_FEATURES)
def test_dates_and_identifiers_are_left_out_named_and_not_stored(column, tmp_path):
    x, y = pd.DataFrame({"extra": column, "size": np.arange(100) % 7}), np.arange(100) % 7 > 4
    with pytest.warns(UserWarning, match='not features: column "extra"'):
        model = small().fit(x, y)
    model.save_model(tmp_path / "m.json")
    assert b"secret" not in pickle.dumps(model) + (tmp_path / "m.json").read_bytes()
    for one in (model, load(tmp_path / "m.json")):
        assert (one.ignored_features_, one.feature_names_in_.tolist(), one.n_features_in_) == (["extra"], list(x), 2)
        assert (one.feature_importances_.tolist(), one.get_booster().feature_names) == ([0, 1], ["size"])
        assert one.predict(x).tolist() == one.predict(x[["size"]]).tolist() == y.tolist()
        with pytest.warns(UserWarning, match="by position"):
            assert_array_equal(one.predict(x.to_numpy(object)), y)
    x.assign(y=y).to_parquet(tmp_path / "t.parquet")
    assert trained(tmp_path / "t.parquet").ignored_features_ == ["extra"]


def test_they_stay_if_they_are_asked_for():
    x, y = pd.DataFrame({name: NO_FEATURES[name] for name in ("mail", "counter", "dates")}), np.arange(100) > 70
    model = small(categorical_features=["mail"], numeric_features=[1, -1]).fit(x, y)
    assert (model.ignored_features_, len(schema(model)["categories"]["0"])) == ([], 98)
    by_date = small(numeric_features=["d"]).fit(pd.DataFrame({"d": DAYS}), y)
    for later in (DAYS.as_unit("s"), DAYS.as_unit("ns"), DAYS.date, DAYS.strftime("%d.%m.%Y")):
        assert_array_equal(by_date.predict(pd.DataFrame({"d": later})), y)
    with pytest.raises(ValueError, match='"1" is not a date'):
        by_date.predict(pd.DataFrame({"d": [1.0]}))
    with pytest.raises(ValueError, match=r"no feature columns besides.*numeric_features"):
        small().fit(x, y)
    with pytest.raises(ValueError, match=r"categorical_features has \['male', 3\]"):
        small(categorical_features=["male", 3]).fit(x, y)


def test_a_loaded_model_has_the_parameters_that_chose_its_columns(tmp_path):
    x = pd.DataFrame({"c": np.arange(60) % 3, "n": np.arange(60)})
    small(categorical_features=x.columns[:1], numeric_features=[np.int64(1)], decimal=",").fit(
        x, x["c"] == 1
    ).save_model(tmp_path / "m.json")
    model = load(tmp_path / "m.json")
    assert (model.categorical_features, model.numeric_features, model.decimal) == (["c"], [1], ",")


def test_durations_are_seconds_and_decimals_are_numbers():
    counts, y = np.arange(60) % 6, np.arange(60) % 6 > 3
    spans, prices = pd.to_timedelta(counts, "h"), [decimal.Decimal(f"{count}.25") for count in counts]
    model = small().fit(pd.DataFrame({"x": spans.as_unit("ns")}), y)
    assert trees(model) == trees(small().fit(pd.DataFrame({"x": 3600.0 * counts}), y))
    assert_array_equal(model.predict(pl.DataFrame({"x": spans.as_unit("ms")})), y)
    for frame in LIBRARIES.values():
        assert trees(small().fit(frame({"x": prices}), y)) == trees(small().fit(frame({"x": counts + 0.25}), y))


def test_an_array_may_have_categories():
    x, y = np.column_stack([np.arange(90) % 3, np.ones(90)]), np.arange(90) % 3 == 1
    for rows in (x, x.astype(int), x.astype(str), x.tolist()):
        model = small(categorical_features=[True, False], max_depth=1).fit(rows, y)
        assert schema(model)["categories"] == {"0": [0, 1, 2]}
        assert_array_equal(model.predict(x), y)


def test_tune_reads_a_frame_as_the_classifier_does():
    x, y = pd.DataFrame({"n": np.arange(100)}), np.arange(100) > 70
    assert fb.tune(x, y, n_trials=1, cv=2, progress=False, numeric_features=["n"]).best_estimator_.predict(x[-1:])


def test_a_column_that_has_gone_missing_is_reported():
    x, y = pd.DataFrame({"c": ["a", "b"] * 50, "n": 1.5, "gaps": [np.nan, np.nan, np.nan, 1] * 25}), [0, 1] * 50
    model, floats = small().fit(x, y), small().fit(pd.DataFrame(np.eye(100, 2), columns=["p", "q"]), y)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert len(model.predict(x.assign(c="A", n=None, gaps=None))) == 100
        floats.predict(pd.DataFrame(np.full((9, 2), [1, np.nan]), columns=["p", "q"]))
        model.predict(x[:1].assign(c="A"))
    told = [str(warning.message).split(" values")[0] for warning in caught]
    assert told == ['column "c": 100 of 100', 'column "n": 100 of 100', 'column "q": 9 of 9']


def test_a_column_that_was_empty_in_training_may_hold_anything():
    model = small().fit(pd.DataFrame({"n": [0, 1] * 20, "note": None}), [0, 1] * 20)
    assert model.predict(pd.DataFrame({"n": [1], "note": ["late"]})).tolist() == [1]


def test_one_row_of_a_frame_with_many_categories():
    words = [f"k{at}" for at in range(300)]
    x, y = pd.DataFrame({"c": pd.Categorical([*words * 5, None])}), np.arange(1501) % 300 == 7
    model = small().fit(x, y)
    expected = model.decision_function(x)
    assert expected.argmax() == 7
    for frame in (x, pa.table(x), pl.from_pandas(x).cast(pl.Enum(words))):
        assert [model.decision_function(frame[row : row + 1])[0] for row in (6, 7, 1500)] == [*expected[[6, 7, 1500]]]


def test_pandas_needs_no_pyarrow():
    script = """import sys; sys.modules["pyarrow"] = None
import pandas as pd, focalboost as fb
x = pd.DataFrame({"c": ["a", "b", None] * 30, "n": pd.array([1, None, 3] * 30), "k": pd.Categorical(["u"] * 90)})
assert fb.FocalBoostClassifier().fit(x, [0, 1, 0] * 30).predict(x[:3]).tolist() == [0, 1, 0]"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.fixture
def sales():
    rng = np.random.default_rng(0)
    columns = {"size": rng.random(300), "shop": rng.choice(["north", "south", "a/b c"], 300)}
    return pd.DataFrame(columns).assign(y=lambda x: (x["size"] > 0.7) ^ (x["shop"] == "a/b c") & (x["size"] > 0.6))


def test_a_spark_folder_is_one_table(sales, tmp_path):
    sales = sales.assign(year=np.repeat([2023, 2024], 150)).sort_values(["year", "shop"])
    pq.write_to_dataset(pa.table(sales.reset_index(drop=True)), folder := tmp_path / "out", ["year", "shop"])
    (folder / "_SUCCESS").touch()
    (folder / "year=2024" / ".part-0.parquet.crc").write_bytes(b"crc")
    x = sales[["size", "year", "shop"]]
    model, plain = trained(folder), small().fit(x, sales["y"])
    assert (trees(model), schema(model)["categories"]) == (trees(plain), {"2": ["a/b c", "north", "south"]})
    assert_array_equal(predicted(model, folder), plain.predict_proba(x)[:, 1])


@pytest.mark.parametrize("compression", ["none", "snappy", "gzip", "brotli", "lz4", "zstd"])
def test_parquet_compressions_and_dictionaries(sales, compression, tmp_path):
    coded = sales.astype({"shop": pd.ArrowDtype(pa.dictionary(pa.int8(), pa.string()))})
    coded.to_parquet(tmp_path / "t.parquet", compression=compression)
    expected = trees(small().fit(sales[["size", "shop"]], sales["y"]))
    assert trees(trained(tmp_path / "t.parquet")) == trees(small().fit(coded[["size", "shop"]], sales["y"])) == expected


def test_a_flipped_byte_under_a_page_checksum_is_an_error(sales, tmp_path):
    pq.write_table(pa.table(sales), file := tmp_path / "t.parquet", compression="none", write_page_checksum=True)
    trained(file)
    contents = bytearray(file.read_bytes())
    contents[contents.index(sales["size"].to_numpy()[100].tobytes())] ^= 1
    file.write_bytes(contents)
    assert "CRC" in command("train", file, "--model", tmp_path / "m.json", status=1)[1]


def test_libsvm_and_a_matrix_give_the_same_features_or_name_the_flag(tmp_path):
    x = np.random.default_rng(0).integers(0, 4, (200, 3)).astype(np.float32)
    y = x[:, 0] > 2
    for first in (0, 1):
        dump_svmlight_file(x, y, str(tmp_path / f"from{first}"), zero_based=first == 0)
    model = small().fit(x, y)
    for first in (0, 1):
        assert_array_equal(predicted(model, tmp_path / f"from{first}"), model.predict_proba(x)[:, 1])
    assert_array_equal(trained(tmp_path / "from1", "--first-index", 1).predict_proba(x), model.predict_proba(x))
    with pytest.raises(ValueError, match="--first-index 1"):
        trained(tmp_path / "from1").predict(x)
