//! What the readers make of files as people save them.

use focalboost::table::{Decimal, Dialect, Examples, Roles, read_training};
use focalboost::{Features, Label, Matrix, Result, Threads};
use parquet::basic::Compression;

use crate::files::{self, CLEAN, Folder};

const NAN: f32 = f32::NAN;

pub fn read_as(contents: impl AsRef<[u8]>, roles: Roles, dialect: Dialect) -> Result<Examples> {
    read_training(&Folder::new().write("table", contents), &roles, &dialect, Threads::from_jobs(Some(3)))
}

pub fn read(contents: impl AsRef<[u8]>) -> Result<Examples> {
    read_as(contents, Roles::default(), Dialect::default())
}

#[track_caller]
pub fn assert_cells(examples: &Examples, expected: &[f32]) {
    let Features::Host(matrix) = examples.data.features() else { panic!("files are read into host memory") };
    let dense = matrix.select_rows(&(0..matrix.rows() as u32).collect::<Vec<_>>(), Threads::ONE).unwrap();
    let (found, expected) =
        (format!("{dense:?}"), format!("{:?}", Matrix::row_major(expected, matrix.columns()).unwrap()));
    assert!(found == expected, "{found:.400} is not {expected:.400} in {}", examples.summary);
}

#[track_caller]
pub fn assert_error(outcome: Result<Examples>, expected: &str) {
    let message = outcome.map(|examples| examples.summary).expect_err(expected).to_string();
    assert!(message.contains(expected), "{message:?} lacks {expected:?}");
}

pub fn texts<const N: usize>(words: [&str; N]) -> [Label; N] {
    words.map(|word| Label::Text(word.into()))
}

