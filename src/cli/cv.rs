//! `focalboost cv`.

use std::path::PathBuf;
use std::time::Instant;

use serde_json::{Map, Value, json};

use super::output::{self, note};
use super::params::ParamFlags;
use super::train::{Input, decide, threshold_rule, validate};
use crate::metrics::Metric;
use crate::report::{COMPARED, ClassFindings, Findings, PER_CLASS, Rival, significant};
use crate::validation::{ThresholdRule, differences, rival_losses};
use crate::{Params, Result};

#[derive(clap::Args)]
pub struct Cv {
    /// What to choose the threshold for: f1, mcc, cost:RATIO or precision:LEAST; or a probability to use
    /// [default: f1, for two classes]
    #[arg(long, value_name = "RULE")]
    threshold: Option<ThresholdRule>,
    /// Set logistic, weighted and focal loss side by side on the same folds
    #[arg(long)]
    compare: bool,
    /// Print the results as one JSON object
    #[arg(long)]
    json: bool,
    /// Write a page of charts
    #[arg(long, value_name = "OUT.html")]
    report: Option<PathBuf>,
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    params: ParamFlags,
}

impl Cv {
    pub fn run(self) -> Result<()> {
        let mut params = self.params.resolved()?;
        self.report.iter().try_for_each(|path| output::check_destination(path, [&*self.input.file]))?;
        let examples = self.input.read(&params, &[])?;
        let rule = threshold_rule(self.threshold, &examples.data)?;
        let (data, plan) = (&examples.data, self.input.plan(&examples.data, params.random_state)?);

        // Only the report shows the learning curve, and only that of the given parameters.
        let watched = std::mem::take(&mut params.eval_metric).pop().unwrap_or_else(|| Metric::Loss.to_string());
        let rivals = if self.compare { rival_losses(&params, data)? } else { Vec::new() };
        let (mut names, mut candidates): (Vec<&str>, Vec<Params>) = rivals.into_iter().unzip();
        let given = candidates.iter().position(|rival| *rival == params).unwrap_or_else(|| {
            names.push("given");
            candidates.push(params.clone());
            names.len() - 1
        });
        candidates[given].eval_metric.extend(self.report.is_some().then_some(watched));

        let start = Instant::now();
        let results = validate(data, &plan, &candidates)?;
        let result = &results[given];
        output::warn(result.warnings());
        note(format!("Trained {plan} on {} in {:.2} s", result.device(), start.elapsed().as_secs_f64()));
        let (threshold, decision) = decide(result, rule)?;
        let mut rivals = Vec::new();
        if self.compare {
            for (at, differences) in
                differences(&results, &plan, &COMPARED, rule, params.threads())?.into_iter().enumerate()
            {
                let scores = results[at].scores(&COMPARED, &results[at].decide(rule)?)?;
                rivals.push(Rival { name: names[at], params: &candidates[at], scores, differences });
            }
        }
        let metrics: Vec<Metric> = Metric::all().collect();
        let findings = Findings {
            title: self.input.file.file_name().unwrap_or_default().to_string_lossy().into(),
            data,
            params: &params,
            plan: &plan,
            result,
            rule,
            threshold,
            confusion: decision.confusion,
            scores: metrics.iter().copied().zip(result.scores(&metrics, &decision)?).collect(),
            classes: ClassFindings::all(&result.predictions()?, data),
            rivals,
        };
        if let Some(path) = &self.report {
            crate::files::write_atomically(path, findings.to_html()?.as_bytes())?;
            note(format!("Wrote {}", path.display()));
        }
        output::print(if self.json { format!("{:#}\n", to_json(&findings)) } else { to_text(&findings) })
    }
}

fn by_metric<T: serde::Serialize>(values: impl IntoIterator<Item = (Metric, T)>) -> Map<String, Value> {
    values.into_iter().map(|(metric, value)| (metric.to_string(), json!(value))).collect()
}

fn to_json(findings: &Findings) -> Value {
    let mut all = Value::from(by_metric(findings.scores.iter().copied()));
    if findings.classes.is_empty() {
        (all["threshold"], all["positive"]) = (json!(findings.threshold), json!(findings.data.schema().classes[1]));
    }
    for class in &findings.classes {
        let entry = &mut all["classes"][class.label.to_string()];
        *entry = by_metric(PER_CLASS.into_iter().zip(class.scores)).into();
        entry["rows"] = json!(class.rows);
    }
    all["rows"] = json!(findings.result.rows().len());
    all["folds"] = json!(findings.plan.folds());
    all["device"] = json!(findings.result.device());
    for rival in &findings.rivals {
        let entry = &mut all["compare"][rival.name];
        *entry = by_metric(COMPARED.into_iter().zip(&rival.scores)).into();
        entry["focal_gamma"] = json!(rival.params.focal_gamma);
        entry["focal_gamma_negative"] = json!(rival.params.focal_gamma_negative.unwrap_or(rival.params.focal_gamma));
        entry["imbalance_alpha"] = json!(rival.params.imbalance_alpha * rival.params.scale_pos_weight);
        entry["class_weight"] = json!(rival.params.class_weight);
        entry["max_delta_step"] = json!(rival.params.max_delta_step);
        entry["against_logistic"] = by_metric(COMPARED.into_iter().zip(&rival.differences)).into();
    }
    all
}

fn to_text(findings: &Findings) -> String {
    let shown = |&(metric, value): &(Metric, f64)| {
        let is_count = metric as usize >= Metric::TruePositives as usize;
        vec![metric.to_string(), if is_count { significant(value) } else { format!("{value:.4}") }]
    };
    let mut lines: Vec<Vec<String>> = findings.scores.iter().map(shown).collect();
    let threshold_line = findings.scores.iter().take_while(|(metric, _)| !metric.needs_threshold()).count();
    if findings.classes.is_empty() {
        let threshold = vec!["threshold".into(), significant(findings.threshold)];
        lines.splice(threshold_line..threshold_line, [Vec::new(), threshold]);
    }
    let mut text = output::aligned(&lines) + "\n";
    if !findings.classes.is_empty() {
        let header = ["class".into(), "rows".into()].into_iter().chain(PER_CLASS.map(|metric| metric.to_string()));
        let line = |class: &ClassFindings| {
            let scores = class.scores.map(|score| format!("{score:.4}"));
            [class.label.to_string().escape_debug().to_string(), class.rows.to_string()]
                .into_iter()
                .chain(scores)
                .collect()
        };
        text += &(output::aligned(&Vec::from_iter(
            [header.collect()].into_iter().chain(findings.classes.iter().map(line)),
        )) + "\n");
    }
    text += &(findings.method() + "\n");
    if let [baseline, others @ ..] = &findings.rivals[..] {
        let row = |first: String, rest: Vec<String>| [vec![first], rest].concat();
        let scores =
            |rival: &Rival| row(rival.title(), rival.scores.iter().map(|score| format!("{score:.4} ")).collect());
        let mut lines = vec![row(String::new(), COMPARED.map(|metric| format!("{metric} ")).into()), scores(baseline)];
        for rival in others {
            let gaps = rival.differences.iter().map(|gap| format!("{gap}{}", if gap.is_clear() { '*' } else { ' ' }));
            lines.extend([scores(rival), row("  against logistic".into(), gaps.collect())]);
        }
        text += &format!(
            "\n{}\n± is a 95% interval over the held-out rows; * marks one that leaves out zero.\n",
            output::aligned(&lines)
        );
    }
    text
}
