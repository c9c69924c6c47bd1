//! Parquet: one file, or a folder of part files with Hive's partitions.

mod folder;
mod part;

use std::path::{Path, PathBuf};

use bytes::Bytes;
use foldhash::HashMap;
use part::Part;

use super::arrow::{Builder, Contents};
use super::column::{Column, Declared, Dictionary, Origin, Want, Words};
use super::{Decimal, Header, Marks, Reader, Source, cell, check_size, input};
use crate::error::ensure;
use crate::memory::try_reserve;
use crate::{Error, Result, Threads};

/// A file of the table.
struct Member {
    part: Part,
    /// Its path within the folder, or nothing if it is the whole table.
    path: PathBuf,
    /// The leaf of each of the table's stored columns.
    leaves: Vec<usize>,
    /// Its value of each partition column.
    partitions: Vec<String>,
}

pub struct Parquet {
    members: Vec<Member>,
    /// The stored columns, then the partition columns.
    header: Header,
    stored: usize,
    rows: usize,
    decimal: Option<Decimal>,
}

/// Names the part file in an error.
fn within(path: &Path) -> impl Fn(Error) -> Error {
    move |error| match error {
        Error::Data(message) if !path.as_os_str().is_empty() => Error::Data(format!("{}: {message}", path.display())),
        other => other,
    }
}

impl Parquet {
    pub fn open(bytes: Bytes, decimal: Option<Decimal>) -> Result<Self> {
        Self::join(vec![(PathBuf::new(), Part::open(bytes)?)], decimal)
    }

    pub fn open_folder(folder: &Path, decimal: Option<Decimal>, threads: Threads) -> Result<Self> {
        let parts = threads.map(folder::files(folder)?, |file| {
            let path = file.strip_prefix(folder).unwrap_or(&file).to_owned();
            let open = || {
                let bytes = input::load(&file)?;
                let is_parquet = matches!(input::kind(&bytes), Ok(input::Kind::Parquet));
                ensure!(is_parquet, Data, "it is not Parquet, as every file of a folder must be");
                Part::open(bytes)
            };
            let part = open().map_err(within(&path))?;
            Ok((path, part))
        });
        Self::join(parts.into_iter().collect::<Result<_>>()?, decimal)
    }

    fn join(parts: Vec<(PathBuf, Part)>, decimal: Option<Decimal>) -> Result<Self> {
        let leaf_names = |part: &Part| part.leaves.iter().map(|leaf| leaf.name.clone()).collect::<Vec<_>>();
        let (first, mut names) = (parts[0].0.display().to_string(), leaf_names(&parts[0].1));
        // Some writers keep a partition's column in the files too.
        let partitions = |path: &Path| -> (Vec<String>, Vec<String>) {
            folder::partitions(path).into_iter().filter(|(name, _)| !names.contains(name)).unzip()
        };
        let (keys, mut members) = (partitions(&parts[0].0).0, Vec::new());
        for (path, part) in parts {
            let (own, (own_keys, partitions)) = (leaf_names(&part), partitions(&path));
            let by_name: HashMap<&String, usize> = own.iter().zip(0..).collect();
            let mut leaves: Vec<usize> = (0..own.len()).collect();
            if own != names {
                leaves = names.iter().filter_map(|name| by_name.get(name).copied()).collect();
                let distinct = leaves.iter().collect::<foldhash::HashSet<_>>().len();
                ensure!(
                    distinct == names.len() && own.len() == names.len(),
                    Data,
                    "{} has the columns {}, but {first} has {}",
                    path.display(),
                    cell::list(&own),
                    cell::list(&names)
                );
            }
            ensure!(own_keys == keys, Data, "{} and {first} are not partitioned by the same columns", path.display());
            members.push(Member { part, path, leaves, partitions });
        }
        let (stored, rows) =
            (names.len(), members.iter().map(|member| member.part.rows).fold(0, usize::saturating_add));
        names.extend(keys);
        check_size(rows, names.len())?;
        Ok(Self { members, header: Header { width: names.len(), names: Some(names) }, stored, rows, decimal })
    }

    fn builder(&self, column: usize, want: Want) -> Result<Builder> {
        let leaves = || self.members.iter().map(|member| &member.part.leaves[member.leaves[column]]);
        let contents = leaves().map(|leaf| leaf.contents.clone()).fold(Contents::Nulls, Contents::and);
        let declared = match leaves().map(|leaf| leaf.declared).find(|&declared| declared != Declared::No) {
            // The order of the values is the only one that the file has kept.
            Some(Declared::Ordered) if matches!(contents, Contents::Numbers { .. }) => Declared::No,
            Some(Declared::Ordered) if contents != Contents::Text => Declared::Unordered,
            declared => declared.unwrap_or_default(),
        };
        Builder::new(&contents, declared, want, self.rows)
    }

    fn read_stored(&self, columns: &[(usize, Want)]) -> Result<Vec<Column>> {
        let mut builders: Vec<Builder> =
            columns.iter().map(|&(column, want)| self.builder(column, want)).collect::<Result<_>>()?;
        for Member { part, path, leaves, .. } in &self.members {
            let targets = columns.iter().map(|&(column, _)| leaves[column]).zip(&mut builders);
            part.read(targets.filter(|(_, builder)| builder.is_open()).collect()).map_err(within(path))?;
        }
        Ok(builders.into_iter().map(Builder::finish).collect())
    }

    fn read_partition(&self, key: usize) -> Result<Column> {
        let (mut codes, mut dictionary) = (Vec::new(), Dictionary::<String>::default());
        try_reserve(&mut codes, self.rows)?;
        for member in self.members.iter().filter(|member| member.part.rows > 0) {
            codes.extend(std::iter::repeat_n(dictionary.code(&member.partitions[key]), member.part.rows));
        }
        let words = dictionary.into_keys().map(|value| cell::clean(&value)).collect();
        Ok(Column::Words(Words { codes, words, origin: Origin::Strings, ..Words::default() }))
    }
}

impl Source for Parquet {
    fn header(&self) -> &Header {
        &self.header
    }

    fn place(&self, mut row: usize) -> String {
        for member in &self.members {
            if row < member.part.rows && !member.path.as_os_str().is_empty() {
                return format!("{}, row {}", member.path.display(), row + 1);
            } else if self.members.len() > 1 {
                row -= member.part.rows;
            }
        }
        format!("row {}", row + 1)
    }
}

impl Reader for Parquet {
    fn format(&self) -> String {
        if self.members.len() == 1 { "Parquet".into() } else { format!("{} Parquet files", self.members.len()) }
    }

    fn read(&self, wants: &[Want], threads: Threads) -> Result<Vec<Column>> {
        let wanted = wants.iter().copied().enumerate().filter(|&(_, want)| want != Want::Skip);
        let (stored, partitions): (Vec<_>, Vec<_>) = wanted.partition(|&(column, _)| column < self.stored);
        // Making a reader takes time in proportion to all of a file's columns, so a wide file's go in groups.
        let groups: Vec<_> = stored.chunks(self.stored.div_ceil(64.max(4 * threads.count())).max(1)).collect();
        let mut columns = vec![Column::Skipped; wants.len()];
        for (group, read) in groups.iter().zip(threads.map(&groups, |group| self.read_stored(group))) {
            group.iter().zip(read?).for_each(|(&(at, _), column)| columns[at] = column);
        }
        for (at, _) in partitions {
            columns[at] = self.read_partition(at - self.stored)?;
        }
        Ok(columns)
    }

    fn marks(&self) -> Marks {
        Marks { given: self.decimal, ..Default::default() }
    }

    fn stored_columns(&self) -> usize {
        self.stored
    }
}
