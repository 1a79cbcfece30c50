//! The API's answers, as tables for people or as JSON for scripts.

use super::Api;
use crate::cli::output::{self, harmless};
use anyhow::Result;
use serde_json::{Value, json};

/// A heading, and a field's path with `/` between its steps.
pub type Column = (&'static str, &'static str);

pub const VHOST: Column = ("VHOST", "vhost");
pub const NAME: Column = ("NAME", "name");

impl Api {
    pub fn show_list(&self, items: &Value, columns: &[Column]) -> Result<()> {
        if self.prints_json {
            return output::print_json(items);
        }
        let cell = |item: &Value, path| item.pointer(&format!("/{path}")).map(text).unwrap_or_default();
        let rows = each(items).map(|item| columns.iter().map(|(_, path)| cell(item, path)).collect());
        output::print_table([columns.iter().map(|(heading, _)| heading.to_string()).collect()].into_iter().chain(rows))
    }

    /// Each field that has a value gets a line.
    pub fn show_one(&self, item: &Value) -> Result<()> {
        if self.prints_json {
            return output::print_json(item);
        }
        let mut lines = Vec::new();
        flatten("", item, &mut lines);
        output::print_table(lines)
    }

    pub fn show_done(&self, what: impl AsRef<str>) -> Result<()> {
        self.show_outcome(&json!({ "result": what.as_ref() }), what)
    }

    pub fn show_outcome(&self, answer: &Value, what: impl AsRef<str>) -> Result<()> {
        if self.prints_json { output::print_json(answer) } else { output::print(harmless(what.as_ref()) + "\n") }
    }
}

pub fn each(items: &Value) -> impl Iterator<Item = &Value> {
    items.as_array().into_iter().flatten()
}

pub fn text(value: &Value) -> String {
    let joined = |parts: Vec<String>, separator| parts.join(separator);
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => joined(items.iter().map(text).collect(), ", "),
        Value::Object(fields) => joined(fields.iter().map(|(name, it)| format!("{name}={}", text(it))).collect(), " "),
        Value::Number(number) if number.is_f64() => {
            ((number.as_f64().unwrap_or_default() * 100.0).round() / 100.0).to_string()
        }
        other => other.to_string(),
    }
}

fn flatten(path: &str, value: &Value, lines: &mut Vec<Vec<String>>) {
    let mut descend = |step: &str, inner| flatten(format!("{path}.{step}").trim_start_matches('.'), inner, lines);
    match value {
        Value::Object(fields) => fields.iter().for_each(|(name, inner)| descend(name, inner)),
        Value::Array(items) if items.iter().any(Value::is_object) => {
            items.iter().enumerate().for_each(|(index, inner)| descend(&index.to_string(), inner));
        }
        _ => lines.extend(Some(text(value)).filter(|text| !text.is_empty()).map(|text| vec![path.into(), text])),
    }
}
