//! Trains a booster of the `xgboost-rs` crate on focal loss.
//!
//! `cargo run --release --features xgboost-rs --example xgboost_rs`

use focalboost::synthetic::Synthetic;
use focalboost::xgboost::adapter;
use focalboost::{Backend, Loss};
use xgboost_rs::parameters::BoosterParametersBuilder;
use xgboost_rs::parameters::learning::{LearningTaskParametersBuilder, Objective};
use xgboost_rs::{Booster, DMatrix};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (values, labels) = Synthetic { rows: 5000, features: 8, positive_rate: 0.03, missing_rate: 0.0 }.generate(0);
    let training = DMatrix::from_dense(&values, labels.len())?;
    let (loss, backend) = (Loss::new(2.0, 1.0)?, Backend::cpu());

    let start = loss.base_score(&labels, None)?;
    let task =
        LearningTaskParametersBuilder::default().objective(Objective::BinaryLogistic).base_score(start).build()?;
    let params = BoosterParametersBuilder::default().learning_params(task).verbose(false).build()?;
    let mut booster = Booster::new_with_cached_dmats(&params, &[&training])?;
    for _ in 0..20 {
        adapter::update(&mut booster, &training, &labels, None, &loss, &backend)?;
    }

    let mut probabilities = vec![0.0; labels.len()];
    backend.probabilities(&loss, &booster.predict_margin(&training)?, &mut probabilities)?;
    println!("mean probability {:.3}, with 3% positives", probabilities.iter().sum::<f32>() / labels.len() as f32);
    Ok(())
}
