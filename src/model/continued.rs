//! Readying a model to be trained on, with data whose categories may be others.

use std::collections::HashMap;

use super::{Document, Model, XgboostTree};
use crate::error::ensure;
use crate::{Label, Result, Schema};

fn spelt(labels: &[Label]) -> Vec<String> {
    labels.iter().map(Label::to_string).collect()
}

impl Model {
    /// Its trees as the loss left them, for data of this schema. Categories that only the model knows are added after
    /// those of the data, so the data's codes keep their meaning.
    pub(crate) fn to_continue(&self, data: &Schema, features: usize) -> Result<Self> {
        let (booster, own, outputs) = (&self.document.learner.gradient_booster, self.schema(), self.outputs());
        let is_plain = booster.trees().is_some()
            && booster.tree_weights().is_none()
            && self.trees().len().is_multiple_of(outputs)
            && booster.tree_outputs().into_iter().enumerate().all(|(at, output)| output == at % outputs);
        ensure!(
            is_plain,
            Parameter,
            "init_model cannot be a model of the dart or gblinear booster, or of parallel trees"
        );
        let trained = self.features;
        ensure!(features == trained, Data, "there are {features} features, but init_model has {trained}");
        let is_named_alike = own.feature_names.iter().zip(&data.feature_names).all(|(own, theirs)| own == theirs);
        ensure!(is_named_alike, Data, "the features must have the names and the order that they have in init_model");
        let (known, given) = (spelt(&own.classes), spelt(&data.classes));
        let are_alike = known.len() == given.len() && known.iter().zip(&given).all(|(a, b)| a.eq_ignore_ascii_case(b));
        ensure!(are_alike, Data, "the classes are {given:?}, but those of init_model are {known:?}");

        let (raw, mut schema) = (self.uncalibrated()?, data.clone());
        let (mut trees, mut recodings) = (raw.trees().to_vec(), HashMap::new());
        for &feature in own.categories.keys().chain(data.categories.keys()) {
            let both = [own, data].map(|schema| schema.categories.get(&feature).map(|labels| spelt(labels)));
            match (own.unordered_categories(feature), data.unordered_categories(feature)) {
                (Some(known), Some(given)) => drop(
                    recodings
                        .entry(feature as u32)
                        .or_insert_with(|| Recoding::new(known, given, schema.categories.entry(feature).or_default())),
                ),
                (None, None) if both[0] == both[1] => {}
                _ => {
                    let name = data.name(feature);
                    return Err(crate::Error::Data(format!(
                        "the feature {name:?} is of another kind, or has another order of categories, in init_model"
                    )));
                }
            }
        }
        trees.iter_mut().for_each(|tree| tree.recode(&recodings));
        let base_score = if outputs > 1 { 0.5 } else { raw.document.number("base_score")? };
        Self::from_training(Document::from_trees(trees, features, outputs), self.loss, base_score, None, schema)
    }

    /// The sigmoid of its starting margin.
    pub(crate) fn base_score(&self) -> f32 {
        self.document.number("base_score").ok().filter(|_| self.outputs() == 1).unwrap_or(0.5)
    }
}

/// The new code of each category that a model knows, and the codes of those that it does not.
struct Recoding {
    known: Vec<u32>,
    unknown: Vec<u32>,
}

impl Recoding {
    /// `all` starts as the `given` categories, and gains those that are only `known`.
    fn new(known: &[Label], given: &[Label], all: &mut Vec<Label>) -> Self {
        let mut codes: HashMap<String, u32> = spelt(given).into_iter().zip(0..).collect();
        let are_words = matches!(given.first(), Some(Label::Text(_)));
        let code = |label: &Label| {
            codes.remove(&label.to_string()).unwrap_or_else(|| {
                all.push(if are_words { Label::Text(label.to_string()) } else { label.clone() });
                all.len() as u32 - 1
            })
        };
        Self { known: known.iter().map(code).collect(), unknown: codes.into_values().collect() }
    }
}

impl XgboostTree {
    /// An unknown category went the way of a missing value, and still does.
    fn recode(&mut self, recodings: &HashMap<u32, Recoding>) {
        let (listed, nodes) = (std::mem::take(&mut self.categories), std::mem::take(&mut self.categories_nodes));
        let places =
            std::mem::take(&mut self.categories_segments).into_iter().zip(std::mem::take(&mut self.categories_sizes));
        for (node, (start, size)) in nodes.into_iter().map(|node| node as usize).zip(places) {
            let old = listed.iter().skip(start as usize).take(size as usize);
            let Some(Recoding { known, unknown }) = self.split_indices.get(node).and_then(|at| recodings.get(at))
            else {
                continue;
            };
            let mut right: Vec<u32> = old.filter_map(|&code| known.get(code as usize).copied()).collect();
            right.extend(unknown.iter().filter(|_| self.default_left[node] == 0));
            right.sort_unstable();
            self.push_set(node, right);
        }
    }
}
