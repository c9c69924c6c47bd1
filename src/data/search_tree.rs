//! Finds the bin of many values among a feature's thresholds.

use fearless_simd::Level;

use crate::data::cuts::{LARGEST_VALUE, MISSING_BIN};

/// Up to 255 ascending thresholds as a complete binary search tree, level by level from index 1.
#[derive(Clone, Debug)]
pub(crate) struct SearchTree {
    nodes: Vec<f32>,
    depth: u32,
}

impl SearchTree {
    pub fn new(thresholds: &[f32]) -> Self {
        assert!(thresholds.len() <= 255);
        let depth = usize::BITS - thresholds.len().leading_zeros();
        let mut nodes = vec![f32::INFINITY; (1 << depth).max(32)];
        for (rank, &threshold) in (1_usize..).zip(thresholds) {
            nodes[(rank | 1 << depth) >> (rank.trailing_zeros() + 1)] = threshold;
        }
        Self { nodes, depth }
    }

    /// Writes how many thresholds are at or below each value, and [`MISSING_BIN`] for NaN.
    pub fn search(&self, level: Level, values: &[f32], bins: &mut [u8]) {
        let mut done = 0;
        #[cfg(target_arch = "x86_64")]
        if let Some(avx512) = level.as_avx512() {
            done = search_in_registers(avx512, &self.nodes, self.depth, values, bins);
        }
        let _ = level;
        let (groups, rest) = values[done..].as_chunks::<8>();
        let (group_bins, rest_bins) = bins[done..values.len()].as_chunks_mut::<8>();
        groups.iter().zip(group_bins).for_each(|(values, bins)| *bins = self.descend(values));
        rest.iter().zip(rest_bins).for_each(|(&value, bin)| [*bin] = self.descend(&[value]));
    }

    /// Several searches in step, so that their loads overlap.
    #[inline(always)]
    fn descend<const N: usize>(&self, values: &[f32; N]) -> [u8; N] {
        let clamped = values.map(|value| if value > LARGEST_VALUE { LARGEST_VALUE } else { value });
        let mut at = [1_usize; N];
        for _ in 0..self.depth {
            for (at, &value) in at.iter_mut().zip(&clamped) {
                *at = 2 * *at + usize::from(value >= self.nodes[*at]);
            }
        }
        std::array::from_fn(
            |lane| if values[lane].is_nan() { MISSING_BIN } else { (at[lane] - (1 << self.depth)) as u8 },
        )
    }
}

#[cfg(target_arch = "x86_64")]
fearless_simd::kernel!(
    /// AVX-512 looks up 32 thresholds with one permute, so the tree stays in registers. Returns how many values it did.
    fn search_in_registers(avx512: Avx512, nodes: &[f32], depth: u32, values: &[f32], bins: &mut [u8]) -> usize {
        use std::arch::x86_64::*;
        let mut table = [_mm512_setzero_ps(); 16];
        for (register, nodes) in table.iter_mut().zip(nodes.as_chunks::<16>().0) {
            *register = bytemuck::cast(*nodes);
        }
        let look = |pair: usize, at: __m512i| _mm512_permutex2var_ps(table[2 * pair], at, table[2 * pair + 1]);
        let pick = |bit: i32, at: __m512i, low: __m512, high: __m512| {
            _mm512_mask_blend_ps(_mm512_test_epi32_mask(at, _mm512_set1_epi32(bit)), low, high)
        };
        // Four vectors go in step, since each level of one must wait for the last.
        let (groups, _) = values.as_chunks::<64>();
        for (values, bins) in groups.iter().zip(bins.as_chunks_mut::<64>().0) {
            let raw: [__m512; 4] = bytemuck::cast(*values);
            let (mut at, mut found) = ([_mm512_set1_epi32(1); 4], [_mm_setzero_si128(); 4]);
            macro_rules! step {
                ($threshold:expr) => {
                    for (at, &raw) in at.iter_mut().zip(&raw) {
                        let (value, left) =
                            (_mm512_min_ps(raw, _mm512_set1_ps(LARGEST_VALUE)), _mm512_add_epi32(*at, *at));
                        let goes_right = _mm512_cmp_ps_mask::<_CMP_GE_OQ>(value, $threshold(*at));
                        *at = _mm512_mask_add_epi32(left, goes_right, left, _mm512_set1_epi32(1));
                    }
                };
            }
            for _ in 0..depth.min(5) {
                step!(|at| look(0, at));
            }
            if depth > 5 {
                step!(|at| look(1, at));
            }
            if depth > 6 {
                step!(|at| pick(32, at, look(2, at), look(3, at)));
            }
            if depth > 7 {
                step!(|at| pick(
                    64,
                    at,
                    pick(32, at, look(4, at), look(5, at)),
                    pick(32, at, look(6, at), look(7, at))
                ));
            }
            for ((found, at), raw) in found.iter_mut().zip(at).zip(raw) {
                let (present, missing) =
                    (_mm512_cmp_ps_mask::<_CMP_ORD_Q>(raw, raw), _mm512_set1_epi32(MISSING_BIN.into()));
                *found =
                    _mm512_cvtepi32_epi8(_mm512_mask_sub_epi32(missing, present, at, _mm512_set1_epi32(1 << depth)));
            }
            *bins = bytemuck::cast(found);
        }
        64 * groups.len()
    }
);

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::uniform;

    #[test]
    fn every_level_counts_thresholds_for_every_tree_size() {
        let mut values: Vec<f32> = (0..203).map(|at| (uniform(7, at) * 600.0).round() / 2.0 - 20.0).collect();
        values.extend([f32::NAN, f32::INFINITY, f32::NEG_INFINITY, f32::MAX]);
        values.rotate_right(2);
        values.extend([f32::INFINITY, f32::NAN]);
        for (name, level) in crate::simd::levels() {
            for count in 0..=254 {
                let thresholds: Vec<f32> = (0..count).map(|at| at as f32).chain([f32::MAX]).collect();
                let mut bins = vec![0; values.len()];
                SearchTree::new(&thresholds).search(level, &values, &mut bins);
                for (value, bin) in values.iter().zip(bins) {
                    let expected =
                        if value.is_nan() { 255 } else { (0..count).filter(|&at| at as f32 <= *value).count() };
                    assert_eq!(usize::from(bin), expected, "{name}: {value} among {count}");
                }
            }
        }
    }
}
