//! `${NAME}` in secrets and URLs. It is filled in after the layers are merged, so that only the values in
//! force need their variables, and a file that is rewritten keeps its references.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

use super::environment::Environment;
use super::report::Report;
use super::shape::{Format, Shape, join};
use super::{Schema, check, secret};

const FORMS: &str = "expected ${NAME} or ${NAME:-default}; write $${ for a literal ${";

/// The last alternative catches every form that is not supported.
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$\$\{|\$\{(?:env:)?(?<name>[A-Za-z_][A-Za-z0-9_]*)(?::-(?<default>[^{}]*))?\}|\$\{")
        .expect("the pattern is valid")
});

pub(super) struct Filler<'a, 'e> {
    pub(super) schema: &'a Schema,
    pub(super) environment: &'a mut Environment<'e>,
    pub(super) report: &'a mut Report,
}

impl Filler<'_, '_> {
    pub(super) fn fill(&mut self, value: &mut Value, shape: &Shape, path: &str) {
        let is_switched_off = (self.schema.is_switched_off)(value);
        match (shape, value) {
            (Shape::Section(section), Value::Object(values)) if !is_switched_off => {
                for (key, value) in values {
                    if let Some(shape) = section.keys.get(key) {
                        self.fill(value, shape, &join(path, key));
                    }
                }
            }
            (Shape::Map(item), Value::Object(values)) => {
                for (name, value) in values {
                    self.fill(value, item, &join(path, name));
                }
            }
            (Shape::List(item), Value::Array(values)) => {
                for (index, value) in values.iter_mut().enumerate() {
                    self.fill(value, item, &format!("{path}[{index}]"));
                }
            }
            (Shape::Text(format), Value::String(text)) if shape.holds_secrets() && text.contains("${") => {
                match filled(text, *format, path, self.environment) {
                    Ok(filled) => *text = filled,
                    Err(message) => self.report.refuse_merged(path, message),
                }
            }
            (Shape::Text(_), Value::String(text)) if shape.holds_secrets() && is_bare_name(text) => {
                self.report
                    .warn(format!("{path} is used as it is written; to name a variable, write ${{NAME}}"));
            }
            _ => {}
        }
    }
}

/// Whether the value is `$NAME`, alone or as a header's last word.
fn is_bare_name(text: &str) -> bool {
    let name = text.rsplit(' ').next().and_then(|word| word.strip_prefix('$')).unwrap_or_default();
    name.starts_with(|c: char| c.is_ascii_uppercase())
        && name.chars().all(|c| matches!(c, 'A'..='Z' | '0'..='9' | '_'))
}

fn filled(text: &str, format: Format, path: &str, from: &mut Environment) -> Result<String, String> {
    let mut problems = Vec::new();
    let text = REFERENCE.replace_all(text, |reference: &Captures| {
        value_of(reference, from).map_err(|problem| problems.push(problem)).unwrap_or_default()
    });
    if !problems.is_empty() {
        return Err(problems.join("; "));
    }
    let checked = check::string(&text, format, path)?;
    checked.map(String::from).ok_or_else(|| "is empty once its variables are filled in".into())
}

fn value_of(reference: &Captures, from: &mut Environment) -> Result<String, String> {
    let Some(name) = reference.name("name").map(|name| name.as_str()) else {
        return if &reference[0] == "$${" { Ok("${".into()) } else { Err(FORMS.into()) };
    };
    let Some(value) = from.referenced(name) else {
        let default = reference.name("default").map(|default| default.as_str().into());
        return default.ok_or_else(|| format!("the variable {name} is not set"));
    };
    let value = value?.trim().to_owned();
    if secret::looks_secret(name, &value) {
        secret::remember(&value);
    }
    Ok(value)
}
