//! The top-level modules import one another in one direction only, so they can have no cycle.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// Each module may import only those before it. docs/architecture.md draws the same order.
const ORDER: &str = "error files memory threads simd random loss data synthetic tree model metrics backend train \
    engines validation table report cli";

/// The first name of each path that follows `prefix`, within braces too.
fn names_after(source: &str, prefix: &str) -> BTreeSet<String> {
    let code: String = source.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let first_name = |path: &str| path.trim().chars().take_while(|&c| c.is_alphanumeric() || c == '_').collect();
    let mut names = BTreeSet::new();
    for rest in code.split(prefix).skip(1) {
        let mut depth = 0;
        for (at, symbol) in rest.char_indices() {
            depth += i32::from(symbol == '{') - i32::from(symbol == '}');
            match (depth, symbol) {
                (1, '{' | ',') => names.insert(first_name(&rest[at + 1..])),
                (0, _) => {
                    names.insert(first_name(rest));
                    break;
                }
                _ => false,
            };
        }
    }
    names.into_iter().filter(|name: &String| !name.is_empty()).collect()
}

/// The modules after `module` that a source file imports, directly or through a name that lib.rs exports.
fn later_imports(module: &str, source: &str) -> Vec<&'static str> {
    let place = |name: &str| ORDER.split_whitespace().position(|known| known == name);
    let exported = |module| names_after(include_str!("../src/lib.rs"), &format!("pub use {module}::"));
    let exports: BTreeMap<String, &str> = ORDER
        .split_whitespace()
        .flat_map(|module| exported(module).into_iter().map(move |name| (name, module)))
        .collect();
    let known = |name: &str| place(name).unwrap_or_else(|| panic!("{name} has no place in the order"));
    let imported =
        names_after(source, "crate::").into_iter().map(|name| place(&name).unwrap_or_else(|| known(exports[&name])));
    let own = known(module);
    imported.filter(|&at| at > own).filter_map(|at| ORDER.split_whitespace().nth(at)).collect()
}

fn sources(path: &Path) -> Vec<String> {
    if path.is_dir() {
        return path.read_dir().unwrap().flat_map(|entry| sources(&entry.unwrap().path())).collect();
    }
    let is_product = path.extension().is_some_and(|extension| extension == "rs") && !path.ends_with("tests.rs");
    is_product.then(|| std::fs::read_to_string(path).unwrap()).into_iter().collect()
}

#[test]
fn imports_run_one_way() {
    let entries = Path::new(env!("CARGO_MANIFEST_DIR")).join("src").read_dir().unwrap();
    for path in entries
        .map(|entry| entry.unwrap().path())
        .filter(|path| !path.ends_with("lib.rs") && !path.ends_with("main.rs"))
    {
        let module = path.file_stem().unwrap().to_str().unwrap();
        for source in sources(&path) {
            let (later, file) = (later_imports(module, &source), source.lines().next());
            assert!(later.is_empty(), "{module} imports {later:?}, in the file that begins {file:?}");
            assert!(
                module == "cli" || !source.contains("clap"),
                "{module} uses clap, in the file that begins {file:?}"
            );
        }
    }
}

#[test]
fn a_planted_cycle_is_found() {
    assert_eq!(later_imports("model", "use crate::backend::gpu;"), ["backend"]);
    assert_eq!(later_imports("model", "use crate::{data::{Cuts, Label},\n Params, Result};"), ["train"]);
    assert_eq!(later_imports("train", "fn f() { crate::xgboost::Library::get() }"), ["engines"]);
    assert!(later_imports("model", "/// [`Backend`](crate::Backend)\nuse crate::{Loss, tree};").is_empty());
}
