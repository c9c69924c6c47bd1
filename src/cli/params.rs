//! The training parameters as flags, made from their declarations.

use clap::{Arg, ArgAction, ArgMatches, Command};
use serde_json::{Map, Value};

use crate::metrics::Metric;
use crate::train::DECLARED;
use crate::{Error, Params, Result};

/// The parameters that read their own text.
const LISTS: [&str; 3] = ["class_weight", "interaction_constraints", "monotone_constraints"];

/// Each flag that was given, with its value.
pub struct ParamFlags(Vec<(&'static str, Value)>);

impl ParamFlags {
    /// The parameters, checked.
    pub fn resolved(self) -> Result<Params> {
        let mut params = Params::auto();
        self.0.into_iter().try_for_each(|(name, value)| params.set(name, value))?;
        params.resolved()
    }
}

impl clap::Args for ParamFlags {
    fn augment_args(command: Command) -> Command {
        let (defaults, unset) = (Params::default().to_map(), Params::auto().as_given());
        command.args(DECLARED.iter().map(|parameter| {
            let (name, help, default) = (parameter.name, parameter.help.trim(), defaults[parameter.name].clone());
            let flag = Arg::new(name).long(name.replace('_', "-")).help_heading("Training").help(help);
            let flag = match &default {
                _ if name == "n_estimators" => flag.value_name("N").default_value("auto"),
                Value::Bool(_) => {
                    flag.value_name("BOOL").num_args(0..=1).require_equals(true).default_missing_value("true")
                }
                usual @ (Value::String(_) | Value::Number(_)) if unset[name].is_null() => flag
                    .value_name(if usual.is_string() { "NAME" } else { "N" })
                    .help(format!("{help} [default: chosen by auto, else {}]", usual.to_string().trim_matches('"'))),
                Value::Array(_) => flag.value_name("METRIC,...").value_delimiter(',').action(ArgAction::Append),
                Value::Object(_) => flag
                    .value_name("PARAMS")
                    .action(ArgAction::Append)
                    .help(format!("{help} Give a JSON object or NAME=VALUE; may be repeated.")),
                Value::String(text) => flag.value_name("NAME").default_value(text),
                Value::Null if LISTS.contains(&name) => flag.value_name("LIST").allow_hyphen_values(true),
                Value::Null => flag.value_name("N"),
                number => flag.value_name("N").default_value(number.to_string()),
            };
            flag.allow_negative_numbers(true).value_parser(move |text: &str| parse(name, &default, text))
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for ParamFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let join = |all: Value, more: Value| match (all, more) {
            (Value::Array(all), Value::Array(more)) => [all, more].concat().into(),
            (Value::Object(all), Value::Object(more)) => all.into_iter().chain(more).collect(),
            (_, last) => last,
        };
        let given = |name| Some((name, matches.get_many::<Value>(name)?.cloned().reduce(join)?));
        Ok(Self(DECLARED.iter().filter_map(|parameter| given(parameter.name)).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

/// Reads a flag's text as a value of its default's kind.
fn parse(name: &str, default: &Value, text: &str) -> Result<Value> {
    let refusal = |why: String| Error::Parameter(format!("{name} {why}"));
    Ok(match default {
        Value::String(_) => text.into(),
        _ if name == "n_estimators" && text == "auto" || LISTS.contains(&name) => text.into(),
        Value::Bool(_) => text.parse::<bool>().map_err(|_| refusal("must be true or false".into()))?.into(),
        Value::Array(_) => text.parse::<Metric>().map(|_| vec![text])?.into(),
        Value::Object(_) if text.trim_start().starts_with('{') => serde_json::from_str::<Map<_, _>>(text)
            .map_err(|error| refusal(format!("is not a JSON object: {error}")))?
            .into(),
        Value::Object(_) => {
            let (key, value) =
                text.split_once('=').ok_or_else(|| refusal("takes NAME=VALUE, or a JSON object".into()))?;
            Value::from_iter([(key.trim(), serde_json::from_str(value).unwrap_or_else(|_| Value::from(value)))])
        }
        _ => {
            let whole = text.parse().ok().and_then(serde_json::Number::from_i128);
            let number = whole.or_else(|| serde_json::Number::from_f64(text.parse().ok()?));
            number.ok_or_else(|| refusal("must be a finite number".into()))?.into()
        }
    })
}
