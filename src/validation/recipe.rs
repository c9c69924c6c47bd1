//! What the automatic fit sets the unset parameters to. It looks only at the size and the layout of the data.
//!
//! docs/automatic-fit.md gives the reasons, and the trials behind them.

use serde_json::{Value, json};

use super::holdout::MANY_ROWS;
use crate::{Dataset, Engine, Features, Params, Result};

/// Below this many rows, random thresholds do at least as well as the best ones.
const FEW_ROWS: usize = 20_000;
/// From `MANY_ROWS` on, each tree is grown on a sample of about this many rows.
const SAMPLED_ROWS: f64 = 40_000.0;
/// A feature with more categories than this makes large sets of them.
const MANY_CATEGORIES: usize = 1000;

/// Whether the trees will list so many categories that an average of several models would be too large a file.
pub(super) fn has_many_categories(data: &Dataset) -> bool {
    let schema = data.schema();
    schema.categories.keys().filter_map(|&at| schema.unordered_categories(at)).any(|all| all.len() > MANY_CATEGORIES)
}

/// The parameters of each kind of tree in the fit. The first serves where there is room for only one kind. Their rounds
/// are a cap, and `early_stopping_rounds` is the patience.
pub(super) fn recipes(params: &Params, data: &Dataset) -> Result<Vec<Params>> {
    let rows = data.labels().len();
    let kinds = if rows < FEW_ROWS {
        // Each level of a tree halves the rows of the rarer class, or of the median one, that a leaf has to go by.
        let mut counts = data.class_counts();
        counts.sort_unstable();
        let rarer = counts[(counts.len() - 1) / 2];
        let depth = (rarer.max(1).ilog2() as usize).clamp(6, 11) - 3;
        let bins = if rows < 1000 {
            32
        } else if rows < 5000 {
            64
        } else {
            128
        };
        let kind = |(name, value): (&str, Value)| json!({"learning_rate": 0.15, "max_depth": depth, "max_bin": bins, "subsample": 0.7, name: value});
        let (random, best) = (kind(("extra_trees", true.into())), kind(("colsample_bynode", 0.4.into())));
        vec![best, random]
    } else {
        let mut kind = match has_many_categories(data) {
            true => {
                json!({"learning_rate": 0.05, "max_depth": 8, "reg_lambda": 5, "colsample_bynode": 0.25, "subsample": 0.8})
            }
            false => json!({"learning_rate": 0.08, "colsample_bynode": 0.5, "subsample": 0.9}),
        };
        if rows >= MANY_ROWS {
            (kind["subsample"], kind["sampling_method"]) =
                ((SAMPLED_ROWS / rows as f64).max(0.02).into(), "gradient_based".into());
        }
        vec![kind]
    };
    let mut found: Vec<Params> = kinds.into_iter().map(|kind| filled(params, data, kind)).collect::<Result<_>>()?;
    // The user's own settings may leave nothing to tell the kinds apart.
    found.dedup_by(|a, b| a.to_map() == b.to_map());
    Ok(found)
}

/// For data that has too few rows to hold any out. It samples no rows, so a row of weight 2 is two rows.
pub(super) fn without_holdout(params: &Params, data: &Dataset) -> Result<Params> {
    let params = filled(params, data, json!({"extra_trees": true, "max_depth": 4}))?;
    Ok(Params { n_estimators: params.n_estimators / 5, early_stopping_rounds: None, ..params })
}

fn filled(params: &Params, data: &Dataset, kind: Value) -> Result<Params> {
    let mut chosen = kind;
    (chosen["min_child_weight"], chosen["max_cat_to_onehot"]) = (0.001.into(), 8.into());
    if params.max_leaves > 0 {
        chosen["max_depth"] = 0.into();
    }
    let (given, mut filled) = (params.as_given(), params.clone());
    let is_sparse = matches!(data.features(), Features::Host(matrix) if matrix.is_very_sparse());
    let is_linear = params.xgboost_params.get("booster").is_some_and(|booster| booster == "gblinear");
    for (name, value) in chosen.as_object().into_iter().flatten().filter(|(name, _)| given[*name].is_null()) {
        let suits = match name.as_str() {
            _ if is_linear => false,
            "extra_trees" => params.engine == Engine::Native,
            "max_cat_to_onehot" => params.engine == Engine::Native && !is_sparse && data.given_cuts().is_none(),
            // Shares multiply, and a rate means something else under the other method.
            "colsample_bynode" => {
                params.colsample_bytree * params.colsample_bylevel == 1.0 && params.tree_method != "exact"
            }
            "sampling_method" => given["subsample"].is_null() && params.engine == Engine::Native,
            "subsample" if chosen["sampling_method"].is_string() => {
                given["sampling_method"].is_null() && params.engine == Engine::Native
            }
            _ => true,
        };
        if suits {
            filled.set(name, value.clone())?;
        }
    }
    let rounds = |at_a_tenth: f64| (at_a_tenth * 0.1 / filled.learning_rate).clamp(10.0, 20_000.0) as usize;
    let (most, patience) = if data.labels().len() < FEW_ROWS { (500.0, 75.0) } else { (1500.0, 40.0) };
    let early_stopping_rounds = params.early_stopping_rounds.or(Some(rounds(patience)));
    Ok(Params { n_estimators: rounds(most), early_stopping_rounds, ..filled })
}
