//! One slope, and a shift for each class, under which the softmax of margins gives true rates.

use super::{Calibration, ClassRows, Loss, Platt};

/// About the most margins that a calibration is fitted to.
const CELLS: usize = 60_000;

/// Some rows of each class, which between them weigh as much as all its rows. Each has its class, weight and margins.
struct Sample(Vec<(usize, f64, Vec<f64>)>);

/// All that the log loss needs of the targets: each class's total, and their sum of products with the margins.
struct Targets {
    totals: Vec<f64>,
    with_margins: f64,
}

impl Sample {
    fn new(rows: ClassRows) -> Self {
        let mut by_class = vec![Vec::new(); rows.classes];
        let counted = || (0..rows.labels.len()).filter(|&row| rows.weight(row) > 0.0);
        counted().for_each(|row| by_class[rows.labels[row] as usize].push(row));
        let weight_of = |some: &mut dyn Iterator<Item = &usize>| some.map(|&row| rows.weight(row)).sum::<f64>();
        // Light weights count as rows of their own, as in training.
        let unit = (weight_of(&mut by_class.iter().flatten()) / counted().count() as f64).min(1.0);
        let is_few = counted().count() * rows.classes <= CELLS;
        let most = if is_few { usize::MAX } else { (CELLS / rows.classes.pow(2)).max(4) };
        let mut points = Vec::new();
        for (class, all) in by_class.iter().enumerate() {
            let mut taken = all.iter().step_by(all.len().div_ceil(most).max(1));
            let factor = weight_of(&mut all.iter()) / weight_of(&mut taken.clone()) / unit;
            points.extend(taken.by_ref().map(|&row| (class, factor * rows.weight(row), rows.row(row))));
        }
        Self(points)
    }

    /// `shares` gives each class's target for a row of some class and margins.
    fn targets(&self, classes: usize, shares: impl Fn(usize, &[f64]) -> Vec<f64>) -> Targets {
        let mut targets = Targets { totals: vec![0.0; classes], with_margins: 0.0 };
        for (class, weight, margins) in &self.0 {
            for ((total, share), margin) in targets.totals.iter_mut().zip(shares(*class, margins)).zip(margins) {
                *total += weight * share;
                targets.with_margins += weight * share * margin;
            }
        }
        targets
    }

    fn labelled(&self, classes: usize) -> Targets {
        self.targets(classes, |own, _| (0..classes).map(|class| f64::from(class == own)).collect())
    }

    /// The log loss at a slope and shifts, and a step towards its least. A faint pull keeps the shifts near `anchor`,
    /// where the rows leave them free.
    fn at(&self, slope: f64, shifts: Vec<f64>, targets: &Targets, anchor: &[f64], is_fixed: bool) -> (Platt, Vec<f64>) {
        const PULL: f64 = 0.02;
        let (classes, mut loss) = (shifts.len(), -slope * targets.with_margins);
        // For each shift: the gradient, the curvature, and the curvature that it shares with the slope.
        let mut parts: Vec<[f64; 3]> = Vec::new();
        for ((shift, total), anchor) in shifts.iter().zip(&targets.totals).zip(anchor) {
            loss += PULL / 2.0 * (shift - anchor).powi(2) - shift * total;
            parts.push([PULL * (shift - anchor) - total, PULL, 0.0]);
        }
        let ([mut grad, mut curve], mut chances) = ([-targets.with_margins, 1e-9], vec![0.0; classes]);
        for (_, weight, margins) in &self.0 {
            (0..classes).for_each(|class| chances[class] = slope * margins[class] + shifts[class]);
            let most = chances.iter().copied().fold(f64::MIN, f64::max);
            chances.iter_mut().for_each(|chance| *chance = (*chance - most).exp());
            let total: f64 = chances.iter().sum();
            let mean = chances.iter().zip(margins).map(|(chance, margin)| chance * margin).sum::<f64>() / total;
            (loss, grad) = (loss + weight * (most + total.ln()), grad + weight * mean);
            for ((part, chance), margin) in parts.iter_mut().zip(&chances).zip(margins) {
                let (chance, apart) = (chance / total, margin - mean);
                // Twice the diagonal is at least the whole matrix of the shifts, so no step overshoots for want of it.
                let more = [chance, 2.0 * chance * (1.0 - chance), chance * apart];
                *part = [0, 1, 2].map(|at| part[at] + weight * more[at]);
                curve += weight * chance * apart * apart;
            }
        }
        for [own_grad, own_curve, shared] in &parts {
            (grad, curve) = (grad - shared * own_grad / own_curve, curve - shared * shared / own_curve);
        }
        let to_slope = if is_fixed { 0.0 } else { (-grad / curve.max(1e-9)).clamp(-slope / 2.0, 4.0 * slope) };
        let steps = parts.iter().map(|[grad, curve, shared]| (-(grad + shared * to_slope) / curve).clamp(-4.0, 4.0));
        (Platt { calibration: Calibration { slope, intercept: 0.0 }, shifts, loss }, steps.chain([to_slope]).collect())
    }

    /// Newton's method from a slope and shifts. The slope stays above zero.
    fn solve(&self, slope: f64, start: &[f64], targets: &Targets, is_fixed: bool) -> Platt {
        let (mut best, mut steps) = self.at(slope, start.to_vec(), targets, start, is_fixed);
        for _ in 0..40 {
            let mut tried = (0..8).map(|halvings| {
                let part = 0.5_f64.powi(halvings);
                let shifts = best.shifts.iter().zip(&steps).map(|(shift, step)| shift + part * step).collect();
                self.at(
                    (best.calibration.slope + part * steps[start.len()]).max(0.01),
                    shifts,
                    targets,
                    start,
                    is_fixed,
                )
            });
            let Some(next) = tried.find(|(next, _)| next.loss < best.loss) else { break };
            let gain = best.loss - next.0.loss;
            (best, steps) = next;
            if gain < 1e-3 {
                break;
            }
        }
        best
    }
}

impl Platt {
    /// From held-out rows. As in Platt's method, each class is taken to have shown one row of the others.
    pub fn of_classes(rows: ClassRows) -> Self {
        let (sample, classes) = (Sample::new(rows), rows.classes);
        let totals = sample.labelled(classes).totals;
        let smoothed = |own: usize, _: &[f64]| {
            let doubt = 1.0 / (totals[own] + 2.0);
            (0..classes).map(|class| if class == own { 1.0 - doubt } else { doubt / (classes - 1) as f64 }).collect()
        };
        sample.solve(1.0, &vec![0.0; classes], &sample.targets(classes, smoothed), false)
    }

    /// From the training rows: the slope follows the exact inverse of the loss, and the shifts give each class its rate.
    pub fn undoing(loss: &Loss, rows: ClassRows, class_weights: &[f64]) -> Self {
        let sample = Sample::new(rows);
        let inverse = |_, margins: &[f64]| {
            let mut logs = margins.to_vec();
            loss.undo_softmax(&mut logs, class_weights);
            logs.into_iter().map(f64::exp).collect()
        };
        let mut start: Vec<f64> =
            (0..rows.classes).map(|at| class_weights.get(at).map_or(0.0, |one| -one.ln())).collect();
        let mean = start.iter().sum::<f64>() / rows.classes as f64;
        start.iter_mut().for_each(|shift| *shift -= mean);
        let line = sample.solve(1.0, &start, &sample.targets(rows.classes, inverse), false);
        sample.solve(line.calibration.slope, &line.shifts, &sample.labelled(rows.classes), true)
    }
}
