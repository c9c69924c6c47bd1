use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const PROBABILITIES: [f32; 6] = [0.875, 0.75, 0.75, 0.5, 0.25, 0.125];
const LABELS: [f32; 6] = [1.0, 1.0, 0.0, 0.0, 1.0, 0.0];
const WEIGHTS: [f32; 6] = [1.0, 2.0, 1.0, 3.0, 1.0, 2.0];

fn of<'a>(probabilities: &'a [f32], labels: &'a [f32], weights: Option<&'a [f32]>) -> Predictions<'a> {
    Predictions::from_probabilities(probabilities, labels, weights, Threads::ONE).unwrap()
}

#[track_caller]
fn assert_close(found: f64, expected: f64) {
    assert!((found - expected).abs() < 1e-12, "{found} is not {expected}");
}

#[test]
fn a_weighted_example_with_a_tie() {
    let predictions = of(&PROBABILITIES, &LABELS, Some(&WEIGHTS));
    let log_loss = -(3.0 * 0.875_f64.ln() + 2.0 * 0.75_f64.ln() + 2.0 * 0.25_f64.ln() + 3.0 * 0.5_f64.ln()) / 10.0;
    for (name, expected) in [
        ("aucpr", (1.0 + 2.0 * 0.75 + 0.5) / 4.0),
        ("auc", (6.0 + 2.0 * 5.5 + 2.0) / 24.0),
        ("log_loss", log_loss),
        ("brier", (3.0 / 64.0 + 2.0 / 16.0 + 18.0 / 16.0 + 0.75) / 10.0),
        ("accuracy", 0.8),
        ("error", 0.2),
        ("precision", 0.75),
        ("recall", 0.75),
        ("f1", 0.75),
        ("MCC", 14.0 / 24.0),
        ("tp", 3.0),
        ("fp", 1.0),
        ("fn", 1.0),
        ("tn", 5.0),
    ] {
        assert_close(predictions.score(name.parse().unwrap()), expected);
    }
    assert_eq!(predictions.with_threshold(Some(0.5)).score(Metric::FalsePositives), 4.0);
}

#[test]
fn each_goal_has_its_threshold() {
    let predictions = of(&PROBABILITIES, &LABELS, Some(&WEIGHTS));
    for (goal, expected) in
        [("f1", 0.625), ("mcc", 0.625), ("cost:10", 0.1875), ("cost:0.1", 0.8125), ("precision:0.9", 0.8125)]
    {
        assert_eq!(predictions.choose_threshold(goal.parse().unwrap()), Some(expected), "{goal}");
    }
    let backwards = of(&[0.5, 0.25], &[0.0, 1.0], None);
    assert_eq!(backwards.choose_threshold(Goal::Precision(0.6)), None);
    assert_eq!(backwards.choose_threshold(Goal::Cost(0.5)), Some(0.75));
    assert!(["cost", "cost:0", "precision:2", "f1:1"].iter().all(|goal| goal.parse::<Goal>().is_err()));
}

#[test]
fn calibration_bins_share_the_expected_positives() {
    let bins = of(&[0.25, 0.25, 1.0, 0.25, 0.25], &[1.0, 0.0, 1.0, 1.0, 0.0], None).calibration(2);
    let bin = |predicted, observed, weight| CalibrationBin { predicted, observed, weight };
    assert_eq!(bins, [bin(0.25, 0.5, 4.0), bin(1.0, 1.0, 1.0)]);
}

#[test]
fn one_class_has_no_ranking_and_bad_input_is_refused() {
    let predictions = of(&[0.1, 0.2], &[0.0, 0.0], None);
    assert!(predictions.score(Metric::AveragePrecision).is_nan() && predictions.score(Metric::RocAuc).is_nan());
    assert_eq!(predictions.score(Metric::Mcc), 0.0);
    let error =
        |p: &[f32], y: &[f32], w| Predictions::from_probabilities(p, y, w, Threads::ONE).err().unwrap().to_string();
    assert!(error(&[f32::NAN], &[0.0], None).contains("probability of row 0"));
    assert!(error(&[0.5], &[0.0, 1.0], None).contains("lengths differ"));
    assert!(error(&[0.5], &[2.0], None).contains("label of row 0"));
    assert!(error(&[0.5], &[1.0], Some(&[0.0])).contains("all weights are zero"));
    assert!(Metric::all().all(|metric| metric.to_string().parse::<Metric>().unwrap() == metric));
}

#[test]
fn many_rows_give_the_same_bits_at_any_thread_count() {
    let draws = |seed| (0..70_000).map(move |row| crate::random::uniform(seed, row));
    let margins: Vec<f32> = draws(1).map(|draw| 6.0 * draw - 4.0).collect();
    let labels: Vec<f32> = draws(2).zip(&margins).map(|(draw, margin)| f32::from(20.0 * draw < *margin)).collect();
    let (weights, loss) = (draws(3).collect::<Vec<_>>(), Loss::default());
    let [one, three] = [1, 3].map(|jobs| {
        Predictions::from_margins(&margins, &labels, Some(&weights), loss, Threads::from_jobs(Some(jobs))).unwrap()
    });
    Metric::all().for_each(|metric| assert_eq!(one.score(metric), three.score(metric), "{metric}"));
    let [sum, total] = one.weigh(0..labels.len(), |row| loss.row(margins[row].into(), labels[row].into()).value);
    assert!((one.score(Metric::Loss) * total / sum - 1.0).abs() < 1e-4);
    let point = one.operating_points()[100];
    assert!((one.with_threshold(Some(point.threshold)).score(Metric::Mcc) - point.confusion.mcc()).abs() < 1e-9);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn rankings_match_their_definitions(
        mut rows in prop::collection::vec(
            (prop_oneof![0.0_f32..1.0, (0..5).prop_map(|at| at as f32 / 4.0), Just(1e-40)], 0..2_u8, 0..4_u8), 0..60)
    ) {
        rows.extend([(0.25, 1, 1), (0.5, 0, 1)]);
        let probabilities: Vec<f32> = rows.iter().map(|row| row.0).collect();
        let (labels, weights): (Vec<f32>, Vec<f32>) = rows.iter().map(|row| (f32::from(row.1), f32::from(row.2))).unzip();
        let at = |threshold: Option<f64>| of(&probabilities, &labels, Some(&weights)).with_threshold(threshold);
        let class = |label: u8| rows.iter().filter(move |row| row.1 == label).map(|row| (row.0, f64::from(row.2)));
        let [negative, positive] = [0, 1].map(|label| class(label).map(|row| row.1).sum::<f64>());

        let precisions = class(1).map(|(p, weight)| weight * at(Some(p.into())).score(Metric::Precision));
        assert_close(at(None).score(Metric::AveragePrecision), precisions.sum::<f64>() / positive);
        let wins = class(1).flat_map(|a| class(0).map(move |b| a.1 * b.1 * (f64::from(a.0 > b.0) + f64::from(a.0 >= b.0))));
        assert_close(at(None).score(Metric::RocAuc), wins.sum::<f64>() / (2.0 * negative * positive));
        let best = probabilities.iter().map(|&p| at(Some(p.into())).score(Metric::F1)).fold(0.0, f64::max);
        assert_close(at(at(None).choose_threshold(Goal::F1)).score(Metric::F1), best);
    }
}
