use super::*;
use crate::metrics::{Goal, Metric};
use crate::synthetic::Synthetic;
use crate::{Dataset, Device, Loss, Matrix, Params, Threads};

fn labelled(labels: Vec<f32>) -> Dataset<'static> {
    Dataset::new(Matrix::row_major((0..labels.len()).map(|row| row as f32).collect::<Vec<_>>(), 1).unwrap(), labels)
        .unwrap()
}

fn every_tenth(rows: usize) -> Dataset<'static> {
    labelled((0..rows).map(|row| f32::from(row % 10 == 0)).collect())
}

fn fold(rows: Vec<u32>, probabilities: Vec<f32>, labels: Vec<f32>) -> FoldFit {
    FoldFit {
        class_weights: Vec::new(),
        margins: vec![0.0; rows.len()],
        rows,
        probabilities,
        held_out: (labels, None).into(),
        loss: Loss::LOGISTIC,
        default_threshold: None,
        importances: Vec::new(),
        history: Vec::new(),
        device: Device::Cpu,
        warnings: Vec::new(),
    }
}

#[test]
fn stratified_folds_share_both_classes_and_skip_weightless_rows() {
    let data = every_tenth(110).with_weights((0..110).map(|row| f32::from(row < 100)).collect::<Vec<_>>()).unwrap();
    let plan = Plan::stratified(&data, 5, 0).unwrap();
    for fold in 0..5 {
        let held_out = plan.held_out(fold);
        assert_eq!((held_out.len(), held_out.iter().filter(|&row| row % 10 == 0).count()), (20, 2));
        assert_eq!(plan.training(fold), (0..100).filter(|row| !held_out.contains(row)).collect::<Vec<_>>());
    }
    assert_ne!(plan.held_out(0), Plan::stratified(&data, 5, 1).unwrap().held_out(0));
}

#[test]
fn groups_stay_whole() {
    let groups: Vec<u32> = (0..120).map(|row| row / 4).collect();
    let plan = Plan::grouped(&every_tenth(120), &groups, 3, 0).unwrap();
    for fold in 0..3 {
        let (held_out, training) = (plan.held_out(fold), plan.training(fold));
        assert!(held_out.iter().all(|row| training.iter().all(|other| other / 4 != row / 4)));
        assert_eq!((held_out.len(), held_out.iter().filter(|&row| row % 10 == 0).count()), (40, 4));
    }
}

#[test]
fn time_ordered_folds_train_only_on_the_past() {
    let times: Vec<f64> = (0..100).map(|row| f64::from((99 - row) / 7)).collect();
    for folds in [3, 13] {
        let plan = Plan::time_ordered(&labelled((0..100).map(|row| f32::from(row % 3 == 0)).collect()), &times, folds)
            .unwrap();
        for fold in 0..folds {
            let start = plan.held_out(fold).iter().map(|&row| times[row as usize]).fold(f64::MAX, f64::min);
            assert_eq!(plan.training(fold), (0..100).filter(|&row| times[row as usize] < start).collect::<Vec<_>>());
        }
    }
}

#[test]
fn impossible_plans_say_why() {
    let error = |plan: crate::Result<Plan>| plan.unwrap_err().to_string();
    assert!(error(Plan::stratified(&every_tenth(10), 2, 0)).contains("too few positive rows"));
    assert!(error(Plan::stratified(&every_tenth(20), 1, 0)).contains("at least 2 folds"));
    assert!(error(Plan::grouped(&every_tenth(20), &[7; 20], 2, 0)).contains("only 1 groups"));
    assert!(error(Plan::given(&every_tenth(20), vec![(vec![0, 1], vec![1]); 2])).contains("also holds out"));
}

#[test]
fn a_threshold_is_scored_on_rows_that_did_not_choose_it() {
    // Each fold is separable, but at a threshold that fails on the other.
    let mut pooled = OutOfFold::default();
    pooled.push(fold(vec![0, 1], vec![0.875, 0.625], vec![1.0, 0.0]));
    pooled.push(fold(vec![2, 3], vec![0.375, 0.125], vec![1.0, 0.0]));
    let decision = pooled.decide(Goal::F1.into()).unwrap();
    assert_eq!((decision.threshold, decision.confusion.f1()), (Some(0.25), 0.5));
    assert_eq!(pooled.score(Metric::F1, "0.25".parse().unwrap()).unwrap(), 0.8);
}

#[test]
fn kept_and_passing_folds_agree_and_a_real_difference_is_clear() {
    fn shareable(_: &(impl Send + Sync)) {}
    let data = Synthetic { rows: 1500, features: 8, positive_rate: 0.2, missing_rate: 0.0 }.dataset(0).unwrap();
    let plan = Plan::stratified(&data, 3, 0).unwrap();
    let stump = Params { n_estimators: 1, max_depth: 1, ..Params::default() };
    let good = Params { n_estimators: 20, max_depth: 3, ..Params::default() };
    let results = cross_validate(&data, &plan, &[stump.clone(), stump, good.clone()], &|| Ok(())).unwrap();
    let folds = Folds::new(&data, &plan, Threads::ONE).unwrap();
    shareable(&folds);
    let kept = folds.run(&good, &|| Ok(())).unwrap();
    assert_eq!(kept.predictions().unwrap().probabilities(), results[2].predictions().unwrap().probabilities());

    let found = differences(&results, &plan, &[Metric::RocAuc], Goal::F1.into(), Threads::all()).unwrap();
    assert_eq!(found[1][0], Difference { difference: 0.0, margin_of_error: 0.0 });
    assert!(found[2][0].is_clear() && (0.01..0.06).contains(&found[2][0].margin_of_error), "{found:?}");
}

#[test]
fn leave_one_out_pools_its_predictions() {
    let data = labelled((0..24).map(|row| f32::from(row >= 16)).collect());
    let params = Params { n_estimators: 10, min_child_weight: 0.0, learning_rate: 0.5, ..Params::default() };
    let pooled = cross_validate(&data, &Plan::stratified(&data, 24, 0).unwrap(), &[params], &|| Ok(())).unwrap();
    assert!(pooled[0].score(Metric::Mcc, ThresholdRule::Fixed(None)).unwrap() > 0.8);
}
