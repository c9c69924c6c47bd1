//! Turns thresholds on a number that stands for a category into XGBoost's splits by a set of categories.

use super::XgboostTree;

/// A column of numbers that stood for the categories of a feature.
pub(crate) struct SetSplit {
    pub feature: usize,
    /// Each category's number and index, by ascending number.
    pub order: Vec<(f32, u32)>,
    /// The number of a missing value.
    pub missing: f32,
}

impl XgboostTree {
    /// Rewrites the splits on the columns that `splits` describes. The tree is then over this many `features`. Children
    /// must follow their parents.
    pub(crate) fn turn_into_sets(&mut self, splits: &[Option<SetSplit>], features: usize) {
        let mut sets = vec![None; self.left_children.len()];
        for (set, &node) in self.categories_nodes.iter().enumerate() {
            let listed = &self.categories[self.categories_segments[set] as usize..];
            sets[node as usize] = Some(listed[..self.categories_sizes[set] as usize].to_vec());
        }
        for node in 0..sets.len() {
            let (left, threshold) = (self.left_children[node], self.split_conditions[node]);
            let Some(split) = splits[self.split_indices[node] as usize].as_ref().filter(|_| left >= 0) else {
                continue;
            };
            let (low, high) = split.order.split_at(split.order.partition_point(|&(number, _)| number < threshold));
            // The listed categories go right. The fewer are listed, but XGBoost needs at least one.
            let lists_low = high.is_empty() || (1..high.len()).contains(&low.len());
            if lists_low {
                self.swap_siblings(left as usize);
                sets.swap(left as usize, left as usize + 1);
            }
            let mut listed: Vec<u32> = if lists_low { low } else { high }.iter().map(|&(_, index)| index).collect();
            listed.sort_unstable();
            sets[node] = Some(listed);
            self.default_left[node] = ((split.missing < threshold) != lists_low).into();
            (self.split_indices[node], self.split_type[node], self.split_conditions[node]) =
                (split.feature as u32, 1, 0.0);
        }
        (self.categories, self.categories_nodes) = Default::default();
        (self.categories_segments, self.categories_sizes) = Default::default();
        (0..).zip(sets).for_each(|(node, set)| set.into_iter().for_each(|set| self.push_set(node, set)));
        self.tree_param["num_feature"] = features.to_string().into();
    }

    /// Exchanges the subtrees at `left` and the node after it.
    fn swap_siblings(&mut self, left: usize) {
        macro_rules! swap {
            ($($array:ident),*) => { $(self.$array.swap(left, left + 1);)* };
        }
        swap!(base_weights, default_left, left_children, loss_changes, right_children);
        swap!(split_conditions, split_indices, split_type, sum_hessian);
        for node in [left, left + 1] {
            if let Ok(child) = usize::try_from(self.left_children[node]) {
                self.parents[child..child + 2].fill(node as i32);
            }
        }
    }
}
