//! Later files are read as the training file was, with one row for each of theirs.

use focalboost::table::{Decimal, Dialect, Roles, Rows, read_features};
use focalboost::{Matrix, Model, Params, Result, Threads};

use crate::files::Folder;
use crate::tables::read_as;

const NAN: f32 = f32::NAN;

fn model_as(contents: &str, dialect: Dialect) -> Model {
    let examples = read_as(contents, Roles::default(), dialect).unwrap();
    let mut model = focalboost::train(&Params { n_estimators: 1, ..Params::default() }, &examples.data).unwrap();
    model.set_file_layout(examples.layout);
    Model::from_json(&model.to_json()).unwrap()
}

fn model(contents: &str) -> Model {
    model_as(contents, Dialect::default())
}

fn rows_as(model: &Model, contents: &str, dialect: Dialect) -> Result<Rows> {
    read_features(&Folder::new().write("new", contents), model, &[], &dialect, Threads::ONE)
}

#[track_caller]
fn assert_read_as(model: &Model, contents: &str, dialect: Dialect, expected: &[f32]) {
    let found = rows_as(model, contents, dialect).unwrap_or_else(|error| panic!("{error} in {contents:?}")).features;
    let dense = found.select_rows(&(0..found.rows() as u32).collect::<Vec<_>>(), Threads::ONE).unwrap();
    assert_eq!(
        format!("{dense:?}"),
        format!("{:?}", Matrix::row_major(expected, model.features()).unwrap()),
        "{contents:?}"
    );
}

#[track_caller]
fn assert_read(model: &Model, contents: &str, expected: &[f32]) {
    assert_read_as(model, contents, Dialect::default(), expected);
}

#[track_caller]
fn assert_refused(model: &Model, contents: &str, expected: &str) {
    let message =
        rows_as(model, contents, Dialect::default()).map(|rows| rows.summary).expect_err(contents).to_string();
    assert!(message.contains(expected), "{message:?} lacks {expected:?}");
}

#[test]
fn the_stored_decimal_mark_and_unit_apply() {
    let commas = model("x;n;y\n1,5;1;0\n2,25;2;1\n");
    assert_read(&commas, "x;n\n1,250;3\n", &[1.25, 3.0]);
    assert_read(&commas, "1,250;1.000\n", &[1.25, 1000.0]);
    assert_read(&commas, "x,n\n1.5,3\n", &[1.5, 3.0]);
    assert_refused(&commas, "x,n\n1.5,3\n1.250,3\n", "line 3, column \"x\": \"1.250\" can be read in two ways");
    let points = Dialect { decimal: Some(Decimal::Point), ..Dialect::default() };
    assert_read_as(&commas, "x,n\n1.250,3\n", points, &[1.25, 3.0]);
    assert_read(&model("x;n;y\n1.5;1;0\n2.25;2;1\n"), "x;n\n1.250;1,250\n", &[1.25, 1250.0]);
    assert_refused(&model("x;n;y\n1;1;0\n2;2;1\n"), "x;n\n1,250;3\n", "--decimal");

    let alone = model("x;y\n1,5;0\n2,25;1\n");
    assert_read(&alone, "x\n1,250\n", &[1.25]);
    assert_read(&alone, "1,250\n3\n", &[1.25, 3.0]);

    let units = model("price,rate,n,y\n$5,1%,0.1,0\n$6,2%,0.2,1\n");
    assert_read(&units, "price,rate,n\n\"$1,200\",2.5%,1\n", &[1200.0, 2.5, 1.0]);
    assert_refused(&units, "price,rate,n\n€5,1%,1\n", "is not in the column's unit");
    assert_refused(&units, "price,rate,n\n5,1%,10%\n", "is a percentage");
}

#[test]
fn codes_stay_codes_and_spaces_do_not_count() {
    let model = model("code,work,y\n038, Private,0\n38,State,1\n0389,State,0\nV45,State,0\n");
    assert_read(&model, "code,work\n38,Private\n038,\" Private \"\n389,State\n", &[2.0, 0.0, 0.0, 0.0, NAN, 1.0]);
}

