//! The level loop, which decides what every backend grows.

use crate::Result;
use crate::backend::{Grower, Job, Leaves, Level, Search};
use crate::tree::{NodeLimits, Tree};

/// Grows one tree on the rows that `seed` samples, and adds it to the margins.
pub(crate) fn grow_tree(grower: &mut dyn Grower, job: &Job, seed: u32, limits: &NodeLimits) -> Result<Tree> {
    grower.compute_gradients()?;
    grower.open_root(seed, limits)?;
    let (mut tree, max_depth) = (Tree::default(), if limits.columns.contains(&true) { job.max_depth } else { 0 });
    for depth in 0..max_depth {
        let level = Level { depth, is_last: depth + 1 == max_depth };
        let Search::Found(mut splits) = grower.search_level(level)? else { continue };
        splits.retain(|(_, split)| job.rules.allows_gain(split.gain));
        if let Some(limit) = job.leaf_limit {
            let mut with_all = tree.clone();
            splits.iter().for_each(|&(node, split)| with_all.split(node, split));
            let taken = limit.taken(&with_all);
            splits.retain(|&(node, _)| taken[node]);
        }
        splits.iter().for_each(|&(node, split)| tree.split(node, split));
        grower.apply_splits(level, &splits)?;
        if splits.is_empty() {
            break;
        }
    }
    let (tree, bounds) = match grower.sum_leaves(&tree)? {
        Leaves::Sums(nodes) => {
            let leaf = |at: usize| (nodes[at].0, job.rules.leaf_value(nodes[at].0, nodes[at].1));
            (tree.with_leaves(leaf), nodes.iter().map(|&(_, bounds)| bounds).collect())
        }
        Leaves::Grown(tree, bounds) => (tree, bounds),
    };
    let Some(limit) = job.leaf_limit else { return grower.add_tree(&tree).map(|()| tree) };
    let [pruned, whole] = limit.prune(tree, &bounds, &job.rules);
    grower.add_tree(&whole).map(|()| pruned)
}
