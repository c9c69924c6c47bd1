//! Columns that only tell rows apart. No tree can learn from one, and its words, often names or account numbers,
//! would be saved in the model.

use super::column::{Declared, Words};
use crate::data::Values;

/// With fewer values than this, a column is never taken for an identifier.
const LEAST_VALUES: usize = 50;

/// Whether a column is what pandas and R write beside the data: first in a text file, and last in Parquet.
pub fn is_row_index(name: &str, column: usize) -> bool {
    (column == 0 && matches!(name, "" | "Unnamed: 0")) || name.starts_with("__index_level_")
}

/// Whether the words hardly ever repeat.
pub fn is_distinct_text(words: &Words, counts: &[usize]) -> bool {
    let present = words.words.iter().zip(counts).filter(|&(word, &count)| count > 0 && !words.is_missing(word));
    let (distinct, rows, commonest) =
        present.fold((0, 0, 0), |(distinct, rows, most), (_, &count)| (distinct + 1, rows + count, count.max(most)));
    // One value that stands in for unknown ones does not make the others categories.
    let others = if 2 * commonest <= rows { rows - commonest } else { rows };
    distinct >= LEAST_VALUES && (10 * distinct >= 9 * others || (commonest <= 2 && words.declared == Declared::No))
}

/// Whether integers count the rows, in any order, or are nearly all distinct under a name such as `order_id`.
pub fn is_row_number(values: &Values, name: &str) -> bool {
    let rows = values.len();
    if rows < LEAST_VALUES {
        return false;
    }
    if counts_up(values) {
        return true;
    }
    let (mut first, is_named) = (sorted(values, 0..LEAST_VALUES), is_called_id(name));
    let range = first[LEAST_VALUES - 1] - first[0];
    first.dedup();
    if !is_named && (first.len() < LEAST_VALUES || range.is_nan() || range >= rows as f32) {
        return false;
    }
    if is_named {
        let mut all = sorted(values, 0..rows);
        all.dedup();
        return !all[0].is_nan() && !all[all.len() - 1].is_nan() && 10 * all.len() >= 9 * rows;
    }
    // Consecutive integers, and only a few other sets, have every remainder once.
    let (mut seen, mut lowest, mut highest) = (vec![false; rows], f32::INFINITY, f32::NEG_INFINITY);
    (0..rows).map(|row| values.get(row)).all(|value| {
        (lowest, highest) = (lowest.min(value), highest.max(value));
        let is_new = !std::mem::replace(&mut seen[(value as i64).rem_euclid(rows as i64) as usize], true);
        is_new && highest - lowest < rows as f32 && !value.is_nan()
    })
}

/// Whether each value is one more than the last, as far as f32 can tell.
fn counts_up(values: &Values) -> bool {
    let (rows, first) = (values.len(), values.get(0));
    let largest = first.abs().max(values.get(rows - 1).abs());
    let step = f64::from(largest.next_up() - largest);
    let tolerance = if step > 1.0 { step } else { 0.0 };
    4.0 * tolerance < rows as f64
        && (0..rows).all(|row| (f64::from(values.get(row)) - f64::from(first) - row as f64).abs() <= tolerance)
}

fn sorted(values: &Values, rows: std::ops::Range<usize>) -> Vec<f32> {
    let mut all: Vec<f32> = rows.map(|row| values.get(row)).collect();
    all.sort_unstable_by(f32::total_cmp);
    all
}

/// `id`, `order_id`, `Order ID`, `OrderId` or `index`, but not `paid`.
fn is_called_id(name: &str) -> bool {
    let last = name.rsplit(|c: char| !c.is_alphanumeric()).next().unwrap_or(name);
    let ends_camel_case =
        |ending| last.strip_suffix(ending).is_some_and(|rest: &str| rest.ends_with(char::is_lowercase));
    last.eq_ignore_ascii_case("id")
        || name.eq_ignore_ascii_case("index")
        || ends_camel_case("Id")
        || ends_camel_case("ID")
}
