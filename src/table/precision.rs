//! Finding numbers that differ, but not as f32.
//!
//! Trees compare f32, here and in XGBoost. Subtracting an offset would keep such numbers apart, but XGBoost, given
//! the saved model and the same table, would not subtract it. So the user is asked to.

use foldhash::HashMap;

use super::problems::{Problem, Remedy};

/// Rounding matters only for a value that is common enough to fill a bin: one row in this many.
const BINS: usize = 256;
/// A difference matters if it is half a unit, or this share of the column's range.
const SHARE_OF_RANGE: f64 = 1e-4;
/// Below this share of a value, a difference is the noise of f64 arithmetic.
const NOISE: f64 = 1e-13;
/// From this value on, f32 holds only every other integer.
pub const EXACT_INTEGERS: f32 = 16_777_216.0;

/// The least and the greatest finite value.
pub fn range(values: impl IntoIterator<Item = f32>) -> (f32, f32) {
    let finite = values.into_iter().filter(|value| value.is_finite());
    finite.fold((f32::INFINITY, f32::NEG_INFINITY), |(low, high), value| (low.min(value), high.max(value)))
}

/// The least difference that matters in a column of this range.
fn resolution((low, high): (f32, f32)) -> f64 {
    (SHARE_OF_RANGE * (f64::from(high) - f64::from(low))).min(0.5)
}

/// Whether a sample has a common value near which f32 is too coarse, so that the exact numbers must be looked at.
pub fn is_suspect(sample: &[f32]) -> bool {
    let (low, high) = range(sample.iter().copied());
    let least = resolution((low, high));
    let is_coarse = |value: f32| value != 0.0 && f64::from(value.abs().next_up() - value.abs()) >= least;
    if !is_coarse(low) && !is_coarse(high) {
        return false;
    }
    let mut coarse: Vec<f32> = sample.iter().copied().filter(|&value| is_coarse(value)).collect();
    coarse.sort_unstable_by(f32::total_cmp);
    coarse.chunk_by(|a, b| a == b).any(|run| run.len() >= (sample.len() / BINS).max(2))
}

/// A number as f32, and what rounding took from it.
pub fn split(value: f64) -> (f32, f64) {
    (value as f32, value - f64::from(value as f32))
}

/// Judges a column by its [split](split) numbers, each with its number of rows. It is a problem if a tenth of the rows
/// are merged with others, and gives a warning if fewer are.
pub fn check(numbers: impl Iterator<Item = ((f32, f64), usize)>) -> Result<Option<String>, Problem> {
    let (mut groups, mut total) = (HashMap::<u32, (usize, f64, f64)>::default(), 0);
    for ((rounded, rest), rows) in numbers.filter(|&((rounded, _), rows)| rounded.is_finite() && rows > 0) {
        let (count, low, high) = groups.entry(rounded.to_bits()).or_insert((0, rest, rest));
        (*count, *low, *high) = (*count + rows, low.min(rest), high.max(rest));
        total += rows;
    }
    let least = resolution(range(groups.keys().copied().map(f32::from_bits)));
    let merged = groups.iter().filter(|&(&bits, &(count, low, high))| {
        let (spread, size) = (high - low, f64::from(f32::from_bits(bits).abs()));
        BINS * count >= total && (spread >= 0.5 || spread > least.max(NOISE * size))
    });
    let (rows, commonest) =
        merged.fold((0, (0, 0)), |(rows, most), (&bits, &(count, ..))| (rows + count, most.max((count, bits))));
    let near = f32::from_bits(commonest.1);
    let text = format!("{rows} rows have numbers, such as those near {near}, that 32-bit floats cannot tell apart");
    if rows > 0 && 10 * rows >= total {
        Err(Problem::new(text, Remedy::Subtract))
    } else {
        Ok((rows > 0).then_some(text))
    }
}
