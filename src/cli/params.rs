//! The training parameters as flags.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::metrics::Metric;
use crate::{Device, Engine, Hessian, Params, Result, SamplingMethod};

/// Declares a flag for each parameter whose default can be shown. Leaving out a field of [`Params`] does not compile.
macro_rules! flags {
    ($($(#[$attribute:meta])* $name:ident: $kind:ty,)*) => {
        #[derive(clap::Args)]
        #[command(next_help_heading = "Training")]
        pub struct ParamFlags {
            $(
                $(#[$attribute])*
                #[arg(long, allow_negative_numbers = true, default_value_t = Params::default().$name)]
                $name: $kind,
            )*
            /// The sigmoid of the starting margin [default: the constant of least loss]
            #[arg(long, value_name = "X")]
            base_score: Option<f64>,
            /// Stop after this many rounds without progress in the last metric on the evaluation file
            #[arg(long, value_name = "N")]
            early_stopping_rounds: Option<usize>,
            /// What to measure after each round, such as average_precision, roc_auc, logloss or f1 [default: loss]
            #[arg(long, value_name = "METRIC,...", value_delimiter = ',', value_parser = metric)]
            eval_metric: Vec<String>,
            /// The number of threads [default: one for each core]
            #[arg(long, value_name = "N", allow_negative_numbers = true)]
            n_jobs: Option<i32>,
            /// Further XGBoost parameters, as a JSON object or as NAME=VALUE; may be repeated
            #[arg(long, value_name = "PARAMS", value_parser = xgboost_params)]
            xgboost_params: Vec<BTreeMap<String, Value>>,
        }

        impl ParamFlags {
            /// The parameters, checked.
            pub fn resolved(self) -> Result<Params> {
                Params {
                    $($name: self.$name,)*
                    base_score: self.base_score,
                    early_stopping_rounds: self.early_stopping_rounds,
                    eval_metric: self.eval_metric,
                    n_jobs: self.n_jobs,
                    xgboost_params: self.xgboost_params.into_iter().flatten().collect(),
                }
                .resolved()
            }
        }
    };
}

flags! {
    /// How strongly well-classified rows are discounted; 0 is plain cross-entropy
    #[arg(value_name = "X")]
    focal_gamma: f64,
    /// The weight of the positive class
    #[arg(value_name = "X")]
    imbalance_alpha: f64,
    /// Which second derivative of the loss is used
    #[arg(value_enum)]
    hessian: Hessian,
    /// The number of boosting rounds
    #[arg(value_name = "N")]
    n_estimators: usize,
    /// The factor on every leaf value
    #[arg(value_name = "X")]
    learning_rate: f64,
    /// The most splits from the root to a leaf
    #[arg(value_name = "N")]
    max_depth: usize,
    /// The least sum of hessians in a child
    #[arg(value_name = "X")]
    min_child_weight: f64,
    /// L2 regularisation of leaf values
    #[arg(value_name = "X")]
    reg_lambda: f64,
    /// L1 regularisation of leaf values
    #[arg(value_name = "X")]
    reg_alpha: f64,
    /// The least gain of a split
    #[arg(value_name = "X")]
    gamma: f64,
    /// The largest leaf value before the learning rate; 0 is no limit
    #[arg(value_name = "X")]
    max_delta_step: f64,
    /// The most bins of a numeric feature
    #[arg(value_name = "N")]
    max_bin: usize,
    /// The share of rows that each tree is grown on
    #[arg(value_name = "X")]
    subsample: f64,
    /// How those rows are chosen
    #[arg(value_enum, value_name = "METHOD")]
    sampling_method: SamplingMethod,
    /// The share of features that each tree may split on
    #[arg(value_name = "X")]
    colsample_bytree: f64,
    /// A second factor on the positive class
    #[arg(value_name = "X")]
    scale_pos_weight: f64,
    /// Who grows the trees
    #[arg(value_enum)]
    engine: Engine,
    /// Where to compute: auto, cpu, cuda, cuda:N or wgpu
    device: Device,
    /// XGBoost's tree method; gpu_hist means hist on cuda
    #[arg(value_name = "METHOD")]
    tree_method: String,
    /// The seed of all sampling, and of the folds
    #[arg(value_name = "N")]
    random_state: u64,
}

fn metric(name: &str) -> Result<String> {
    name.parse::<Metric>().map(|_| name.into())
}

fn xgboost_params(text: &str) -> Result<BTreeMap<String, Value>, String> {
    if text.trim_start().starts_with('{') {
        return serde_json::from_str(text).map_err(|error| format!("it is not a JSON object: {error}"));
    }
    let (name, value) = text.split_once('=').ok_or("write NAME=VALUE, or a JSON object")?;
    Ok([(name.trim().into(), serde_json::from_str(value).unwrap_or_else(|_| value.into()))].into())
}
