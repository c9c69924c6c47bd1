//! One level of a tree, as tables that a vector of rows looks its nodes up in.
//!
//! Each row holds its node's place in the level. That gives it a column, from which it takes its bin, a test of that
//! bin, and the place of its left child in the next level.

use fearless_simd::prelude::*;

use super::BLOCK;

/// The most nodes of a level.
pub const WIDTH: usize = 256;
/// The vectors of rows that go down together, in registers.
const VECTORS: usize = 8;
/// The bytes of the widest vector.
const PART: usize = 64;

/// One byte for each row of a block.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
pub struct Column(pub [u8; BLOCK]);

/// Passes if a row's bin plus `shift`, wrapping, is above `limit`. The shift brings the missing bin to the bottom, or
/// one category's bin to the top.
#[derive(Clone, Copy, Debug)]
pub struct Test {
    pub column: u16,
    pub shift: u8,
    pub limit: u8,
}

impl Test {
    pub const NEVER: Self = Self { column: 0, shift: 0, limit: u8::MAX };
}

const SLOT: usize = 0;
const SHIFT: usize = 1;
const LIMIT: usize = 2;
const LEFT: usize = 3;

/// For [`PART`] nodes: the position of the column among the level's, the shift, the limit and the left child.
#[derive(Clone, Copy, Debug)]
#[repr(align(64))]
struct Tables([[u8; PART]; 4]);

#[derive(Clone, Debug)]
pub struct Level {
    nodes: usize,
    columns: Vec<u16>,
    tables: Vec<Tables>,
    /// Further tests that send a node's rows right, as a set of categories has.
    further: Vec<(u8, Test)>,
}

impl Level {
    /// Takes the tests of each node, of which any sends a row right; or for a leaf, none.
    pub fn new(nodes: &[Option<Vec<Test>>]) -> Self {
        let mut columns: Vec<u16> = nodes.iter().flatten().filter_map(|tests| Some(tests.first()?.column)).collect();
        columns.sort_unstable();
        columns.dedup();
        let (mut tables, mut further, mut left) =
            (vec![Tables([[0; PART]; 4]); nodes.len().div_ceil(PART)], Vec::new(), 0);
        for (at, node) in nodes.iter().enumerate() {
            let mut tests = node.iter().flatten().copied();
            let Test { column, shift, limit } = tests.next().unwrap_or(Test::NEVER);
            let slot = columns.partition_point(|&other| other < column);
            for (table, entry) in [(SLOT, slot as u8), (SHIFT, shift), (LIMIT, limit), (LEFT, left as u8)] {
                tables[at / PART].0[table][at % PART] = entry;
            }
            further.extend(tests.map(|test| (at as u8, test)));
            left += 1 + usize::from(node.is_some());
        }
        Self { nodes: nodes.len(), columns, tables, further }
    }

    /// About how long a block takes.
    pub fn cycles(&self) -> usize {
        8 * self.columns.len() + 40 * self.tables.len() + 16 * self.further.len()
    }

    /// The entries of one table at the rows' places.
    #[inline(always)]
    fn look_up<S: Simd>(&self, simd: S, table: usize, places: &[S::u8s; VECTORS]) -> [S::u8s; VECTORS] {
        let (lanes, mut found) = (S::u8s::LEN, *places);
        let entries = S::u8s::from_slice(simd, &self.tables[0].0[table][..lanes]);
        for found in &mut found {
            *found = entries.swizzle_dyn(*found);
        }
        let mut first = lanes;
        while first < self.nodes {
            let entries = S::u8s::from_slice(simd, &self.tables[first / PART].0[table][first % PART..][..lanes]);
            for (found, &places) in found.iter_mut().zip(places) {
                *found = places.simd_ge(first as u8).select(entries.swizzle_dyn(places & (lanes as u8 - 1)), *found);
            }
            first += lanes;
        }
        found
    }
}

