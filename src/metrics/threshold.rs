//! Choosing the probability from which a row is predicted positive.

use std::fmt;
use std::str::FromStr;

use super::{Confusion, OperatingPoint, Predictions};
use crate::{Error, Result};

/// What a threshold is chosen for. As text: `f1`, `mcc`, `cost:RATIO` or `precision:LEAST`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Goal {
    /// The highest F1.
    F1,
    /// The highest Matthews' correlation.
    Mcc,
    /// The least cost, when a missed positive costs this many false alarms.
    Cost(f64),
    /// The highest recall with at least this precision.
    Precision(f64),
}

impl Goal {
    /// How well some predictions serve the goal; none if they miss a requirement.
    fn score(self, confusion: &Confusion) -> Option<f64> {
        match self {
            Self::F1 => Some(confusion.f1()),
            Self::Mcc => Some(confusion.mcc()),
            Self::Cost(ratio) => Some(-(ratio * confusion.false_negatives + confusion.false_positives)),
            Self::Precision(least) => (confusion.precision() >= least).then(|| confusion.recall()),
        }
    }
}

impl FromStr for Goal {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let lower = text.to_ascii_lowercase();
        let (name, value) = lower.split_once([':', '=']).map_or((&*lower, None), |(name, value)| (name, Some(value)));
        match (name, value.map(str::parse::<f64>)) {
            ("f1", None) => Ok(Self::F1),
            ("mcc", None) => Ok(Self::Mcc),
            ("cost", Some(Ok(ratio))) if ratio > 0.0 && ratio.is_finite() => Ok(Self::Cost(ratio)),
            ("precision", Some(Ok(least))) if least > 0.0 && least <= 1.0 => Ok(Self::Precision(least)),
            _ => Err(Error::Parameter(format!(
                "a threshold is chosen for f1, mcc, cost:RATIO (above 0) or precision:LEAST (0 to 1), not {text:?}"
            ))),
        }
    }
}

impl fmt::Display for Goal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::F1 => write!(out, "f1"),
            Self::Mcc => write!(out, "mcc"),
            Self::Cost(ratio) => write!(out, "cost:{ratio}"),
            Self::Precision(least) => write!(out, "precision:{least}"),
        }
    }
}

impl Predictions<'_> {
    /// The threshold that serves the goal best on these rows, or none if no threshold reaches a required precision.
    /// It lies midway between the last row that is predicted positive and the next; of equals, the highest is taken.
    pub fn choose_threshold(&self, goal: Goal) -> Option<f64> {
        let ranking = self.ranking();
        let highest_below = |limit: f64| {
            let below = self
                .probabilities()
                .iter()
                .zip(0..)
                .filter(|&(&p, row)| f64::from(p) < limit && self.weight(row) > 0.0);
            below.map(|(&probability, _)| f64::from(probability)).reduce(f64::max)
        };
        // Where false alarms cost much, it can be best to predict no positive at all.
        let [true_negatives, false_negatives] = ranking.totals;
        let confusion = Confusion { true_negatives, false_negatives, ..Confusion::default() };
        let no_calls =
            (highest_below(f64::INFINITY) < Some(1.0)).then_some(OperatingPoint { threshold: 1.0, confusion });
        let (_, lowest_called) = no_calls
            .into_iter()
            .chain(ranking.points())
            .filter_map(|point| Some((goal.score(&point.confusion)?, point.threshold)))
            .reduce(|best, next| if next.0 > best.0 { next } else { best })?;
        Some(0.5 * (lowest_called + highest_below(lowest_called).unwrap_or(0.0)))
    }
}
