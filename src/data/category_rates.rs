//! Numbers that put a feature's categories in order, so that a threshold on them is a set of categories.
//!
//! One is a category's smoothed rate of positives, and the other how common it is. A training row of a small category
//! gets its rate from the other folds alone. With its own label in that, trees would learn such categories by heart.

use super::sketch::MAX_SPLIT_CATEGORIES;
use crate::random;

const FOLDS: usize = 5;
/// A category that is expected to hold this many rows of the rarer class is large: one label hardly moves its rate, and
/// folds would only add noise.
const LARGE: f64 = 10.0;

/// The weight of some rows, and of the positives among them.
#[derive(Clone, Copy, Default)]
struct Weights {
    all: f64,
    positive: f64,
}

/// What the training rows say of each category of one feature. The last category stands for missing values.
pub(crate) struct CategoryRates {
    totals: Vec<Weights>,
    rate: f64,
    /// The weight that the overall rate has beside a category's own rows.
    smoothing: f64,
    /// Lighter categories are all treated as unknown.
    least_weight: f64,
    /// The category that a missing value counts as.
    missing: usize,
}

impl CategoryRates {
    /// Learns from a feature's `values`, and gives each row the rate and weight of its category. If no value is
    /// missing, a later one counts as category `if_never_missing`, or else as unknown.
    pub fn learn(
        values: &[f32],
        categories: usize,
        (labels, weights): (&[f32], Option<&[f32]>),
        if_never_missing: Option<usize>,
        seed: u32,
    ) -> (Self, [Vec<f32>; 2]) {
        let totals = vec![Weights::default(); categories + 1];
        let mut rates = Self { totals, rate: 0.0, smoothing: 0.0, least_weight: 0.0, missing: categories };
        let fold_of = |row: usize| random::hash(seed, row as u32) as usize % FOLDS;
        let weight_of = |row: usize| weights.map_or(1.0, |weights| f64::from(weights[row]));
        let add = |rates: &Self, sums: &mut [Weights], row: usize| {
            if let Some(sum) = sums.get_mut(rates.category(values[row])) {
                sum.all += weight_of(row);
                sum.positive += weight_of(row) * f64::from(labels[row]);
            }
        };
        let mut totals = rates.totals.clone();
        (0..values.len()).for_each(|row| add(&rates, &mut totals, row));
        rates.totals = totals;
        rates.choose_smoothing();

        let mut folds = vec![Vec::new(); FOLDS];
        (0..values.len()).for_each(|row| folds[fold_of(row)].push(row));
        let mut encoded = [(); 2].map(|()| vec![0.0; values.len()]);
        for rows in folds {
            let mut own = vec![Weights::default(); categories + 1];
            rows.iter().for_each(|&row| add(&rates, &mut own, row));
            for row in rows {
                let category = rates.category(values[row]);
                let (total, own) = (rates.total(category), own.get(category).copied().unwrap_or_default());
                let others = Weights { all: total.all - own.all, positive: total.positive - own.positive };
                let is_large = total.all * rates.rate.min(1.0 - rates.rate) >= LARGE;
                encoded[0][row] = rates.smoothed(if is_large || total.all == 0.0 { total } else { others });
                encoded[1][row] = (total.all - if is_large { 0.0 } else { weight_of(row) }).max(0.0) as f32;
            }
        }
        rates.missing = if_never_missing.filter(|_| rates.totals[categories].all == 0.0).unwrap_or(categories);
        (rates, encoded)
    }

    /// Sets the smoothing by how much more the categories' rates vary than chance would make them.
    fn choose_smoothing(&mut self) {
        let seen = || self.totals.iter().filter(|sum| sum.all > 0.0);
        let (all, count) = (seen().map(|sum| sum.all).sum::<f64>(), seen().count() as f64);
        let rate = seen().map(|sum| sum.positive).sum::<f64>() / all.max(f64::MIN_POSITIVE);
        let by_chance = rate * (1.0 - rate);
        let spread: f64 = seen().map(|sum| (sum.positive - rate * sum.all).powi(2) / sum.all).sum();
        let scale = all - seen().map(|sum| sum.all * sum.all / all).sum::<f64>();
        let between = (spread - (count - 1.0) * by_chance) / scale;
        let mut sizes: Vec<f64> = seen().map(|sum| sum.all).collect();
        sizes.sort_unstable_by(|a, b| b.total_cmp(a));
        self.least_weight = sizes.get(MAX_SPLIT_CATEGORIES).map_or(0.0, |size| size.next_up());
        (self.rate, self.smoothing) = (rate, if between > 0.0 { (by_chance / between).clamp(1.0, 1e4) } else { 1e4 });
    }

    /// Is out of range for a value that is no category.
    fn category(&self, value: f32) -> usize {
        match value {
            _ if value.is_nan() => self.missing,
            0.0.. if (value as usize) < self.totals.len() - 1 => value as usize,
            _ => usize::MAX,
        }
    }

    fn total(&self, category: usize) -> Weights {
        self.totals.get(category).copied().filter(|total| total.all >= self.least_weight).unwrap_or_default()
    }

    fn smoothed(&self, sum: Weights) -> f32 {
        ((sum.positive + self.smoothing * self.rate) / (sum.all + self.smoothing)) as f32
    }

    /// The rate and the weight of a value in a new row.
    pub fn of_value(&self, value: f32) -> [f32; 2] {
        let total = self.total(self.category(value));
        [self.smoothed(total), total.all as f32]
    }

    /// The categories by ascending rate, or weight if `part` is 1, each with that number.
    pub fn in_order(&self, part: usize) -> Vec<(f32, u32)> {
        let categories = 0..self.totals.len() as u32 - 1;
        let mut order: Vec<_> = categories.map(|category| (self.of_value(category as f32)[part], category)).collect();
        order.sort_by(|a, b| a.0.total_cmp(&b.0));
        order
    }
}