#[test]
fn every_spelling_and_format_gives_the_same_table() {
    let semicolons = CLEAN.replace(',', ";");
    let spellings = [
        CLEAN.into(),
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.trim_end().replace('\n', "\r"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', " | "),
        CLEAN.replace('\n', ",\n"),
        CLEAN.replace('\n', "\n,,,\n  \n\n"),
        CLEAN.replace("\n,", "\n?,").replace(",,", ",NA,").replace(',', "   "),
        CLEAN.replace("1234.5", "\"1,234.5\"").replace("Paris", " \"Paris\" ").replace("2,no", "2.0,NO"),
        CLEAN.replacen('ü', "u\u{308}", 1).replace("yes", "'yes'"),
        semicolons.replace('.', ",").replace("1234", "1.234"),
        format!("sep=;\n{semicolons}"),
        format!("Orders, May\n\n{CLEAN}"),
        format!("Orders,,,\nYear,2024,,\n,,,\n{CLEAN}"),
        CLEAN.lines().zip(["", "0", "1", "2", "3"]).map(|(line, index)| format!("{index},{line}\n")).collect(),
    ];
    let utf16 = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let codecs = [
        Compression::SNAPPY,
        Compression::LZ4_RAW,
        Compression::BROTLI(Default::default()),
        Compression::ZSTD(Default::default()),
    ];
    let binary = [utf16, files::gzip(CLEAN.as_bytes())].into_iter().chain(codecs.map(files::parquet));
    for contents in spellings.map(String::into_bytes).into_iter().chain(binary) {
        let examples = read(&contents).unwrap_or_else(|error| panic!("{error} in {}", contents.escape_ascii()));
        assert_cells(&examples, &[1234.5, 1.0, 1.0, 3.25, 0.0, 2.0, NAN, 1.0, 3.0, -0.5, NAN, 4.0]);
        let schema = examples.data.schema();
        assert_eq!(schema.feature_names.as_deref().unwrap(), ["amount", "city", "count"]);
        assert_eq!(
            (&schema.categories[&1][..], &schema.classes),
            (&texts(["Paris", "Zürich"])[..], &texts(["no", "yes"]).into())
        );
        assert_eq!(examples.data.labels(), [1.0, 0.0, 0.0, 0.0]);
    }
}

#[test]
fn files_without_names_keep_their_first_row() {
    for contents in [
        &b"1,4,'-1'\n2,5,'1'\n3,6,'-1'\n"[..],
        b"Title\n1 4 0\n2 5 1\n3 6 0",
        b"-1 0:1 1:4\n+1 1:5 0:2 # why\n-1 0:3 1:6",
        &files::npz(),
    ] {
        let examples = read(contents).unwrap();
        assert_cells(&examples, &[1.0, 4.0, 2.0, 5.0, 3.0, 6.0]);
        assert_eq!(
            (examples.data.labels(), &examples.data.schema().classes[1]),
            (&[0.0, 1.0, 0.0][..], &Label::Integer(1))
        );
    }
    assert_cells(&read("a,x,no\nb,x,yes\na,y,no\n").unwrap(), &[0.0, 0.0, 1.0, 0.0, 0.0, 1.0]);
    for header in ["0,1,2,3", "0,1,2,label", "2019,2020,2021,label"] {
        assert_cells(&read(format!("{header}\n5,6,7,0\n8,9,9,1\n")).unwrap(), &[5.0, 6.0, 7.0, 8.0, 9.0, 9.0]);
    }
}

#[test]
fn a_large_file_is_cut_between_records_whatever_the_quotes_hold() {
    let rows = 60_000;
    let note = |row: usize| {
        ["\"a \"\"long\"\"\n1,2,3,0\n1,2,3,1\n1,2,3,0\nnote\"", "5\" disk"][usize::from(row.is_multiple_of(9))]
    };
    let line =
        |row: usize| format!("{row},{},{},{}\r\n", note(row), if row < 50_000 { "" } else { "late" }, row % 5 / 4);
    let text: String = (0..rows).map(line).collect();
    let expected =
        (0..rows).flat_map(|row| [row as f32, f32::from(row % 9 != 0), if row < 50_000 { NAN } else { 0.0 }]);
    let read = |text: &str| read_as(text, Roles { numeric: vec!["0".into()], ..Roles::default() }, Dialect::default());
    assert_cells(&read(&text).unwrap(), &expected.collect::<Vec<_>>());
    let line_number = 1 + text[..text.find("\n59990,").unwrap() + 1].matches('\n').count();
    assert_error(
        read(&text.replace("\n59990,", "\noops,")),
        &format!("line {line_number}, column 0: \"oops\" is not a number"),
    );
}

#[test]
fn faults_are_named_with_their_place() {
    for (contents, expected) in [
        (CLEAN.replace("3.25", "about 3"), "line 3, column \"amount\": \"about 3\" is not a number"),
        (CLEAN.replace("2,no", "2,"), "line 3, column \"label\": the label is missing"),
        ("a,b,__index_level_0__\n1,,0\n2,1,1\n".into(), "column \"b\": the label is missing"),
        (
            CLEAN.replace("2,no", "2,1.5").replace("no", "0").replace("yes", "1"),
            "column \"label\": the label is a number",
        ),
        (CLEAN.replace("yes", "no"), "only one class"),
        (CLEAN.replace("Paris,", ""), "line 3: the table has 4 columns"),
        (CLEAN.replace("3,no", "3,no,7"), "line 4: the table has 4 columns"),
        (CLEAN.replace("Paris", "\"Paris"), "line 3: a quote is not closed"),
        (CLEAN.replace("count", "city"), "two columns are called \"city\""),
        (CLEAN.replace("Paris", &"x".repeat(1 << 21)), "longer than the limit"),
        ("oops,2,3,0\n1,2,3,1\n1,2,3,0\n".into(), "line 1, column 0"),
        ("oops,red,no\n1,blue,yes\n2,red,no\n3,red,no\n".into(), "line 1, column 0"),
        ("a,,\nb,2,yes\nc,3,no\nd,3,no\n".into(), "line 1, column 2: the label is missing"),
        ("a;label\n1,234;0\n2,345;1\n".into(), "--decimal"),
        ((0..30).map(|row| format!("{row} kg,{}\n", row % 2)).collect(), "\"0 kg\" is not a number"),
        ("a,b,label\n".into(), "no rows"),
        (String::new(), "the file is empty"),
        ("0,".repeat(1_000_001), "columns, which is the limit"),
        ("1 1:2\n0 99999999999:1\n".into(), "line 2: the index 99999999999 is past the limit"),
    ] {
        assert_error(read(contents), expected);
    }
    assert_error(read(b"a,label\nZ\xfcrich,0\n"), "line 2 is not UTF-8");
    assert_error(read(files::gzip(&vec![b'0'; 66 << 20])), "a line is longer than the limit");
}

#[test]
fn options_settle_what_the_file_leaves_open() {
    let dialect =
        Dialect { decimal: Some(Decimal::Comma), encoding: Some(encoding_rs::WINDOWS_1252), ..Dialect::default() };
    assert_cells(&read_as(b"gr\xfcn;label\n1,250;0\n2.500;1\n", Roles::default(), dialect).unwrap(), &[1.25, 2500.0]);

    let table = "grade,zip,w,id,x\n1,200,1,7,5\n2,100,0.5,8,6\n3,200,2,9,7\n";
    let roles = |positive: &[&str]| Roles {
        label: Some("GRADE".into()),
        positive: positive.iter().map(|&text| text.into()).collect(),
        weight: Some("-3".into()),
        drop: vec!["id,4".into()],
        categorical: vec!["zip".into()],
        ..Roles::default()
    };
    for (positive, labels) in
        [(&["2.0"][..], [0.0, 1.0, 0.0]), (&["1", "3"], [1.0, 0.0, 1.0]), (&[">=2"], [0.0, 1.0, 1.0])]
    {
        let examples = read_as(table, roles(positive), Dialect::default()).unwrap();
        assert_cells(&examples, &[1.0, 0.0, 1.0]);
        assert_eq!((examples.data.labels(), examples.data.weights().unwrap()), (&labels[..], &[1.0, 0.5, 2.0][..]));
    }
    assert_error(read_as(table, roles(&["4"]), Dialect::default()), "no row has the label \"4\"");
    assert_error(
        read_as(table.replace("0.5", "-1"), roles(&["1"]), Dialect::default()),
        "line 3, column \"w\": the weight is -1",
    );
}
