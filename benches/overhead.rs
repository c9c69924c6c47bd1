//! The Rust side of `overhead.py`: times the call that each line of standard input names, on the data in a folder.

use std::hint::black_box;
use std::path::Path;
use std::time::Instant;

use focalboost::{Backend, Dataset, Features, Loss, LossRows, Matrix, Params};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let Some(folder) = std::env::args().nth(1).filter(|argument| !argument.starts_with('-')) else {
        eprintln!("benches/overhead.py runs this benchmark");
        return Ok(());
    };
    let read = |name| std::fs::read(Path::new(&folder).join(name)).map(|bytes| bytemuck::pod_collect_to_vec(&bytes));
    let (cells, labels): (Vec<f32>, Vec<f32>) = (read("x")?, read("y")?);
    let features = Features::from(Matrix::row_major(&cells, cells.len() / labels.len())?);
    let fit = || focalboost::train(&Params::default(), &Dataset::new(features.clone(), &labels)?);
    let model = fit()?;
    let margins = model.margins(&features)?;
    for call in std::io::stdin().lines() {
        let (call, start) = (call?, Instant::now());
        match call.as_str() {
            "fit" => drop(black_box(fit()?)),
            "margins" => drop(black_box(model.margins(&features)?)),
            "probabilities" => drop(black_box(model.probabilities(&features)?)),
            "gradients" => {
                let (mut grad, mut hess) = (vec![0.0; labels.len()], vec![0.0; labels.len()]);
                let rows = LossRows::new(&margins, &labels, None)?;
                Backend::cpu().gradients(&Loss::default(), rows, &mut grad, &mut hess)?;
                black_box((grad, hess));
            }
            _ => return Err(format!("there is no call {call:?}").into()),
        }
        println!("{}", start.elapsed().as_secs_f64());
    }
    Ok(())
}
