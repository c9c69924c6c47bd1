//! Our parameters in XGBoost's words, and the check that XGBoost took them as given.

use serde_json::{Value, json};

use crate::error::ensure;
use crate::train::{DECLARED, InXgboost};
use crate::{Device, Error, Params, Result, Schema};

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
    for (name, value) in &params.xgboost_params {
        all[name] = by_position(name, value, schema, features)?;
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

/// Writes constraints as XGBoost parses them, with positions for feature names.
fn by_position(parameter: &str, value: &Value, schema: &Schema, features: usize) -> Result<Value> {
    let position = |name: &str| {
        let found = (0..features).find(|&feature| schema.name(feature) == name);
        found.ok_or_else(|| Error::Parameter(format!("{parameter} names the feature {name:?}, which the data lacks")))
    };
    match (parameter, value) {
        ("monotone_constraints", Value::Object(by_name)) => {
            let mut directions = vec![json!(0); features];
            for (name, direction) in by_name {
                directions[position(name)?] = direction.clone();
            }
            by_position(parameter, &directions.into(), schema, features)
        }
        ("monotone_constraints", Value::Array(_)) => Ok(value.to_string().replace('[', "(").replace(']', ")").into()),
        ("interaction_constraints", Value::Array(items)) => {
            let item = |item: &Value| {
                item.as_str()
                    .map_or_else(|| by_position(parameter, item, schema, features), |name| Ok(position(name)?.into()))
            };
            items.iter().map(item).collect()
        }
        _ => Ok(value.clone()),
    }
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
