//! What each column of a training file is taken for.

use focalboost::data::ColumnKind;
use focalboost::table::{DateOrder, Decimal, Dialect, Examples, Roles};
use focalboost::{Label, Result};

use crate::tables::{assert_cells, assert_error, read, read_as, texts};

const NAN: f32 = f32::NAN;

/// A file with these cells in the column `x`, then a constant and a label.
fn table(cells: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    let rows = cells.into_iter().enumerate().map(|(row, cell)| format!("\"{cell}\",1,{}\n", row % 2));
    rows.fold("x,one,label\n".into(), |all, row| all + &row)
}

fn with(contents: &str, roles: Roles) -> Result<Examples> {
    read_as(contents, roles, Dialect::default())
}

#[track_caller]
fn assert_column(examples: &Examples, expected: impl IntoIterator<Item = f32>) {
    assert_cells(examples, &expected.into_iter().flat_map(|value| [value, 1.0]).collect::<Vec<_>>());
}

#[test]
fn amounts_are_numbers() {
    for (cells, values) in [
        (["$1,200.50", "($35.00)", "$ -"], [1200.5, -35.0, 0.0]),
        (["1 200,50 €", "-3,5 €", "n/a"], [1200.5, -3.5, NAN]),
        (["(35.00)", "1,200", "4.50-"], [-35.0, 1200.0, -4.5]),
        (["13.5%", "0", "100 %"], [13.5, 0.0, 100.0]),
        (["$1,200", "$5", "$17,000"], [1200.0, 5.0, 17_000.0]),
        (["007.50", "012.25", "100.00"], [7.5, 12.25, 100.0]),
    ] {
        assert_column(&read(table(cells)).unwrap(), values);
        // So they are beyond the lines that show how the file is written.
        let late = read(table(std::iter::repeat_n("", 500).chain(cells))).unwrap();
        assert_column(&late, std::iter::repeat_n(NAN, 500).chain(values));
    }
    assert_error(read(table(["1,200", "950"])), "line 2, column \"x\": \"1,200\" can be read in two ways");
    assert_error(read(table(["€1.200", "€950"])), "--decimal comma");
    assert_error(
        read(table(["1.5", "2.5", "3,5"])),
        "line 4, column \"x\": \"3,5\" is not a number with a decimal point",
    );
    assert_error(read(table(["$5", "€5"])), "\"€5\" is not in the column's unit");
    assert_error(read(table(["13.5%", "0.2"])), "\"0.2\" has no percent sign");
    let comma = Dialect { decimal: Some(Decimal::Comma), ..Dialect::default() };
    assert_column(&read_as(table(["1,200", "950"]), Roles::default(), comma).unwrap(), [1.2, 950.0]);
}

#[test]
fn codes_are_distinct_categories() {
    let categories = |cells: Vec<&str>| read(table(cells)).unwrap().data.schema().categories[&0].clone();
    assert_eq!(categories(vec!["038", "38", "0389"]), texts(["038", "0389", "38"]));
    assert_eq!(categories([vec!["38"; 900], vec!["038"]].concat()), texts(["038", "38"]));
    let mixed = vec!["038", "38", "0389", "V45", "250.10", "250.1"];
    assert_eq!(categories(mixed), texts(["038", "0389", "250.1", "250.10", "38", "V45"]));
    let unpadded = [["38", "250.10", "250.1"].repeat(300), vec!["V45", "E878"]].concat();
    assert_eq!(categories(unpadded), texts(["250.1", "250.10", "38", "E878", "V45"]));
    assert_eq!(categories(["0", "1", "2", "3+"].repeat(5)), texts(["0", "1", "2", "3+"]));

    let asked = Roles { numeric: vec!["x".into()], ..Roles::default() };
    assert_column(&with(&table(["038", "07"]), asked).unwrap(), [38.0, 7.0]);
    let asked = Roles { categorical: vec!["x".into()], ..Roles::default() };
    let large = with(&table(["9007199254740993", "9007199254740992"]), asked).unwrap();
    assert_eq!(large.data.schema().categories[&0], [1 << 53, (1 << 53) + 1].map(Label::Integer));
}

#[test]
fn a_stray_word_among_measurements_is_an_error_with_its_line() {
    for (word, at) in [("oops", 3), ("V45", 700), ("12 kg", 999), ("1.2.3", 0)] {
        for step in [0.37, 1.0] {
            let cell = |row: usize| if row == at { word.into() } else { ((row % 90) as f64 * step).to_string() };
            assert_error(read(table((0..1000).map(cell))), &format!("line {}, column \"x\": {word:?} is not", at + 2));
        }
    }
}

#[test]
fn every_problem_is_told_at_once_with_its_flag() {
    let text = "a,b,c,t,y\n1,\"1,200\",1700000001,2024-01-31,0\n2,3\noops,5,1700000002,2024-02-31,1\n4,6,1700000003,2024-03-01,\n";
    let error = with(text, Roles { time: Some("t".into()), ..Roles::default() }).err().unwrap().to_string();
    let expected = [
        ["there are 6 problems", ""],
        ["line 3: the table has 5 columns", ""],
        ["line 5, column \"y\": the label is missing", ""],
        ["line 4, column \"t\": \"2024-02-31\" is not a date", ""],
        ["line 4, column \"a\": \"oops\"", "--categorical"],
        ["line 2, column \"b\": \"1,200\"", "--decimal"],
        ["column \"c\": 3 rows have numbers", "Subtract a constant"],
    ];
    assert_eq!(error.lines().count(), expected.len(), "{error}");
    error
        .lines()
        .zip(expected)
        .for_each(|(line, parts)| assert!(parts.iter().all(|part| line.contains(part)), "{line}"));
}

