//! Trains with early stopping, saves the model, loads it again and predicts.
//!
//! `cargo run --release --example train`

use focalboost::synthetic::Synthetic;
use focalboost::{Dataset, Matrix, Model, Params, Trainer};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let shape = Synthetic { rows: 50_000, features: 16, positive_rate: 0.01, missing_rate: 0.1 };
    let (values, labels) = shape.generate(0);
    let training = Dataset::new(Matrix::row_major(&values, shape.features)?, &labels)?;
    let validation = shape.dataset(1)?;

    let params = Params {
        focal_gamma: 2.0,
        n_estimators: 500,
        eval_metric: vec!["average_precision".into()],
        early_stopping_rounds: Some(20),
        ..Params::default()
    };
    let fit = Trainer::new(&params).eval_set("validation", &validation).fit(&training)?;
    let rounds = fit.model.trees().len();
    println!("{rounds} rounds on {}: average precision {:.3}", fit.device, fit.history[0].values[rounds - 1]);

    let folder = tempfile::tempdir()?;
    fit.model.save(folder.path().join("model.json"))?;
    let probabilities = Model::load(folder.path().join("model.json"))?.probabilities(validation.features())?;
    println!("the first row's probability is {:.5}", probabilities[0]);
    Ok(())
}
