//! The training parameters, and what makes them valid.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::ClassWeight;
use super::constraints::{self, Monotone};
use crate::error::ensure;
use crate::tree::{GrowPolicy, LeafLimit, MAX_DEPTH, Randomness, Sampling, SplitRules};
use crate::{Device, Error, Hessian, Label, Loss, Model, Result, Threads};

/// The most bins a feature has in the native engine.
pub const MAX_BIN: usize = 4096;

/// Who grows the trees.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Engine {
    /// focalboost's own kernels.
    #[default]
    Native,
    /// XGBoost, from focalboost's gradients.
    Xgboost,
}

/// How `subsample` chooses rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SamplingMethod {
    /// Every row has the same chance.
    #[default]
    Uniform,
    /// A row's chance grows with its gradient, and its gradient is scaled to stay unbiased.
    GradientBased,
}

/// What becomes of the margins when the trees are grown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CalibrationMethod {
    /// They become the log-odds of the true rate, whatever the loss and the class weight.
    #[default]
    Auto,
    /// They stay as the loss left them.
    None,
}

/// What the XGBoost engine does with a parameter.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum InXgboost {
    /// It passes it to every booster.
    Always,
    /// It passes it to boosters of trees.
    Trees,
    /// Its `settings` function puts it into XGBoost's words.
    Translated,
    /// XGBoost need not know it: it acts through the gradients or the round loop.
    Never,
}

/// What the command line and the XGBoost engine know of a parameter.
pub(crate) struct Declared {
    pub name: &'static str,
    #[cfg(feature = "cli")]
    pub help: &'static str,
    pub in_xgboost: InXgboost,
    /// XGBoost's other name for it.
    alias: Option<&'static str>,
}

