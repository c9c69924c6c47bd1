//! The commands, run as a user runs them.

use std::process::{Command, Stdio};

use serde_json::Value;

use crate::files::{Folder, orders};

const TRAIN: &str =
    "train orders.csv --model m.json --label -1 --weight weight --drop day --n-estimators 30 --learning-rate 0.5";
const CV: &str = "cv orders.csv --drop weight --n-estimators 20 --learning-rate 0.5 --min-child-weight 0.1 --folds 3";

impl Folder {
    fn with_orders() -> Self {
        let folder = Self::new();
        folder.write("orders.csv", orders());
        folder
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_focalboost"));
        command.args(line.split(' ')).current_dir(self.path(""));
        command
    }

    /// Standard output and standard error of a run that must end with this status.
    #[track_caller]
    fn run(&self, line: &str, status: i32) -> [String; 2] {
        let output = self.command(line).output().unwrap();
        let streams = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(output.status.code(), Some(status), "{line}: {}", streams[1]);
        streams
    }

    /// Predicts for some columns of the orders, with or without the header.
    #[track_caller]
    fn predict_columns(&self, columns: &[usize], header: bool, status: i32) -> [String; 2] {
        let pick = |line: &str| {
            columns.iter().map(|&at| line.split(',').nth(at).unwrap()).collect::<Vec<_>>().join(",") + "\n"
        };
        self.write("new.csv", orders().lines().skip(usize::from(!header)).map(pick).collect::<String>());
        self.run("predict m.json new.csv", status)
    }
}

#[test]
fn predict_finds_the_features_or_refuses() {
    let folder = Folder::with_orders();
    let [printed, told] = folder.run(TRAIN, 0);
    assert!(printed.is_empty() && told.contains("1 numeric, 1 categorical") && told.contains("on cpu"), "{told}");
    let [whole, _] = folder.run("predict m.json orders.csv", 0);
    assert!(whole.starts_with("probability,label\n"));
    let expected = |line: &str| if line.ends_with("=fraud") { ",'=fraud" } else { ",<b>fine" };
    let right =
        whole.lines().zip(orders().lines()).skip(1).filter(|(found, line)| found.ends_with(expected(line))).count();
    assert!(right >= 394 && whole.lines().count() == 401, "{right}");

    for (columns, header) in [(&[2, 5, 1][..], true), (&[0, 1, 2, 3, 4, 5], false), (&[1, 2], false)] {
        assert_eq!(folder.predict_columns(columns, header, 0)[0], whole);
    }
    assert!(folder.predict_columns(&[1, 3], true, 1)[1].contains("the model needs \"colour\""));
    assert!(folder.predict_columns(&[1, 2, 3], false, 1)[1].contains("--drop"));
    assert!(folder.predict_columns(&[2, 1], false, 1)[1].contains("is not a number"));

    folder.write("new.csv", "<script>size,colour\n90,pink\n90,\n90,red\n,\n");
    let [printed, told] = folder.run("predict m.json new.csv", 0);
    let lines: Vec<&str> = printed.lines().collect();
    assert!(
        lines.len() == 5 && lines[1] == lines[2] && lines[2] != lines[3] && told.contains("1 values were not seen")
    );
}

#[test]
fn a_stored_threshold_and_early_stopping_take_effect() {
    let folder = Folder::with_orders();
    folder.run(&format!("{TRAIN} --threshold 0"), 0);
    assert!(!folder.run("predict m.json orders.csv", 0)[0].contains("fine"));
    assert!(folder.run("predict m.json orders.csv --threshold 0.5", 0)[0].contains("fine"));

    let stopping = "--eval-set orders.csv --eval-metric auc,f1 --early-stopping-rounds 2 --threshold cost:1000";
    let [printed, told] = folder.run(&format!("{TRAIN} {stopping}"), 0);
    let model = focalboost::Model::load(folder.path("m.json")).unwrap();
    assert!(
        printed.starts_with("auc 0.9") && model.trees().len() < 28 && model.threshold().unwrap() < 0.2,
        "{printed}{told}"
    );
}

