//! Cuts and bins, and the layouts that features come in.

use focalboost::data::Cuts;
use focalboost::data::cuts::Coding;
use focalboost::random::uniform;
use focalboost::{Dataset, Matrix, Schema, Threads};
use serde_json::json;

use crate::{ENGINES, Rows, assert_fails, params};

fn thresholds(values: &[f32], weights: Option<&[f32]>, max_bin: usize) -> Vec<f32> {
    let cuts = Cuts::find(&Matrix::row_major(values, 1).unwrap(), weights, &Schema::default(), max_bin, Threads::all())
        .unwrap();
    cuts.columns()
        .iter()
        .flat_map(|column| if let Coding::Thresholds(some) = &column.coding { some.clone() } else { vec![] })
        .collect()
}

#[test]
fn rare_values_and_a_lone_missing_one_are_kept() {
    let mut values = vec![0.0; 300_000];
    (values[17], values[123_456], values[299_999], values[5]) = (-1.0, 2.0, 7.5, f32::NAN);
    assert_eq!(thresholds(&values, None, 256), [0.0, 2.0, 7.5, f32::MAX]);
    let every_byte: Vec<f32> =
        (0..100_000).map(|row| if row < 256 { row as f32 } else { [0.0, f32::NAN][row % 2] }).collect();
    assert_eq!(thresholds(&every_byte, None, 256).len(), 256);
}

#[test]
fn a_few_bins_are_given_up_to_save_a_column() {
    for (missing, max_bin, columns) in [(0, 512, 2), (0, 1024, 4), (3, 1024, 4), (77_777, 1024, 4), (0, 600, 3)] {
        let value = |row: u32| if row > 0 && row.is_multiple_of(missing) { f32::NAN } else { row as f32 };
        let matrix = Matrix::row_major((0..100_000).map(value).collect::<Vec<_>>(), 1).unwrap();
        let cuts = Cuts::find(&matrix, None, &Schema::default(), max_bin, Threads::ONE).unwrap();
        let thresholds: usize = cuts.columns().iter().map(|column| column.candidates()).sum();
        assert!(cuts.columns().len() == columns && (max_bin * 99 / 100..max_bin).contains(&thresholds), "{thresholds}");
    }
}

#[test]
fn constant_and_empty_features_take_no_column() {
    assert_eq!(thresholds(&[3.0; 10], None, 256), [0.0; 0]);
    assert_eq!(thresholds(&[f32::NAN; 10], None, 256), [0.0; 0]);
    assert_eq!(thresholds(&[0.0, -0.0], None, 256), [0.0; 0]);
}

#[test]
fn quantiles_follow_the_weights_and_a_spike_takes_one_bin() {
    let values: Vec<f32> = (0..1000).map(|row| row as f32).collect();
    assert_eq!(thresholds(&values, None, 4), [250.0, 500.0, 750.0]);
    let weights: Vec<f32> = (0..1000).map(|row| if row < 500 { 3.0 } else { 1.0 }).collect();
    assert_eq!(thresholds(&values, Some(&weights), 4), [167.0, 333.0, 500.0]);
    let spiked: Vec<f32> = values.iter().map(|value| (value - 699.0).max(0.0)).collect();
    assert_eq!(thresholds(&spiked, None, 4), [1.0, 101.0, 201.0]);
    let sorted: Vec<f32> = (0..400_000).map(|row| row as f32).collect();
    assert!(thresholds(&sorted, None, 4).iter().zip([1e5, 2e5, 3e5]).all(|(cut, ideal)| (cut - ideal).abs() < 100.0));
}

#[test]
fn a_rare_tail_is_told_from_its_neighbours() {
    for (rows, sign, seed) in [(20_000, 1.0, 1), (200_000, 1.0, 2), (200_000, -1.0, 3)] {
        let sizes: Vec<f32> = (0..rows).map(|row| uniform(seed, row)).collect();
        let cuts = thresholds(&sizes.iter().map(|size| sign * size).collect::<Vec<_>>(), None, 256);
        assert!((245..256).contains(&cuts.len()), "{}", cuts.len());
        // The share of the rows beyond each threshold. With bins of equal weight, none would be under 0.0039.
        let shares: Vec<f32> = cuts.iter().map(|cut| 1.0 - sign * cut).collect();
        for tail in [0.003, 0.001, 0.0005] {
            assert!(shares.iter().any(|share| (0.7..1.4).contains(&(share / tail))), "{tail} of {rows} rows");
        }
    }
}

#[test]
fn every_layout_gives_the_same_model_and_margins() {
    let mut rows = Rows::new(700, 0.2, 0.1, 1);
    rows.values.iter_mut().filter(|value| value.abs() < 1.2).for_each(|value| *value = 0.0);
    let values = &rows.values;
    let by_column: Vec<f32> = (0..9).flat_map(|column| values.iter().skip(column).step_by(9).copied()).collect();
    let wide: Vec<f64> = values.iter().map(|&value| value.into()).collect();
    let spaced: Vec<f64> = wide.iter().flat_map(|&value| [value, 99.0]).collect();
    let stored: Vec<usize> = (0..values.len()).filter(|&at| values[at] != 0.0).collect();
    let starts: Vec<u64> = (0..=700).map(|row| stored.partition_point(|&at| at < 9 * row) as u64).collect();
    let (indices, entries): (Vec<u32>, Vec<f32>) = stored.iter().map(|&at| (at as u32 % 9, values[at])).unzip();
    for matrix in [
        Matrix::row_major(&wide, 9),
        Matrix::strided(&by_column, [700, 9], [1, 700]),
        Matrix::strided(&spaced, [700, 9], [18, 2]),
        Matrix::from_columns(by_column.chunks(700)),
        Matrix::sparse(&starts, &indices, &entries, 9),
    ] {
        let data = Dataset::new(matrix.unwrap(), &rows.labels).unwrap();
        for engine in ENGINES {
            let params = params(engine, json!({}));
            assert_eq!(
                focalboost::train(&params, &data).unwrap().margins(data.features()).unwrap(),
                rows.margins(&params)
            );
        }
    }
}

#[test]
fn shapes_that_do_not_fit_are_refused() {
    let values = [0.0_f32; 6];
    assert_fails(Matrix::row_major(&values[..], 4), "whole rows");
    assert_fails(Matrix::row_major(&values[..], 0), "no feature");
    assert_fails(Matrix::strided(&values[..], [3, 2], [3, 1]), "reach past");
    assert_fails(Matrix::strided(&values[..], [5_000_000_000, 1], [0, 0]), "the limit is");
    assert_fails(Matrix::sparse(vec![0, 2], vec![1, 3], &values[..2], 3), "out of range");
    assert_fails(Matrix::sparse(vec![0, 3], vec![0, 1], &values[..2], 3), "do not fit");
}