/// Declares each parameter once. Tests hold Python's defaults and the manual's tables to these.
macro_rules! params {
    ($($(#[doc = $help:literal])+ $name:ident: $kind:ty = $default:expr, $in_xgboost:ident $(, $alias:literal)?;)*) => {
        /// Everything that decides a fit. Apart from the loss, the names and meanings are XGBoost's.
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct Params {
            $($(#[doc = $help])+ pub $name: $kind,)*
            /// The names that [`set`](Self::set) was given. The automatic fit leaves these alone even at their defaults.
            #[serde(skip)]
            pub given: BTreeSet<String>,
        }

        impl Default for Params {
            fn default() -> Self {
                Self { $($name: $default,)* given: BTreeSet::new() }
            }
        }

        pub(crate) const DECLARED: &[Declared] = &[$(Declared {
            name: stringify!($name),
            #[cfg(feature = "cli")]
            help: concat!($($help),+),
            in_xgboost: InXgboost::$in_xgboost,
            alias: [$($alias)?].first().copied(),
        }),*];
    };
}

params! {
    /// How strongly well-classified rows are discounted; 0 is plain cross-entropy.
    focal_gamma: f64 = 2.0, Never;
    /// The same for the negative rows alone. By default, focal_gamma serves both classes.
    focal_gamma_negative: Option<f64> = None, Never;
    /// The weight of the positive class.
    imbalance_alpha: f64 = 1.0, Never;
    /// The weight of each class: balanced, or such as rare=10,rarer=50.
    class_weight: Option<ClassWeight> = None, Never;
    /// Which second derivative of the loss is used: safe or exact.
    hessian: Hessian = Hessian::Safe, Never;
    /// auto makes the margins log-odds of the true rate; none leaves them as the loss left them.
    calibration: CalibrationMethod = CalibrationMethod::Auto, Never;
    /// The number of boosting rounds, or auto, which also chooses the parameters that were left unset.
    n_estimators: usize = 100, Never;
    /// The factor on every leaf value.
    learning_rate: f64 = 0.1, Always, "eta";
    /// The most splits from the root to a leaf.
    max_depth: usize = 6, Trees;
    /// The most leaves of a tree; 0 is no limit. With a limit, max_depth may be 0, for none.
    max_leaves: usize = 0, Trees;
    /// Which splits are made first under max_leaves: depthwise, or lossguide for those of the greatest gain.
    grow_policy: GrowPolicy = GrowPolicy::Depthwise, Trees;
    /// The least sum of hessians in a child.
    min_child_weight: f64 = 1.0, Trees;
    /// L2 regularisation of leaf values.
    reg_lambda: f64 = 1.0, Always, "lambda";
    /// L1 regularisation of leaf values.
    reg_alpha: f64 = 0.0, Always, "alpha";
    /// The least gain of a split.
    gamma: f64 = 0.0, Trees, "min_split_loss";
    /// The largest leaf value before the learning rate; 0 is no limit.
    max_delta_step: f64 = 0.0, Trees;
    /// The most bins of a numeric feature.
    max_bin: usize = 256, Trees;
    /// The share of rows that each tree is grown on.
    subsample: f64 = 1.0, Trees;
    /// How those rows are chosen: uniform or gradient_based.
    sampling_method: SamplingMethod = SamplingMethod::Uniform, Trees;
    /// The share of features that each tree may split on.
    colsample_bytree: f64 = 1.0, Trees;
    /// The share of the tree's features that each level may split on.
    colsample_bylevel: f64 = 1.0, Trees;
    /// The share of the level's features that each node may split on.
    colsample_bynode: f64 = 1.0, Trees;
    /// Whether each numeric feature offers a node only one threshold, drawn at random. Native engine only.
    extra_trees: bool = false, Never;
    /// A feature with fewer categories than this is split one against the rest, and any other by groups. By default, the
    /// native engine splits every one against the rest.
    max_cat_to_onehot: Option<usize> = None, Trees;
    /// The features that the probability may only rise with (1) or only fall with (-1), such as age=1,income=-1.
    monotone_constraints: Option<Monotone> = None, Trees;
    /// Groups of features, such as a,b;c,d,e. The features on one path of a tree all come from one group.
    interaction_constraints: Option<Vec<Vec<Label>>> = None, Trees;
    /// A second factor on the weight of the positive class.
    scale_pos_weight: f64 = 1.0, Never;
    /// The sigmoid of the starting margin. By default, the start is the constant margin of least loss.
    base_score: Option<f64> = None, Translated;
    /// Stop after this many rounds without progress in the last metric on the last evaluation set.
    early_stopping_rounds: Option<usize> = None, Never;
    /// What to measure on the evaluation sets, such as average_precision, roc_auc, logloss or f1. By default, the
    /// training loss, and when a weighted fit stops early, average_precision too.
    eval_metric: Vec<String> = Vec::new(), Never;
    /// Who grows the trees: native or xgboost.
    engine: Engine = Engine::Native, Never;
    /// Where to compute: auto, cpu, cuda, cuda:N or wgpu.
    device: Device = Device::Auto, Translated;
    /// XGBoost's tree method; gpu_hist means hist on cuda.
    tree_method: String = "hist".into(), Trees;
    /// The number of threads. By default, one for each core.
    n_jobs: Option<i32> = None, Translated, "nthread";
    /// The seed of all sampling, and of the folds of a cross-validation.
    random_state: u64 = 0, Translated, "seed";
    /// Further XGBoost parameters. One that also stands above, under any of its names, replaces the value there.
    xgboost_params: BTreeMap<String, Value> = BTreeMap::new(), Translated;
}

/// The parameters that the automatic fit chooses where they are unset, besides the rounds.
pub const CHOSEN: [&str; 10] = [
    "learning_rate",
    "max_depth",
    "min_child_weight",
    "reg_lambda",
    "max_bin",
    "subsample",
    "sampling_method",
    "colsample_bynode",
    "extra_trees",
    "max_cat_to_onehot",
];

impl Params {
    /// The `n_estimators` of the automatic fit.
    pub const AUTO: usize = usize::MAX;

    /// The parameters of the automatic fit, which chooses the rounds and those of [`CHOSEN`] that are unset.
    pub fn auto() -> Self {
        Self { n_estimators: Self::AUTO, ..Self::default() }
    }

    /// Whether these ask for the automatic fit.
    pub fn is_automatic(&self) -> bool {
        self.n_estimators == Self::AUTO
    }

    /// Every parameter as a user gives it: those of [`CHOSEN`] are null where they are at their defaults and were not
    /// [given](Self::given), and the rounds may be "auto".
    pub fn as_given(&self) -> serde_json::Map<String, Value> {
        let (mut all, defaults) = (self.to_map(), Self::default().to_map());
        for name in CHOSEN {
            if !self.given.contains(name) && all[name] == defaults[name] {
                all[name] = Value::Null;
            }
        }
        if self.is_automatic() {
            all["n_estimators"] = "auto".into();
        }
        all
    }

    /// Sets one parameter by its name. Null unsets one of [`CHOSEN`]. The error names a parameter that is unknown or a
    /// value of the wrong kind.
    pub fn set(&mut self, name: &str, value: Value) -> Result<()> {
        let mut all = self.to_map();
        ensure!(all.contains_key(name), Parameter, "there is no parameter {name:?}");
        let problem = |error| Error::Parameter(format!("{name} cannot be {value}: {error}"));
        let is_unset = value.is_null() && CHOSEN.contains(&name);
        let taken = match (&value, value.as_f64()) {
            _ if is_unset => Self::default().to_map()[name].take(),
            (Value::String(text), _) if name == "n_estimators" && text == "auto" => Self::AUTO.into(),
            (Value::String(_), _) if name == "eval_metric" => vec![value.clone()].into(),
            (Value::String(text), _) if name == "class_weight" => ClassWeight::from_text(text),
            (Value::String(text), _) => constraints::from_text(name, text),
            // Search libraries hand out whole numbers as floats.
            (_, Some(number)) if value.is_f64() && number.fract() == 0.0 && number.abs() < 1e15 => {
                (number as i64).into()
            }
            _ => value.clone(),
        };
        all.insert(name.into(), taken);
        let params = serde_json::from_value(all.into()).map_err(problem)?;
        *self = Self { given: std::mem::take(&mut self.given), ..params };
        if is_unset {
            self.given.remove(name);
        } else if CHOSEN.contains(&name) {
            self.given.insert(name.into());
        }
        Ok(())
    }

    /// Every parameter by its name.
    pub fn to_map(&self) -> serde_json::Map<String, Value> {
        match serde_json::to_value(self) {
            Ok(Value::Object(all)) => all,
            _ => unreachable!("a struct with named fields is an object"),
        }
    }

    /// The parameters that a model was trained with. `device` and `n_jobs` are about a machine and are not stored, and a
    /// file of format 1 holds only the loss; what is absent has its default.
    pub fn of_model(model: &Model) -> Result<Self> {
        let loss = model.training_loss();
        let mut params =
            Self { focal_gamma: loss.focal_gamma(), imbalance_alpha: loss.imbalance_alpha(), ..Self::default() };
        let damaged = |error| Error::DamagedModel(format!("its parameters cannot be read: {error}"));
        for (name, default) in params.as_given() {
            if let Some(value) = model.params().get(&name).filter(|value| **value != default) {
                params.set(&name, value.clone()).map_err(damaged)?;
            }
        }
        Ok(params)
    }

    /// Stores them for [`of_model`](Self::of_model).
    pub(crate) fn store_in(&self, model: &mut Model) {
        model
            .add_params(self.as_given().into_iter().filter(|(name, _)| name != "device" && name != "n_jobs").collect());
    }

    /// The parameters as they take effect, checked: with ours taken out of `xgboost_params`, and `gpu_hist` spelt out.
    pub fn resolved(&self) -> Result<Self> {
        // NaN would not survive the trip through `set`.
        self.check_ranges()?;
        let mut params = Self { xgboost_params: BTreeMap::new(), ..self.clone() };
        for (given, value) in &self.xgboost_params {
            let aliased = DECLARED.iter().find(|parameter| parameter.alias == Some(given));
            let name = aliased.map_or(given.as_str(), |parameter| parameter.name);
            match (name, value.as_str()) {
                ("objective", Some("binary:logistic" | "multi:softprob")) | ("booster", Some("gbtree")) => {}
                ("objective", _) => {
                    return Err(Error::Parameter(
                        "objective cannot be set: choose the loss with focal_gamma and imbalance_alpha".into(),
                    ));
                }
                _ if params.to_map().contains_key(name) => params.set(name, value.clone())?,
                _ => drop(params.xgboost_params.insert(given.clone(), value.clone())),
            }
        }
        if params.tree_method == "gpu_hist" {
            params.tree_method = "hist".into();
            ensure!(
                !matches!(params.device, Device::Cpu | Device::Wgpu),
                Parameter,
                "tree_method gpu_hist means device cuda, not {}",
                params.device
            );
            params.device = if params.device == Device::Auto { Device::Cuda(0) } else { params.device };
        }
        params.check_ranges()?;
        if params.engine == Engine::Native {
            params.check_native()?;
        } else {
            ensure!(!params.extra_trees, Parameter, "extra_trees needs engine=\"native\": XGBoost has no such trees");
        }
        Ok(params)
    }

    fn check_ranges(&self) -> Result<()> {
        for (name, value) in [
            ("learning_rate", self.learning_rate),
            ("min_child_weight", self.min_child_weight),
            ("reg_lambda", self.reg_lambda),
            ("reg_alpha", self.reg_alpha),
            ("gamma", self.gamma),
            ("max_delta_step", self.max_delta_step),
        ] {
            ensure!(
                (0.0..=f32::MAX.into()).contains(&value),
                Parameter,
                "{name} must be finite and not negative, not {value}"
            );
        }
        for (name, value) in [
            ("subsample", self.subsample),
            ("colsample_bytree", self.colsample_bytree),
            ("colsample_bylevel", self.colsample_bylevel),
            ("colsample_bynode", self.colsample_bynode),
        ] {
            ensure!(value > 0.0 && value <= 1.0, Parameter, "{name} must be above 0 and at most 1, not {value}");
        }
        if let Some(score) = self.base_score {
            ensure!(score > 0.0 && score < 1.0, Parameter, "base_score must be between 0 and 1, not {score}");
        }
        ensure!(
            self.is_automatic() || (1..=1_000_000).contains(&self.n_estimators),
            Parameter,
            "n_estimators must be auto or from 1 to 1,000,000, not {}",
            self.n_estimators
        );
        ensure!(self.max_bin >= 2, Parameter, "max_bin must be at least 2, not {}", self.max_bin);
        ensure!(self.max_cat_to_onehot != Some(0), Parameter, "max_cat_to_onehot must be at least 1");
        ensure!(self.early_stopping_rounds != Some(0), Parameter, "early_stopping_rounds must be at least 1");
        self.loss().map(drop)
    }

    fn check_native(&self) -> Result<()> {
        let lacks = |what: String| {
            Err(Error::Parameter(format!(
                "the native engine has no {what}; for XGBoost's own parameters use engine=\"xgboost\""
            )))
        };
        if let Some(name) = self.xgboost_params.keys().next() {
            lacks(format!("parameter {name:?}"))
        } else if !["hist", "auto"].contains(&self.tree_method.as_str()) {
            lacks(format!("tree_method {:?}", self.tree_method))
        } else if !(usize::from(self.max_leaves == 0)..=MAX_DEPTH).contains(&self.max_depth) {
            lacks(format!("max_depth {}, only 1 to {MAX_DEPTH}, or 0 with max_leaves", self.max_depth))
        } else if self.max_bin > MAX_BIN {
            lacks(format!("max_bin above {MAX_BIN}"))
        } else {
            Ok(())
        }
    }

    /// The loss that these parameters train on.
    pub fn loss(&self) -> Result<Loss> {
        let (alpha, scale) =
            (Loss::new(self.focal_gamma, self.imbalance_alpha)?.imbalance_alpha(), self.scale_pos_weight);
        let problem = |_| {
            Error::Parameter(format!(
                "scale_pos_weight must be positive, and times imbalance_alpha from 1e-9 to 1e9, not {scale}"
            ))
        };
        let loss = Loss::new(self.focal_gamma, alpha * scale).map_err(problem)?;
        loss.with_hessian(self.hessian).with_focal_gamma_negative(self.focal_gamma_negative)
    }

    /// The threads that `n_jobs` asks for.
    pub fn threads(&self) -> Threads {
        Threads::from_jobs(self.n_jobs)
    }

    /// The regularisation, as the backends take it.
    pub(crate) fn split_rules(&self) -> SplitRules {
        let Self { reg_lambda, reg_alpha, gamma, min_child_weight, max_delta_step, learning_rate, .. } = *self;
        SplitRules { reg_lambda, reg_alpha, gamma, min_child_weight, max_delta_step, learning_rate }
    }

    pub(crate) fn leaf_limit(&self) -> Option<LeafLimit> {
        (self.max_leaves > 0).then_some(LeafLimit { policy: self.grow_policy, most: self.max_leaves })
    }

    /// The most levels of a tree in the native engine.
    pub(crate) fn levels(&self) -> usize {
        let levels = if self.max_depth == 0 { MAX_DEPTH } else { self.max_depth };
        self.leaf_limit().map_or(levels, |limit| levels.min(limit.most - 1))
    }

    /// The sampling of features and thresholds, as the backends take it.
    pub(crate) fn randomness(&self) -> Randomness {
        let shares = [self.colsample_bytree, self.colsample_bylevel, self.colsample_bynode];
        Randomness { shares, extra_trees: self.extra_trees }
    }

    /// The row sampling, as the backends take it.
    pub(crate) fn sampling(&self) -> Sampling {
        match self.sampling_method {
            _ if self.subsample >= 1.0 => Sampling::All,
            SamplingMethod::Uniform => Sampling::Uniform(self.subsample as f32),
            SamplingMethod::GradientBased => Sampling::GradientBased(self.subsample as f32),
        }
    }
}
