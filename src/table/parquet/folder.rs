//! The part files of a folder as Spark, Hive and pyarrow write one.

use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use walkdir::WalkDir;

use crate::error::ensure;
use crate::{Error, Result};

/// What Hive calls a folder of rows whose value is missing.
const MISSING: &str = "__HIVE_DEFAULT_PARTITION__";

/// Every file under a folder in the order of their names, without those such as `_SUCCESS` and `.part-0.crc`.
pub fn files(folder: &Path) -> Result<Vec<PathBuf>> {
    let is_delta = folder.join("_delta_log").is_dir();
    ensure!(!is_delta, Data, "it is a Delta table, whose files may hold deleted rows; export it as Parquet");
    let is_hidden = |name: &str| name.starts_with(['.', '_']) && !name.contains('=') || name.ends_with("_$folder$");
    let (walk, mut files) = (WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter(), Vec::new());
    for entry in walk.filter_entry(|entry| entry.depth() == 0 || !is_hidden(&entry.file_name().to_string_lossy())) {
        let entry = entry.map_err(|error| Error::io(folder)(error.into()))?;
        files.extend(entry.file_type().is_file().then(|| entry.into_path()));
    }
    ensure!(!files.is_empty(), Data, "the folder has no Parquet files");
    Ok(files)
}

/// The columns and values that the folders of a path name, such as `year=2024/`. A missing value is empty.
pub fn partitions(path: &Path) -> Vec<(String, String)> {
    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let partition = |folder: &std::ffi::OsStr| {
        let (name, value) = folder.to_str()?.split_once('=')?;
        Some((decode(name), if value == MISSING { String::new() } else { decode(value) }))
    };
    path.parent().into_iter().flatten().filter_map(partition).collect()
}