#[test]
fn numbers_that_f32_would_merge_are_refused() {
    for first in [1_700_000_000_u64, 1 << 60] {
        assert_error(read(table((0..600).map(|row| first + row % 61))), "column \"x\": 600 rows have numbers");
    }
    assert_error(read(table((0..600).map(|row| format!("40.71277{:02}", row % 61)))), "cannot tell apart");
    assert_error(read(table((0..2000).map(|row| if row < 500 { 0 } else { 1_700_000_000 + row % 61 }))), "1500 rows");
    let spread = (0..600).map(|row| 1_700_000_000 + 50_001 * (row % 61));
    assert_column(&read(table(spread.clone())).unwrap(), spread.map(|value| value as f32));
}

#[test]
fn dates_and_identifiers_are_left_out_unless_asked_for() {
    type Cell = fn(usize) -> String;
    let cases: [(&str, Cell); 8] = [
        ("dates", |row| format!("2024-03-{:02}T10:00:00+01:00", 1 + row % 3)),
        ("dates", |row| format!("{}/1/2024 9:05 PM", 1 + row % 12)),
        ("dates", |row| format!("Dec-{}", 2001 + row % 9)),
        ("dates", |row| format!("202403{}", 10 + row % 20)),
        ("hardly ever repeat", |row| format!("user{}@example.org", row.max(2))),
        ("hardly ever repeat", |row| format!("{row} Street {}x", char::from(b'a' + (row % 26) as u8))),
        ("number the rows", |row| (row * 7 % 100 + 1).to_string()),
        ("number the rows", |row| (100_000_000 + row).to_string()),
    ];
    for (reason, cell) in cases {
        let text = table((0..100).map(cell));
        let examples = read(&text).unwrap();
        let (schema, told) = (examples.data.schema(), examples.summary.lines().last().unwrap());
        assert!(told.contains("not features: column \"x\"") && told.contains(reason), "{told}");
        assert!(schema.categories.is_empty() && schema.feature_names == Some(vec!["one".into()]));
        let kept = with(&text, Roles { categorical: vec!["x".into()], ..Roles::default() }).unwrap();
        assert_eq!(kept.data.schema().readings[0].kind, ColumnKind::Categories);
    }
    let sparse_ids = table((0..100).map(|row| row * row));
    assert!(read(sparse_ids.replacen('x', "OrderId", 1)).unwrap().data.schema().ignored.len() == 1);
    for kept in [sparse_ids.replacen('x', "paid", 1), table((0..100).map(|row| format!("1.{}.10", 1 + row % 9)))] {
        assert!(read(kept).unwrap().data.schema().ignored.is_empty());
    }
    let numeric = || Roles { numeric: vec!["x".into()], ..Roles::default() };
    assert_column(&with(&table(0..100), numeric()).unwrap(), (0..100).map(|row| row as f32));
    assert_column(&with(&table(["1970-01-02", "", "1970-01-01 00:01"]), numeric()).unwrap(), [86_400.0, NAN, 60.0]);
}

#[test]
fn times_are_ordered_by_instant() {
    let times = |cells: [&str; 2], date_order| {
        read_as(
            table(cells),
            Roles { time: Some("x".into()), ..Roles::default() },
            Dialect { date_order, ..Dialect::default() },
        )
    };
    for (cells, seconds) in [
        (["9", "10"], 1.0),
        (["2024-01-31 9:00", "2024-01-31T10:00"], 3600.0),
        (["13.1.2024", "2.2.2024"], 20.0 * 86_400.0),
        (["1/31/2024 12:05 AM", "1/31/2024 1:00 PM"], 46_500.0),
        (["2024-10-27T02:30:00+02:00", "2024-10-27T02:10:00+01:00"], 2400.0),
        (["2024-10-27 02:30:00.5+0200", "2024-10-27 00:30:01 UTC"], 0.5),
        (["2024-10-27 02:30+02[Europe/Paris]", "Sun, 27 Oct 2024 00:31:00 GMT"], 60.0),
        (["28 February 2024 10:00 CET", "Mar 1, 2024 10:00 CET"], 2.0 * 86_400.0),
        (["2024-02", "20240301"], 29.0 * 86_400.0),
    ] {
        let found = times(cells, None).unwrap_or_else(|error| panic!("{error}")).times.unwrap();
        assert_eq!(found[1] - found[0], seconds, "{cells:?}");
    }
    for (cells, expected) in [
        (["2024-01-31", "2024-02-31"], "line 3, column \"x\": \"2024-02-31\""),
        (["2023-02-28", "2023-02-29"], "line 3, column \"x\": \"2023-02-29\""),
        (["2024-01-31", "2024-01-31 25:00"], "line 3"),
        (["2024-01-31", ""], "line 3, column \"x\": the time is missing"),
        (["2024-10-27 02:30 CEST", "2024-10-27 02:10 CET"], "an offset"),
        (["2024-10-27 02:30Z", "2024-10-27 02:10"], "an offset"),
        (["1/2/2024", "2/1/2024"], "--date-order"),
    ] {
        assert_error(times(cells, None), expected);
    }
    for (order, is_earlier) in [(DateOrder::DayFirst, false), (DateOrder::MonthFirst, true)] {
        let found = times(["1/2/2024", "2/1/2024"], Some(order)).unwrap().times.unwrap();
        assert_eq!(found[0] < found[1], is_earlier);
    }
}
