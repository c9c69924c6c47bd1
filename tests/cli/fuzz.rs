//! Damaged files must give a result or an error, never a panic. `FOCALBOOST_FUZZ_CASES` makes the run longer.

use focalboost::model::Importance;
use focalboost::random::hash;
use focalboost::table::{Dialect, Roles, read_evaluation, read_features, read_training};
use focalboost::{Matrix, Model, Params, Threads};
use parquet::basic::Compression;

use crate::files::{self, CLEAN, Folder};

const PIECES: [&str; 24] = [
    ",",
    ";",
    "\t",
    " ",
    "\"",
    "'",
    "\n",
    "\r",
    ":",
    "#",
    ".",
    "-",
    "0",
    "1",
    "-1",
    "é",
    "nan",
    "1e39",
    "2147483647",
    "4294967296",
    "18446744073709551615",
    "[]",
    "null",
    "\0",
];

fn mutate(original: &[u8], case: u32) -> Vec<u8> {
    let (mut bytes, mut draws) = (original.to_vec(), 0..);
    let mut below = |limit: usize| hash(hash(7, case), draws.next().unwrap()) as usize % limit.max(1);
    for _ in 0..1 + below(3) {
        let start = below(bytes.len());
        let span = |length: usize| start..bytes.len().min(start + length);
        let digits =
            bytes[start..].iter().position(u8::is_ascii_digit).map_or(span(0), |at| start + at..start + at + 1);
        let (replaced, with) = match below(8) {
            0 => (span(1), vec![below(256) as u8]),
            1 => (span(1), bytes[span(1)].iter().map(|byte| byte ^ 1 << below(8)).collect()),
            2 => (span(1 << below(7)), Vec::new()),
            3 => (span(0), bytes[span(below(40))].to_vec()),
            4 => (digits, vec![b'0' + below(10) as u8]),
            5 => (digits, PIECES[below(PIECES.len())].into()),
            _ => (span(below(2)), PIECES[below(PIECES.len())].into()),
        };
        bytes.splice(replaced, with);
    }
    bytes
}

/// Tries mutants of the originals in turn. `accepts` says whether one was read; some must be, and some not.
fn fuzz(originals: &[Vec<u8>], accepts: impl Fn(&[u8], u32) -> bool) {
    let cases = std::env::var("FOCALBOOST_FUZZ_CASES").map_or(3000, |count| count.parse().unwrap());
    let attempt = |&case: &u32| {
        let bytes = mutate(&originals[case as usize % originals.len()], case);
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| accepts(&bytes, hash(1, case))));
        outcome.unwrap_or_else(|_| panic!("case {case}: {}", bytes.escape_ascii()))
    };
    let accepted = (0..cases).filter(attempt).count() as u32;
    assert!((cases / 50..cases).contains(&accepted), "{accepted} of {cases} were accepted");
}

fn model_of(folder: &Folder, table: &str) -> Model {
    let examples =
        read_training(&folder.write("clean", table), &Roles::default(), &Dialect::default(), Threads::ONE).unwrap();
    let params = Params { n_estimators: 2, max_depth: 2, min_child_weight: 0.0, ..Params::default() };
    let mut model = focalboost::train(&params, &examples.data).unwrap();
    model.set_file_layout(examples.layout);
    model
}

#[test]
fn tables() {
    let folder = Folder::new();
    let model = model_of(&folder, CLEAN);
    let texts = [
        CLEAN,
        "Title\r\n\r\nt;\"b\"\"\";w;y\r\n2024-01-31 9:00;\"x\r\ny\";1,5;a\r\n2024-02-01;;2;b\r\n",
        " 1  a 2 0\n 3  b 4 1\n",
        "1,0\n2,1\n",
        "1 qid:1 1:0.5 3:2\n-1 2:1 # note\n0\n",
    ];
    let binary = [
        files::gzip(CLEAN.as_bytes()),
        files::npz(),
        files::parquet(Compression::UNCOMPRESSED),
        files::parquet(Compression::SNAPPY),
    ];
    fuzz(&[&texts.map(Vec::from)[..], &binary].concat(), |bytes, draw| {
        let (path, flag) = (folder.write("mutant", bytes), |bit: u32| draw >> (3 * bit) & 7 == 0);
        let column = |bit, name: &str| flag(bit).then(|| name.to_owned());
        let roles = Roles { time: column(0, "0"), weight: column(1, "2"), group: column(2, "1"), ..Roles::default() };
        let dialect =
            Dialect { header: flag(3).then_some(flag(4)), skip_lines: flag(5).then_some(1), ..Dialect::default() };
        let predicted = read_features(&path, &model, &[], &dialect, Threads::ONE)
            .map(|rows| model.margins(&rows.features.into()).unwrap());
        let trained = read_training(&path, &roles, &dialect, Threads::ONE);
        trained.and_then(|examples| read_evaluation(&path, &examples, &dialect, Threads::ONE)).is_ok()
            || predicted.is_ok()
    });
}

#[test]
fn models() {
    let folder = Folder::new();
    let tables = [CLEAN, "a,1,x,0\nb,1,x,1\nc,2,x,0\nb,2,y,0\nb,1,y,1\n"];
    let paths = [0, 1].map(|at| folder.write(&format!("table{at}"), tables[at]));
    let files = tables.map(|table| model_of(&folder, table)).map(|model| [model.to_json(), model.to_ubjson()]);
    fuzz(files.as_flattened(), |bytes, draw| {
        let Ok(model) = Model::from_json(bytes) else { return false };
        let _either_will_do = read_features(&paths[draw as usize % 2], &model, &[], &Dialect::default(), Threads::ONE);
        if model.features() <= 1000 {
            let cells =
                [0.0, 1.0, f32::NAN, -1.0, 2.0, f32::INFINITY, 1e30].into_iter().cycle().take(70 * model.features());
            let rows = Matrix::row_major(cells.collect::<Vec<_>>(), model.features()).unwrap();
            assert!(
                model.probabilities(&rows.into()).unwrap().iter().all(|probability| (0.0..=1.0).contains(probability))
            );
            assert_eq!(model.importances(Importance::Gain).len(), model.features());
        }
        Model::from_json(&model.to_json()).is_ok() && Model::from_json(&model.to_ubjson()).is_ok()
    });
}
