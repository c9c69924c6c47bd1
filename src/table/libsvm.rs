//! LIBSVM's text format: a label, then `index:value` for each value that is not zero.

use super::column::{Dictionary, Words};
use super::{cell, input};
use crate::data::{LibsvmIndices, MAX_COLUMNS};
use crate::error::ensure;
use crate::memory::try_reserve;
use crate::{Error, Matrix, Result, Threads};

#[derive(Default)]
pub struct Libsvm {
    pub labels: Words,
    /// The number of entries of each row.
    lengths: Vec<u32>,
    indices: Vec<u32>,
    values: Vec<f32>,
}

/// The lines that hold more than a comment.
fn lines(text: &str) -> impl Iterator<Item = &str> {
    let ends = memchr::memchr2_iter(b'\n', b'\r', text.as_bytes()).chain([text.len()]);
    let lines = ends.scan(0, |start, end| Some(&text[std::mem::replace(start, end + 1)..end]));
    lines.map(|line| line.split('#').next().unwrap_or(line).trim()).filter(|line| !line.is_empty())
}

fn entry(token: &str) -> Option<(u64, f32)> {
    let colon = token.bytes().position(|byte| byte == b':')?;
    let (index, value) = (&token[..colon], &token[colon + 1..]);
    let value = fast_float2::parse(value).ok().or_else(|| cell::number(value, None))?;
    Some((index.parse().ok()?, value as f32))
}

/// Whether the first line with more than a label is a label and entries. A table's header or date is no number.
pub fn recognises(text: &str) -> bool {
    let is_label = |token: &str| cell::number(token, None).is_some();
    lines(text).find(|line| !is_label(line)).is_some_and(|line| {
        let mut tokens = line.split_ascii_whitespace().filter(|token| !token.starts_with("qid:"));
        tokens.next().is_some_and(|first| is_label(first) || entry(first).is_some())
            && tokens.take(3).all(|token| entry(token).is_some())
    })
}

impl Libsvm {
    pub fn read(text: &str, threads: Threads) -> Result<Self> {
        let ranges = input::chunks(text.as_bytes(), 0, 1 << 20)?;
        let parts = threads.map(ranges, |range| {
            let (mut part, mut dictionary) = (Self::default(), Dictionary::default());
            for line in lines(&text[range]) {
                let label = part.push(line).map_err(|problem| (line, problem))?;
                part.labels.codes.push(dictionary.code(&label));
            }
            part.labels.words = dictionary.into_keys().map(cell::clean).collect();
            Ok(part)
        });
        let mut all = Self::default();
        for part in parts {
            let part: Self = part.map_err(|(line, problem): (&str, Error)| {
                let at = line.as_ptr().addr() - text.as_ptr().addr();
                Error::Data(format!("line {}: {problem}", input::line_of(text.as_bytes(), at)))
            })?;
            let known = all.labels.words.len() as u32;
            all.labels.codes.extend(part.labels.codes.iter().map(|code| known + code));
            all.labels.words.extend(part.labels.words);
            all.lengths.extend(part.lengths);
            try_reserve(&mut all.indices, part.indices.len())?;
            try_reserve(&mut all.values, part.values.len())?;
            all.indices.extend(part.indices);
            all.values.extend(part.values);
        }
        Ok(all)
    }

    /// Adds a line's entries, and returns its label.
    fn push<'a>(&mut self, line: &'a str) -> Result<&'a str> {
        let mut tokens = line.split_ascii_whitespace().filter(|token| !token.starts_with("qid:")).peekable();
        let (label, start) = (tokens.next_if(|first| !first.contains(':')).unwrap_or(""), self.indices.len());
        try_reserve(&mut self.indices, line.len() / 2)?;
        try_reserve(&mut self.values, line.len() / 2)?;
        for token in tokens {
            let (index, value) =
                entry(token).ok_or_else(|| Error::Data(format!("{} is not index:value", cell::quote(token))))?;
            ensure!(index < MAX_COLUMNS as u64, Data, "the index {index} is past the limit of {MAX_COLUMNS} columns");
            self.indices.push(index as u32);
            self.values.push(value);
        }
        let (indices, values) = (&mut self.indices[start..], &mut self.values[start..]);
        if !indices.is_sorted() {
            let mut entries: Vec<(u32, f32)> = indices.iter().copied().zip(values.iter().copied()).collect();
            entries.sort_unstable_by_key(|entry| entry.0);
            entries.into_iter().enumerate().for_each(|(at, entry)| (indices[at], values[at]) = entry);
        }
        ensure!(indices.is_sorted_by(|a, b| a < b), Data, "an index comes twice");
        self.lengths.push(indices.len() as u32);
        Ok(label)
    }

    /// The lowest index, and one more than the highest.
    pub fn index_range(&self) -> (usize, usize) {
        let (lowest, highest) = (self.indices.iter().min(), self.indices.iter().max());
        (lowest.map_or(usize::MAX, |&index| index as usize), highest.map_or(0, |&index| index as usize + 1))
    }

    /// The entries as a matrix of so many columns, without those beyond them, and the labels.
    pub fn into_matrix(mut self, numbering: LibsvmIndices, width: usize) -> Result<(Matrix<'static>, Words)> {
        let (first_index, first_feature) = (u32::from(numbering.first_index), u32::from(numbering.first_feature));
        let (mut starts, mut read, mut kept) = (vec![0], 0, 0);
        for length in self.lengths {
            for at in read..read + length as usize {
                ensure!(self.indices[at] >= first_index, Data, "it has the index 0, but --first-index is 1");
                let feature = self.indices[at] - first_index + first_feature;
                if (feature as usize) < width {
                    (self.indices[kept], self.values[kept]) = (feature, self.values[at]);
                    kept += 1;
                }
            }
            read += length as usize;
            starts.push(kept as u64);
        }
        self.indices.truncate(kept);
        self.values.truncate(kept);
        Ok((Matrix::sparse(starts, self.indices, self.values, width)?, self.labels))
    }
}