/// Finds the place of each row below these levels.
#[inline(always)]
pub fn descend<S: Simd>(simd: S, levels: &[Level], bins: &[Column], reached: &mut Column) {
    let (lanes, zero) = (S::u8s::LEN, S::u8s::splat(simd, 0));
    for first in (0..BLOCK).step_by(VECTORS * lanes) {
        let column = |column: u16| &bins[usize::from(column)].0[first..][..VECTORS * lanes];
        let mut places = [zero; VECTORS];
        for level in levels {
            let (slots, mut own) = (level.look_up(simd, SLOT, &places), [zero; VECTORS]);
            for (slot, bins) in level.columns.iter().map(|&index| column(index)).enumerate() {
                for at in 0..VECTORS {
                    own[at] = slots[at]
                        .simd_eq(slot as u8)
                        .select(S::u8s::from_slice(simd, &bins[at * lanes..][..lanes]), own[at]);
                }
            }
            for (own, shift) in own.iter_mut().zip(level.look_up(simd, SHIFT, &places)) {
                *own += shift;
            }
            // From here on it is 1 for the rows that go right.
            for (own, limit) in own.iter_mut().zip(level.look_up(simd, LIMIT, &places)) {
                *own = own.simd_gt(limit).select(zero + 1, zero);
            }
            for &(node, test) in &level.further {
                let bins = column(test.column);
                for at in 0..VECTORS {
                    let passes =
                        (S::u8s::from_slice(simd, &bins[at * lanes..][..lanes]) + test.shift).simd_gt(test.limit);
                    own[at] = (passes & places[at].simd_eq(node)).select(zero + 1, own[at]);
                }
            }
            let lefts = level.look_up(simd, LEFT, &places);
            for at in 0..VECTORS {
                places[at] = lefts[at] + own[at];
            }
        }
        for (at, places) in places.iter().enumerate() {
            places.store_slice(&mut reached.0[first + at * lanes..][..lanes]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::hash;

    #[test]
    fn every_instruction_set_follows_the_tests() {
        let bins: Vec<Column> =
            (0..40).map(|at| Column(std::array::from_fn(|row| hash(at, row as u32) as u8))).collect();
        let test =
            |draw: u32| Test { column: (draw % 40) as u16, shift: (draw >> 8) as u8, limit: 60 + (draw >> 26) as u8 };
        // Branches with one test, two and none, and leaves, until the next level is as wide as one can be.
        let (mut tree, mut width) = (Vec::<Vec<Option<Vec<Test>>>>::new(), 1);
        while width < WIDTH {
            let (seed, spare) = (tree.len() as u32, WIDTH - width);
            let tests = |at: usize| {
                (0..[1, 1, 2, 1, 1, 1, 0][at % 7]).map(|nth| test(hash(seed, 9 * at as u32 + nth))).collect()
            };
            tree.push(
                (0..width)
                    .map(|at| ((at + 1 == width || at % 9 != 5) && at + spare >= width).then(|| tests(at)))
                    .collect(),
            );
            width += tree[tree.len() - 1].iter().flatten().count();
        }
        let expected: [u8; BLOCK] = std::array::from_fn(|row| {
            let passes = |test: &Test| bins[usize::from(test.column)].0[row].wrapping_add(test.shift) > test.limit;
            let step = |at: usize, nodes: &Vec<Option<Vec<Test>>>| {
                at + nodes[..at].iter().flatten().count() + usize::from(nodes[at].iter().flatten().any(passes))
            };
            tree.iter().fold(0, step) as u8
        });
        assert!(expected.iter().any(|&place| place > 192));
        let levels: Vec<Level> = tree.iter().map(|nodes| Level::new(nodes)).collect();
        for (name, simd) in crate::simd::levels() {
            let mut reached = Column([0; BLOCK]);
            fearless_simd::dispatch!(simd, simd => descend(simd, &levels, &bins, &mut reached));
            assert_eq!(reached.0, expected, "{name}");
        }
    }
}