#[test]
fn every_row_gives_a_row_or_an_error_with_its_line() {
    let named = model("city,a,b,y\nRome,1,2,0\nOslo,3,4,1\n");
    let (gap, row) = ([NAN; 3], [1.0, 5.0, 6.0]);
    assert_read(&named, "id,city,a,b,y\n,,,,\n7,Rome,5,6,0\n,,,,\n", &[gap, row, gap].concat());
    assert_read(&named, "Report\n\ncity,a,b\nTotal,,\nRome,5,6\n", &[gap, row].concat());
    assert_read(&named, "city,a,b\n,,\n", &gap);
    for model in [named, model("Rome,1,2,0\nOslo,3,4,1\n")] {
        for first in ["Sales report,,", "NA,NA,NA", ",,"] {
            assert_read(&model, &format!("{first}\nRome,5,6\nRome,5,6\n"), &[gap, row, row].concat());
        }
        assert_refused(&model, "Sales report\nRome,5,6\nRome,5,6\n", "line 1: the table has 3 columns");
        assert_refused(&model, "Oslo,five,six\nRome,5,6\nRome,5,6\n", "line 1, column 1");
        assert_read(&model, "city,a,b\nRome,5,6\n", &row);
    }
    assert_read(&model("a,x,no\nb,x,yes\na,y,no\n"), "b,y\na,x\n", &[1.0, 1.0, 0.0, 0.0]);
    assert_read(&model("5,6,7,8,0\n1,1,1,1,1\n"), "0,1,2,3\n4,4,4,4\n", &[0.0, 1.0, 2.0, 3.0, 4.0, 4.0, 4.0, 4.0]);

    let alone = model("x,y\n1,0\n2,1\n");
    assert_read(&alone, "x\r\n\r\n1\r\n\r\n\"\"\r\n2\r\n", &[NAN, 1.0, NAN, NAN, 2.0]);
    assert_refused(&alone, "x\n\n1\noops\n", "line 4");
    assert_read(&model("city,y\nNew York,0\nSan Jose,1\n"), "city\nSan Jose\nNew York\n", &[1.0, 0.0]);
}

#[test]
fn a_column_that_has_gone_missing_is_reported() {
    let model = model(&format!("city,a,gaps,y\n{}Oslo,2,1,1\n", "Rome,1,,0\n".repeat(9)));
    let told =
        |row: &str| rows_as(&model, &format!("city,a,gaps\n{}", row.repeat(8)), Dialect::default()).unwrap().summary;
    assert!(told("ROME,1,\n").contains("warning: column \"city\": 8 of 8 values are missing or were not seen"));
    assert!(told("Rome,,\n").contains("warning: column \"a\": 8 of 8"));
    assert!(!told("Rome,1,\n").contains("warning"));
}

#[test]
fn libsvm_indices_are_the_same_features_or_name_the_flag() {
    let from = |first| Dialect { first_index: Some(first), ..Dialect::default() };
    let (from_0, from_1) = ("0 0:1 1:2 2:3\n1 0:2 1:2 2:3\n", "0 1:1 2:2 3:3\n1 1:2 2:2 3:3\n");
    let cells = [1.0, 2.0, 3.0, 2.0, 2.0, 3.0];

    let of_matrix = model("1,2,3,0\n2,2,3,1\n");
    assert_read(&of_matrix, from_0, &cells);
    assert_read(&of_matrix, from_1, &cells);
    assert_refused(&of_matrix, "0 1:1 2:2\n", "--first-index");
    assert_read_as(&of_matrix, "0 1:1 2:2\n", from(1), &[1.0, 2.0, 0.0]);

    assert_refused(&model(from_0), from_1, "--first-index");
    assert_read_as(&model(from_0), from_1, from(1), &cells);

    let padded = [0.0, 1.0, 2.0, 3.0, 0.0, 2.0, 2.0, 3.0];
    assert_read(&model(from_1), from_1, &padded);
    assert_refused(&model(from_1), from_0, "--first-index");
    assert_read_as(&model(from_1), from_0, from(0), &padded);
    assert_refused(&model(from_1), "1,2,3,0\n", "--first-index 1");
    for file in [from_1, "1,2,3\n2,2,3\n"] {
        assert_read(&model_as(from_1, from(1)), file, &cells);
    }
}