#[test]
fn cv_scores_compares_and_reports() {
    let folder = Folder::with_orders();
    let json = |flags: &str| serde_json::from_str::<Value>(&folder.run(&format!("{CV} --json {flags}"), 0)[0]).unwrap();
    let found = json("--drop day --compare --report r.html");
    for name in ["average_precision", "roc_auc", "f1", "mcc"] {
        assert!((0.8..1.0).contains(&found[name].as_f64().unwrap()), "{found}");
        assert_eq!(found[name], found["compare"]["focal"][name]);
    }
    assert!(
        found["threshold"].is_f64()
            && found["compare"]["weighted"]["against_logistic"]["logloss"]["margin_of_error"].as_f64() > Some(0.0)
    );
    let page = std::fs::read_to_string(folder.path("r.html")).unwrap();
    assert!(
        page.contains("&lt;script&gt;size")
            && page.contains("&lt;b&gt;fine")
            && !page.contains("<script")
            && !page.contains("NaN")
    );
    assert_eq!(page.matches("<svg").count(), 4);

    assert_eq!(json("--time day")["rows"], 300);
    // A model that has never seen red cannot know that it matters.
    assert!(json("--group colour --drop day")["average_precision"].as_f64() < Some(0.3));
    assert!(folder.run(&format!("{CV} --compare"), 0)[0].contains("against logistic"));
}

#[test]
fn wrong_calls_and_bad_input_have_their_status_and_harm_nothing() {
    let folder = Folder::with_orders();
    for (line, status, expected) in [
        ("train orders.csv", 2, "--model"),
        ("train orders.csv --model m.json --focal-gamma -1", 2, "focal_gamma"),
        ("train orders.csv --model m.json --early-stopping-rounds 3", 2, "--eval-set"),
        ("cv orders.csv --early-stopping-rounds 3", 2, "cross-validation"),
        ("cv orders.csv --xgboost-params {\"booster\":\"dart\"}", 2, "engine=\"xgboost\""),
        ("cv orders.csv --xgboost-params eta=-1", 2, "learning_rate"),
        ("cv orders.csv --label nothing", 1, "there is no column \"nothing\""),
        ("cv absent.csv", 1, "absent.csv"),
        ("cv orders.csv --report orders.csv", 1, "would replace"),
        ("train orders.csv --model ./orders.csv", 1, "would replace"),
        ("train orders.csv --model nowhere/m.json", 1, "no folder"),
        ("predict orders.csv orders.csv", 1, "damaged"),
    ] {
        let [printed, told] = folder.run(line, status);
        assert!(printed.is_empty() && told.contains(expected), "{line}: {told}");
    }
    assert_eq!(std::fs::read_to_string(folder.path("orders.csv")).unwrap(), orders());
}

#[test]
fn the_drivers_are_quiet_on_a_server() {
    let folder = Folder::new();
    let output = folder.command("devices").env_remove("XDG_RUNTIME_DIR").output().unwrap();
    assert_eq!((output.status.success(), &*String::from_utf8_lossy(&output.stderr)), (true, ""));
}

#[test]
fn the_demo_learns_and_a_closed_pipe_is_no_failure() {
    let folder = Folder::new();
    assert!(folder.run("devices", 0)[0].starts_with("cpu"));
    let [printed, _] = folder.run("demo --rows 20000 --n-estimators 20", 0);
    let auc = printed.lines().find_map(|line| line.strip_prefix("roc_auc")).unwrap();
    assert!(auc.trim().parse::<f64>().unwrap() > 0.75, "{printed}");

    folder.run("demo --rows 20000 --write d.csv", 0);
    folder.run("train d.csv --model m.json --n-estimators 1", 0);
    let mut child =
        folder.command("predict m.json d.csv").stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    drop(child.stdout.take());
    assert_eq!(child.wait().unwrap().code(), Some(0));
}

#[test]
fn sparse_files_give_the_scores_of_their_dense_form() {
    let folder = Folder::new();
    let rows = || (0..120).map(|row| (u8::from(row % 7 > 4 && row % 5 < 3), row % 5, 1 + row % 7));
    let dense = |(label, at, value)| format!("{}{value},{}{label}\n", "0,".repeat(at), "0,".repeat(4 - at));
    folder.write("dense", rows().map(dense).collect::<String>());
    folder.write("sparse", rows().map(|(label, at, value)| format!("{label} {at}:{value}\n")).collect::<String>());
    let scores = |file| folder.run(&format!("cv {file} --json --n-estimators 5 --min-child-weight 0"), 0)[0].clone();
    assert_eq!(scores("sparse"), scores("dense"));
    folder.run("train sparse --model m.json --n-estimators 5 --min-child-weight 0", 0);
    assert_eq!(folder.run("predict m.json sparse", 0)[0], folder.run("predict m.json dense --drop -1", 0)[0]);
}
