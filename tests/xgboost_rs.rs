//! The adapter for the `xgboost-rs` crate, against that crate's own logistic objective.

use focalboost::synthetic::Synthetic;
use focalboost::xgboost::adapter;
use focalboost::{Backend, Loss};
use xgboost_rs::parameters::BoosterParametersBuilder;
use xgboost_rs::parameters::learning::{LearningTaskParametersBuilder, Objective};
use xgboost_rs::{Booster, DMatrix};

#[test]
fn weighted_cross_entropy_matches_the_built_in_objective_and_focal_loss_does_not() {
    let (values, labels) = Synthetic { rows: 600, features: 6, positive_rate: 0.2, missing_rate: 0.0 }.generate(1);
    let weights: Vec<f32> = (0..600).map(|row| 1.0 + (row % 3) as f32).collect();
    let mut training = DMatrix::from_dense(&values, labels.len()).unwrap();
    training.set_labels(&labels).unwrap();
    training.set_weights(&weights).unwrap();
    let margins = |loss: Option<Loss>| {
        let task = LearningTaskParametersBuilder::default().objective(Objective::BinaryLogistic).build().unwrap();
        let params = BoosterParametersBuilder::default().learning_params(task).verbose(false).build().unwrap();
        let mut booster = Booster::new_with_cached_dmats(&params, &[&training]).unwrap();
        for round in 0..5 {
            match loss {
                Some(loss) => {
                    adapter::update(&mut booster, &training, &labels, Some(&weights), &loss, &Backend::cpu()).unwrap()
                }
                None => booster.update(&training, round).unwrap(),
            }
        }
        booster.predict_margin(&training).unwrap()
    };
    let built_in = margins(None);
    let distance = |loss| margins(Some(loss)).iter().zip(&built_in).map(|(a, b)| (a - b).abs()).sum::<f32>() / 600.0;
    assert!(distance(Loss::LOGISTIC) < 1e-5, "{}", distance(Loss::LOGISTIC));
    assert!(distance(Loss::default()) > 0.1);
}
