//! Our parameters in XGBoost's words, and the check that XGBoost took them as given.

use serde_json::{Value, json};

use crate::error::ensure;
use crate::train::{DECLARED, InXgboost};
use crate::tree::FeatureConstraints;
use crate::{Device, Params, Result, Schema};

fn is_linear(params: &Params) -> bool {
    params.xgboost_params.get("booster").is_some_and(|booster| booster == "gblinear")
}

/// Whether a round only adds to the model, so that the first rounds are the model as it was then.
pub(super) fn is_additive(params: &Params) -> bool {
    !["booster", "rate_drop", "one_drop"].iter().any(|name| params.xgboost_params.contains_key(*name))
}

/// Whether XGBoost needs only the bins of the training data.
pub(super) fn uses_bins(params: &Params) -> bool {
    ["hist", "auto"].contains(&params.tree_method.as_str())
        && !is_linear(params)
        && !params.xgboost_params.contains_key("updater")
}

/// Whether XGBoost can grow these trees on CUDA.
pub(super) fn suits_cuda(params: &Params) -> bool {
    uses_bins(params) || params.tree_method == "approx" && !is_linear(params)
}

/// The settings for a booster, from resolved parameters.
pub(super) fn settings(
    params: &Params,
    schema: &Schema,
    features: usize,
    base_score: f32,
    device: Device,
) -> Result<Vec<(String, String)>> {
    let (ours, defaults) = (params.to_map(), Params::default().to_map());
    let mut all = json!({
        "objective": "binary:logistic",
        "base_score": base_score,
        "device": if matches!(device, Device::Cuda(_)) { device } else { Device::Cpu },
        "nthread": params.threads().count(),
        "seed": params.random_state as i64,
    });
    if schema.outputs() > 1 {
        (all["objective"], all["num_class"]) = ("multi:softprob".into(), schema.outputs().into());
    }
    for parameter in DECLARED {
        let name = parameter.name;
        match parameter.in_xgboost {
            InXgboost::Trees if is_linear(params) => {
                ensure!(ours[name] == defaults[name], Parameter, "the gblinear booster has no parameter {name}");
            }
            InXgboost::Trees if name == "tree_method" && params.xgboost_params.contains_key("updater") => {}
            InXgboost::Trees | InXgboost::Always => all[name] = ours[name].clone(),
            InXgboost::Translated | InXgboost::Never => {}
        }
    }
    if is_linear(params) {
        // XGBoost's default updater gives other bits on every run.
        all["updater"] = "coord_descent".into();
    }
    let FeatureConstraints { directions, groups } = params.constraints(schema, features)?;
    let in_brackets = json!(directions).to_string().replace('[', "(").replace(']', ")");
    all["monotone_constraints"] = json!((!directions.is_empty()).then_some(in_brackets));
    all["interaction_constraints"] = json!((!groups.is_empty()).then_some(groups));
    for (name, value) in &params.xgboost_params {
        all[name] = value.clone();
    }
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    Ok(all
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(_, value)| !value.is_null())
        .map(|(name, value)| (name.clone(), text(value)))
        .collect())
}

/// XGBoost only warns of a parameter that it does not know, and of falling back to the CPU. Both are errors here.
pub(super) fn check_config(config: &Value, params: &Params, device: Device) -> Result<()> {
    fn has(config: &Value, name: &str) -> bool {
        match config {
            Value::Object(fields) => {
                fields.get(name).is_some_and(Value::is_string) || fields.values().any(|field| has(field, name))
            }
            Value::Array(items) => items.iter().any(|item| has(item, name)),
            _ => false,
        }
    }
    for name in params.xgboost_params.keys().filter(|name| *name != "verbosity") {
        ensure!(
            has(config, name),
            Parameter,
            "XGBoost has no parameter {name:?}, or does not use it with this booster"
        );
    }
    let used = config["learner"]["generic_param"]["device"].as_str().unwrap_or_default();
    ensure!(
        !matches!(device, Device::Cuda(_)) || used == device.to_string(),
        Device,
        "XGBoost would train on {used}, not on {device}: it was built without CUDA, as xgboost-cpu is, or cannot use this GPU or driver"
    );
    Ok(())
}
