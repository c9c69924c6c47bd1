//! The host's bins, against a plain search of the thresholds.

use proptest::prelude::*;

use crate::conformance::tables::for_all;
use crate::data::cuts::{Coding, MISSING_BIN};
use crate::data::{Bins, Cuts, TILE};
use crate::random::{hash, uniform};
use crate::{Matrix, Schema, Threads};

#[test]
fn both_copies_hold_the_count_of_thresholds() {
    for_all(40, (1..900_usize, 1..70_usize, 2..600_usize, any::<u32>()), |(rows, columns, max_bin, seed)| {
        let cell = |at: u32| {
            if hash(!seed, at).is_multiple_of(9) { f32::NAN } else { (uniform(seed, at) * 700.0).round() - 350.0 }
        };
        let values: Vec<f32> = (0..(rows * columns) as u32).map(cell).collect();
        let matrix = Matrix::row_major(&values, columns).unwrap();
        let cuts = Cuts::find(&matrix, None, &Schema::default(), max_bin, Threads::all()).unwrap();
        let bins = Bins::new(&matrix, cuts, Threads::all()).unwrap();
        for (index, column) in bins.cuts().columns().iter().enumerate() {
            let Coding::Thresholds(thresholds) = &column.coding else { unreachable!() };
            assert!(thresholds.len() <= max_bin && thresholds.is_sorted_by(|a, b| a < b));
            for row in 0..rows {
                let value = values[row * columns + column.feature];
                let expected =
                    if value.is_nan() { MISSING_BIN } else { thresholds.partition_point(|&cut| cut <= value) as u8 };
                assert_eq!(column.has_missing && expected == MISSING_BIN, value.is_nan());
                assert_eq!(
                    [bins.column(index)[row], bins.tiles().tile(index / TILE).row(row as u32)[index % TILE]],
                    [expected; 2]
                );
            }
        }
    });
}
