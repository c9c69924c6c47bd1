//! Scores of more than two classes. Those of one class against the rest are averaged, with each class counted once.

use super::{Confusion, Metric, Predictions, log_loss};
use crate::error::ensure;
use crate::loss::{ClassRows, check_classes};
use crate::model::likeliest;
use crate::{Loss, Result, Threads};

impl<'a> Predictions<'a> {
    /// Predictions from the probabilities of two classes or more, class after class. A label is its class's number. They
    /// have no [`Metric::Loss`].
    pub fn of_classes(
        probabilities: &'a [f32],
        labels: &'a [f32],
        weights: Option<&'a [f32]>,
        threads: Threads,
    ) -> Result<Self> {
        let (given, rows) = (probabilities.len(), labels.len());
        ensure!(
            given.is_multiple_of(rows),
            Data,
            "the lengths differ: there are {given} probabilities but {rows} labels"
        );
        if given <= 2 * rows {
            return Self::from_probabilities(&probabilities[given.saturating_sub(rows)..], labels, weights, threads);
        }
        check_classes(labels, weights, given / rows)?;
        super::check_probabilities(probabilities, rows)?;
        Ok(Self { outputs: given / rows, ..Self::unchecked(labels, weights, threads)? }
            .with_known_probabilities(probabilities))
    }

    /// Predictions from the margins that the softmax focal loss left.
    pub(crate) fn of_class_margins(rows: ClassRows<'a>, loss: Loss, threads: Threads) -> Result<Self> {
        Ok(Self {
            margins: Some((rows.margins, loss)),
            outputs: rows.classes,
            ..Self::unchecked(rows.labels, rows.weights, threads)?
        })
    }

    /// The same predictions, with each row given the class whose probability times its weight is greatest.
    pub fn with_class_weights(self, class_weights: &'a [f64]) -> Self {
        Self { class_weights, ..self }
    }

    /// The number of probabilities that a row has: 1 for two classes, and else one for each.
    pub fn outputs(&self) -> usize {
        self.outputs
    }

    /// What `work` finds in the predictions of one of more than two classes against the rest.
    pub fn of_class<R>(&self, class: usize, work: impl FnOnce(&Predictions) -> R) -> R {
        let labels: Vec<f32> = self.labels.iter().map(|&label| f32::from(label == class as f32)).collect();
        let own = &self.probabilities()[class * labels.len()..][..labels.len()];
        work(
            &Predictions::unchecked(&labels, self.weights, self.threads)
                .expect("these were checked")
                .with_known_probabilities(own),
        )
    }

    /// For each true class, the weight of its rows that were given each class.
    pub fn confusion_matrix(&self) -> Vec<Vec<f64>> {
        let mut matrix = vec![vec![0.0; self.outputs]; self.outputs];
        for (row, given) in likeliest(self.probabilities(), self.outputs, self.class_weights).into_iter().enumerate() {
            matrix[self.labels[row] as usize][given as usize] += self.weight(row);
        }
        matrix
    }

    /// The right and wrong predictions of each class against the rest.
    pub fn class_confusions(&self) -> Vec<Confusion> {
        let matrix = self.confusion_matrix();
        let all: f64 = matrix.iter().flatten().sum();
        let of_class = |class: usize| {
            let (right, is) = (matrix[class][class], matrix[class].iter().sum::<f64>());
            let given: f64 = matrix.iter().map(|row| row[class]).sum();
            let true_negatives = all - is - given + right;
            Confusion {
                true_positives: right,
                false_positives: given - right,
                false_negatives: is - right,
                true_negatives,
            }
        };
        (0..self.outputs).map(of_class).collect()
    }

    pub(super) fn score_classes(&self, metric: Metric) -> f64 {
        let rows = self.labels.len();
        let own = |probabilities: &[f32], row: usize| f64::from(probabilities[self.labels[row] as usize * rows + row]);
        let mean = |value: &(dyn Fn(usize) -> f64 + Sync)| {
            let [sum, total] = self.sums(|some| self.weigh(some, value));
            sum / total
        };
        let each = || (0..self.outputs).map(|class| self.of_class(class, |one| one.score(metric)));
        match (metric, self.margins) {
            // A class without rows has no such score.
            (Metric::AveragePrecision | Metric::RocAuc, _) => average(each().filter(|score| !score.is_nan())),
            (Metric::Brier, _) => each().sum(),
            (Metric::LogLoss, _) => {
                let probabilities = self.probabilities();
                mean(&|row| log_loss(own(probabilities, row), 1.0))
            }
            (Metric::Loss, Some((margins, loss))) => {
                let chances =
                    loss.probabilities_of(margins.to_vec(), rows, self.threads).expect("a softmax cannot fail");
                let of_chance = |chance: f64| -(1.0 - chance).powf(loss.focal_gamma()) * chance.max(1e-38).ln();
                mean(&|row| of_chance(own(&chances, row)))
            }
            (Metric::Loss, None) => f64::NAN,
            _ => score_confusions(&self.class_confusions(), metric),
        }
    }
}

fn average(values: impl Iterator<Item = f64>) -> f64 {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / count
}

fn score_confusions(classes: &[Confusion], metric: Metric) -> f64 {
    let sum = |term: &dyn Fn(&Confusion) -> f64| classes.iter().map(term).sum::<f64>();
    let is = |one: &Confusion| one.true_positives + one.false_negatives;
    let given = |one: &Confusion| one.true_positives + one.false_positives;
    let (right, all, own) =
        (sum(&|one| one.true_positives), sum(&is), |one: &Confusion| one.score(metric).unwrap_or(f64::NAN));
    match metric {
        Metric::Accuracy => right / all,
        Metric::Error => 1.0 - right / all,
        Metric::Mcc => {
            let spread = (all * all - sum(&|one| is(one).powi(2))) * (all * all - sum(&|one| given(one).powi(2)));
            if spread > 0.0 { (right * all - sum(&|one| is(one) * given(one))) / spread.sqrt() } else { 0.0 }
        }
        Metric::Precision | Metric::Recall | Metric::F1 => {
            average(classes.iter().filter(|one| is(one) + given(one) > 0.0).map(own))
        }
        _ => sum(&own),
    }
}
